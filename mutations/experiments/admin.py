from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from mutations.experiments.models import Assignment, Experiment


@admin.register(Experiment)
class ExperimentAdmin(ReadOnlyAdmin[Experiment]):
    list_display = ["key", "target", "task", "state", "share", "started_at"]
    list_filter = ["target", "state"]
    list_select_related = ["target"]
    search_fields = ["key", "task"]


@admin.register(Assignment)
class AssignmentAdmin(ReadOnlyAdmin[Assignment]):
    list_display = ["participant", "experiment", "arm", "exposed_on"]
    list_select_related = ["experiment"]
    search_fields = ["=participant"]
