from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from mutations.observations.retention.models import Erasure, Policy, Sweep


@admin.register(Policy)
class PolicyAdmin(ReadOnlyAdmin[Policy]):
    list_display = ["target", "days"]


@admin.register(Sweep)
class SweepAdmin(ReadOnlyAdmin[Sweep]):
    list_display = ["target", "app_version", "source", "events", "last_at"]
    list_filter = ["target"]


@admin.register(Erasure)
class ErasureAdmin(ReadOnlyAdmin[Erasure]):
    list_display = ["public_id", "target", "events", "packs", "created_at", "finished_at"]
    list_filter = ["target"]
