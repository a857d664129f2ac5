from collections.abc import Iterator

from django.urls import reverse

from darwin_site.access.models import User
from darwin_site.core.reports import HOME_ROWS, HomeItem
from mutations.genome.models import Outcome, OutcomeStatus
from mutations.targets.access import restrict


def home_items(user: User) -> Iterator[HomeItem]:
    """What became of the latest changes, whether or not they helped."""
    standing = restrict(Outcome.objects.standing(), user, "execution__target")
    standing = standing.order_by("-execution__merged_at")
    for outcome in standing.select_related("execution__target", "execution__manifest")[:HOME_ROWS]:
        execution = outcome.execution
        yield HomeItem(
            "achieved",
            execution.title,
            reverse("genome:entry", args=[execution.target.slug, execution.public_id]),
            execution.target.name,
            _result(outcome),
            execution.merged_at,
            outcome.headline,
            outcome.tone,
            execution.manifest.evidence_class,
        )


def _result(outcome: Outcome) -> str:
    if numbers := outcome.contents.fitness.numbers:
        return numbers.summary
    if outcome.status == OutcomeStatus.ROLLED_BACK:
        return "It is no longer live."
    return "It is live, and cannot be judged yet."
