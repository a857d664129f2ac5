"""Each form gives a service its fields. The service makes the checks that span them."""

import json
from typing import Any

from django import forms
from django.core.exceptions import NON_FIELD_ERRORS

from darwin_site.core import concurrency
from darwin_site.lib.files import strict_json
from learning.models import EvaluatorKind, Exchange, StudentKind, Task
from learning.rules.outputs import as_text, identity, schema_for_labels
from learning.rules.policy import Thresholds
from learning.stories.models import JourneyType
from learning.stories.rules import Weights

FREE_TEXT = {"type": "string"}
SUGGESTED = {"student_kind": StudentKind.choices, "evaluator": EvaluatorKind.choices}
THRESHOLDS = {
    "min_examples": "Examples before coaching",
    "window": "Comparisons in a window",
    "windows": "Windows in a row to graduate",
    "graduate": "Agreement to graduate",
    "demote": "Back to coaching under",
    "reset": "Back to remote only under",
    "min_sample": "Smallest share to spot-check",
}


class LineListField(forms.CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, widget=forms.Textarea({"rows": 4}), **options)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> Any:
        return list(dict.fromkeys(filter(None, map(str.strip, super().clean(value).splitlines()))))


class StrictJsonField(forms.CharField):
    def clean(self, value: Any) -> Any:
        try:
            return strict_json.parse(text) if (text := super().clean(value)) else None
        except ValueError as error:
            raise forms.ValidationError(f"This cannot be read: {error}.") from None


class WithThresholds(concurrency.MergeMixin, forms.Form):
    def add_thresholds(self, current: dict[str, Any], *, shows_usual: bool) -> None:
        for name, label in THRESHOLDS.items():
            usual = getattr(Thresholds(), name)
            kind = forms.IntegerField if isinstance(usual, int) else forms.FloatField
            self.fields[name] = kind(label=label, required=False, initial=current.get(name))
            self.fields[name].widget.attrs["placeholder"] = (
                usual if shows_usual else "The workload's"
            )

    @property
    def threshold_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in THRESHOLDS]

    def given(self, names: Any) -> dict[str, Any]:
        return {name: one for name in names if (one := self.cleaned_data.get(name)) is not None}


class LearningTaskForm(WithThresholds):
    OWN = (
        *("name", "instructions", "teacher", "student_profile", "daily_budget", "monthly_budget"),
        *("student_kind", "evaluator", "quality_target", "traffic_days", "example_days"),
    )
    together = [("answer", "labels", "schema"), ("student_kind", "student_profile")]

    answer = forms.ChoiceField(
        label="An answer is",
        choices={"labels": "One of some labels", "schema": "JSON", "text": "Free text"},
        widget=forms.RadioSelect,
        initial="labels",
    )
    labels = LineListField(help_text="One on each line.")
    schema = StrictJsonField(
        label="JSON Schema",
        required=False,
        widget=forms.Textarea({"rows": 8, "class": "mono"}),
        help_text="If every field is an enum or a boolean, the student needs no language model.",
    )

    def __init__(self, data: Any, task: Task | None) -> None:
        initial = forms.model_to_dict(task, self.OWN) | _answer_of(task) if task else {}
        super().__init__(data, initial=initial)
        self.task = task
        self.fields |= forms.fields_for_model(Task, self.OWN)
        self.fields["name"].disabled = task is not None
        self.fields["instructions"].widget.attrs["rows"] = 3
        for name, kinds in () if task else SUGGESTED.items():
            choices = [("", "Whichever suits the answer"), *kinds]
            self.fields[name] = forms.ChoiceField(
                label=self.fields[name].label, choices=choices, required=False
            )
        self.add_thresholds(task.thresholds if task else {}, shows_usual=True)

    def clean(self) -> None:
        answer = self.cleaned_data.get("answer")
        if answer == "labels" and len(self.cleaned_data.get("labels", ())) < 2:
            self.add_error("labels", "Give at least two labels.")
        if answer == "schema" and self.cleaned_data.get("schema", True) is None:
            self.add_error("schema", "Give the JSON Schema of an answer.")

    def values(self) -> dict[str, Any]:
        data = self.cleaned_data
        unchosen = {name for name in SUGGESTED if not data[name]}
        schemas = {"labels": schema_for_labels(data["labels"]), "schema": data["schema"]}
        before = self.task.thresholds if self.task else {}
        unshown = {name: one for name, one in before.items() if name not in THRESHOLDS}
        return {
            **{name: data[name] for name in self.OWN if name not in unchosen},
            "instructions": data["instructions"].replace("\r\n", "\n"),
            "output_schema": schemas.get(data["answer"], FREE_TEXT),
            "thresholds": self.given(THRESHOLDS) | unshown,
        }


