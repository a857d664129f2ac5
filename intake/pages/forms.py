from typing import Any, cast

from django import forms
from django.http import QueryDict
from pydantic import ValidationError

from darwin_site.errors import first_problem
from harness.contract import SecretName
from harness.origins import origin
from intake import provider
from intake.rules import handover
from intake.rules.context import Sensitivity
from intake.rules.drafting import Row
from intake.rules.profile import Profile
from intake.rules.proposals import MOST
from intake.rules.seed import MAX_REQUEST
from intake.rules.session import Session
from mutations.observations.routes import route_matches
from mutations.targets.models import Target
from mutations.targets.study import Task

SENSITIVITIES = [(each.value, each.value.capitalize()) for each in Sensitivity]


class ProviderForm(forms.Form):
    use_required_attribute = False

    profile = forms.ChoiceField(label="Interviewer")

    def __init__(self, data: QueryDict | None = None) -> None:
        super().__init__(data)
        self.profiles = {profile.id: profile for profile in provider.offered()}
        cast(forms.ChoiceField, self.fields["profile"]).choices = [
            (name, f"{each.model}, on this machine" if each.is_live else "Catalogue (no model)")
            for name, each in self.profiles.items()
        ]

    @property
    def has_model(self) -> bool:
        return any(profile.is_live for profile in self.profiles.values())

    def clean_profile(self) -> Profile:
        return self.profiles[self.cleaned_data["profile"]]


class RequestForm(ProviderForm):
    request = forms.CharField(
        label="What should a browser prove?",
        max_length=MAX_REQUEST,
        widget=forms.TextInput(
            {
                "placeholder": "Check that a customer can find a product",
                "autofocus": True,
                "autocomplete": "off",
            }
        ),
    )
    sensitivity = forms.ChoiceField(choices=SENSITIVITIES, initial=Sensitivity.INTERNAL.value)


class AnswerForm(forms.Form):
    question = forms.CharField()
    seen = forms.CharField()
    prompt = forms.CharField(required=False)
    reply = forms.ChoiceField(choices=[(r, r) for r in ("answer", "confirm", "unknown", "skip")])
    sensitivity = forms.TypedChoiceField(
        choices=SENSITIVITIES, coerce=Sensitivity, required=False, empty_value=None
    )


def rows_in(data: QueryDict) -> list[Row]:
    columns = [data.getlist(name)[: MOST + 1] for name in ("kind", "name", "roles", "data")]
    return [Row(*map(str.strip, cells)) for cells in zip(*columns, strict=False)]


def rows_for(session: Session) -> list[Row]:
    if session.draft and session.draft.status != "rejected":
        return [Row.of(action) for action in session.draft.actions]
    return [Row("fill"), Row("read")]


class ValuesForm(forms.Form):
    """The test values, and what must hold afterwards."""

    use_required_attribute = False

    text_contains = forms.CharField(
        label="Afterwards the page shows",
        required=False,
        widget=forms.Textarea({"rows": 2}),
        help_text="One text a line, in any case. Braces stand for a test value. Choose words that "
        "a failure would not show.",
    )
    url_contains = forms.CharField(label="and its address contains", required=False)

    def __init__(self, session: Session, data: QueryDict | None = None) -> None:
        super().__init__(data, initial=_earlier_values(session))
        self.symbols = []
        for action in session.reviewed_targets:
            if symbol := action.test_data_symbolic_ref:
                self.symbols.append(symbol)
                secret = " Write secret:NAME, and store its value on the contract's page."
                self.fields[f"value_{symbol}"] = forms.CharField(
                    label=f"Test value for “{action.name}”",
                    help_text=f"Known as {{{symbol}}}.{secret * handover.takes_secret(action)}",
                    widget=forms.TextInput({"autocomplete": "off"}),
                )
        self.order_fields([f"value_{symbol}" for symbol in self.symbols])
        next(iter(self.fields.values())).widget.attrs["autofocus"] = True

    def clean(self) -> None:
        if not self.postconditions:
            raise forms.ValidationError("Say what the page shows, or nothing would be proved.")

    @property
    def inputs(self) -> dict[str, Any]:
        return {s: handover.read_value(self.cleaned_data[f"value_{s}"]) for s in self.symbols}

    @property
    def postconditions(self) -> list[dict[str, Any]]:
        return [
            {"kind": kind, "value": line.strip()}
            for kind in ("text_contains", "url_contains")
            for line in self.cleaned_data.get(kind, "").splitlines()
            if line.strip()
        ]


def _earlier_values(session: Session) -> dict[str, str]:
    if not (earlier := session.handover):
        return {"text_contains": handover.suggested_text(session)}
    values = {
        f"value_{symbol}": f"secret:{value.secret}" if isinstance(value, SecretName) else value
        for symbol, value in earlier.inputs.items()
    }
    return values | {
        kind: "\n".join(str(each.value) for each in earlier.postconditions if each.kind == kind)
        for kind in ("text_contains", "url_contains")
    }


class StudyForm(forms.Form):
    target = forms.ModelChoiceField(Target.objects.all(), to_field_name="slug", empty_label=None)
    task = forms.CharField(label="Task id")
    start = forms.CharField(label="An attempt starts at the route")
    route = forms.CharField(label="It succeeds at the route", required=False)
    event = forms.CharField(
        label="or with the event",
        required=False,
        help_text="An event that the application sends. Use one where no route shows success.",
    )
    interactions = forms.IntegerField(label="Interactions that it needs", min_value=1)

    def __init__(self, session: Session, data: QueryDict | None = None) -> None:
        start, end = handover.routes(session)
        initial = {
            "target": _target_at(session),
            "task": handover.task_id(session),
            "start": start,
            "route": end,
            "interactions": max(len(session.reviewed_targets) - 1, 1),
        }
        super().__init__(data, initial=initial)

    def clean(self) -> None:
        if self.errors:
            return
        given = self.cleaned_data
        if bool(given["route"]) == bool(given["event"]):
            raise forms.ValidationError("Give either the route or the event that shows success.")
        if given["route"] and route_matches(given["route"], given["start"]):
            raise forms.ValidationError(
                "That route also fits the start, so a reload would count as success. Give an event."
            )
        try:
            self.task_definition = Task.model_validate(
                {
                    "id": given["task"],
                    "start": {"route": given["start"]},
                    "success": {"route": given["route"] or None, "event": given["event"] or None},
                    "optimal_interactions": given["interactions"],
                }
            )
        except ValidationError as error:
            raise forms.ValidationError(f"The task is not valid. {first_problem(error)}") from None


def _target_at(session: Session) -> Target | None:
    site = origin(session.context.application.base_url.value or "")
    return next((each for each in Target.objects.all() if site in each.production_origins), None)
