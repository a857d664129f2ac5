from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from intake.models import Interview, Turn


@admin.register(Interview)
class InterviewAdmin(ReadOnlyAdmin[Interview]):
    list_display = ["title", "stage", "is_private", "started_by", "changed_at"]
    list_filter = ["stage", "is_private"]
    list_select_related = ["started_by"]
    search_fields = ["title", "=public_id", "=seed_id"]
    date_hierarchy = "changed_at"


@admin.register(Turn)
class TurnAdmin(ReadOnlyAdmin[Turn]):
    list_display = [
        "created_at",
        "interview",
        "phase",
        "status",
        "error_code",
        "live_provider_used",
        "output_tokens",
        "latency_ms",
    ]
    list_filter = ["phase", "status", "error_code"]
    list_select_related = ["interview"]
    search_fields = ["=public_id", "=interview__public_id", "=prompt_sha256"]
    date_hierarchy = "created_at"
