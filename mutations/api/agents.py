"""What a team's own agent needs to fix a friction. The docstrings are all that it is told."""

from typing import Annotated

from django.utils import timezone
from pydantic import Field
from pydantic.alias_generators import to_snake

from darwin_site.access.actors import require
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.errors import NotFound, Refusal
from darwin_site.gateway.rules import Rejection
from darwin_site.jobs.models import Job
from mutations.api import schemas, serializers
from mutations.api.queries import get_row, get_target
from mutations.api.schemas import USUAL_LIMIT, Limit, Offset, Paged, page_of
from mutations.delivery.services import submissions
from mutations.delivery.services.submissions import Standing
from mutations.frictions import queries as frictions
from mutations.frictions.queries import Found
from mutations.observations.journeys import read_journey
from mutations.observations.labels.services import Labels
from mutations.observations.models import EvidencePack
from mutations.observations.rules.evidence import EvidenceClass
from mutations.portfolio import queries, services, tasks
from mutations.portfolio.frictions import signals_in
from mutations.portfolio.models import Origin
from mutations.portfolio.rules import checks
from mutations.portfolio.rules.proposals import MAX_SCOPE, Citations, Points, Prose, Scope, Title
from mutations.targets.models import Target

MAX_NAMED = 12

FrictionId = Annotated[str, Field(description="A `friction_id` from list_frictions.")]
BriefId = Annotated[str, Field(description="The `id` from propose_mutation or list_briefs.")]
Estimate = Annotated[int, Field(ge=0, le=100, description="Your estimate. Higher is better.")]


def get_friction(
    user: User, target: str, friction_id: FrictionId, evidence_class: EvidenceClass | None = None
) -> schemas.FrictionDetail:
    """One problem: its signals, where its controls are in the source, and what was tried before.

    Read an `example_journeys` with get_journey, find the cause in the code, then call build_pack.
    """
    found = get_target(user, target)
    return serializers.friction_detail(_friction(found, friction_id, evidence_class), Labels(found))


def get_journey(
    user: User,
    target: str,
    journey_id: Annotated[str, Field(description="One of a friction's `example_journeys`.")],
    limit: Limit = 100,
    offset: Offset = 0,
) -> schemas.Journey:
    """What one person did and met in one visit, step by step. It holds nothing that they typed."""
    found = get_target(user, target)
    if not (journey := read_journey(found, journey_id, now=timezone.now())):
        raise NotFound("unknown_journey", f"This target has no journey {journey_id[:80]!r}.")
    labels = Labels(found)
    steps = page_of(journey.story.steps, lambda one: serializers.step(one, labels), limit, offset)
    return serializers.journey(found, journey, steps)


def build_pack(
    user: User, target: str, friction_id: FrictionId, evidence_class: EvidenceClass | None = None
) -> schemas.BuiltPack:
    """Freeze the evidence of a friction, which a proposal must cite. For operators.

    The reply has the `pack_id`, `evidence_ids` and `areas` that propose_mutation takes, and the
    paths that a patch may change. A large pack is built by a worker: call again until it is ready.
    """
    found = get_target(user, target)
    require(user, Role.OPERATOR, "build an evidence pack", on=found)
    friction = _friction(found, friction_id, evidence_class)
    _, contract = queries.usable_target(found, friction.row.evidence_class)
    pack = tasks.start_pack(user, friction, now=timezone.now())
    if isinstance(pack, Job):
        return schemas.BuiltPack(status="building", next="Call build_pack again in 15 seconds.")
    return serializers.built_pack(pack, signals_in(found, pack.outline, friction.id), contract)


