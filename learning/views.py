import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from statistics import fmean
from typing import Any

from django.contrib import messages
from django.db.models import Count, Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from darwin_site.access.http import SignedInRequest, refusals_on, role_required
from darwin_site.access.roles import Role
from darwin_site.core.concurrency import editing, saving
from darwin_site.gateway.models import ModelProfile
from darwin_site.jobs.models import Job
from darwin_site.lib.addresses import dashboard_url
from darwin_site.lib.responses import page_of, streamed_download
from learning import charts, queries, tasks
from learning.forms import CorrectionForm, JourneyForm, LearningTaskForm
from learning.models import AnswerSource, Exchange, ExchangeQuerySet, Lane, Task
from learning.queries import visible_lanes
from learning.rules.policy import Phase, Reason
from learning.services import definitions, examples
from learning.services.examples import export_examples
from learning.stories.models import JourneyType, StoredStory
from learning.stories.queries import find_journey_type, phase_of, require_stories, stories_enabled
from learning.stories.rules import Split
from learning.stories.services import add_journey_type, change_journey_type, export_stories
from learning.templatetags.learning_words import lane_url

PYTHON = """from openai import OpenAI

client = OpenAI(base_url={base}, api_key=DARWIN_TOKEN)
reply = client.chat.completions.create(
    model={task},
    messages=[{{"role": "user", "content": "..."}}],{metadata}
)
print(reply.choices[0].message.content)"""

CURL = """curl {url} \\
  -H "Authorization: Bearer $DARWIN_TOKEN" \\
  --json '{body}'"""

RECENT = timedelta(days=1)

TABS = {
    "": ("All", Q()),
    "local": ("By the student", Q(source=AnswerSource.LOCAL)),
    "remote": ("By the teacher", Q(source=AnswerSource.REMOTE) & ~Q(reason=Reason.TAUGHT)),
    "compared": ("Compared", Q(is_sampled=True)),
    "examples": ("Examples", Q(is_example=True)),
    "corrected": ("Corrected", Q(corrected_at__isnull=False)),
    "degraded": ("Degraded", Q(is_degraded=True)),
}


@dataclass(frozen=True)
class LaneRow:
    lane: Lane
    status: queries.LaneStatus
    disagreements: int


@require_safe
def task_list(request: SignedInRequest) -> HttpResponse:
    page = page_of(request, Task.objects.all())
    lanes = visible_lanes().filter(task__in=list(page))
    in_journeys = lanes.exclude(story_type="").values("task")
    rows = _lane_rows(lanes.exclude(story_type="", requests=0, examples=0, task__in=in_journeys))
    return render(request, "learning/tasks.html", {"page": page, "rows": rows})


@require_safe
def task_detail(request: SignedInRequest, task_slug: str) -> HttpResponse:
    lane, today = _chosen_lane(request, task_slug), timezone.now().date()
    task = lane.task
    since = today - timedelta(days=charts.DAYS - 1)
    days = [day for day in queries.daily_figures(lane, since) if day.date <= today]
    windows = list(lane.windows.order_by("-pk")[: charts.WINDOWS])[::-1]
    lanes = visible_lanes().filter(task=task)
    troubled = lanes.filter(failed_at__gt=timezone.now() - RECENT) | lanes.filter(failures__gt=0)
    context = {
        "task": task,
        "lane": lane,
        "lanes": lanes,
        "troubled": troubled.order_by("-failed_at").first(),
        "status": queries.lane_status(lane, today),
        "phases": list(Phase),
        "passed": list(Phase)[: list(Phase).index(Phase(lane.phase))],
        "disagreements": lane.exchanges.disagreements().count(),
        "agreement": charts.agreement_chart(windows, lane.rules),
        "share": charts.share_chart([day for day in days if day.requests], today),
        "money": charts.money_chart(days, today),
        "budget": queries.spending(task, today),
        "teacher": task.teacher or ModelProfile.objects.default(),
        "students": lane.students.all()[:5],
        "job": Job.objects.filter(key=tasks.training_key(lane)).order_by("pk").last(),
        "too_few": "" if lane.examples >= lane.rules.min_examples else "Needs more examples.",
        "snippets": _snippets(task.name, lane.story_type),
    }
    return render(request, "learning/task.html", context)


@role_required(Role.ADMIN)
def edit_task(request: SignedInRequest, task_slug: str = "") -> HttpResponse:
    task = get_object_or_404(Task, name=task_slug) if task_slug else None
    with editing(request, task) if task else saving(request) as task:
        form = LearningTaskForm(request.POST or None, task)
        if form.is_valid():
            with refusals_on(form, request):
                if task:
                    saved = definitions.change_task(request.user, task, **form.values())
                else:
                    saved = definitions.add_task(request.user, **form.values())
                messages.success(request, f"Saved {saved}.")
                return redirect("learning:task", saved.name)
    return render(request, "learning/task_form.html", {"form": form, "task": task})


