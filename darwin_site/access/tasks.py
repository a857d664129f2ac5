from datetime import timedelta

from django.contrib.sessions.backends.db import SessionStore

from darwin_site.access import invitations, throttling  # noqa: F401  (it declares a job)
from darwin_site.jobs.kinds import periodic


@periodic("access.forget_expired", every=timedelta(minutes=15))
def forget_expired() -> None:
    SessionStore.clear_expired()
    throttling.forget_old_failures()
