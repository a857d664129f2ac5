from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from vault.retrieval.models import Edition, GuardedTopic, Passage, SynonymGroup


@admin.register(Passage)
class PassageAdmin(ReadOnlyAdmin[Passage]):
    list_display = ["version", "domain", "heading", "start", "length"]
    list_filter = ["domain"]
    list_select_related = ["version__document", "domain"]
    search_fields = ["version__document__doc_id"]
    exclude = ["signs", "vectors"]


@admin.register(GuardedTopic)
class GuardedTopicAdmin(ReadOnlyAdmin[GuardedTopic]):
    list_display = ["topic", "document"]
    exclude = ["vector"]


@admin.register(Edition)
class EditionAdmin(ReadOnlyAdmin[Edition]):
    list_display = ["domain", "stamp"]


@admin.register(SynonymGroup)
class SynonymGroupAdmin(ReadOnlyAdmin[SynonymGroup]):
    list_display = ["__str__", "created_at"]
