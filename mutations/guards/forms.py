from django import forms

from mutations.guards.gate import MAX_REASON


class OverrideForm(forms.Form):
    reason = forms.CharField(
        label="Why may it be released all the same?",
        max_length=MAX_REASON,
        widget=forms.Textarea({"rows": 2}),
        help_text="Such as: the task has changed on purpose. It is kept under your name.",
    )
    seen = forms.CharField(widget=forms.HiddenInput)
