from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from mutations.memory.models import Allowance, Memory, Pause


@admin.register(Memory)
class MemoryAdmin(ReadOnlyAdmin[Memory]):
    list_display = ["execution", "fate", "document", "created_at"]
    list_filter = ["fate", "execution__target"]
    list_select_related = ["execution__manifest", "document"]
    search_fields = ["=execution__public_id", "execution__manifest__title"]


@admin.register(Allowance)
class AllowanceAdmin(ReadOnlyAdmin[Allowance]):
    list_display = ["target", "document", "domain", "allowed_by", "created_at"]
    list_filter = ["target"]
    list_select_related = ["target", "document", "domain", "allowed_by"]
    search_fields = ["document__doc_id", "domain__slug"]


@admin.register(Pause)
class PauseAdmin(ReadOnlyAdmin[Pause]):
    list_display = ["target", "created_at"]
    list_select_related = ["target"]
    search_fields = ["target__name"]
