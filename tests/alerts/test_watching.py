"""From live events, through the periodic job, to Home, a notice and the API."""

from datetime import timedelta

import pytest
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.access.services import create_token
from darwin_site.jobs.models import Job
from mutations.alerts import services, tasks
from mutations.alerts.models import Alert, Digest, Watch
from mutations.frictions.models import Friction
from mutations.observations.models import Summary
from tests.genome.history import Shop
from tests.observations.sessions import Visit
from tests.retention.test_names import BILLING, visit
from tests.support.site import run_jobs, signed_in

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("sign_up")]

STAGES = {
    "start": {"route": "/join"},
    "steps": [{"route": "/join/plan"}],
    "success": {"route": "/welcome"},
}


@pytest.fixture
def sign_up(target):
    target.studies.update(definitions=[{"id": "sign-up", **STAGES}])


def visits(version, hours_ago, *, of_20, dead_clicks=0, people=100):
    """Of every 20 people, so many sign up, and so many of the others meet a dead button."""
    start = timezone.now() - timedelta(hours=hours_ago)
    for n in range(people):
        at, lot = start + timedelta(seconds=20 * n), n * 7 % 20
        visit = Visit(f"{hours_ago}-{n}", route="/join", start=at, appVersion=version)
        visit.go("/join/plan")
        if lot < of_20:
            visit.go("/welcome")
        elif lot >= 20 - dead_clicks:
            visit.click("choose-plan").signal("dead_click", "choose-plan")
        yield from visit.events


@pytest.fixture
def send(post):
    def send(*args, **options):
        events = list(visits(*args, **options))
        for first in range(0, len(events), 50):
            assert post(events[first : first + 50]).status_code < 300

    return send


def watch():
    tasks.watch()
    run_jobs()
    assert not Job.objects.filter(status="failed").exists()


def test_a_bad_deployment_is_one_alert_that_names_its_cause_and_resolves(
    target,
    send,
    tmp_path,
    channel,
    webhook,
    viewer,
    operator,
    client,
):
    shop = Shop(target, tmp_path / "shop")
    send(shop.version, 9, of_20=12, people=200)
    watch()
    assert not target.alerts.exists()

    shop.ship({"plan.html": "Choose"})
    bad, commit = shop.version, target.deployments.current().commit_sha
    send(bad, 6, of_20=2, dead_clicks=12)
    watch()
    send("only-events-name-it", 4, of_20=2, dead_clicks=12)
    watch()

    bearer = {"Authorization": f"Bearer {create_token(System.COMMAND_LINE, viewer, 'script')}"}
    [alert] = client.get("/api/targets/shop/alerts", headers=bearer).json()["items"]
    assert (alert["app_version"], alert["task"], alert["kind"]) == (bad, "sign-up", "task_fall")
    assert (alert["title"], alert["route"]) == ("sign-up fell from 60% to 10%", "/join/plan")
    assert "/welcome" in alert["step"]
    assert "choose-plan" in alert["friction"]
    assert [one["sha"] for one in alert["commits"]] == [commit]
    [told] = [post["text"] for post in channel.posts if "fell from" in post["text"]]
    assert all(part in told for part in ("/welcome", "choose-plan", commit[:7]))

    browser, row = signed_in(operator), target.alerts.get()
    assert commit in browser.get(row.get_absolute_url()).text
    assert alert["title"] in browser.get("/").text
    browser.post(f"{row.get_absolute_url()}acknowledge/")
    assert alert["title"] not in browser.get("/").text

    send("mended", 3, of_20=12)
    watch()
    watch()
    assert target.alerts.get().status == "resolved"
    assert Job.objects.filter(name="alerts.check").count() == 1


def test_a_new_costly_friction_is_an_alert_even_where_the_task_holds_up(target, send):
    send("a", 9, of_20=12)
    send("b", 6, of_20=11, dead_clicks=6)
    watch()
    watch()
    alert = target.alerts.get()
    assert (alert.kind, alert.app_version) == ("new_friction", "b")
    assert alert.figures == "30 of 100 people met it, against 0 of 100 before."


