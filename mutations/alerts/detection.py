"""From a target's measured attempts to the alerts that are due, and those that are over."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from darwin_site.errors import Refusal
from darwin_site.lib.wording import one_line
from mutations.alerts.models import Alert, Kind, Status
from mutations.alerts.queries import named
from mutations.alerts.rules import falls, reports
from mutations.alerts.rules.falls import Attempts, Fall
from mutations.alerts.rules.periods import HISTORY_MS
from mutations.alerts.rules.reports import Commit, Finding
from mutations.alerts.rules.shares import Share
from mutations.frictions.models import State
from mutations.frictions.queries import Found
from mutations.observations.labels.services import Labels
from mutations.observations.queries import attempts
from mutations.observations.queries.funnels import stage_labels
from mutations.observations.queries.selection import SelectedRows
from mutations.observations.rules.catalogue import is_costly
from mutations.observations.rules.columns import Mask
from mutations.observations.rules.events import from_ms, to_ms
from mutations.targets.models import Target
from mutations.targets.repository import SHA
from mutations.targets.rules.study import StudyTask

MAX_COMMITS = 20
NEW_IF_GROWN = 3
"""A friction is new when so many times as large a share of people meet it."""
EXPLAINS_FROM = 0.1
"""A fall names the friction whose share has grown most, if by this much of the fall's own size."""


