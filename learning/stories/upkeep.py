"""Closing the stories that nobody finished, and forgetting those past their time."""

from datetime import datetime, timedelta

from django.db.models import F
from django.db.models.functions import Greatest

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from learning.stories import files, journeys
from learning.stories.models import JourneyType

ABANDONED_AFTER = timedelta(days=1)
MAX_EXPIRED = 5_000


def tidy(now: datetime) -> None:
    """It also runs with stories off, since what was stored must still expire."""
    for journey_type in JourneyType.objects.all():
        stories = journey_type.stories
        idle = stories.filter(closed_at=None, touched_at__lt=now - ABANDONED_AFTER)
        idle.update(closed_at=Greatest(F("touched_at"), F("created_at")))
        if journey_type.keep_days:
            old = stories.filter(touched_at__lt=now - timedelta(days=journey_type.keep_days))
            if expired := list(old.values_list("pk", flat=True)[:MAX_EXPIRED]):
                files.remove(journey_type, stories.filter(pk__in=expired))
        files.catch_up(journey_type)


def rebuild_files(actor: Actor, story_type: str = "") -> dict[str, int]:
    """How many stories each type's file now holds."""
    journeys.require_on()
    require(actor, Role.ADMIN, "rebuild the story files")
    chosen = [journeys.find_type(story_type)] if story_type else JourneyType.objects.all()
    return {one.name: files.rebuild(one) for one in chosen}
