from collections.abc import Sequence
from typing import Any

from django import forms

from vault.answers import attachments
from vault.answers.attachments import Attachment
from vault.answers.services import MAX_QUESTION
from vault.limits import MAX_FILE_BYTES


class AskForm(forms.Form):
    question = forms.CharField(
        max_length=MAX_QUESTION,
        widget=forms.TextInput({"autofocus": True, "autocomplete": "off"}),
    )
    attachment = forms.FileField(
        required=False,
        widget=forms.FileInput({"accept": ".md,.markdown,.txt,.html,.htm,.pdf,.docx"}),
    )

    def __init__(self, *args: Any, domains: Sequence[str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        choices = [("", "All my domains"), *((slug, slug) for slug in domains)]
        self.fields["domain"] = forms.ChoiceField(required=False, choices=choices)

    def attached(self) -> Attachment | None:
        file = self.cleaned_data["attachment"]
        return attachments.from_file(file.name, file.read(MAX_FILE_BYTES + 1)) if file else None
