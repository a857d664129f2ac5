"""What a version is called on pages and in messages: its date and its commit's subject."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from darwin_site.errors import Refusal
from darwin_site.lib.wording import count, day, one_line
from mutations.observations.models import Cohort
from mutations.observations.rules.periods import MAX_DEPLOYMENTS, SEPARATOR
from mutations.targets.models import Target
from mutations.targets.repository import SHA, Headline

MAX_SUBJECT = 60
SHORT_SHA = 7


@dataclass(frozen=True)
class Version:
    name: str
    """As events name it."""
    date: str = ""
    subject: str = ""

    @property
    def title(self) -> str:
        """A name that people chose is kept. A hash gives way to the subject, if there is one."""
        if not SHA.fullmatch(self.name):
            return " · ".join(filter(None, [self.name, self.subject]))
        return self.subject or self.name[:SHORT_SHA]

    def __str__(self) -> str:
        return " · ".join(filter(None, [self.date, self.title]))


class Versions:
    """Names any number of a target's versions with three queries, and two git calls at most."""

    def __init__(self, target: Target) -> None:
        self.target = target

    def label(self, name: str) -> str:
        """Of a version, a commit or a period. It never fails: an unknown name stays as it is."""
        first, is_period, last = name.partition(SEPARATOR)
        if not is_period or name in self._commits:
            return str(self.get(name))
        if first == last:
            return str(self.get(first))
        start, end = self.get(first), self.get(last)
        if not (start.date and end.date):
            return f"{start.title} to {end.title}"
        days = start.date if start.date == end.date else f"{start.date} to {end.date}"
        order = [version for version, _, _ in self._deployments]
        if first in order and last in order and order.index(last) < order.index(first):
            deployments = count(order.index(first) - order.index(last) + 1, "deployment")
            return f"{days} · {deployments}, up to {end.title}"
        return f"{days} · up to {end.title}"

    def get(self, name: str) -> Version:
        """Its date is when production first reported it, or else when it was committed."""
        headline = self._headline(self._commits.get(name, name))
        moment = self._first_deployed.get(name) or (headline and headline.committed_at)
        subject = self._redacted.get(headline.sha, headline.subject) if headline else ""
        return Version(name, day(moment) if moment else "", one_line(subject, MAX_SUBJECT))

    def _headline(self, commit: str) -> Headline | None:
        if not SHA.fullmatch(commit):
            return None
        return _find(commit, self._known) or _find(commit, self._recent)

    @cached_property
    def _deployments(self) -> list[tuple[str, str, datetime]]:
        """Newest first."""
        rows = self.target.deployments.values_list("app_version", "commit_sha", "verified_at")
        return list(rows[:MAX_DEPLOYMENTS])

    @cached_property
    def _first_deployed(self) -> dict[str, datetime]:
        return {name: moment for *names, moment in self._deployments for name in names}

    @cached_property
    def _commits(self) -> dict[str, str]:
        """By version. One that only events have named can only be its own commit."""
        cohorts = Cohort.objects.filter(study__target=self.target).order_by("-last_ms")
        seen = cohorts.values_list("app_version", flat=True)[:MAX_DEPLOYMENTS]
        deployed = {version: commit for version, commit, _ in reversed(self._deployments)}
        return {name: name for name in seen} | deployed

    @cached_property
    def _redacted(self) -> dict[str, str]:
        from mutations import lifecycle

        return lifecycle.redacted_subjects(self.target)

    @cached_property
    def _known(self) -> list[Headline]:
        with suppress(Refusal):
            return self.target.open_repository().headlines(self._commits.values())
        return []

    @cached_property
    def _recent(self) -> list[Headline]:
        with suppress(Refusal):
            return self.target.open_repository().recent_headlines()
        return []


def _find(commit: str, headlines: list[Headline]) -> Headline | None:
    return next((each for each in headlines if each.sha.startswith(commit)), None)