def propose_mutation(
    user: User,
    target: str,
    pack_id: Annotated[str, Field(description="From build_pack.")],
    evidence_ids: Annotated[Citations, Field(description="The pack's signals that it answers.")],
    title: Title,
    hypothesis: Annotated[Prose, Field(description="Why people struggle, and why this helps.")],
    change: Annotated[Prose, Field(description="What you will build, in words. Not a patch.")],
    areas: Annotated[Scope, Field(description="Which of build_pack's `areas` it changes, if any.")],
    tradeoffs: Annotated[Prose, Field(description="What might get worse.")],
    acceptance_criteria: Annotated[Points, Field(description="What a reviewer can check.")],
    validation_plan: Annotated[Points, Field(description="How to tell that it works.")],
    task: Annotated[str, Field(description="The task to help. By default, its signals'.")] = "",
    user_impact: Estimate = 50,
    feasibility: Estimate = 50,
    validation_clarity: Estimate = 50,
) -> schemas.Brief:
    """Propose one change, for a person to approve in Darwin. For operators.

    It is checked as a model's proposal is, and labelled as an agent's. Every viewer reads your
    words, and they go into the commit, so quote no private document. The same proposal twice is
    one. Give your user the reply's `url`, and follow its `id` with get_brief.
    """
    pack = get_row(get_target(user, target).packs.defer("canonical"), pack_id, "pack")
    cited = [signal for name in evidence_ids if (signal := pack.outline.signal(name))]
    draft = {
        "evidence_ids": evidence_ids,
        "title": title,
        "hypothesis": hypothesis,
        "change": change,
        "areas": areas,
        "targets": checks.observed(cited)[:MAX_SCOPE],
        "task": task or next((signal.task for signal in cited if signal.task), None),
        "tradeoffs": tradeoffs,
        "acceptance_criteria": acceptance_criteria,
        "validation_plan": validation_plan,
        "scores": {
            "user_impact": user_impact,
            "feasibility": feasibility,
            "validation_clarity": validation_clarity,
        },
    }
    try:
        analysis = services.write_mutation(user, pack, draft, origin=Origin.AGENT)
    except Rejection as rejection:
        raise _with_its_remedy(rejection, pack) from None
    return serializers.brief(Standing.of_analysis(analysis))


def list_briefs(
    user: User, target: str, limit: Limit = USUAL_LIMIT, offset: Offset = 0
) -> Paged[schemas.BriefSummary]:
    """Work in hand: agents' proposals that await approval, and approved changes that need a patch.

    Use it to take up what an earlier session, a person or Darwin's own model proposed.
    """
    rows = submissions.unfinished(get_target(user, target))
    return Paged[schemas.BriefSummary](**page_of(rows, serializers.brief_summary, limit, offset))


def get_brief(user: User, target: str, brief_id: BriefId) -> schemas.Brief:
    """How a proposal stands, and in `next` what to do now.

    Once a person has approved it, `brief` has the change and the rules for your patch. After
    submit_patch, this tells whether it passed, what failed, or what a reviewer wants changed.
    """
    return serializers.brief(_standing(user, target, brief_id))


def submit_patch(
    user: User,
    target: str,
    brief_id: BriefId,
    patch: Annotated[
        str,
        Field(
            description="The whole change as a unified diff, with paths from the top of the "
            "repository: the output of `git add --all && git diff --cached --binary BASE_COMMIT`."
        ),
    ],
) -> schemas.Brief:
    """Have Darwin check a patch for an approved change, and open its review. For operators.

    Darwin applies it to the brief's `base_commit`, holds it to the brief's rules and runs the
    repository's checks. Follow that with get_brief. A later patch replaces an earlier one. Do not
    commit or push: only a reviewer, in the browser, releases it.
    """
    standing = _standing(user, target, brief_id)
    return serializers.brief(submissions.submit_patch(user, standing, patch))


def _friction(target: Target, name: str, evidence_class: str | None) -> Found:
    query = {"class": evidence_class or ""}
    found = name.isprintable() and frictions.get_friction(
        target, name, now=timezone.now(), query=query
    )
    # A page falls back on another class, and shows which.
    if not found or evidence_class not in (None, found.row.evidence_class):
        raise NotFound("unknown_friction", f"These events of {target} show no such friction.")
    return found


def _standing(user: User, slug: str, brief_id: str) -> Standing:
    target = get_target(user, slug)
    if manifest := brief_id.isprintable() and target.manifests.filter(public_id=brief_id).first():
        return Standing.of_manifest(manifest)
    analysis = get_row(target.analyses.all(), brief_id, "brief")
    queries.require_open(user, analysis)
    return Standing.of_analysis(analysis)


def _with_its_remedy(rejection: Rejection, pack: EvidencePack) -> Refusal:
    """A model is given the valid names in its schema. An agent gets them here."""
    field, bracket, index = rejection.path.partition("[")
    field = to_snake(field)
    valid = {
        "evidence_ids": [signal.id for signal in pack.outline.signals],
        "areas": queries.usable_base(pack)[1].application.mutable_areas,
        "task": [task.id for task in pack.outline.tasks],
    }.get(field)
    message = f"{field}{bracket}{index}: {rejection.problem}."
    if valid and rejection.code != "repeated_id":
        others = ", and others" if len(valid) > MAX_NAMED else ""
        message += f" Choose among: {', '.join(valid[:MAX_NAMED])}{others}."
    return Refusal(rejection.code, message)
