from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from mutations.rehearsals.models import Rehearsal


@admin.register(Rehearsal)
class RehearsalAdmin(ReadOnlyAdmin[Rehearsal]):
    list_display = ["target", "status", "created_at"]
    list_filter = ["target", "status"]
    list_select_related = ["target"]
    search_fields = ["commit"]
