from contextlib import suppress
from datetime import timedelta

from django.utils import timezone

from darwin_site.errors import Refusal
from darwin_site.jobs.kinds import periodic
from intake.models import Interview
from intake.rules.flow import Stage
from intake.services import proofs
from intake.services.turns import take_turn

__all__ = ["adopt_discoveries", "take_turn"]


@periodic("intake.adopt_discoveries", every=timedelta(minutes=1))
def adopt_discoveries() -> None:
    """For a run that converged while nobody had its interview open."""
    for interview in Interview.objects.filter(stage=Stage.PROVING):
        with suppress(Refusal):  # its page says what is wrong with the skill or the trace
            proofs.adopt_discovery(interview, now=timezone.now())
