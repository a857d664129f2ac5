from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from darwin_site.jobs.models import Heartbeat, Job


@admin.register(Job)
class JobAdmin(ReadOnlyAdmin[Job]):
    list_display = ["title", "status", "error_code", "started_by", "created_at", "finished_at"]
    list_filter = ["status", "name"]
    list_select_related = ["started_by"]
    search_fields = ["=public_id", "key", "title"]


@admin.register(Heartbeat)
class HeartbeatAdmin(ReadOnlyAdmin[Heartbeat]):
    list_display = ["part", "process", "seen_at"]
    list_filter = ["part"]
