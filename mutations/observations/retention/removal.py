"""The one place where events are deleted. Whole sessions go, so no attempt is cut in half."""

from django.db import transaction
from django.db.models import Count, Max, QuerySet, Sum

from mutations.observations import overviews
from mutations.observations.models import Cohort, Session
from mutations.targets.models import Target, lock_target

SESSIONS_PER_TRANSACTION = 500


@transaction.atomic
def remove_some(target: Target, sessions: QuerySet[Session]) -> list[tuple[Cohort, int]]:
    """Delete one batch of `sessions`, and say how many events each cohort lost."""
    lock_target(target.pk)  # so that no event joins a session as it goes
    keys = list(sessions.values_list("pk", flat=True)[:SESSIONS_PER_TRANSACTION])
    batch = Session.objects.filter(pk__in=keys)
    losses = list(batch.values_list("cohort").annotate(Count("pk"), Sum("event_count")))
    batch.delete()

    removed = []
    for key, session_count, event_count in losses:
        cohort = Cohort.objects.get(pk=key)
        cohort.session_count -= session_count
        cohort.event_count -= event_count
        if last_ms := cohort.sessions.aggregate(last=Max("last_ms"))["last"]:
            cohort.last_ms = last_ms
        overviews.forget(cohort)
        if cohort.session_count:
            cohort.save()
        else:
            cohort.delete()
        removed.append((cohort, event_count))
    return removed


def sessions_of(target: Target) -> QuerySet[Session]:
    return Session.objects.filter(cohort__study__target=target)
