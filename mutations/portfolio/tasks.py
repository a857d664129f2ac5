"""Analysis, and a friction's pack, as jobs.

A call may be paid for, so only a person repeats one that may have arrived.
"""

from datetime import datetime, timedelta

from django.urls import reverse
from django.utils import timezone

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.gateway.calls import default_profile
from darwin_site.gateway.models import ModelProfile
from darwin_site.gateway.rules import TurnedAway
from darwin_site.jobs.engine import JobRun, RunAgain, job
from darwin_site.jobs.models import Job, Queue
from mutations.frictions.queries import Found
from mutations.observations.models import EvidencePack
from mutations.observations.queries.cohorts import class_size
from mutations.observations.rules.evidence import SOURCE_OF_CLASS
from mutations.observations.tasks import INLINE_EVENTS, ask_for_help, reporting_to
from mutations.portfolio import services
from mutations.portfolio.frictions import REUSED_FOR, pack_holding, requested_since, signals_in
from mutations.portfolio.models import Analysis
from mutations.portfolio.queries import usable_target
from mutations.targets.services import find_target

MAX_SENDS = 3
USUAL_WAIT = timedelta(seconds=10)
LONGEST_WAIT = timedelta(minutes=10)
RESULT_STANDS = timedelta(minutes=10)
FAILURE_STANDS = timedelta(minutes=1)


def job_key(pack: EvidencePack, friction_id: str = "") -> str:
    """A request has one active job, which keeps two presses from making two calls."""
    return f"analysis:{pack.public_id}:{friction_id}".removesuffix(":")


def start_analysis(
    actor: Actor, pack: EvidencePack, *, now: datetime, shown: str = ""
) -> Analysis | Job:
    """The stored answer to this very request, or else the job that is getting one.

    `shown` is the fingerprint of the plan that the person saw.
    """
    require(actor, Role.OPERATOR, "analyse evidence", on=pack.target)
    planned = services.plan(pack, default_profile(), now=now, actor=actor)
    if shown and shown != planned.fingerprint:
        raise Refusal(
            "request_changed",
            "The request or its destination has changed since that page was shown, so nothing "
            "was sent. Look at it again, then press Analyse.",
        )
    if analysis := planned.answered():
        return analysis
    return _request(actor, pack, planned.profile)


def _request(actor: Actor, pack: EvidencePack, profile: ModelProfile, friction_id: str = "") -> Job:
    with audit.atomic():
        audit.record(actor, "analysis.requested", pack, profile=profile.public_id)
        return analyse.enqueue(
            actor,
            on=pack.target,
            key=job_key(pack, friction_id),
            title="Analysis",
            pack=pack.public_id,
            profile=profile.public_id,
            friction=friction_id,
        )


@job("portfolio.analyse", queue=Queue.LONG, repeatable=False, stoppable=True)
def analyse(run: JobRun, *, pack: str, profile: str, friction: str = "") -> str:
    evidence = EvidencePack.objects.light().get(public_id=pack)
    signals = signals_in(evidence.target, evidence.outline, friction) if friction else ()
    planned = services.plan(
        evidence,
        ModelProfile.objects.get(public_id=profile),
        now=timezone.now(),
        actor=run.actor,
        focus=[signal.id for signal in signals],
    )
    run.progress(f"Waiting for {planned.profile.model}")
    try:
        analysis = services.analyse(run.actor, planned)
    except TurnedAway as refusal:
        wait = refusal.retry_after
        wait = USUAL_WAIT * run.job.attempt if wait is None else wait
        if run.job.attempt >= MAX_SENDS or wait > LONGEST_WAIT:
            raise Refusal(refusal.code, f"{refusal} Try again later.") from None
        raise RunAgain(wait, f"Sending again in {wait.total_seconds():.0f} s. {refusal}") from None
    return _proposals_url(evidence, friction) if friction else analysis.get_absolute_url()


def start_pack(actor: Actor, friction: Found, *, now: datetime) -> EvidencePack | Job:
    """The pack that holds the friction, or the job that is building it. Ask again for its end."""
    target, evidence_class = friction.row.target, friction.row.evidence_class
    require(actor, Role.OPERATOR, "build an evidence pack", on=target)
    if _is_quick(friction):
        return pack_holding(actor, target, friction.id, evidence_class, now=now)
    last = Job.objects.newest(_key_of(friction, proposes=False))
    if last and last.finished_at:
        if last.error_code and now - last.finished_at < FAILURE_STANDS:
            raise Refusal(last.error_code, last.error)
        if not last.error_code and now - last.finished_at < RESULT_STANDS:
            for pack in requested_since(target, evidence_class, last.created_at - REUSED_FOR):
                if pack.get_absolute_url() == last.result_url:
                    return pack
    return _enqueue(actor, friction, proposes=False)


def start_fix(actor: Actor, friction: Found, *, now: datetime) -> EvidencePack | Job:
    """The friction's pack with its proposals asked for, or the job that does both."""
    target, evidence_class = friction.row.target, friction.row.evidence_class
    require(actor, Role.OPERATOR, "fix a friction", on=target)
    usable_target(target, evidence_class)
    if not _is_quick(friction):
        return _enqueue(actor, friction, proposes=True)
    pack = pack_holding(actor, target, friction.id, evidence_class, now=now)
    _ask_for_proposals(actor, pack, friction.id)
    return pack


@job("portfolio.prepare_fix", queue=Queue.LONG)
def prepare_fix(
    run: JobRun, *, target: str, friction: str, evidence_class: str, proposes: bool
) -> str:
    run.progress("Finding the version that shows it best")
    pack = pack_holding(
        run.actor,
        find_target(target),
        friction,
        evidence_class,
        now=timezone.now(),
        progress=reporting_to(run),
        share=ask_for_help,
    )
    if not proposes:
        return pack.get_absolute_url()
    _ask_for_proposals(run.actor, pack, friction)
    return _proposals_url(pack, friction)


def _ask_for_proposals(actor: Actor, pack: EvidencePack, friction_id: str) -> None:
    """Whatever stops the model stops only its job, so that a person can still write their own."""
    from mutations import lifecycle

    lifecycle.after_fix_requested(actor, pack, signals_in(pack.target, pack.outline, friction_id))
    if profile := ModelProfile.objects.default():
        _request(actor, pack, profile, friction_id)


def _is_quick(friction: Found) -> bool:
    source = SOURCE_OF_CLASS[friction.row.evidence_class]
    return class_size(friction.row.target, source) <= INLINE_EVENTS


def _enqueue(actor: Actor, friction: Found, *, proposes: bool) -> Job:
    return prepare_fix.enqueue(
        actor,
        on=friction.row.target,
        key=_key_of(friction, proposes=proposes),
        title="Building the evidence pack",
        target=friction.row.target.slug,
        friction=friction.id,
        evidence_class=friction.row.evidence_class,
        proposes=proposes,
    )


def _key_of(friction: Found, *, proposes: bool) -> str:
    row = friction.row
    return f"{'fix' if proposes else 'held'}:{row.target.slug}:{row.evidence_class}:{friction.id}"


def _proposals_url(pack: EvidencePack, friction_id: str) -> str:
    return reverse("fixes:proposals", args=[pack.target.slug, friction_id, pack.public_id])
