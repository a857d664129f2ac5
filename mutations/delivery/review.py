"""What the review page shows, gathered in one place."""

import re
from dataclasses import dataclass
from functools import cached_property

from django.utils.safestring import SafeString, mark_safe

from darwin_site.jobs.models import Job
from mutations.delivery import previews, release, rounds, states
from mutations.delivery.models import Execution, Round
from mutations.delivery.states import State
from mutations.targets.models import Deployment

MAX_HIGHLIGHTED_CHARACTERS = 300_000


@dataclass
class Review:
    execution: Execution
    round: Round

    @property
    def is_current(self) -> bool:
        return self.round.number == self.execution.round_number

    @property
    def is_working(self) -> bool:
        return self.execution.state in states.WORKING

    @property
    def is_open(self) -> bool:
        return self.is_current and self.execution.state in states.IN_REVIEW

    @property
    def is_stalled(self) -> bool:
        return self.execution.state in states.SHIPPING and not self.is_busy

    @property
    def can_roll_back(self) -> bool:
        is_merged_change = self.execution.state in states.MERGED and not self.execution.reverts_id
        return is_merged_change and not self.rollback

    @property
    def is_busy(self) -> bool:
        return bool(self.job and self.job.is_active)

    @property
    def moment(self) -> str:
        """Changes whenever the page as a whole should be drawn again."""
        execution, later = self.execution, self.later_deployment
        return f"{execution.state}.{execution.round_number}.{self.is_busy:d}.{later is not None:d}"

    @property
    def round_numbers(self) -> range:
        return range(1, self.execution.round_number + 1)

    @property
    def stages(self) -> list[tuple[str, str]]:
        return states.stages(State(self.execution.state))

    @cached_property
    def job(self) -> Job | None:
        if self.execution.state in states.SHIPPING:
            return Job.objects.newest(release.release_key(self.execution))
        if self.is_current and self.is_working:
            return Job.objects.newest(rounds.round_key(self.round))
        return Job.objects.newest(rounds.preview_key(self.round)) if self.is_open else None

    @cached_property
    def preview_url(self) -> str:
        is_up = self.is_open and not self.is_busy and previews.is_running(self.round.preview_folder)
        return self.round.preview_url if is_up else ""

    @cached_property
    def rollback(self) -> Execution | None:
        return self.execution.rollbacks.live().first()

    @cached_property
    def later_deployment(self) -> Deployment | None:
        return release.later_deployment(self.execution)

    @cached_property
    def diffs(self) -> list[SafeString]:
        """The patch, file by file. Empty when it is too long to read in a page."""
        from pygments import highlight
        from pygments.formatters import HtmlFormatter
        from pygments.lexers.diff import DiffLexer

        if len(self.round.patch) > MAX_HIGHLIGHTED_CHARACTERS:
            return []
        parts = filter(None, re.split(r"^(?=diff --git )", self.round.patch, flags=re.MULTILINE))
        formatter = HtmlFormatter(nowrap=True)  # it escapes the text
        return [mark_safe(highlight(part, DiffLexer(), formatter)) for part in parts]
