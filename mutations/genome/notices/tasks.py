from datetime import timedelta

from django.utils import timezone

from darwin_site.jobs.kinds import periodic
from mutations.genome.notices import occasions
from mutations.targets.models import Target

LISTEN_EVERY = timedelta(minutes=15)


@periodic("notices.listen_for_silence", every=LISTEN_EVERY)
def listen_for_silence() -> None:
    for target in Target.objects.all():
        occasions.listen_for_silence(target, timezone.now())
