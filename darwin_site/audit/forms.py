from datetime import datetime, time

from django import forms
from django.db.models import QuerySet
from django.http import QueryDict
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.access.models import User
from darwin_site.audit import descriptions
from darwin_site.audit.models import Entry
from darwin_site.core.forms import FilterForm

MAX_WORDS = 20
PUNCTUATION = '"“”.,:()'


class EntryFilter(FilterForm):
    q = forms.CharField(
        label="Search",
        max_length=200,
        widget=forms.SearchInput({"placeholder": "Name or word"}),
    )
    actor = forms.ChoiceField(label="Who")
    action = forms.CharField(
        max_length=80, widget=forms.TextInput({"list": "actions", "placeholder": "Starts with"})
    )
    about = forms.CharField(label="Object's id", max_length=80)
    since = forms.DateField(label="From", widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(label="To", widget=forms.DateInput({"type": "date"}))

    def __init__(self, query: QueryDict) -> None:
        super().__init__(query)
        if not query.get("about"):  # a link in the list fills it in
            self.fields["about"].widget = forms.HiddenInput()
        people = User.objects.values_list("public_id", "username")
        actor = self.fields["actor"]
        assert isinstance(actor, forms.ChoiceField)
        actor.choices = [("", "Anybody"), *people, *((one, one) for one in System)]

    def clean_q(self) -> list[str]:
        words = {word.strip(PUNCTUATION) for word in self.cleaned_data["q"].split()} - {""}
        if len(words) > MAX_WORDS:
            raise forms.ValidationError(f"Search for up to {MAX_WORDS} words.")
        return sorted(words)

    def entries(self) -> QuerySet[Entry]:
        if not self.is_valid():
            return Entry.objects.none()
        chosen, zone = self.cleaned_data, timezone.get_current_timezone()
        conditions = {
            "actor": chosen["actor"],
            "action__startswith": chosen["action"],
            "object_id": chosen["about"],
            "at__gte": chosen["since"] and datetime.combine(chosen["since"], time.min, zone),
            "at__lte": chosen["until"] and datetime.combine(chosen["until"], time.max, zone),
        }
        given = {name: value for name, value in conditions.items() if value}
        return Entry.objects.filter(*map(descriptions.saying, chosen["q"]), **given)
