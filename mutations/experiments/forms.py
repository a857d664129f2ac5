from django import forms

from mutations.experiments.models import Measure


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
