from collections.abc import Collection, Mapping, Sequence
from itertools import count
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils import timezone
from django.utils.text import slugify
from pydantic.alias_generators import to_snake

from darwin_site.access.actors import Actor
from darwin_site.errors import Refusal
from darwin_site.gateway.rules import Rejection
from darwin_site.lib.hashing import digest
from mutations import lifecycle
from mutations.observations.rules.catalogue import sentence
from mutations.portfolio import services
from mutations.portfolio.models import Analysis, Manifest
from mutations.portfolio.rules import flags
from mutations.portfolio.rules.checks import Facts, observed
from mutations.portfolio.rules.drafts import FilledIn, title_of
from mutations.portfolio.rules.flags import FlagTerms
from mutations.portfolio.rules.manifest import choose
from mutations.portfolio.rules.prompt import Note
from mutations.portfolio.rules.proposals import (
    LOOK_FIRST,
    MAX_CITATIONS,
    MAX_POINTS,
    MAX_SCOPE,
    Draft,
    Estimates,
)
from mutations.targets.models import Target

MAX_PLACES_TEXT = 400


def _text(rows: int, help_text: str, max_length: int = 1_500) -> forms.CharField:
    widget = forms.Textarea({"rows": rows})
    return forms.CharField(widget=widget, help_text=help_text, max_length=max_length)


def _score(label: str) -> forms.IntegerField:
    return forms.IntegerField(label=label, min_value=0, max_value=100, initial=50)


class FlagForm(forms.Form):
    """What is fixed before an experiment starts."""

    prefix = "flag"

    key = forms.CharField(
        label="Flag",
        max_length=flags.MAX_KEY,
        required=False,
        help_text="Its name in the code. Darwin makes one up if you leave this empty.",
    )
    task = forms.ChoiceField(label="Task that judges it", required=False)
    measure = forms.ChoiceField(choices=flags.MEASURES.items(), required=False)
    smallest_effect = forms.FloatField(
        label="Smallest gain worth finding, in percent of today's figure",
        min_value=0.1,
        max_value=1_000,
        required=False,
        help_text="Leave it empty to let Darwin choose one that your traffic can show.",
    )

    def __init__(self, data: QueryDict | None, target: Target) -> None:
        super().__init__(data)
        self.target = target
        self.tasks = [(task.id, task.id) for task in target.study.tasks]
        self.fields["task"].choices = [("", "The one that it should help"), *self.tasks]  # type: ignore[attr-defined]

    def clean_key(self) -> str:
        if (key := self.cleaned_data["key"]) and not flags.is_key(key):
            raise forms.ValidationError(flags.KEY_RULE)
        if lifecycle.is_flag_taken(self.target, key):
            raise forms.ValidationError("An experiment has had this key. Choose a new one.")
        return str(key)

    def clean_measure(self) -> str:
        return self.cleaned_data["measure"] or "completion"

    def clean_smallest_effect(self) -> float | None:
        percent = self.cleaned_data["smallest_effect"]
        return percent / 100 if percent else None

    @classmethod
    def query_for(cls, terms: FlagTerms) -> dict[str, str]:
        percent = f"{100 * terms.smallest_effect:g}" if terms.smallest_effect else ""
        given = {"task": terms.task, "measure": terms.measure, "smallest_effect": percent}
        return {f"{cls.prefix}-{name}": value for name, value in given.items()}


class ApprovalForm(FlagForm):
    """The terms of an approval, on an analysis's page and on a friction's proposals alike.

    Both show it through `portfolio/_approval.html`.
    """

    field_order = ["is_experiment"]

    is_experiment = forms.BooleanField(
        label="Release it as an experiment",
        required=False,
        help_text="It goes behind a flag, and people who get it are compared with people who do "
        "not. A campaign or a season then cannot pass for its effect.",
    )

    def clean(self) -> None:
        given = self.cleaned_data
        if (given.get("key") or given.get("smallest_effect")) and not given["is_experiment"]:
            self.add_error("is_experiment", "Tick this, or empty the fields below.")

    def approve(self, actor: Actor, analysis: Analysis, mutation_ids: Collection[str]) -> Manifest:
        flag = self._flag(analysis, mutation_ids) if self.cleaned_data["is_experiment"] else None
        return services.create_manifest(
            actor, analysis, mutation_ids, now=timezone.now(), flag=flag
        )

    def _flag(self, analysis: Analysis, mutation_ids: Collection[str]) -> FlagTerms:
        given = {name: self.cleaned_data[name] for name in FlagForm.base_fields}
        helped = (mutation.task for mutation in choose(analysis.contents, mutation_ids))
        task = given["task"] or next((one for one in helped if one in dict(self.tasks)), "")
        if not task:
            raise Refusal("no_task", "Choose the task by which the experiment is judged.")
        # Of the task and not the title, whose words may have to stay out of the repository.
        stem = slugify(task)[: flags.MAX_KEY - 5].strip("_-") or "change"
        keys = (f"{stem}-{digest([analysis.hash, sorted(mutation_ids), n])[-4:]}" for n in count())
        key = given["key"] or next(k for k in keys if not lifecycle.is_flag_taken(self.target, k))
        return FlagTerms(**given | {"task": task, "key": key})


