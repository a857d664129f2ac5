from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from mutations.delivery.actions.models import CallbackSecret, Dispatch


@admin.register(CallbackSecret)
class CallbackSecretAdmin(ReadOnlyAdmin[CallbackSecret]):
    list_display = ["repository", "created_at", "used_at"]
    search_fields = ["repository"]


@admin.register(Dispatch)
class DispatchAdmin(ReadOnlyAdmin[Dispatch]):
    list_display = ["__str__", "repository", "sends", "run_id", "step", "created_at"]
    list_filter = ["accepted", "step"]
    list_select_related = ["round__execution"]
    search_fields = ["=round__execution__public_id", "repository"]
