from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from mutations.frictions.models import Entry, Friction


@admin.register(Friction)
class FrictionAdmin(ReadOnlyAdmin[Friction]):
    list_display = ["key", "target", "evidence_class", "state", "owner", "created_at"]
    list_filter = ["target", "state", "evidence_class"]
    list_select_related = ["target", "owner"]
    search_fields = ["key", "owner__username"]


@admin.register(Entry)
class EntryAdmin(ReadOnlyAdmin[Entry]):
    list_display = ["friction", "kind", "author", "created_at"]
    list_filter = ["friction__target", "kind"]
    list_select_related = ["friction", "author"]
    search_fields = ["friction__key", "text"]
