"""What the search box finds in Intake."""

from collections.abc import Iterator

from darwin_site.core.search import Query, Result
from intake.models import Interview


def find(query: Query) -> Iterator[Result]:
    if query.user.sees_all_targets:
        interviews = Interview.objects.visible_to(query.user).only("title", "public_id")
        for interview in query.among(interviews, "title"):
            yield Result("Interview", interview.title, interview.get_absolute_url())
