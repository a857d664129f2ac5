from django import forms
from django.db.models import QuerySet
from django.http import QueryDict

from darwin_site.core.forms import FilterForm
from darwin_site.jobs.models import Job, Status


class JobFilter(FilterForm):
    q = forms.CharField(label="Title", max_length=200)
    status = forms.ChoiceField(choices=[("", "Any"), *Status.choices])
    name = forms.ChoiceField(label="Kind")

    def __init__(self, query: QueryDict, jobs: QuerySet[Job]) -> None:
        super().__init__(query)
        self.among = jobs
        kinds = self.fields["name"]
        assert isinstance(kinds, forms.ChoiceField)
        kinds.choices = [("", "Any"), *jobs.order_by("name").values_list("name", "name").distinct()]

    def jobs(self) -> QuerySet[Job]:
        if not self.is_valid():
            return self.among.none()
        chosen = self.cleaned_data
        wanted = {
            "title__icontains": chosen["q"],
            "status": chosen["status"],
            "name": chosen["name"],
        }
        return self.among.filter(**{name: value for name, value in wanted.items() if value})
