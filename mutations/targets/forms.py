from typing import Any

from django import forms

from mutations.targets.models import Purpose, Target
from mutations.targets.study import MAX_TASKS_BYTES


class NewTargetForm(forms.ModelForm[Target]):
    class Meta:
        model = Target
        fields = ["name", "production_url", "repository"]


class TargetForm(forms.ModelForm[Target]):
    class Meta:
        model = Target
        fields = [
            "name",
            "production_url",
            "other_origins",
            "version_url",
            "names_own_versions",
            "measures_by_period",
            "repository",
            "folder",
            "commit_author",
            "runs_on",
            "coding_agent",
            "implementer_command",
            "needs_second_person",
        ]
        widgets = {"other_origins": forms.Textarea({"rows": 2})}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in ("runs_on", "coding_agent"):
            self.fields[name].required = False

    def clean_runs_on(self) -> str:
        return self.cleaned_data["runs_on"] or self.instance.runs_on

    def clean_coding_agent(self) -> str:
        return self.cleaned_data["coding_agent"] or self.instance.coding_agent


class TasksForm(forms.Form):
    tasks = forms.CharField(
        max_length=MAX_TASKS_BYTES,
        widget=forms.Textarea({"rows": 18, "class": "mono", "spellcheck": "false"}),
        help_text="Tasks apply to past events too. Packs that are already built keep theirs.",
    )
    seen = forms.CharField(required=False, widget=forms.HiddenInput)


class VariableForm(forms.Form):
    name = forms.RegexField(
        r"^[A-Za-z_][A-Za-z0-9_]*$",
        max_length=80,
        error_messages={"invalid": "Use letters, digits and underscores."},
    )
    value = forms.CharField(
        max_length=10_000,
        widget=forms.PasswordInput({"autocomplete": "off"}),
        help_text="It is not shown again. Saving a name again replaces its value.",
    )
    purpose = forms.ChoiceField(label="Given to", choices=Purpose.choices)
