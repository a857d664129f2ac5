"""The one way in which the API and MCP read the loop. Their docstrings are public."""

from datetime import date
from typing import TypeVar

from django.db.models import QuerySet
from django.utils import timezone

from darwin_site.access.actors import require
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.errors import Conflict, NotFound, Refusal
from darwin_site.records import Record
from mutations.api import schemas, serializers
from mutations.api.schemas import USUAL_LIMIT, Limit, Offset, Paged, page_of
from mutations.delivery.models import Execution
from mutations.delivery.states import State
from mutations.frictions import queries as frictions
from mutations.genome.models import Outcome
from mutations.observations import tasks
from mutations.observations.labels.services import Labels
from mutations.observations.queries import funnels, reports
from mutations.observations.queries.scope import scope_of, version_scope
from mutations.observations.rules.evidence import Evidence, EvidenceClass
from mutations.portfolio import queries
from mutations.portfolio.queries import repeats_in
from mutations.targets.models import Target

R = TypeVar("R", bound=Record)


def list_targets(
    user: User, limit: Limit = USUAL_LIMIT, offset: Offset = 0
) -> Paged[schemas.TargetSummary]:
    """The web applications that Darwin observes. The other calls take a `slug` as `target`."""
    _require_viewer(user)
    rows = Target.objects.visible_to(user).order_by("name", "pk")
    return Paged[schemas.TargetSummary](**page_of(rows, serializers.target, limit, offset))


def list_frictions(
    user: User,
    target: str,
    pack_id: str = "",
    evidence_class: EvidenceClass | None = None,
    app_version: str = "",
    state: schemas.FrictionState | None = None,
    grouped: bool = False,
    limit: Limit = USUAL_LIMIT,
    offset: Offset = 0,
) -> schemas.Frictions:
    """Where people struggle, the costliest first.

    To find work, pass `grouped` and the `state` "open", then call get_friction. That gives one item
    for each friction of the last 14 days. Without `grouped` it gives every signal of the live
    version. `pack_id` or `app_version` chooses other evidence.
    """
    found = get_target(user, target)
    if pack_id and (evidence_class or app_version):
        raise Refusal("invalid_request", "A pack has its own class and version. Leave them out.")
    evidence: Evidence | None
    if pack_id:
        evidence, is_current = (
            get_row(found.packs.defer("canonical"), pack_id, "pack").outline,
            True,
        )
    else:
        evidence, is_current = _observed(
            found, evidence_class or "", app_version, recent=grouped and not app_version
        )
    labels, ranked = Labels(found), frictions.ranked(found, evidence) if evidence else []
    homes = {
        signal.id: friction
        for friction in ranked
        if state in (None, friction.state)
        for signal in ([friction.lead] if grouped else friction.signals)
    }
    rows = [one for one in evidence.signals if one.id in homes] if evidence else []
    return schemas.Frictions(
        **page_of(
            rows, lambda one: serializers.friction(one, homes[one.id], labels), limit, offset
        ),
        evidence_class=evidence.evidence_class if evidence else None,
        app_version=evidence.app_version if evidence else None,
        is_current=is_current,
    )


def get_funnel(
    user: User,
    target: str,
    task: str,
    by: str = "",
    where: list[str] = [],  # noqa: B006
    evidence_class: EvidenceClass | None = None,
    app_version: str = "",
    since: date | None = None,
    until: date | None = None,
) -> schemas.Funnel:
    """How many attempts reached each step of a task, over all versions unless one is named.

    `by` is a property such as "browser", and each of `where` is like "browser=Safari".
    """
    found, now = get_target(user, target), timezone.now()
    selection = funnels.selection_asked(
        found, source=evidence_class, app_version=app_version, since=since, until=until, where=where
    )
    summary, job = tasks.summary_now(found.study, selection.source, now=now)
    if summary is None:
        raise Conflict("summarising", "A worker is still summarising the events. Ask again soon.")
    groups = funnels.funnel(funnels.as_spelled(reports.rows_of(summary, selection, now)), task, by)
    counts = [schemas.FunnelCounts(**group._asdict()) for group in groups]
    return schemas.Funnel(groups=counts, is_current=job is None)


def list_packs(
    user: User, target: str, limit: Limit = USUAL_LIMIT, offset: Offset = 0
) -> Paged[schemas.PackSummary]:
    """Evidence packs, newest first. Each is a fixed record of one version or period."""
    rows = get_target(user, target).packs.light()
    return Paged[schemas.PackSummary](**page_of(rows, serializers.pack_summary, limit, offset))


