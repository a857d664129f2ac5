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
from mutations.genome import gates
from mutations.genome.fitness import Fitness
from mutations.genome.models import Outcome, Status
from mutations.genome.outcome import FORMAT_VERSION, CohortFacts, Invalidation, OutcomeDocument
from mutations.genome.versions import compare_packs, pack_of
from mutations.observations import cohorts
from mutations.observations.models import EvidencePack
from mutations.observations.packs import has_grown
from mutations.targets.git import MAX_COMMITS
from mutations.targets.models import Deployment

GROWTH = 1.1
"""Each measurement is another look at the data, so a trickle of events waits its turn."""
TRICKLE_WAITS = {Status.MEASURED: timedelta(days=1), Status.INSUFFICIENT: timedelta(hours=1)}
_COMMITS_NAMED = 5

Progress = Callable[[str, int, int], None]
"""Told the cohort's side, how many of its sessions have been read, and of how many."""


def obstacle(execution: Execution) -> Refusal | None:
    """Why `execution` cannot be measured, if it cannot."""
    if execution.reverts_id or execution.state != State.RELEASED:
        return Refusal("not_released", "Only a change that is live in production can be measured.")
    if execution.outcomes.filter(status=Status.ROLLED_BACK).exists():
        return Refusal("rolled_back", "This change was rolled back, so it is no longer measured.")
    if _is_final(execution):
        return Refusal(
            "events_expired", "Retention has removed its events, so this outcome stands."
        )
    return None


def _is_final(execution: Execution) -> bool:
    """Measuring what is left of a cohort would replace a sound outcome with a poorer one."""
    standing = execution.outcomes.first()
    if standing is None or standing.status != Status.MEASURED:
        return False
    versions = [deployment.app_version for deployment in _deployments(execution) if deployment]
    swept = execution.target.sweeps.filter(source="real_user", app_version__in=versions)
    return swept.filter(last_at__gt=standing.created_at).exists()


def measure(
    actor: Actor, execution: Execution, *, now: datetime, progress: Progress | None = None
) -> Outcome:
    """The outcome that stands afterwards. Unchanged evidence stores nothing new."""
    require(actor, Role.OPERATOR, "measure a change")
    if refusal := obstacle(execution):
        if standing := execution.outcomes.first():
            return standing
        raise refusal
    manifest = execution.manifest.contents
    base, live = _deployments(execution)

    def pack(side: str, deployment: Deployment) -> EvidencePack | None:
        report = partial(progress, side) if progress else None
        target, version = execution.target, deployment.app_version
        return pack_of(
            actor, target, version, "real_user", manifest.tasks, now=now, progress=report
        )

    baseline, evolved = pack("baseline", base) if base else None, pack("evolved", live)
    document = OutcomeDocument(
        execution_id=execution.public_id,
        manifest_hash=execution.manifest.hash,
        helped_task=manifest.task,
        baseline=CohortFacts.of(baseline.evidence, baseline.hash) if baseline else None,
        evolved=CohortFacts.of(evolved.evidence, evolved.hash) if evolved else None,
        fitness=_fitness(execution, base, live, baseline, evolved),
    )
    with audit.atomic():
        standing = _standing_under_lock(execution)
        if standing and (standing.status == Status.ROLLED_BACK or standing.contents == document):
            return standing
        outcome = _store(execution, document, now, baseline_pack=baseline, evolved_pack=evolved)
        audit.record(actor, "outcome.stored", outcome, execution=execution.public_id)
    return outcome


def invalidate(execution: Execution, rollback: Execution, *, now: datetime) -> Outcome:
    """End the history of `execution` with an outcome that has no numbers."""
    person = rollback.released_by
    with audit.atomic():
        standing = _standing_under_lock(execution)
        if standing and standing.status == Status.ROLLED_BACK:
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
    retained = Execution.objects.filter(state=State.RELEASED, reverts=None).exclude(
        outcomes__status=Status.ROLLED_BACK
    )
    for execution in retained.select_related("target", "manifest", "deployment"):
        outcome = execution.outcomes.first()
        if outcome is None or (_is_outgrown(execution, outcome, now) and not _is_final(execution)):
            yield execution


def _is_outgrown(execution: Execution, outcome: Outcome, now: datetime) -> bool:
    waited = now - outcome.created_at >= TRICKLE_WAITS[Status(outcome.status)]
    pack_ids = (outcome.baseline_pack_id, outcome.evolved_pack_id)
    packs = EvidencePack.objects.light().in_bulk(filter(None, pack_ids))
    for deployment, pack_id in zip(_deployments(execution), pack_ids, strict=True):
        if deployment is None:
            continue
        pack = packs.get(pack_id)
        size = cohorts.event_count(execution.target, app_version=deployment.app_version)
        if size > GROWTH * (pack.events if pack else 0):
            return True
        if pack and waited and has_grown(pack, now=now):
            return True
    return False


def _deployments(execution: Execution) -> tuple[Deployment | None, Deployment]:
    live = execution.deployment
    assert live, "The database gives every released execution a deployment."
    earlier = execution.target.deployments.filter(verified_at__lte=live.verified_at)
    return earlier.filter(commit_sha=execution.manifest.base_sha).first(), live


def _fitness(
    execution: Execution,
    base: Deployment | None,
    live: Deployment,
    baseline: EvidencePack | None,
    evolved: EvidencePack | None,
) -> Fitness:
    manifest = execution.manifest
    commits = gates.Commits(manifest.base_sha, live.commit_sha)
    failures = gates.check(
        baseline.evidence if baseline else None, evolved.evidence if evolved else None, commits
    )
    if base is None:
        others = [failure for failure in failures if failure.gate != "baseline_no_events"]
        failures = [gates.undeployed_base(manifest.base_sha), *others]
    if manifest.evidence_class == "synthetic":
        failures.insert(0, gates.SYNTHETIC_MANIFEST)
    if failures or base is None:
        return Fitness(failures=tuple(failures))
    return compare_packs(baseline, evolved, commits=commits).limited_by(
        *_other_commits(execution, live), *_shared_versions(base, live)
    )


def _other_commits(execution: Execution, live: Deployment) -> Iterator[str]:
    try:
        repository = execution.target.open_repository()
        between = repository.commits_between(execution.manifest.base_sha, live.commit_sha)
    except Refusal:
        yield "The repository could not be read, so other commits may have shipped with this one."
        return
    others = [commit.sha[:12] for commit in between if commit.sha != execution.merged_sha]
    if others:
        count = f"{len(others)}{' or more' if len(between) == MAX_COMMITS else ''}"
        names = ", ".join(others[:_COMMITS_NAMED]) + (", …" if others[_COMMITS_NAMED:] else "")
        yield f"Other commits shipped with this change and share in its effect ({count}): {names}."


def _shared_versions(*deployments: Deployment) -> Iterator[str]:
    for deployment in deployments:
        namesakes = deployment.target.deployments.filter(app_version=deployment.app_version)
        if namesakes.exclude(commit_sha=deployment.commit_sha).exists():
            yield f"Production reported several commits as version {deployment}, in one cohort."


def _standing_under_lock(execution: Execution) -> Outcome | None:
    """The lock orders a rollback and a measurement that finish together."""
    Execution.objects.select_for_update(no_key=True).values("pk").get(pk=execution.pk)
    return execution.outcomes.first()


def _store(
    execution: Execution, document: OutcomeDocument, now: datetime, **links: object
) -> Outcome:
    return execution.outcomes.create(
        status=document.status,
        created_at=now,
        **sealed(document.model_dump(mode="json"), format_version=FORMAT_VERSION),
        **links,
    )
