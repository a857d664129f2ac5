from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from mutations.delivery.models import Execution, PreviewBypass, Round


@admin.register(Execution)
class ExecutionAdmin(ReadOnlyAdmin[Execution]):
    list_display = ["title", "target", "state", "started_by", "released_by", "created_at"]
    list_filter = ["state", "target"]
    list_select_related = ["manifest", "target", "started_by", "released_by"]
    search_fields = ["=public_id", "manifest__title", "merged_sha"]


@admin.register(Round)
class RoundAdmin(ReadOnlyAdmin[Round]):
    list_display = ["execution", "number", "implementer", "head_sha", "sandboxed", "created_at"]
    list_filter = ["implementer", "sandboxed"]
    list_select_related = ["execution__manifest"]
    search_fields = ["=execution__public_id", "head_sha"]


@admin.register(PreviewBypass)
class PreviewBypassAdmin(ReadOnlyAdmin[PreviewBypass]):
    fields = ["target", "host", "header", "created_at"]
    list_display = ["target", "host", "header", "created_at"]
    list_select_related = ["target"]
    search_fields = ["host", "target__name"]
