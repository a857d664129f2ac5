from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile

MAX_PATCH_BYTES = 1_000_000


class PatchForm(forms.Form):
    use_required_attribute = False  # one of the two is needed, so neither is marked optional

    patch = forms.CharField(
        required=False,
        strip=False,
        max_length=MAX_PATCH_BYTES,
        widget=forms.Textarea({"rows": 14, "class": "mono", "spellcheck": "false", "wrap": "off"}),
        help_text="The output of git diff, made on the manifest's base commit.",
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


class RejectForm(forms.Form):
    reason = forms.CharField(
        max_length=2_000,
        widget=forms.Textarea({"rows": 2}),
        help_text="Kept with the change, so that nobody tries the same thing blind.",
    )
