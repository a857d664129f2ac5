from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from mutations.alerts.models import Alert, Digest, Watch


@admin.register(Alert)
class AlertAdmin(ReadOnlyAdmin[Alert]):
    list_display = ["__str__", "target", "app_version", "status", "created_at"]
    list_filter = ["target", "kind", "status"]
    search_fields = ["task", "app_version"]


@admin.register(Digest)
class DigestAdmin(ReadOnlyAdmin[Digest]):
    list_display = ["__str__", "target"]
    list_filter = ["target"]
    search_fields = ["target__name"]


@admin.register(Watch)
class WatchAdmin(ReadOnlyAdmin[Watch]):
    list_display = ["target", "checked_at"]
    search_fields = ["target__name"]
