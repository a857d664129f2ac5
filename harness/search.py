"""What the search box finds in the harness."""

from collections.abc import Iterator

from darwin_site.core.search import Query, Result
from harness import access


def find(query: Query) -> Iterator[Result]:
    skills = access.skills(query.user).select_related("contract")
    for skill in query.among(skills, "slug", "contract__goal"):
        where = f"{skill} · {skill.get_status_display()}"
        yield Result("Skill", skill.contract.goal, skill.get_absolute_url(), where)
    contracts = access.contracts(query.user).newest()
    for contract in query.among(contracts, "slug", "goal", hashes=("hash",)):
        yield Result("Contract", contract.goal, contract.get_absolute_url(), contract.slug)
