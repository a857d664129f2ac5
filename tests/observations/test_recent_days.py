"""Pages open on the last 14 days, across versions."""

import re
from datetime import timedelta

import pytest

from mutations.observations.rules.events import DAY_MS
from mutations.observations.rules.recency import first_recent_day
from tests.observations.sessions import START, Visit


def visits(day, version, *, people=40, successes=20):
    for n in range(people):
        visit = Visit(f"{day}-{n}", start=START + timedelta(day), appVersion=version).start()
        yield from (visit.succeed() if n < successes else visit).events


@pytest.mark.parametrize(
    ("sessions", "window_days", "first"),
    [
        ({80: 500, 99: 500, 100: 1}, 0, 87),
        ({10: 500, 100: 3}, 0, -3),  # The snippet is tried out, long after an import.
        ({100: 500, 9_000: 1}, 0, 87),  # Somebody's clock is wrong.
        ({100: 500}, 7, 87),
        ({100: 500}, 30, 64),
    ],
)
def test_the_first_day_leaves_something_to_see(sessions, window_days, first):
    assert first_recent_day(sessions, window_days * DAY_MS) == first


def test_an_old_import_opens_across_versions_beside_the_period_before(target, load, read):
    load([*visits(0, "a", successes=30), *visits(15, "b"), *visits(20, "c", successes=12)])
    target.deployments.create(
        app_version="d", commit_sha="d" * 40, verified_at=START + timedelta(20)
    )

    page = read()
    assert "14 days to 22 Mar 2026" in page
    assert "32 of 80 succeeded" in page
    assert page.count('<g class="deployed">') == 2
    assert "3 in these days" in page
    assert 'name="app_version" value="c"' in page
    earlier = re.search(r'href="([^"]+)"[^>]*>· 75% before', page)[1]
    assert "30 of 40 succeeded" in read(earlier)

    assert "62 of 120 succeeded" in (everything := read("?dates=all"))
    assert "tasks/buy/?class=measured&dates=all" in everything
    assert "20 of 40 succeeded" in read("?version=b")


def test_a_friction_stands_beside_the_period_before(load, read):
    def meeting(day, control, people):
        for n in range(people):
            visit = Visit(f"{day}-{control}-{n}", start=START + timedelta(day)).start()
            yield from visit.click(control).signal("dead_click", control).events

    load([*visits(0, "1.0.0", successes=40), *meeting(0, "pay", 17)])
    load([*visits(20, "1.0.0", successes=40), *meeting(20, "pay", 9), *meeting(20, "help", 5)])

    page = read("frictions/")
    assert "Not seen in the period before." in page
    [earlier] = re.findall(r'href="([^"]+)"[^>]*>Before: 17 attempts, about 17 lost', page)
    assert "Seen in 17 attempts" in read(earlier)
    assert ">17 before<" in read(earlier.partition("?")[0])
    assert "Not seen in the period before." not in read("frictions/?dates=all")
