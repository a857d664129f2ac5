from collections import Counter
from collections.abc import Mapping
from typing import Any

from django import forms

from mutations.genome.services.comparisons import Pair
from mutations.observations.queries import cohorts, cycles
from mutations.observations.queries.versions import Versions
from mutations.observations.rules.evidence import SOURCE_OF_CLASS
from mutations.targets.models import Target

_UNKNOWN = {"invalid_choice": "Darwin has no events or evidence of that version."}


class PairForm(forms.Form):
    baseline = forms.ChoiceField(label="Baseline (before)", error_messages=_UNKNOWN)
    evolved = forms.ChoiceField(label="Evolved (after)", error_messages=_UNKNOWN)
    evidence_class = forms.ChoiceField(
        label="Evidence", choices=[(name, name.capitalize()) for name in SOURCE_OF_CLASS]
    )

    def __init__(self, data: Mapping[str, Any] | None, target: Target) -> None:
        """It opens on the two most recent versions of one class, measured if there are any."""
        super().__init__(data)
        present = cohorts.cohorts_of(target)
        periods = [p.name for p in cycles.periods_of(target)] if target.measures_by_period else []
        packed = target.packs.values_list("app_version", flat=True)
        self.names = list(dict.fromkeys([*periods, *(c.app_version for c in present), *packed]))
        label = Versions(target).label
        labels = {name: label(name) for name in self.names}
        alike = Counter(labels.values())
        choices = [
            (name, text if alike[text] == 1 else f"{text} ({name})")
            for name, text in labels.items()
        ]
        for side in ("baseline", "evolved"):
            field = self.fields[side]
            assert isinstance(field, forms.ChoiceField)
            field.choices = choices
        for evidence_class in SOURCE_OF_CLASS:
            versions = [c.app_version for c in present if c.evidence_class == evidence_class]
            if len(versions) > 1:
                evolved, baseline, *_ = periods if periods[1:] else versions
                self.initial = vars(Pair(baseline, evolved, evidence_class))
                break

    def pair(self) -> Pair:
        return Pair(**self.cleaned_data)
