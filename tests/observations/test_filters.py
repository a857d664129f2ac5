import csv
import io
import re
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from darwin_site.access.actors import System
from darwin_site.jobs.models import Job
from darwin_site.lib.files.tables import as_csv
from mutations.observations import tasks
from mutations.observations.store import summaries
from mutations.targets.rules.study import StudyTask
from mutations.targets.services import set_route_patterns, set_tasks
from tests.observations.sessions import HOME, START, Visit
from tests.support.evidence import simulated_events
from tests.support.site import run_jobs, signed_in

pytestmark = pytest.mark.stack


@pytest.fixture
def two_days(load):
    monday = (
        Visit("monday").start().signal("dead_click", "save").fail().start("sell").succeed("sell")
    )
    tuesday = Visit("tuesday", start=START + timedelta(days=1), viewport="mobile")
    load(monday.events + tuesday.start().go("/pay").succeed().events)


def table(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


@pytest.mark.parametrize(
    ("query", "people"),
    [
        ("", ["tuesday", "monday"]),
        ("viewport=mobile", ["tuesday"]),
        ("until=2026-03-02", ["monday"]),
        ("since=2026-03-03", ["tuesday"]),
        ("since=2026-03-03&viewport=desktop", []),
        ("task=sell", ["monday"]),
        ("outcome=success", ["tuesday", "monday"]),
        ("task=buy&outcome=success", ["tuesday"]),
        ("reached=/pay", ["tuesday"]),
        ("friction=yes", ["monday"]),
        ("signal=EV-unknown", []),
    ],
)
def test_journeys_are_filtered_by_what_one_attempt_shows(two_days, read, query, people):
    rows = table(read(f"journeys.csv?{query}"))
    assert [row["participant"] for row in rows] == [f"person-{name}" for name in people]
    assert f"{len(people)} session" in read(f"journeys/?{query}")


def test_a_filter_holds_across_pages(two_days, read):
    for path in ("", "frictions/", "tasks/", "tasks/buy/", "journeys/"):
        page = read(f"{path}?viewport=desktop&until=2026-03-02")
        links = re.findall(rf'href="({HOME}(?:signals|tasks|journeys)[^"]*)"', page)
        assert links
        assert all("viewport=desktop" in link and "until=2026-03-02" in link for link in links)
    [buy, _] = table(read("tasks.csv?viewport=desktop"))
    assert (buy["attempts"], buy["successes"]) == ("1", "0")


def test_an_empty_filter_and_a_bad_one_each_say_so(two_days, viewer, read):
    assert "No session matches" in read("?viewport=tablet")
    for query, cause in [
        ("since=yesterday", "2026-01-31"),
        ("viewport=tv", "desktop, tablet"),
        ("task=%00", "printable"),
    ]:
        response = signed_in(viewer).get(f"{HOME}journeys/?{query}")
        assert response.status_code == 400
        assert cause in response.text


def test_every_figure_of_a_task_and_a_signal_leads_to_as_many_attempts(load, read):
    load(simulated_events(participants=25))
    signal = table(read("signals.csv"))[0]
    pages = read(f"tasks/{signal['task']}/") + read(f"frictions/{signal['id']}/")
    figures = set(
        re.findall(
            r'<a class="figure[^>]*href="([^"]*journeys/[^"]*)">(?:<[^>]*>)?(?:\d+ of )?(\d+)',
            pages,
        )
    )
    for condition in ("reached", "stopped", "path", "without", "since", "signal"):
        assert any(f"&{condition}=" in link for link, _ in figures)
    for link, figure in figures:
        assert re.search(rf">{figure} attempts? in ", read(link)), link


def test_a_long_history_is_drawn_in_weeks_that_lose_no_session(load, viewer):
    for day in (0, 1, 7, 100):
        load(Visit(str(day), start=START + timedelta(days=day)).events)
    trend = signed_in(viewer).get(HOME).context["trend"].points
    assert [point.total for point in trend] == [2, 1, *[0] * 12, 1]
    assert (trend[0].until - trend[0].since).days == 6
    assert trend[-1].until == (START + timedelta(days=100)).date()


def test_a_large_cohort_is_summarised_once_and_then_filtered_with_no_job(
    two_days, read, monkeypatch
):
    monkeypatch.setattr(tasks, "INLINE_EVENTS", 0)
    for viewport in ("mobile", "desktop"):
        assert "Summarising events" in read(f"tasks/buy/?viewport={viewport}")
    run_jobs()
    assert "1 of 1 succeeded" in read("tasks/?viewport=mobile")
    assert "0 of 1 succeeded" in read("tasks/?viewport=desktop")
    assert Job.objects.count() == 1


def test_a_target_keeps_few_summaries_and_can_forget_all(target, two_days, read, monkeypatch):
    monkeypatch.setattr(summaries, "KEPT", 2)
    for name in "abc":
        set_tasks(System.DARWIN, target, [StudyTask(id=name)])
        for query in ("", "viewport=mobile"):
            read(f"?{query}")
    assert sorted(one.definitions.tasks[0].id for one in target.summaries.all()) == ["b", "c"]
    summaries.purge(target)
    assert not target.summaries.exists()
    assert list(summaries.folder_of(target).iterdir()) == []


def test_an_export_is_streamed_and_its_text_stays_text(load, viewer, read):
    load(Visit(participantId="-2-A1", appVersion="1.10").events)
    assert signed_in(viewer).get(HOME + "journeys.csv").streaming
    [row] = table(read("journeys.csv"))
    assert (row["participant"], row["app_version"], row["events"]) == ("'-2-A1", "'1.10", "1")


@given(st.text("=+-@ \t\r\n\",'a1", min_size=1), st.integers())
def test_no_text_becomes_a_formula_and_none_is_lost(text, number):
    [row] = table("".join(as_csv([("text", "number"), (text, number)])))
    assert not row["text"].lstrip().startswith(("=", "+", "-", "@"))
    assert row["text"].removeprefix("'") == text
    assert row["number"] == str(number)


def test_a_rare_way_to_succeed_is_among_the_paths_and_a_long_one_is_cut(target, load, read):
    routes = [f"/{prefix}{letter}" for prefix in ("", "z") for letter in "abcdefghijklmnop"]
    set_route_patterns(System.DARWIN, target, routes)  # or they would be one route
    winner = Visit("winner").start()
    for step in "abcdefghijklmnop":
        winner.go(f"/z{step}")
    quitters = [Visit(step).start().go(f"/{step}").fail() for step in "abcdefghij"]
    load([event for visit in (winner.succeed(), *quitters) for event in visit.events])
    page = read("tasks/buy/")
    assert "for 8 of 11 attempts" in page
    assert "<span>/zk</span> <span>…</span>" in page
