from django import forms
from django.http import QueryDict

from mutations.experiments.models import Measure
from mutations.experiments.rules.assignment import EVEN
from mutations.portfolio.forms import FlagForm
from mutations.targets.models import Target


class StartForm(FlagForm):
    share = forms.IntegerField(
        label="Share who get the change, in percent",
        min_value=1,
        max_value=100,
        initial=EVEN,
        help_text="Half gives the quickest verdict.",
    )
    widens = forms.BooleanField(label="Widen to half while nothing is harmed", required=False)

    def __init__(self, data: QueryDict | None, target: Target) -> None:
        super().__init__(data, target)
        for name in ("key", "task"):
            self.fields[name].required = True
        self.fields["key"].help_text = "The name under which the application reads it."
        self.fields["task"].choices = self.tasks  # type: ignore[attr-defined]


class ShareForm(forms.Form):
    share = forms.IntegerField(min_value=1, max_value=100)


class ComparisonForm(forms.Form):
    by = forms.CharField(label="Flag or property", max_length=200)
    control = forms.CharField(label="The control's value", max_length=200)
    task = forms.CharField(max_length=80, widget=forms.TextInput({"list": "tasks"}))
    measure = forms.ChoiceField(choices=[(name, name.capitalize()) for name in Measure.values])
    split = forms.CharField(
        label="Intended split",
        required=False,
        max_length=1_000,
        widget=forms.TextInput({"placeholder": "Even, or as A=90,B=10"}),
    )
    since = forms.DateField(required=False, widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(required=False, widget=forms.DateInput({"type": "date"}))
