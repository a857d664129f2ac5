from django import forms
from django.contrib.auth import password_validation


class NewPasswordForm(forms.Form):
    password = forms.CharField(
        strip=False,
        max_length=1_000,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        validators=[password_validation.validate_password],
        help_text="At least 8 characters, and not a common password.",
    )


class FirstAdminForm(NewPasswordForm):
    username = forms.CharField(
        max_length=150, widget=forms.TextInput({"autofocus": True, "autocomplete": "username"})
    )
    field_order = ["username"]


class TokenForm(forms.Form):
    label = forms.CharField(max_length=80, help_text="What will use this token.")
