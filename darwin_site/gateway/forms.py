from typing import Any

from django import forms

from darwin_site.core.concurrency import MergeMixin
from darwin_site.gateway.models import MAX_KEY_LENGTH, ModelProfile, is_usable_key
from darwin_site.lib.encryption import encrypt


class ProfileForm(MergeMixin, forms.ModelForm[ModelProfile]):
    together = [
        ("provider", "address", "model"),
        ("address", "api_key", "forget_key", "The stored key"),
    ]

    api_key = forms.CharField(
        label="New API key",
        required=False,
        max_length=MAX_KEY_LENGTH,
        widget=forms.PasswordInput(attrs={"autocomplete": "new-password"}),
        help_text="It is stored encrypted and never shown. Leave this empty to keep the key.",
    )
    forget_key = forms.BooleanField(label="Remove the stored key", required=False)
    use_by_default = forms.BooleanField(
        required=False, help_text="Darwin calls one profile. With none chosen, it calls no model."
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        is_first = self.instance.pk is None and not ModelProfile.objects.default()
        self.initial["use_by_default"] = self.instance.is_default or is_first

    def rests_on(self) -> dict[str, object]:
        return {"The stored key": self.instance.encrypted_api_key}

    def clean_api_key(self) -> str:
        key: str = self.cleaned_data["api_key"]
        if not is_usable_key(key):
            raise forms.ValidationError("A key has no spaces or accents. Paste it again.")
        return key

    def clean(self) -> dict[str, Any] | None:
        if key := self.cleaned_data.get("api_key"):
            self.instance.encrypted_api_key = encrypt(key)
        elif self.cleaned_data.get("forget_key"):
            self.instance.encrypted_api_key = ""
        elif self.instance.encrypted_api_key and "address" in self.changed_data:
            # Otherwise the key could be read by pointing the profile at one's own server.
            self.add_error("api_key", "The address has changed. Enter the key again, or remove it.")
        return super().clean()
