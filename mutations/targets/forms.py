from typing import Any

from django import forms
from django.http import QueryDict

from darwin_site.core.concurrency import MergeMixin
from mutations.targets.models import ForgeKind, Purpose, Target
from mutations.targets.rules.study import MAX_TASKS_BYTES
from mutations.targets.services import MAX_TOKEN_LENGTH

GROUPS = {
    "Application": [
        "name",
        "production_url",
        "other_origins",
        "version_url",
        "names_own_versions",
        "measures_by_period",
    ],
    "Repository": ["repository", "token", "forge", "folder", "commit_author", "host_project"],
    "Changes": [
        "runs_on",
        "coding_agent",
        "implementer_command",
        "needs_second_person",
        "allow_unsandboxed",
    ],
}


class NewTargetForm(forms.ModelForm[Target]):
    forge = forms.ChoiceField(
        required=False,
        choices=[("", "Recognise it from the address"), *ForgeKind.choices],
    )
    token = forms.CharField(
        required=False,
        max_length=MAX_TOKEN_LENGTH,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="For a repository on a forge. It must write contents and pull requests. "
        "It is stored encrypted and not shown again.",
    )

    class Meta:
        model = Target
        fields = ["name", "production_url", "repository", "token", "forge", "folder"]


class TargetForm(MergeMixin, NewTargetForm):
    together = [
        ("repository", "forge", "token", "The stored token"),
        ("repository", "folder"),
        ("coding_agent", "implementer_command"),
    ]

    class Meta:
        model = Target
        fields = [name for group in GROUPS.values() for name in group]
        widgets = {"other_origins": forms.Textarea({"rows": 2})}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in ("runs_on", "coding_agent"):
            self.fields[name].required = not self.is_bound  # one that is left out is kept
        if self.instance.encrypted_token:
            hint = "One is stored. Leave this empty to keep it; a move to another host drops it."
            self.fields["token"].help_text = hint

    def rests_on(self) -> dict[str, object]:
        return {"The stored token": self.instance.encrypted_token}

    def groups(self) -> dict[str, list[forms.BoundField]]:
        return {title: [self[name] for name in names] for title, names in GROUPS.items()}

    def clean_runs_on(self) -> str:
        return self.cleaned_data["runs_on"] or self.instance.runs_on

    def clean_coding_agent(self) -> str:
        return self.cleaned_data["coding_agent"] or self.instance.coding_agent


class TasksForm(MergeMixin, forms.Form):
    tasks = forms.CharField(
        max_length=MAX_TASKS_BYTES,
        widget=forms.Textarea({"rows": 18, "class": "mono", "spellcheck": "false"}),
        help_text="Tasks apply to past events too. Packs that are already built keep theirs.",
    )


class VariableForm(MergeMixin, forms.Form):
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

    def __init__(self, data: QueryDict | None, target: Target) -> None:
        super().__init__(data)
        self.target = target

    def rests_on(self) -> dict[str, object]:
        stored = self.target.variables.values_list("name", "purpose", "encrypted_value")
        return {_called(name, purpose): value for name, purpose, value in stored}

    def is_at_stake(self, name: str) -> bool:
        return name == _called(self.data.get("name", "").strip(), self.data.get("purpose", ""))


def _called(name: str, purpose: str) -> str:
    return f"The {purpose} variable {name}"
