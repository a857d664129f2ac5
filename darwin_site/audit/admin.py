"""The audit log's admin pages, and the two bases that other apps build theirs on."""

from typing import Any, TypeVar, cast

from django.contrib import admin
from django.db.models import Model
from django.http import HttpRequest, HttpResponse

from darwin_site.access.models import User
from darwin_site.audit import log as audit
from darwin_site.audit.models import ChainHead, Entry

M = TypeVar("M", bound=Model)


class ReadOnlyAdmin(admin.ModelAdmin[M]):
    """For rows that only services may write. It shows every field unless told otherwise."""

    def get_readonly_fields(self, request: HttpRequest, obj: M | None = None) -> list[str]:
        hidden = {"id", *(self.exclude or ())}
        names = [field.name for field in self.opts.fields if field.name not in hidden]
        return list(dict.fromkeys([*names, *self.readonly_fields]))

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return False


class AuditedAdmin(admin.ModelAdmin[M]):
    """For settings that an admin edits directly. Rows that others point to are never deleted."""

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.method != "POST":
            return super().changeform_view(request, *args, **kwargs)
        with audit.atomic():
            return super().changeform_view(request, *args, **kwargs)

    def save_model(self, request: HttpRequest, obj: M, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        action = f"{self.opts.model_name}.{'changed' if change else 'added'}"
        audit.record(cast(User, request.user), action, obj, fields=form.changed_data)

    def has_delete_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return False


@admin.register(Entry)
class EntryAdmin(ReadOnlyAdmin[Entry]):
    list_display = ["number", "at", "action", "hash"]
    search_fields = ["=hash", "=object_id"]


@admin.register(ChainHead)
class ChainHeadAdmin(ReadOnlyAdmin[ChainHead]):
    list_display = ["number", "hash"]