class TaskWatch:
    """One task's recent attempts, and the frictions that they met."""

    def __init__(
        self, target: Target, rows: SelectedRows, task: StudyTask, frictions: Sequence[Found]
    ) -> None:
        self._target, self._task = target, task
        self._within_ms = task.window_ms and min(
            task.window_ms, attempts.usual_delay(rows, task.id)
        )
        # With a window, the newest attempts that can be judged are that much older.
        self._now_ms = rows.now_ms - (self._within_ms or 0)
        self._signals = [
            (found, signal)
            for found in frictions
            for signal in found.problem.own
            if signal.task == task.id and not (signal.symptom or signal.segment)
        ][: attempts.MAX_SIGNALS]
        self._columns = columns = attempts.first_of_each_day(
            *(rows, task.id, [signal for _, signal in self._signals]),
            *(self._now_ms - HISTORY_MS, self._within_ms),
        )
        if columns:
            self._versions, codes = np.unique(columns["version"].astype(str), return_inverse=True)
            same = ("began_ms", "last_ms", "duration_ms", "person", "imported", "finished")
            self._attempts = Attempts(
                row=np.arange(len(codes)),
                version=codes,
                good=columns["succeeded"],
                **{name: columns[name] for name in same},
            )

    def recovery(self, alert: Alert) -> Share | None:
        if not self._columns:
            return None
        watched, found = self._attempts, alert.finding
        if alert.kind == Kind.NEW_FRICTION:
            watched = self._spared(alert.friction_key)
        [codes] = np.nonzero(self._versions == alert.app_version)
        version = int(codes[0]) if found.suspects and len(codes) else None
        return falls.recovery(
            watched, self._now_ms, found.before, found.after, to_ms(alert.began_at), version
        )

    def news(self, earlier: Sequence[Alert]) -> Iterator[Alert]:
        """Unsaved. A fall comes first, and the friction that it names needs no alert of its own."""
        if not self._columns:
            return
        of_task = [a for a in earlier if a.kind == Kind.TASK_FALL and a.task == self._task.id]
        told = {alert.friction_key for alert in earlier if alert.status == Status.OPEN}
        if fall := self._fall_in(self._attempts, of_task):
            yield (alert := self._of_fall(fall))
            told.add(alert.friction_key)
        costly = {found.id for found, signal in self._signals if is_costly(signal)}
        for key, found in {found.id: found for found, _ in self._signals}.items():
            if key in told or found.state == State.DISMISSED:
                continue
            if key not in costly and not self._costs_lately(key):
                continue
            own = [alert for alert in earlier if alert.friction_key == key]
            if fall := self._fall_in(self._spared(key), own):
                was, now = (1 - side.share().rate for side in (fall.before, fall.after))
                if now >= NEW_IF_GROWN * was:
                    yield self._alert(Kind.NEW_FRICTION, fall, found)

    def _spared(self, friction: str) -> Attempts:
        """An import lacks most of what the tracker sees, so nothing is new beside one."""
        return replace(self._attempts, good=~self._met(friction))[~self._attempts.imported]

    def _costs_lately(self, friction: str) -> bool:
        came = self._flagged("came", friction)
        return falls.costs_lately(self._attempts[came], self._met(friction)[came], self._now_ms)

    def _met(self, friction: str) -> Mask:
        return self._flagged("met", friction)

    def _flagged(self, column: str, friction: str) -> Mask:
        bits = sum(1 << n for n, (found, _) in enumerate(self._signals) if found.id == friction)
        flagged: Mask = self._columns[column] & bits > 0
        return flagged

    def _fall_in(self, watched: Attempts, earlier: Sequence[Alert]) -> Fall | None:
        """What has been told is not told again, and is no measure of what is usual."""
        since_ms = 0
        for alert in earlier:
            began, ended = to_ms(alert.began_at), to_ms(alert.ended_at or alert.created_at)
            ended -= self._within_ms or 0
            since_ms = max(since_ms, ended)
            if alert.status == Status.RESOLVED:
                watched = watched[(watched.began_ms < began) | (watched.began_ms > ended)]
            elif alert.status == Status.LAPSED:  # The lower rate has become the usual one.
                watched = watched[watched.began_ms >= began]
            else:  # Only a further fall is news.
                watched = watched[watched.began_ms >= ended]
        fall = falls.find_fall(watched, self._now_ms, since_ms)
        lowest = (a.finding.after.rate for a in earlier if a.status == Status.OPEN)
        return fall if fall and fall.after.share().rate < min(lowest, default=2) * 2 / 3 else None

    def _of_fall(self, fall: Fall) -> Alert:
        before, after = fall.before, fall.after
        stages, routes = self._columns["stage"], self._columns["last_route"]
        step, labels = "", stage_labels(self._task)
        if self._task.stages:
            was, now = (stages[side.row].tolist() for side in (before, after))
            step = labels[reports.worst_step(was, now, len(labels))]
        route = reports.worst_route(
            routes[before.row[~before.good]],
            len(before),
            routes[after.row[~after.good]],
            len(after),
        )

        def growth(found: Found) -> float:
            harmed = self._met(found.id) & ~self._attempts.good
            return after.share(harmed[after.row]).rate - before.share(harmed[before.row]).rate

        least = EXPLAINS_FROM * (before.share().rate - after.share().rate)
        grown = [found for found, _ in self._signals if growth(found) >= least]
        friction = max(grown, key=growth, default=None)
        return self._alert(Kind.TASK_FALL, fall, friction, step=step, route=route)

    def _alert(
        self, kind: Kind, fall: Fall, friction: Found | None, *, step: str = "", route: str = ""
    ) -> Alert:
        suspects = [str(self._versions[code]) for code in fall.suspects]
        previous = "" if fall.previous is None else str(self._versions[fall.previous])
        commits = commits_between(self._target, previous, suspects[-1]) if suspects else []
        finding = Finding(
            before=fall.before.share(),
            after=fall.after.share(),
            within_ms=self._within_ms,
            suspects=suspects,
            previous=previous,
            step=step,
            route=route,
            friction=friction and named(friction, Labels(self._target)),
            commits=commits[:MAX_COMMITS],
            has_more_commits=len(commits) > MAX_COMMITS,
        )
        return Alert(
            target=self._target,
            kind=kind,
            task=self._task.id,
            friction_key=friction.id if friction else "",
            app_version=str(self._versions[fall.version]),
            began_at=from_ms(fall.began_ms),
            finding_data=finding.model_dump(mode="json"),
        )


def commits_between(target: Target, previous: str, version: str) -> list[Commit]:
    """Newest first. Without them in a repository, only what production reported of the last."""
    reported = target.deployments.filter(app_version__in=[previous, version])
    shas = dict(reported.reverse().values_list("app_version", "commit_sha"))
    with suppress(Refusal):
        repository = target.open_repository()
        # A version that only events name may be a commit, or a tag.
        base, head = (
            repository.find(
                shas.get(name) or (name if SHA.fullmatch(name) else f"refs/tags/{name}")
            )
            for name in (previous, version)
        )
        if head:
            found = repository.commits_between(base or f"{head}^", head, limit=MAX_COMMITS + 1)
            return [Commit(sha=one.sha, subject=one_line(one.subject, 200)) for one in found]
    return [Commit(sha=shas[version])] if version in shas else []
