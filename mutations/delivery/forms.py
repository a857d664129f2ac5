from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.http import QueryDict

from darwin_site.core.concurrency import MergeMixin
from mutations.delivery.models import MAX_PATCH_BYTES, Execution, PreviewBypass
from mutations.targets.rules.contract import NOT_IN_A_BRANCH

MAX_NOTE_CHARACTERS = 4_000


class PatchForm(forms.Form):
    use_required_attribute = False  # one of the two is needed, so neither is marked optional

    patch = forms.CharField(
        required=False,
        strip=False,
        max_length=MAX_PATCH_BYTES,
        widget=forms.Textarea({"rows": 14, "class": "mono", "spellcheck": "false", "wrap": "off"}),
        help_text="The output of git diff, made on the commit named above.",
    )
    file = forms.FileField(label="Or a patch file", required=False)

    def clean_patch(self) -> str:
        # Browsers send every line ending as CRLF. A file keeps its own.
        text: str = self.cleaned_data["patch"].replace("\r\n", "\n")
        return text if text.endswith("\n") else f"{text}\n"

    def clean_file(self) -> str:
        file: UploadedFile[bytes] | None = self.cleaned_data["file"]
        content = file.read(MAX_PATCH_BYTES + 1) if file else b""
        if len(content) > MAX_PATCH_BYTES:
            raise forms.ValidationError(f"A patch may be up to {MAX_PATCH_BYTES:,} bytes.")
        try:
            text: str = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise forms.ValidationError(
                "That file is not UTF-8 text. Write it with git diff --binary --output=FILE."
            )
        return text

    def clean(self) -> dict[str, Any]:
        patch = self.cleaned_data.get("file") or self.cleaned_data.get("patch", "")
        if not self.errors and not patch.strip():
            raise forms.ValidationError("Paste a patch, or choose a file.")
        return {"patch": patch}


class AgentForm(forms.Form):
    note = forms.CharField(
        label="Note for the agent",
        required=False,
        max_length=MAX_NOTE_CHARACTERS,
        widget=forms.Textarea({"rows": 2}),
    )


class BranchForm(forms.Form):
    branch = forms.CharField(
        max_length=200,
        help_text="Darwin copies its changes to a review branch, and leaves yours as it is.",
    )

    def clean_branch(self) -> str:
        name: str = self.cleaned_data["branch"]
        if NOT_IN_A_BRANCH.search(name):
            raise forms.ValidationError("Give the name of a git branch, such as clearer-button.")
        return name


class ChangesForm(forms.Form):
    head = forms.CharField(widget=forms.HiddenInput)
    note = forms.CharField(
        label="What should change",
        max_length=MAX_NOTE_CHARACTERS,
        widget=forms.Textarea({"rows": 3}),
    )


class RejectForm(MergeMixin, forms.Form):
    reason = forms.CharField(
        max_length=2_000,
        widget=forms.Textarea({"rows": 2}),
        help_text="Kept with the change, so that nobody tries the same thing blind.",
        error_messages={"required": "Say why it is rejected."},
    )

    def __init__(self, data: QueryDict | None, execution: Execution) -> None:
        super().__init__(data)
        self.execution = execution

    def rests_on(self) -> dict[str, object]:
        return {"The review": self.execution.decisions}


class BypassForm(MergeMixin, forms.Form):
    together = [("host", "header", "value", "The stored header")]

    host = forms.RegexField(
        r"(?i)\A([a-z0-9-]+(\.[a-z0-9-]+)*|[a-z0-9-]*\*[a-z0-9-]*(\.[a-z0-9-]+){2,})\Z",
        label="Previews' host name",
        max_length=253,
        help_text="The header goes nowhere else. A * stands for what differs between previews, "
        "as in shop-*-team.vercel.app.",
        error_messages={"invalid": "Give a host name, with at most one *, in its first part."},
    )
    header = forms.RegexField(
        r"\A[A-Za-z0-9-]+\Z",
        max_length=80,
        help_text="On Vercel, x-vercel-protection-bypass.",
        error_messages={"invalid": "Use letters, digits and dashes."},
    )
    value = forms.RegexField(
        r"\A[ -~]+\Z",
        max_length=2_000,
        strip=True,
        widget=forms.PasswordInput({"autocomplete": "off"}),
        help_text="It is stored encrypted, and not shown again.",
        error_messages={"invalid": "A header's value is one line of ASCII."},
    )

    def __init__(self, data: QueryDict | None, stored: PreviewBypass | None) -> None:
        super().__init__(
            data, initial={"host": stored.host, "header": stored.header} if stored else {}
        )
        self.stored = stored

    def rests_on(self) -> dict[str, object]:
        return {"The stored header": self.stored and self.stored.encrypted_value}