def _answer_of(task: Task) -> dict[str, Any]:
    schema = task.output_schema
    labels = schema.get("enum", [])
    are_lines = all(isinstance(one, str) and one.strip().splitlines() == [one] for one in labels)
    if len(labels) > 1 and are_lines and schema == schema_for_labels(labels):
        return {"answer": "labels", "labels": labels}
    if schema == FREE_TEXT:
        return {"answer": "text"}
    return {"answer": "schema", "schema": json.dumps(schema, indent=2, ensure_ascii=False)}


class JourneyForm(WithThresholds):
    OWN = ("name", "description", "keep_days")

    terminal_states = LineListField(
        help_text="One on each line: a value of a step's output, such as paid, or a field and its "
        "value, such as status=paid. A story that reaches one has met its goal."
    )
    facts = LineListField(
        help_text="Fields that must keep their value through a story, one on each line. Empty "
        "means any short value that does not report progress."
    )

    def __init__(self, data: Any, journey_type: JourneyType | None) -> None:
        current = journey_type or JourneyType()
        names = [*self.OWN, "terminal_states", "facts"]
        super().__init__(data, initial=forms.model_to_dict(current, names) | current.weights)
        self.fields |= forms.fields_for_model(JourneyType, self.OWN)
        self.fields["name"].disabled = journey_type is not None
        for name in Weights.model_fields:
            self.fields[name] = forms.FloatField(required=False, min_value=0, max_value=100)
            self.fields[name].widget.attrs["placeholder"] = 1
        self.add_thresholds(current.thresholds, shows_usual=False)

    @property
    def weight_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in Weights.model_fields]

    def values(self) -> dict[str, Any]:
        return {
            **{name: self.cleaned_data[name] for name in (*self.OWN, "terminal_states", "facts")},
            "weights": self.given(Weights.model_fields),
            "thresholds": self.given(THRESHOLDS),
        }


class CorrectionForm(concurrency.MergeMixin, forms.Form):
    """The teacher's answer, the student's, or another."""

    suggested = ["other"]

    choice = forms.ChoiceField(choices={name: name for name in ("teacher", "student", "other")})

    def __init__(self, data: Any, exchange: Exchange, correction: Exchange | None) -> None:
        super().__init__(data, use_required_attribute=False)
        self.offered = {"teacher": exchange.teacher_output, "student": exchange.student_output}
        self.correction = correction
        schema = exchange.lane.task.output_schema
        known = self.correction.corrected_output if self.correction else exchange.served
        box = forms.Textarea({"rows": 4})
        other: forms.Field
        if schema.get("type") != "string":
            other = StrictJsonField(
                widget=box, initial=json.dumps(known, indent=2, ensure_ascii=False)
            )
        elif "enum" in schema:
            other = forms.ChoiceField(choices=[("", ""), *((one, one) for one in schema["enum"])])
        else:
            other = forms.CharField(widget=box, initial=as_text(known))
        other.label, other.required = "Another answer", False
        self.fields["other"] = other

    def rests_on(self) -> dict[str, object]:
        return {"The correction": self.correction and self.correction.corrected_output}

    def full_clean(self) -> None:
        """The page shows the other person's answer. One that is the same is no conflict."""
        super().full_clean()
        if not self.has_error(NON_FIELD_ERRORS, concurrency.CODE):
            return
        del self.errors[NON_FIELD_ERRORS]
        if self.correction and identity(self.correction.corrected_output) != identity(self.output):
            message = (
                "Somebody answered this request after you opened the page, so yours was not saved. "
                "Give it again if it should replace theirs."
            )
            self.add_error(None, forms.ValidationError(message, concurrency.CODE))

    def clean(self) -> None:
        choice = self.cleaned_data.get("choice", "other")
        if choice != "other":
            self.errors.pop("other", None)  # a half-typed answer does not stop another choice
        self.output = self.offered.get(choice, self.cleaned_data.get("other"))
        if choice == "other" and isinstance(self.output, str):
            self.output = self.output.replace("\r\n", "\n")
        if self.output in (None, "") and not self.errors:
            self.add_error("other", "Give the right answer.")
