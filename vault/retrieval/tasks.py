from datetime import timedelta

from django.utils import timezone

from darwin_site.jobs.kinds import periodic
from vault.retrieval import indexing


@periodic("vault.resume_embedding", every=timedelta(minutes=1))
def resume_embedding() -> None:
    indexing.resume(timezone.now())
