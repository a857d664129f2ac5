"""What the workspace's views share."""

from collections.abc import Iterable
from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, StreamingHttpResponse
from django.shortcuts import get_object_or_404

from learning.models import Lane
from learning.stories import journeys

PAGE_SIZE = 30


def page_of(request: HttpRequest, rows: QuerySet[Any]) -> "Page[Any]":
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))


def asked(request: HttpRequest, name: str) -> str:
    """A query's value that a database can be asked for."""
    if not (value := request.GET.get(name, "")).isprintable():
        raise Http404
    return value


def visible_lanes() -> QuerySet[Lane]:
    lanes = Lane.objects.select_related("task")
    return lanes if journeys.is_on() else lanes.filter(story_type="")


def chosen_lane(request: HttpRequest, task_name: str) -> Lane:
    story_type = asked(request, "journey")
    return get_object_or_404(visible_lanes(), task__name=task_name, story_type=story_type)


def json_lines(lines: Iterable[str | bytes], file_name: str) -> StreamingHttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{file_name}"'}
    return StreamingHttpResponse(lines, content_type="application/jsonl", headers=headers)
