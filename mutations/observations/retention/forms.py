from django import forms

from mutations.observations.retention.models import Policy


class PolicyForm(forms.ModelForm[Policy]):
    class Meta:
        model = Policy
        fields = ["days"]


class ParticipantForm(forms.Form):
    participant = forms.CharField(
        label="Participant or user id",
        max_length=200,
        widget=forms.TextInput({"autocomplete": "off"}),
        help_text="The id on a journey's page, or the one that your application knows them by.",
    )
