from collections.abc import Iterator

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.jobs.models import Job
from darwin_site.registry import HOME_RECENT, HOME_ROWS, Item
from mutations.delivery.models import Execution, Round
from mutations.delivery.release import release_key
from mutations.delivery.states import IN_REVIEW, SHIPPING, WORKING, State
from mutations.portfolio.models import Manifest


def items(user: User) -> Iterator[Item]:
    yield from _under_way(user)
    yield from _in_review(user)
    if user.has_role(Role.OPERATOR):
        yield from _failed(user)
        yield from _not_started()


def _under_way(user: User) -> Iterator[Item]:
    moving = list(_executions(*WORKING, *SHIPPING)[:HOME_ROWS])
    jobs = Job.objects.active().filter(key__in=[release_key(each) for each in moving])
    attended = set(jobs.values_list("key", flat=True))
    for execution in moving:
        if execution.state in WORKING or release_key(execution) in attended:
            yield _item(execution, is_waiting=False)
        elif user.has_role(Role.REVIEWER):
            yield _item(execution, "The release has stalled. Resume it, or give it up.")
        else:
            yield _item(execution, "Stalled until a reviewer resumes it.", is_waiting=False)


def _in_review(user: User) -> Iterator[Item]:
    own = Exists(Round.objects.filter(execution=OuterRef("pk"), started_by=user))
    for execution in _executions(*IN_REVIEW).annotate(is_own=own)[:HOME_ROWS]:
        if not user.has_role(Role.REVIEWER):
            yield _item(execution, "With the reviewers.", is_waiting=False)
        elif execution.is_own and execution.target.needs_second_person:
            yield _item(execution, "You started it, so another releases it.", is_waiting=False)
        else:
            yield _item(execution, "It waits for your review.")


def _failed(user: User) -> Iterator[Item]:
    failed = _executions(State.FAILED)
    if not user.has_role(Role.REVIEWER):
        failed = failed.filter(reverts=None)
    return (_item(execution, execution.problem) for execution in failed[:HOME_ROWS])


def _not_started() -> Iterator[Item]:
    renewed = Manifest.objects.filter(analysis=OuterRef("analysis"), pk__gt=OuterRef("pk"))
    approved = Manifest.objects.filter(
        ~Exists(renewed), executions=None, created_at__gt=timezone.now() - HOME_RECENT
    )
    for manifest in approved.select_related("target").defer("canonical")[:HOME_ROWS]:
        url, place = manifest.get_absolute_url(), manifest.target.name
        yield Item(
            "waiting", manifest.title, url, place, "Implement it.", manifest.created_at, "Approved"
        )


def _executions(*states: State) -> QuerySet[Execution]:
    found = Execution.objects.filter(state__in=states)
    return found.select_related("target", "manifest").defer("manifest__canonical")


def _item(execution: Execution, detail: str = "", *, is_waiting: bool = True) -> Item:
    return Item(
        "waiting" if is_waiting else "running",
        execution.title,
        execution.get_absolute_url(),
        execution.target.name,
        detail,
        execution.created_at,
        execution.get_state_display(),
        execution.tone,
    )
