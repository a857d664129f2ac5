from datetime import timedelta

from django.utils import timezone

from darwin_site.jobs.kinds import periodic
from learning.stories import upkeep


@periodic("stories.tidy", every=timedelta(hours=1))
def tidy() -> None:
    upkeep.tidy(timezone.now())
