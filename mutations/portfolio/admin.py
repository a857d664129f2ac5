from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from mutations.portfolio.models import Analysis, Manifest


@admin.register(Analysis)
class AnalysisAdmin(ReadOnlyAdmin[Analysis]):
    list_display = ["title", "target", "origin", "evidence_class", "created_by", "created_at"]
    list_filter = ["target", "origin", "evidence_class"]
    list_select_related = ["target", "created_by"]
    search_fields = ["title", "=public_id", "^hash"]


@admin.register(Manifest)
class ManifestAdmin(ReadOnlyAdmin[Manifest]):
    list_display = ["title", "target", "base_sha", "evidence_class", "created_by", "created_at"]
    list_filter = ["target", "evidence_class"]
    list_select_related = ["target", "created_by"]
    search_fields = ["title", "=public_id", "^hash", "^base_sha"]