def get_pack(user: User, target: str, pack_id: str) -> schemas.PackDetail:
    """A pack's quality, tasks and web vitals. Its frictions come from `list_frictions`."""
    pack = get_row(get_target(user, target).packs.defer("canonical"), pack_id, "pack")
    return serializers.pack(pack, now=timezone.now())


def list_portfolios(
    user: User, target: str, limit: Limit = USUAL_LIMIT, offset: Offset = 0
) -> Paged[schemas.PortfolioSummary]:
    """Analyses, newest first. Each holds what a model, a person or an agent proposed."""
    rows = get_target(user, target).analyses.select_related("pack")
    light = rows.defer("canonical", "pack__canonical", "pack__outline_data")
    described = page_of(light, serializers.portfolio_summary, limit, offset)
    return Paged[schemas.PortfolioSummary](**described)


def get_portfolio(user: User, target: str, portfolio_id: str) -> schemas.PortfolioDetail:
    """Ranked proposals with what they cite. Refused if you cannot read the model's documents."""
    rows = get_target(user, target).analyses.select_related("pack").defer("pack__canonical")
    analysis = get_row(rows, portfolio_id, "portfolio")
    queries.require_open(user, analysis)
    references = queries.references(user, analysis.contents.documents)
    return serializers.portfolio(analysis, repeats_in(analysis), references)


def list_executions(
    user: User,
    target: str,
    state: State | None = None,
    limit: Limit = USUAL_LIMIT,
    offset: Offset = 0,
) -> Paged[schemas.ExecutionSummary]:
    """Changes and rollbacks on their way to production, newest first."""
    rows = _executions(get_target(user, target))
    chosen = rows.filter(state=state) if state else rows
    described = page_of(chosen, serializers.execution_summary, limit, offset)
    return Paged[schemas.ExecutionSummary](**described)


def get_execution(user: User, target: str, execution_id: str) -> schemas.ExecutionDetail:
    """The latest round's patch, checks and skills. Only a reviewer, at its `url`, releases it."""
    return serializers.execution(
        get_row(_executions(get_target(user, target)), execution_id, "execution")
    )


def list_outcomes(
    user: User, target: str, execution_id: str = "", limit: Limit = USUAL_LIMIT, offset: Offset = 0
) -> Paged[schemas.OutcomeDetail]:
    """Whether each released change worked: its standing outcome, the newest change first."""
    found = get_target(user, target)
    rows = Outcome.objects.standing().filter(execution__target=found).order_by("-execution_id")
    if execution_id:
        rows = rows.filter(execution=get_row(found.executions.all(), execution_id, "execution"))
    rows = rows.select_related("execution__target", "execution__manifest")
    return Paged[schemas.OutcomeDetail](**page_of(rows, serializers.outcome, limit, offset))


def _require_viewer(user: User) -> None:
    require(user, Role.VIEWER, "read a target")


def get_target(user: User, slug: str) -> Target:
    _require_viewer(user)
    if target := slug.isprintable() and Target.objects.visible_to(user).filter(slug=slug).first():
        return target
    raise NotFound("unknown_target", f"There is no target called {slug[:80]!r}.")


def get_row(rows: QuerySet[R], public_id: str, kind: str) -> R:
    if row := public_id.isprintable() and rows.filter(public_id=public_id).first():
        return row
    raise NotFound(f"unknown_{kind}", f"This target has no {kind} {public_id[:80]!r}.")


def _executions(target: Target) -> QuerySet[Execution]:
    return target.executions.select_related("manifest", "deployment", "reverts")


def _observed(
    target: Target, evidence_class: str, version: str, *, recent: bool
) -> tuple[Evidence | None, bool]:
    """A page falls back on another cohort and shows which. A script must not be misled so."""
    scope = version.isprintable() and (scope_of if recent else version_scope)(
        target, {"class": evidence_class, "version": version}
    )
    found = (scope.cohort.evidence_class, scope.cohort.app_version) if scope else ("", "")
    if evidence_class not in ("", found[0]) or version not in ("", found[1]):
        raise NotFound("no_events", f"{target} has no events of that class and version.")
    if not scope:
        return None, True
    now = timezone.now()
    summary, job = tasks.summary_now(scope.cohort.study, scope.cohort.source, now=now)
    if summary is None:
        return None, False
    return reports.outline(
        reports.rows_of(summary, scope.selection, now), scope.cohort
    ), job is None
