"""Measuring a released change, and taking the measurement back when the change is undone."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial

from darwin_site.access.actors import Actor, System, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.records import sealed
from mutations.delivery.models import Execution
from mutations.delivery.states import State
from mutations.genome.basis import Basis, arrived, of_periods, of_versions
from mutations.genome.models import Look, Outcome, OutcomeStatus
from mutations.genome.rules import gates, outcome
from mutations.genome.rules.fitness import Fitness
from mutations.genome.rules.gates import Gate
from mutations.genome.rules.outcome import (
    FORMAT_VERSION,
    CohortFacts,
    Invalidation,
    OutcomeDocument,
)
from mutations.genome.services.comparisons import compare_packs, pack_of, signal_changes
from mutations.observations.models import EvidencePack
from mutations.observations.packs import patterns_since

GROWTH = 1.1
"""Each measurement is another look at the data, so a trickle of events waits its turn."""
TRICKLE_WAITS = {
    OutcomeStatus.MEASURED: timedelta(days=1),
    OutcomeStatus.INSUFFICIENT: timedelta(hours=1),
}

Progress = Callable[[str, int, int], None]
"""Told the cohort's side, how many of its sessions have been read, and of how many."""


def obstacle(execution: Execution) -> Refusal | None:
    """Why `execution` cannot be measured, if it cannot."""
    if execution.outcomes.filter(status=OutcomeStatus.ROLLED_BACK).exists():
        return Refusal("rolled_back", "This change was rolled back, so it is no longer measured.")
    if execution.reverts_id or execution.state != State.RELEASED:
        return Refusal("not_released", "Only a change that is live in production can be measured.")
    if execution.flag:
        return Refusal(
            "randomised", "Its experiment measures it. Only some people got it with its release."
        )
    if _is_final(execution):
        return Refusal(
            "events_expired", "Retention has removed its events, so this outcome stands."
        )
    return None


def _is_final(execution: Execution) -> bool:
    """Measuring what is left of a cohort would replace a sound outcome with a poorer one."""
    standing = execution.outcomes.first()
    if standing is None or standing.status != OutcomeStatus.MEASURED:
        return False
    swept = execution.target.sweeps.filter(source="real_user", last_at__gt=standing.created_at)
    if not (versions := set(swept.values_list("app_version", flat=True))):
        return False
    keys = filter(None, (standing.baseline_pack_id, standing.evolved_pack_id))
    packs = EvidencePack.objects.defer("canonical").filter(pk__in=list(keys))
    return any(versions & pack.outline.versions for pack in packs)


def measure(
    actor: Actor, execution: Execution, *, now: datetime, progress: Progress | None = None
) -> Outcome:
    """The outcome that stands afterwards. Unchanged evidence stores nothing new."""
    require(actor, Role.OPERATOR, "measure a change", on=execution.target)
    if refusal := obstacle(execution):
        if standing := execution.outcomes.first():
            return standing
        raise refusal
    by_period = _is_by_period(execution, Look.objects.filter(execution=execution).first())
    sizes = arrived(execution, by_period=by_period)  # First, so that none is overlooked.
    basis = of_periods(execution) if by_period else of_versions(execution)
    unanswered = next((f for f in basis.failures if f.gate == Gate.UNKNOWN_ANCESTRY), None)
    if unanswered and execution.outcomes.standing().filter(status=OutcomeStatus.MEASURED).exists():
        raise Refusal(unanswered.gate.value, f"{unanswered.problem} The last outcome stands.")
    baseline, evolved = _packs(actor, execution, basis, now, progress)
    document = _document(execution, basis, baseline, evolved)
    still_open = any(pack and pack.evidence.is_unsettled for pack in (baseline, evolved))
    look = {
        "at": now,
        "by_period": by_period,
        "baseline_events": sizes[0],
        "evolved_events": sizes[1],
        "is_unsettled": still_open or unanswered is not None,
    }
    with audit.atomic():
        standing = _standing_under_lock(execution)
        Look.objects.update_or_create(execution=execution, defaults=look)
        if standing and (
            standing.status == OutcomeStatus.ROLLED_BACK or standing.contents == document
        ):
            return standing
        outcome = _store(execution, document, now, baseline_pack=baseline, evolved_pack=evolved)
        audit.record(actor, "outcome.stored", outcome, execution=execution.public_id)
    return outcome


def invalidate(execution: Execution, rollback: Execution, *, now: datetime) -> Outcome:
    """End the history of `execution` with an outcome that has no numbers."""
    person = rollback.released_by
    with audit.atomic():
        standing = _standing_under_lock(execution)
        if standing and standing.status == OutcomeStatus.ROLLED_BACK:
            return standing
        document = OutcomeDocument(
            execution_id=execution.public_id,
            manifest_hash=execution.manifest.hash,
            helped_task=execution.manifest.contents.task,
            baseline=standing.contents.baseline if standing else None,
            evolved=standing.contents.evolved if standing else None,
            fitness=Fitness(),
            invalidation=Invalidation(
                rollback_id=rollback.public_id,
                commit=rollback.merged_sha,
                released_by=person.public_id if person else None,
                released_at=now,
                outcome_hash=standing.hash if standing else None,
            ),
        )
        outcome = _store(
            execution,
            document,
            now,
            rollback=rollback,
            baseline_pack_id=standing.baseline_pack_id if standing else None,
            evolved_pack_id=standing.evolved_pack_id if standing else None,
        )
        audit.record(
            person or System.DARWIN, "outcome.rolled_back", outcome, execution=execution.public_id
        )
    return outcome