@require_POST
def train_student(request: SignedInRequest, task_slug: str) -> HttpResponse:
    lane = _chosen_lane(request, task_slug)
    tasks.start_training(request.user, lane)
    return redirect(lane_url(lane))


@require_safe
def download_examples(request: SignedInRequest, task_slug: str) -> StreamingHttpResponse:
    lane = _chosen_lane(request, task_slug)
    name = "-".join(filter(None, [lane.task.name, lane.story_type, "examples.jsonl"]))
    return _json_lines(export_examples(request.user, lane), name)


@require_safe
def request_list(request: SignedInRequest, task_slug: str) -> HttpResponse:
    lane = _chosen_lane(request, task_slug)
    tab = show if (show := request.GET.get("show", "")) in TABS else ""
    rows = lane.exchanges.filter(TABS[tab][1]).with_corrections()
    if tab == "corrected":
        rows = rows.corrections().select_related("corrected_by").order_by("-corrected_at")
    context = {
        "lane": lane,
        "tab": tab,
        "tabs": [(name, label) for name, (label, _) in TABS.items()],
        "page": page_of(request, rows.defer("vector", "context", "briefing")),
    }
    return render(request, "learning/requests.html", context)


def request_detail(request: SignedInRequest, request_id: str) -> HttpResponse:
    exchange = get_object_or_404(_visible_exchanges(), public_id=request_id)
    form = _correct(request, exchange)
    if form.is_valid():
        messages.success(request, "Saved. The same request gets this answer from now on.")
        return redirect(request.path)
    return render(request, "learning/request.html", _exchange_context(exchange, form))


def disagreement_queue(request: SignedInRequest) -> HttpResponse:
    """Newest first, one at a time. `after` is the last one that was settled or skipped."""
    waiting = _visible_exchanges().disagreements()
    lane = None
    if lane_id := _query_value(request, "lane_id"):
        lane = get_object_or_404(visible_lanes(), public_id=lane_id)
        waiting = waiting.filter(lane=lane)
    last = _visible_exchanges().filter(public_id=_query_value(request, "after")).first()
    exchange = (waiting.filter(pk__lt=last.pk) if last else waiting).first()
    if request.method == "POST":  # the one that was shown, whatever has arrived since
        exchange = get_object_or_404(
            _visible_exchanges(), public_id=_query_value(request, "settle")
        )
    context = {"chosen_lane": lane, "last": last, "waiting": waiting.count()}
    if exchange is None:
        return render(request, "learning/queue.html", context)
    form = _correct(request, exchange)
    if form.is_valid():
        own = f"lane_id={lane.public_id}&" if lane else ""
        return redirect(f"{request.path}?{own}after={exchange.public_id}")
    return render(request, "learning/queue.html", context | _exchange_context(exchange, form))


@require_safe
def journey_list(request: SignedInRequest) -> HttpResponse:
    lanes = list(visible_lanes().exclude(story_type=""))
    types = JourneyType.objects.annotate(count=Count("stories")).order_by("name")
    rows = [
        {"type": one, "lanes": own, "phase": phase_of(own)}
        for one in types
        for own in [[lane for lane in lanes if lane.story_type == one.name]]
    ]
    return render(request, "learning/journeys.html", {"is_on": stories_enabled(), "rows": rows})


@require_safe
def journey_detail(request: SignedInRequest, journey_slug: str) -> HttpResponse:
    journey_type = find_journey_type(journey_slug)
    stories = journey_type.stories.prefetch_related("steps")
    if wanted := _query_value(request, "find"):
        stories = stories.filter(story_id__icontains=wanted)
    page, evaluator = page_of(request, stories), journey_type.evaluator
    scored = [(row, evaluator.evaluate(row.as_story())) for row in page]
    closed = [evaluation for row, evaluation in scored if row.closed_at]
    lanes = journey_type.lanes
    task = lanes[0].task if len(lanes) else Task.objects.first()
    context = {
        "journey": journey_type,
        "phase": phase_of(lanes),
        "rows": _lane_rows(lanes),
        "is_synthetic": any(lane.task.is_synthetic for lane in lanes),
        "page": page,
        "wanted": wanted,
        "scored": scored,
        "closed": len(closed),
        "mean": fmean(one.score for one in closed) if closed else None,
        "means": {
            name: fmean(one.parts[name] for one in closed)
            for name in (closed[0].parts if closed else ())
        },
        "splits": list(Split),
        "snippets": _snippets(task.name if task else "YOUR_TASK", journey_type.name),
    }
    return render(request, "learning/journey.html", context)


