"""The hand-over to the harness, what its browser brings back, and the study's task."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from darwin_site.access.actors import Actor, System
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from harness import trace
from harness.models import Approval, Attempt, AttemptKind, Run, RunStatus, TaskContract
from harness.services import approvals, runs, staging
from harness.services.contracts import save_contract
from harness.tasks import start_live_run
from intake.models import Interview
from intake.rules import graph, handover
from intake.rules.context import Evidence
from intake.rules.flow import Stage
from intake.rules.session import Handover
from intake.services.actions import AFTER_INTENT
from intake.services.changes import changing, require_seen, require_stage
from mutations.targets.models import Target
from mutations.targets.services import save_task
from mutations.targets.study import Task

WITH_ACTIONS = (Stage.HANDOVER, Stage.PROVING, Stage.PROVED)


@dataclass(frozen=True)
class Obstacle:
    """The action that a run stopped at, and what the browser saw there."""

    action: int
    name: str
    controls: list[str]


@dataclass(frozen=True)
class Proof:
    contract: TaskContract
    approval: Approval | None
    waiting: Approval | None
    run: Run | None

    @property
    def choice(self) -> Obstacle | None:
        """Controls that fit one action equally."""
        return self._obstacle("ambiguous")

    @property
    def nearest(self) -> Obstacle | None:
        """What the page has, where nothing fits."""
        return self._obstacle("not_found")

    def _obstacle(self, code: str) -> Obstacle | None:
        if not (self.run and self.run.reason_code == code):
            return None
        with suppress(Refusal):  # with its trace gone, the run's own reason is still shown
            for action in _actions_of(self.run.attempts.last()):
                problem = action["problem"]
                if problem and problem["code"] == code and problem["candidates"]:
                    return Obstacle(action["index"], action["name"], problem["candidates"])
        return None


def proof_of(interview: Interview, *, now: datetime) -> Proof:
    contract = TaskContract.objects.get(hash=interview.session.contract_hash)
    own = contract.approvals.filter(skill=None)
    live = contract.runs.filter(approval__isnull=False, mends=None).select_related("job")
    return Proof(contract, own.valid(now).first(), own.waiting().first(), live.first())


def hand_over(
    actor: Actor,
    interview: Interview,
    *,
    inputs: dict[str, Any],
    postconditions: list[dict[str, Any]],
    seen: str,
    now: datetime,
) -> TaskContract:
    with changing(actor, interview, now=now):
        require_seen(seen, interview.session.handover_hash, "The interview")
        require_stage(interview.flow(), *WITH_ACTIONS)
        earlier = interview.session.handover
        positions = earlier.positions if earlier else {}
        return _save(actor, interview, inputs, postconditions, positions)


def choose(actor: Actor, interview: Interview, position: int, *, seen: str, now: datetime) -> None:
    """Say which of the equal controls is meant. That is a new contract, to be approved anew."""
    with changing(actor, interview, now=now):
        require_seen(seen, interview.session.handover_hash, "The contract")
        require_stage(interview.flow(), Stage.PROVING)
        choice, terms = proof_of(interview, now=now).choice, interview.session.handover
        if not (choice and terms and 1 <= position <= len(choice.controls)):
            raise Refusal("bad_choice", "Choose one of the controls that the browser listed.")
        _reposition(actor, interview, terms, terms.positions | {choice.action: position})


def choose_again(actor: Actor, interview: Interview, *, seen: str, now: datetime) -> None:
    """Back to the contract with no choice made, whose last run lists the controls."""
    with changing(actor, interview, now=now):
        require_seen(seen, interview.session.handover_hash, "The contract")
        require_stage(interview.flow(), Stage.PROVING, Stage.PROVED)
        if terms := interview.session.handover:
            _reposition(actor, interview, terms, {})


def prove(actor: Actor, interview: Interview, *, seen: str, now: datetime) -> None:
    """Start a live run. Without an approval, a reviewer gives one and anybody else asks."""
    with changing(actor, interview, now=now):
        require_seen(seen, interview.session.handover_hash, "The contract")
        require_stage(interview.flow(), Stage.PROVING)
        proof = proof_of(interview, now=now)
        if proof.run and proof.run.is_active:
            return
        if not (proof.approval or isinstance(actor, System) or actor.has_role(Role.REVIEWER)):
            approvals.request_approval(actor, proof.contract)
            return
        approval = proof.approval or approvals.approve(actor, proof.contract, now=now)
        start_live_run(actor, proof.contract, approval, workflow_profile=runs.GOVERNED, now=now)


def adopt_discovery(interview: Interview, *, now: datetime) -> None:
    """If a real browser has proved the contract, its observations replace the placeholders."""
    if interview.stage != Stage.PROVING:
        return
    wanted = interview.session.contract_hash
    converged = Run.objects.filter(contract__hash=wanted, status=RunStatus.CONVERGED)
    if not (run := converged.filter(approval__isnull=False, mends=None).first()):
        return
    targets = [step.target for step in staging.read_program(run.skill).steps if step.target]
    found = run.attempts.filter(kind=AttemptKind.DISCOVERY, passed=True).last()
    urls = [action["url"] for action in _actions_of(found)]
    with changing(System.DARWIN, interview, now=now):
        session = interview.session
        if session.contract_hash == wanted and not session.proved_by:
            name = session.context.next_evidence_id
            evidence = Evidence(id=name, source="browser", by=run.public_id, at=now)
            context = graph.with_observations(session.context, targets, urls, evidence)
            interview.session = session.but(context=context, proved_by=run.public_id)
            audit.record(System.DARWIN, "interview.proved", interview, run=run.public_id)


def add_to_study(
    actor: Actor, interview: Interview, target: Target, task: Task, *, now: datetime
) -> None:
    with changing(actor, interview, now=now):
        require_stage(interview.flow(), *AFTER_INTENT)
        save_task(actor, target, task)
        audit.record(actor, "interview.added_to_study", interview, target=target.slug)


def _reposition(
    actor: Actor, interview: Interview, terms: Handover, positions: dict[int, int]
) -> None:
    _save(actor, interview, terms.document["inputs"], terms.document["postconditions"], positions)


def _save(
    actor: Actor,
    interview: Interview,
    inputs: dict[str, Any],
    postconditions: list[dict[str, Any]],
    positions: dict[int, int],
) -> TaskContract:
    session = interview.session
    terms = handover.contract_for(session, inputs, postconditions, positions)
    contract = save_contract(actor, terms)
    if contract.hash != session.contract_hash:
        interview.session = session.but(
            context=graph.without_observations(session.context),
            handover=handover.terms_of(terms),
            contract_hash=contract.hash,
            proved_by="",
        )
        audit.record(actor, "interview.handed_over", interview, contract=contract.hash)
    return contract


def _actions_of(attempt: Attempt | None) -> list[dict[str, Any]]:
    events = trace.read(attempt.folder, attempt.trace_hash) if attempt else []
    return trace.of_kind(events, "action")
