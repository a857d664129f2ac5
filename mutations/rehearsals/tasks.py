from django.utils import timezone

from darwin_site.jobs.engine import JobRun, job
from darwin_site.jobs.models import CANCELLED, Job, Queue
from mutations.rehearsals import services
from mutations.rehearsals.models import Rehearsal, Status

SAYS_NOTHING = (CANCELLED, "worker_lost")


def _cut_short(failed: Job) -> None:
    rehearsal = Rehearsal.objects.get(public_id=failed.arguments["rehearsal_id"])
    status = Status.STOPPED if failed.error_code in SAYS_NOTHING else Status.FAILED
    problem = "It was stopped." if failed.is_cancelled else failed.error
    services.finish(rehearsal, status, problem, now=timezone.now())


@job(
    "rehearsals.rehearse", queue=Queue.LONG, repeatable=False, stoppable=True, on_failure=_cut_short
)
def rehearse(run: JobRun, *, rehearsal_id: str) -> str:
    rehearsal = Rehearsal.objects.select_related("target").get(public_id=rehearsal_id)
    services.carry_out(rehearsal, run.progress)
    return rehearsal.get_absolute_url()