@role_required(Role.ADMIN)
def edit_journey(request: SignedInRequest, journey_slug: str = "") -> HttpResponse:
    require_stories()
    journey_type = find_journey_type(journey_slug) if journey_slug else None
    with editing(request, journey_type) if journey_type else saving(request) as journey_type:
        form = JourneyForm(request.POST or None, journey_type)
        if form.is_valid():
            with refusals_on(form, request):
                if journey_type:
                    saved = change_journey_type(request.user, journey_type, **form.values())
                else:
                    saved = add_journey_type(request.user, **form.values())
                messages.success(request, f"Saved {saved}.")
                return redirect(saved)
    return render(request, "learning/journey_form.html", {"form": form, "journey": journey_type})


@require_safe
def download_stories(request: SignedInRequest, journey_slug: str) -> StreamingHttpResponse:
    split = request.GET.get("split", Split.TRAIN)
    lines = export_stories(request.user, journey_slug, split)
    return _json_lines(lines, f"{journey_slug}-{split}.jsonl")


@require_safe
def story_detail(request: SignedInRequest, story_id: str) -> HttpResponse:
    require_stories()
    row = get_object_or_404(StoredStory.objects.select_related("journey_type"), public_id=story_id)
    story, evaluator = row.as_story(), row.journey_type.evaluator
    steps = row.steps.select_related("exchange")
    context = {
        "story": row,
        "journey": row.journey_type,
        "is_synthetic": row.journey_type.lanes.filter(task__is_synthetic=True).exists(),
        "evaluation": evaluator.evaluate(story),
        "steps": list(zip(steps, evaluator.assess(story), strict=False)),
    }
    return render(request, "learning/story.html", context)


def _query_value(request: HttpRequest, name: str) -> str:
    """A query's value that a database can be asked for."""
    if not (value := request.GET.get(name, "")).isprintable():
        raise Http404
    return value


def _chosen_lane(request: HttpRequest, task_name: str) -> Lane:
    story_type = _query_value(request, "journey")
    return get_object_or_404(visible_lanes(), task__name=task_name, story_type=story_type)


def _json_lines(lines: Iterable[str | bytes], file_name: str) -> StreamingHttpResponse:
    return streamed_download(lines, file_name, "application/jsonl")


def _snippets(task_name: str, story_type: str = "") -> dict[str, str]:
    story = {"story_id": "order-1001", "story_type": story_type} if story_type else {}
    python = PYTHON.format(
        base=json.dumps(dashboard_url("/v1")),
        task=json.dumps(task_name),
        metadata=f"\n    metadata={json.dumps(story)}," if story else "",
    )
    curl = _curl("run", {"task_name": task_name, "input": "...", **story})
    if story:
        curl += f"\n\n# When the story ends\n{_curl('stories', {'story_id': story['story_id']})}"
    return {"python": python, "curl": curl}


def _curl(route: str, body: dict[str, str]) -> str:
    return CURL.format(url=dashboard_url(f"/api/learning/{route}"), body=json.dumps(body))


def _lane_rows(lanes: QuerySet[Lane]) -> list[LaneRow]:
    waiting = Exchange.objects.disagreements().filter(lane__in=list(lanes)).order_by()
    counts = dict(waiting.values_list("lane").annotate(Count("pk")))
    statuses = queries.lane_statuses(list(lanes), timezone.now().date())
    return [LaneRow(lane, status, counts.get(lane.pk, 0)) for lane, status in statuses.items()]


def _visible_exchanges() -> ExchangeQuerySet:
    return Exchange.objects.filter(lane__in=visible_lanes()).select_related("lane__task")


def _correct(request: SignedInRequest, exchange: Exchange) -> CorrectionForm:
    """The form is valid if its answer was saved. Identical requests share the lane's lock."""
    with editing(request, exchange.lane):
        form = CorrectionForm(request.POST or None, exchange, exchange.latest_correction())
        if form.is_valid():
            with refusals_on(form, request):
                examples.record_correction(request.user, exchange, form.output, now=timezone.now())
    if form.is_valid():
        examples.rescore(exchange)
    return form


def _exchange_context(exchange: Exchange, form: CorrectionForm) -> dict[str, Any]:
    step = exchange.steps.select_related("story").first()
    disputes = exchange.lane.exchanges.filter(key=exchange.key, score__lt=1).count()
    return {
        "exchange": exchange,
        "lane": exchange.lane,
        "form": form,
        "step": step,
        "disputes": disputes,
    }
