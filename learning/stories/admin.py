from django.contrib import admin

from darwin_site.audit.admin import ReadOnlyAdmin
from learning.stories.models import JourneyType, StoredStep, StoredStory


@admin.register(JourneyType)
class JourneyTypeAdmin(ReadOnlyAdmin[JourneyType]):
    list_display = ["name", "description", "terminal_states", "keep_days"]
    search_fields = ["name"]


@admin.register(StoredStory)
class StoredStoryAdmin(ReadOnlyAdmin[StoredStory]):
    list_display = ["story_id", "journey_type", "split", "length", "created_at", "closed_at"]
    list_filter = ["journey_type", "split"]
    search_fields = ["=story_id"]


@admin.register(StoredStep)
class StoredStepAdmin(ReadOnlyAdmin[StoredStep]):
    list_display = ["story", "position", "task_type", "model_used", "is_routed"]
    list_filter = ["model_used", "is_routed"]
    search_fields = ["=story__story_id"]
