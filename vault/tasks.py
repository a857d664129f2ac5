from darwin_site.jobs.kinds import job
from darwin_site.jobs.lifecycle import Run
from darwin_site.jobs.models import Job, Queue
from vault import uploads


def _discard(failed: Job) -> None:
    uploads.discard(failed.arguments["upload_id"])


@job(uploads.READING.name, queue=Queue.LONG, private=True, on_failure=_discard)
def read_upload(run: Run, *, upload_id: str) -> str:
    return uploads.read_upload(run.actor, upload_id, run.progress).get_absolute_url()
