from collections.abc import Iterator

from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.registry import HOME_ROWS, Item
from mutations.genome.notices.regressions import undecided


def items(user: User) -> Iterator[Item]:
    is_reviewer = user.has_role(Role.REVIEWER)
    advice = "Roll it back, or keep it." if is_reviewer else "A reviewer can roll it back."
    for outcome in undecided(None)[:HOME_ROWS]:
        execution, numbers = outcome.execution, outcome.contents.fitness.numbers
        sentences = [numbers.summary if numbers else "", outcome.contents.caveat, advice]
        yield Item(
            "regressed",
            execution.title,
            execution.get_absolute_url(),
            execution.target.name,
            " ".join(filter(None, sentences)),
            outcome.created_at,
            "Still live",
            "bad",
        )
