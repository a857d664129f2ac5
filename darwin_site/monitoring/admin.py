from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from darwin_site.monitoring.models import RequestCount


@admin.register(RequestCount)
class RequestCountAdmin(ReadOnlyAdmin[RequestCount]):
    list_display = ["area", "status", "within_ms", "count", "seconds"]
    list_filter = ["status", "area"]
