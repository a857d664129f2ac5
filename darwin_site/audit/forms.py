from datetime import UTC, datetime, time

from django import forms
from django.db.models import QuerySet
from django.http import QueryDict

from darwin_site.access.actors import System
from darwin_site.access.models import User
from darwin_site.audit.models import Entry
from darwin_site.core.forms import FilterForm


class EntryFilter(FilterForm):
    actor = forms.ChoiceField(label="Who")
    action = forms.CharField(
        max_length=80, widget=forms.TextInput({"list": "actions", "placeholder": "Starts with"})
    )
    about = forms.CharField(label="Object's id", max_length=80)
    since = forms.DateField(label="From", widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(label="To", widget=forms.DateInput({"type": "date"}))

    def __init__(self, query: QueryDict) -> None:
        super().__init__(query)
        self.names = dict(User.objects.values_list("public_id", "username"))
        actor = self.fields["actor"]
        assert isinstance(actor, forms.ChoiceField)
        actor.choices = [("", "Anybody"), *self.names.items(), *((one, one) for one in System)]

    def entries(self) -> QuerySet[Entry]:
        if not self.is_valid():
            return Entry.objects.none()
        chosen = self.cleaned_data
        conditions = {
            "actor": chosen["actor"],
            "action__startswith": chosen["action"],
            "object_id": chosen["about"],
            "at__gte": chosen["since"] and datetime.combine(chosen["since"], time.min, UTC),
            "at__lte": chosen["until"] and datetime.combine(chosen["until"], time.max, UTC),
        }
        return Entry.objects.filter(**{name: value for name, value in conditions.items() if value})