def due(now: datetime) -> Iterator[Execution]:
    """The retained changes that have no outcome, or whose cohorts have grown since the last."""
    retained = Execution.objects.filter(state=State.RELEASED, reverts=None)
    for execution in retained.select_related("target", "manifest", "deployment"):
        if execution.flag:
            continue
        outcome = execution.outcomes.first()
        if outcome is None or (_is_outgrown(execution, outcome, now) and not _is_final(execution)):
            yield execution


def _is_outgrown(execution: Execution, outcome: Outcome, now: datetime) -> bool:
    look = Look.objects.filter(execution=execution).first()
    if look is None or look.by_period != _is_by_period(execution, look):
        return True
    if outcome.format_version < FORMAT_VERSION:
        return True  # Its rules have been corrected since.
    waited = now - look.at >= TRICKLE_WAITS[OutcomeStatus(outcome.status)]
    if waited and look.is_unsettled:
        return True
    sizes = arrived(execution, by_period=look.by_period)
    then = (look.baseline_events, look.evolved_events)
    return any(new > old * (1 if waited else GROWTH) for new, old in zip(sizes, then, strict=True))


def _is_by_period(execution: Execution, last: Look | None) -> bool:
    return execution.target.measures_by_period or bool(last and last.by_period)


def _packs(
    actor: Actor, execution: Execution, basis: Basis, now: datetime, progress: Progress | None
) -> list[EvidencePack | None]:
    """Of both sides, by the tasks and routes of the evidence that the change was chosen from."""
    manifest = execution.manifest
    chosen_from = EvidencePack.objects.defer("canonical").get(pk=manifest.analysis.pack_id)
    tasks, cited = manifest.contents.tasks, [one.route for one in manifest.contents.citations]
    reporters = [partial(progress, side) if progress else None for side in gates.SIDES]
    found = patterns_since(chosen_from, tasks, cited, now=now, progress=reporters[0])
    # A row that was cited before its list was known would otherwise be on neither side.
    apart = {(one.route, one.target or "") for one in manifest.contents.citations}
    patterns = chosen_from.outline.route_patterns
    pack = partial(pack_of, now=now, patterns=patterns, found=found, apart=apart)
    return [
        None
        if covered is None
        else pack(actor, execution.target, covered, "real_user", tasks, progress=reporter)
        for covered, reporter in zip((basis.baseline, basis.evolved), reporters, strict=True)
    ]


def _document(
    execution: Execution, basis: Basis, baseline: EvidencePack | None, evolved: EvidencePack | None
) -> OutcomeDocument:
    manifest, fitness = execution.manifest.contents, _fitness(execution, basis, baseline, evolved)
    fates: tuple[outcome.SignalChange, ...] = ()
    if baseline and evolved and fitness.numbers:
        fates = signal_changes(baseline, evolved, manifest.citations)
    return OutcomeDocument(
        execution_id=execution.public_id,
        manifest_hash=execution.manifest.hash,
        helped_task=manifest.task,
        baseline=CohortFacts.of(baseline.evidence, baseline.hash) if baseline else None,
        evolved=CohortFacts.of(evolved.evidence, evolved.hash) if evolved else None,
        fitness=fitness,
        signals=fates,
        other_commits=basis.other_commits,
        other_commits_found=basis.other_commits_found,
    )


def _fitness(
    execution: Execution, basis: Basis, baseline: EvidencePack | None, evolved: EvidencePack | None
) -> Fitness:
    found = gates.check(
        baseline.evidence if baseline else None,
        evolved.evidence if evolved else None,
        basis.commits,
    )
    # A side with no deployment has no events either, which is not worth saying twice.
    absent = {
        Gate.BASELINE_NO_EVENTS: not basis.baseline,
        Gate.EVOLVED_NO_EVENTS: not basis.evolved,
    }
    failures = [*basis.failures, *(failure for failure in found if not absent.get(failure.gate))]
    if execution.manifest.evidence_class == "synthetic":
        failures.insert(0, gates.SYNTHETIC_MANIFEST)
    if failures:
        return Fitness(failures=tuple(failures))
    notes = filter(None, (*basis.limitations, execution.merge_caveat))
    return compare_packs(baseline, evolved, commits=basis.commits).limited_by(*notes)


def _standing_under_lock(execution: Execution) -> Outcome | None:
    """The lock orders a rollback and a measurement that finish together."""
    Execution.objects.select_for_update(no_key=True).values("pk").get(pk=execution.pk)
    return execution.outcomes.first()


def _store(
    execution: Execution, document: OutcomeDocument, now: datetime, **links: object
) -> Outcome:
    from mutations import lifecycle

    numbers = document.fitness.numbers
    outcome = execution.outcomes.create(
        status=document.status,
        verdict=numbers.verdict if numbers else "",
        created_at=now,
        **sealed(document.model_dump(mode="json"), format_version=FORMAT_VERSION),
        **links,
    )
    lifecycle.after_outcome(outcome)
    return outcome
