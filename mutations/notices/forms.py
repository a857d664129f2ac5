from django import forms

from darwin_site.core.concurrency import MergeMixin
from darwin_site.validators import validate_address
from mutations.notices.models import CHOSEN_KINDS, Kind


class EmailsForm(MergeMixin, forms.Form):
    use_required_attribute = False

    kinds = forms.MultipleChoiceField(
        label="Email me when",
        choices=CHOSEN_KINDS,
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )


class WebhookForm(forms.Form):
    prefix = "webhook"

    label = forms.CharField(label="Name", max_length=80, help_text="Such as its channel.")
    url = forms.CharField(
        label="Address",
        max_length=1_000,
        validators=[validate_address],
        widget=forms.PasswordInput(attrs={"autocomplete": "off"}),
        help_text="An incoming webhook in Slack's format. It is encrypted, and never shown again.",
    )
    kinds = forms.MultipleChoiceField(
        label="Post when",
        choices=CHOSEN_KINDS,
        initial=[Kind.ALERT, Kind.REGRESSION, Kind.VERDICT, Kind.DIGEST],
        widget=forms.CheckboxSelectMultiple,
    )
