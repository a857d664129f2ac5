from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from mutations.observations.labels.models import Label, Pass


@admin.register(Label)
class LabelAdmin(ReadOnlyAdmin[Label]):
    list_display = ["control", "route", "text", "target", "created_at"]
    list_filter = ["target"]
    search_fields = ["control", "text", "=public_id"]


@admin.register(Pass)
class PassAdmin(ReadOnlyAdmin[Pass]):
    list_display = ["user", "target", "created_at", "expires_at"]
    list_filter = ["target"]
    exclude = ["secret_hash"]
