from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from mutations.observations.sources.models import Upload


@admin.register(Upload)
class UploadAdmin(ReadOnlyAdmin[Upload]):
    list_display = ["name", "target", "size", "uploaded_by", "created_at"]
    list_filter = ["target"]
    list_select_related = ["target", "uploaded_by"]
    search_fields = ["name", "=public_id"]
