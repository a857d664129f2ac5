from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from vault.evaluation.models import Evaluation, SampleStore


@admin.register(Evaluation)
class EvaluationAdmin(ReadOnlyAdmin[Evaluation]):
    list_display = ["suite", "subject", "verdict", "started_by", "created_at"]
    list_select_related = ["started_by"]
    search_fields = ["suite", "subject"]


@admin.register(SampleStore)
class SampleStoreAdmin(ReadOnlyAdmin[SampleStore]):
    list_display = ["__str__", "is_scratch"]