@pytest.mark.parametrize(("failing", "kinds"), [(range(6), ["new_friction"]), (range(4, 10), [])])
def test_a_new_friction_is_judged_before_its_attempts_are_rated(target, post, failing, kinds):
    for version, minutes in ("a", 9), ("b", 5):
        start = timezone.now() - timedelta(minutes=minutes)
        for n in range(100):
            one = Visit(f"{version}{n}", start=start + timedelta(seconds=n), appVersion=version)
            one.start()
            if version == "b" and n % 20 < 6:
                one.click("pay").signal("dead_click", "pay")
            assert (
                post((one.fail() if n % 20 in failing else one.succeed()).events).status_code < 300
            )
    watch()
    assert [alert.kind for alert in target.alerts.all()] == kinds


def test_a_fall_that_stays_lapses_and_is_not_raised_again(target, send):
    send("a", 9, of_20=12)
    send("b", 6, of_20=2)
    for days in (0, 14, 14):
        services.check(target, now=timezone.now() + timedelta(days))
    assert target.alerts.get().status == "lapsed"


def test_a_task_with_a_window_is_judged_before_the_window_closes(target, send):
    target.studies.update(definitions=[{"id": "sign-up", "window_ms": 7 * 86_400_000, **STAGES}])
    send("a", 9, of_20=12)
    send("b", 6, of_20=2)
    watch()
    assert "10 of 100 people finished it within 1 hour" in target.alerts.get().figures


def test_imported_history_raises_none_and_home_reads_no_event(target, load, read):
    load([*visits("a", 9, of_20=12), *visits("b", 6, of_20=2, dead_clicks=12)])
    watch()
    assert not target.alerts.exists()

    Summary.objects.all().delete()
    assert "35%" in read("/")
    assert "choose-plan" in read("/")
    assert not Summary.objects.exists()
    key, now = target.watch.outlook.frictions[0].id, timezone.now()
    Friction.objects.create(
        target=target, evidence_class="measured", key=key, state="dismissed", closed_at=now
    )
    assert "choose-plan" not in read("/")


def test_a_week_with_live_events_has_one_digest(target, load, send, read):
    now = timezone.now()
    monday = (now - services.WEEK_SETTLES).replace(hour=0, minute=0)
    monday -= timedelta(monday.weekday())
    hours = (now - monday) // timedelta(hours=1)
    load([*visits("a", hours + 240, of_20=12), *visits("b", hours + 96, of_20=4, dead_clicks=12)])
    services.check(target, now=now)
    assert not target.notices.exists()

    send("b", hours + 72, of_20=4, dead_clicks=12, people=20)
    for _ in range(2):
        services.check(target, now=now)

    notice = target.notices.get(kind="digest")
    assert "Worse: sign-up went from 60% to 20%, 1 new or returning friction." in notice.body
    assert "Fix next: People click “choose-plan”" in notice.body
    assert "sign-up went from 60% to 20%" in read(notice.path)


def test_an_erased_participants_name_leaves_alerts_digests_and_home(target, load, admin):
    load(visit("4711", BILLING, clicks=4).events)
    now, friction = timezone.now(), {"id": "FR-0", "sentence": f"People give up on {BILLING}."}
    services.check(target, now=now)
    week = target.watch.outlook_data | {"frictions": [friction]}
    found = {"before": [6, 9], "after": [1, 9], "route": BILLING, "friction": friction}
    target.alerts.create(kind="task_fall", task="pay", began_at=now, finding_data=found)
    target.digests.create(monday=now.date(), week_data=week)

    def naming_them():
        stored = (str(model.objects.values().first()) for model in (Alert, Digest, Watch))
        return sum(BILLING in text for text in stored)

    assert naming_them() == 3
    signed_in(admin).post("/t/shop/data/erase/", {"participant": "4711"})
    run_jobs()
    assert naming_them() == 0
    assert "erased" in target.alerts.get().place
