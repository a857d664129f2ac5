from dataclasses import asdict
from datetime import timedelta

from django.utils import timezone

from darwin_site.access.actors import Actor, System, require
from darwin_site.access.roles import Role
from darwin_site.jobs.engine import JobRun, job, periodic
from darwin_site.jobs.models import Job, Queue
from darwin_site.lib.hashing import digest
from mutations.delivery.models import Execution
from mutations.genome.rules.gates import SIDES
from mutations.genome.services import outcomes
from mutations.genome.services.comparisons import Pair, keep_result, pack_of, version_or_period
from mutations.observations.models import Cause
from mutations.observations.rules.evidence import SOURCE_OF_CLASS
from mutations.observations.rules.routes import Patterns
from mutations.observations.services import open_cycle
from mutations.targets.models import Target
from mutations.targets.services import find_target

CHECK_EVERY = timedelta(minutes=5)
RETRY_AFTER = timedelta(hours=1)


@job("genome.measure", queue=Queue.LONG)
def measure(run: JobRun, *, execution_id: str) -> None:
    def report(side: str, done: int, total: int) -> None:
        percent = 45 * SIDES.index(side) + 45 * done // total
        run.progress(f"Reading the {side} cohort", percent)

    execution = Execution.objects.get(public_id=execution_id)
    outcomes.measure(run.actor, execution, now=timezone.now(), progress=report)


@periodic("genome.measure_grown", every=CHECK_EVERY)
def measure_grown() -> None:
    now = timezone.now()
    for execution in outcomes.due(now):
        last = last_measurement_job(execution)
        if not (last and last.error_code and now - last.created_at < RETRY_AFTER):
            _enqueue(System.DARWIN, execution)


def start_measuring(actor: Actor, execution: Execution) -> Job:
    require(actor, Role.OPERATOR, "measure a change", on=execution.target)
    if refusal := outcomes.obstacle(execution):
        raise refusal
    return _enqueue(actor, execution)


def after_release(execution: Execution) -> None:
    assert execution.deployment, "The database gives every released execution a deployment."
    cause = Cause.ROLLBACK if execution.reverts else Cause.RELEASE
    open_cycle(System.DARWIN, execution.deployment, cause)
    if execution.reverts:
        outcomes.invalidate(execution.reverts, execution, now=timezone.now())
    elif not execution.flag:
        _enqueue(System.DARWIN, execution)


def last_measurement_job(execution: Execution) -> Job | None:
    return Job.objects.newest(_measurement_key(execution))


def _enqueue(actor: Actor, execution: Execution) -> Job:
    return measure.enqueue(
        actor,
        on=execution.target,
        key=_measurement_key(execution),
        title="Measuring the outcome",
        execution_id=execution.public_id,
    )


def _measurement_key(execution: Execution) -> str:
    return f"outcome:{execution.public_id}"


def start_comparing(actor: Actor, target: Target, pair: Pair) -> Job:
    require(actor, Role.OPERATOR, "build the evidence for a comparison", on=target)
    key, title = _comparison_key(target, pair), f"Comparing {pair.baseline} with {pair.evolved}"
    return build_packs.enqueue(
        actor, on=target, key=key, title=title, slug=target.slug, **asdict(pair)
    )


def last_comparison_job(target: Target, pair: Pair) -> Job | None:
    return Job.objects.newest(_comparison_key(target, pair))


@job("genome.compare", queue=Queue.LONG)
def build_packs(
    run: JobRun, *, slug: str, baseline: str, evolved: str, evidence_class: str
) -> None:
    target, source = find_target(slug), SOURCE_OF_CLASS[evidence_class]
    found: Patterns | None = None
    for done, name in enumerate((baseline, evolved)):
        run.progress(f"Building the evidence of {name}", 50 * done)
        covered = version_or_period(target, name)
        tasks, now = target.study.tasks, timezone.now()
        if pack := pack_of(run.actor, target, covered, source, tasks, now=now, found=found):
            found = pack.outline.found_patterns
    run.progress("Comparing them", 90)
    keep_result(target, Pair(baseline, evolved, evidence_class))


def _comparison_key(target: Target, pair: Pair) -> str:
    return f"comparison:{target.slug}:{digest(asdict(pair))}"
