"""What two cohorts must satisfy before they get any number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mutations.genome import formula
from mutations.observations.evidence import Evidence
from mutations.targets.study import Task

MINIMUM = 3
SIDES = ("baseline", "evolved")


@dataclass(frozen=True)
class Failure:
    gate: str
    problem: str
    remedy: str


@dataclass(frozen=True)
class Commits:
    """What an execution's cohorts must have run: its base commit, and its verified deployment."""

    baseline: str
    evolved: str


def check(
    baseline: Evidence | None, evolved: Evidence | None, commits: Commits | None = None
) -> list[Failure]:
    """Every failed gate. None is a cohort with no events; `commits` adds an execution's gates."""
    present = [cohort for cohort in (baseline, evolved) if cohort]
    failures = list(_check_pair(baseline, evolved)) if baseline and evolved else []
    for side, cohort in zip(SIDES, (baseline, evolved), strict=True):
        if cohort is None:
            failures.append(_no_events(side, measured=commits is not None))
            continue
        if commits:
            failures += _check_origin(side, cohort, getattr(commits, side))
        failures += _check_size(side, cohort, formula.scored_tasks(cohort, *present))
    return failures


SYNTHETIC_MANIFEST = Failure(
    "synthetic_manifest",
    "This change was chosen from synthetic evidence, which never yields a measured outcome.",
    "More visits will not mend this. Choose the next change from real visitors' evidence.",
)


def undeployed_base(commit: str) -> Failure:
    return Failure(
        "baseline_not_deployed",
        f"Production was never seen to serve the base commit, {commit[:12]}, before this change.",
        "Start the next change from a commit that is deployed.",
    )


def _no_events(side: str, *, measured: bool) -> Failure:
    kind = "measured events" if measured else "events of this class"
    return Failure(f"{side}_no_events", f"The {side} cohort has no {kind}.", _more_events(side))


def _more_events(side: str) -> str:
    if side == "baseline":
        return "Import more of the baseline version's events, if you have them."
    return "Wait for more people to use the evolved version."


def _check_pair(baseline: Evidence, evolved: Evidence) -> Iterator[Failure]:
    if baseline.evidence_class != evolved.evidence_class:
        yield Failure(
            "different_class",
            f"The baseline is {baseline.evidence_class} evidence "
            f"and the evolved cohort is {evolved.evidence_class}.",
            "Compare cohorts of one evidence class.",
        )
    if (baseline.target, baseline.study) != (evolved.target, evolved.study):
        yield Failure(
            "different_study",
            "The cohorts belong to different studies.",
            "Compare cohorts of one study.",
        )
    if baseline.task_set_hash != evolved.task_set_hash:
        yield Failure(
            "different_tasks",
            "The cohorts were built with different task sets.",
            "Build both with the same tasks.",
        )
    if baseline.app_version == evolved.app_version:
        yield Failure(
            "same_version",
            f"Both cohorts are version {baseline.app_version}.",
            "Compare two versions. Each deployment must report its own.",
        )


def _check_origin(side: str, cohort: Evidence, expected: str) -> Iterator[Failure]:
    if cohort.evidence_class != "measured":
        yield Failure(
            f"{side}_not_measured",
            f"The {side} cohort is {cohort.evidence_class} evidence.",
            "Collect real visitors' events from production.",
        )
    if cohort.boundary.commit != expected:
        role = "base commit" if side == "baseline" else "verified deployment"
        commit = cohort.boundary.commit
        seen = f"its version stands for {commit[:12]}" if commit else "was never verified"
        yield Failure(
            f"{side}_commit",
            f"The {side} cohort must come from the {role}, {expected[:12]}, but {seen}.",
            "Have production report each commit under a version of its own.",
        )


def _check_size(side: str, cohort: Evidence, tasks: Sequence[Task]) -> Iterator[Failure]:
    attempts = formula.scored_attempts(cohort, tasks)
    if missing := sorted({task.id for task in tasks} - {attempt.task for attempt in attempts}):
        yield Failure(
            f"{side}_task_coverage",
            f"The {side} cohort has no finished attempt at {', '.join(missing)}.",
            _more_events(side),
        )
    for gate, noun, count in (
        ("attempts", "finished attempts", len(attempts)),
        ("sessions", "sessions", cohort.sessions),
        ("participants", "participants", cohort.participants),
    ):
        if count < MINIMUM:
            no_tasks = gate == "attempts" and not tasks
            yield Failure(
                f"{side}_{gate}",
                f"The {side} cohort has {count} of the {MINIMUM} {noun} that it needs.",
                "Define the study's tasks under Setup." if no_tasks else _more_events(side),
            )