class DeclineForm(forms.Form):
    reason = forms.CharField(
        max_length=2_000,
        widget=forms.Textarea({"rows": 2}),
        help_text="The agent reads this before it proposes anything else.",
    )


class MutationForm(forms.Form):
    evidence_ids = forms.MultipleChoiceField(
        label="Signals that it answers",
        widget=forms.CheckboxSelectMultiple,
        help_text=f"Tick up to {MAX_CITATIONS}. The costliest come first.",
    )
    title = forms.CharField(max_length=120)
    hypothesis = _text(3, "Why people struggle, and why this should help.")
    change = _text(4, "What to build. The implementer works from this.")
    areas = forms.MultipleChoiceField(
        label="Areas that it changes", widget=forms.CheckboxSelectMultiple
    )
    task = forms.ChoiceField(label="Task that it should help", required=False)
    document_ids = forms.MultipleChoiceField(
        label="Vault documents that it rests on",
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text="Only people who can read a document see its name. Every viewer sees your words.",
    )
    tradeoffs = _text(2, "What might get worse.")
    acceptance_criteria = _text(3, f"One a line, up to {MAX_POINTS}.", 4_000)
    validation_plan = _text(3, f"How to tell that it works. One a line, up to {MAX_POINTS}.", 4_000)
    user_impact = _score("User impact")
    feasibility = _score("Feasibility")
    validation_clarity = _score("Validation clarity")

    def __init__(
        self,
        data: Any,
        facts: Facts,
        labels: Mapping[str, str],
        notes: Sequence[Note] = (),
        adopted: Draft | None = None,
    ) -> None:
        """Of an `adopted` mutation it takes everything but the words."""
        kept = ("evidence_ids", "areas", "task", "document_ids")
        taken = {name: getattr(adopted, name) for name in kept} if adopted else {}
        super().__init__(data, initial=taken | dict(adopted.scores if adopted else ()))
        self.facts = facts
        choices = {
            "evidence_ids": [
                (name, sentence(signal, labels.get(name))) for name, signal in facts.signals.items()
            ],
            "areas": [(area, area) for area in facts.application.mutable_areas],
            "task": [("", "That of the first ticked signal"), *((t, t) for t in facts.tasks)],
            "document_ids": [(note.source.id, note.topic) for note in notes],
        }
        for name, options in choices.items():
            self.fields[name].choices = options  # type: ignore[attr-defined]
            if not options and name in ("areas", "document_ids"):
                del self.fields[name]

    def draft(self) -> dict[str, Any]:
        """The controls and routes that it touches are those of the signals that it cites."""
        fields = dict(self.cleaned_data)
        cited = [self.facts.signals[name] for name in fields["evidence_ids"]]
        scores = {name: fields.pop(name) for name in Estimates.model_fields}
        for name in ("hypothesis", "change", "tradeoffs"):
            fields[name] = "\n".join(fields[name].splitlines())
        for name in ("acceptance_criteria", "validation_plan"):
            fields[name] = [line for line in fields[name].splitlines() if line.strip()]
        return fields | {
            "areas": fields.get("areas", []),
            "targets": observed(cited)[:MAX_SCOPE],
            "task": fields["task"] or next((signal.task for signal in cited if signal.task), None),
            "scores": scores,
        }

    def show(self, rejection: Rejection) -> None:
        name = to_snake(rejection.path.partition("[")[0])
        if name in self.fields:
            self.add_error(name, rejection.problem)
        else:
            self.add_error(None, rejection.message)


class SentenceForm(MutationForm):
    """For one friction. All but the change is filled in from its evidence, and can be edited."""

    use_required_attribute = False  # a browser cannot point at a field that is folded away
    field_order = ["change", "title", "places"]

    change = forms.CharField(
        label="What should change?",
        max_length=1_000,
        widget=forms.Textarea({"rows": 2}),
        help_text="One sentence is enough. The implementer also gets all that is below.",
        error_messages={"required": "Say in a sentence what should change."},
    )
    title = forms.CharField(max_length=120, required=False, help_text="By default, your sentence.")
    places = forms.CharField(
        label="Source lines",
        max_length=MAX_PLACES_TEXT,
        required=False,
        widget=forms.Textarea({"rows": 2, "class": "mono"}),
        help_text="Where the implementer should look first.",
    )

    def __init__(self, data: QueryDict | None, filled: FilledIn) -> None:
        material = filled.material
        facts = Facts.of(material.evidence, material.contract.application)
        super().__init__(data, facts, material.labels)
        self.filled = filled
        lines = [f"{place.path}:{place.line}" for place in filled.places]
        while len(places := "\r\n".join(lines)) > MAX_PLACES_TEXT:
            lines.pop()
        self.initial = filled.fields() | {"places": places}

    @property
    def has_folded_errors(self) -> bool:
        return bool(self.errors.keys() & self.fields.keys() - {"change"})

    def draft(self) -> dict[str, Any]:
        draft = super().draft()
        draft["title"] = draft["title"] or title_of(draft["change"])
        if places := draft.pop("places").splitlines():
            draft["change"] += LOOK_FIRST + " ".join(places)
        return draft
