from typing import Any

from django import forms
from django.contrib.auth import password_validation

from darwin_site.access.models import User


class NewPasswordForm(forms.Form):
    password = forms.CharField(
        strip=False,
        max_length=1_000,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="At least 8 characters. Not a common password, and not like your name.",
    )

    def __init__(self, *args: Any, person: User | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.person = person

    def clean_password(self) -> str:
        password: str = self.cleaned_data["password"]
        owner = self.person or User(username=self.cleaned_data.get("username", ""))
        password_validation.validate_password(password, owner)
        return password


class FirstAdminForm(NewPasswordForm):
    username = forms.CharField(
        max_length=150, widget=forms.TextInput({"autofocus": True, "autocomplete": "username"})
    )
    field_order = ["username"]


class TokenForm(forms.Form):
    label = forms.CharField(max_length=80, help_text="What will use this token.")
    days = forms.TypedChoiceField(
        label="Expires",
        choices=[*((days, f"In {days} days") for days in (7, 30, 90, 365)), ("", "Never")],
        initial=90,
        coerce=int,
        empty_value=None,
        required=False,
    )
