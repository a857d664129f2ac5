import csv
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.core.concurrency import fingerprint
from darwin_site.errors import Refusal
from darwin_site.jobs.models import Job
from mutations import lifecycle
from mutations.delivery.services import executions
from mutations.frictions import queries, services, tasks
from mutations.frictions.models import Friction, State
from mutations.observations.retention.rules.redaction import Redaction
from mutations.observations.rules.catalogue import gap_id
from mutations.targets.models import Deployment
from tests.frictions.support import LIST, pay, press, visits
from tests.observations.sessions import HOME, START, Visit
from tests.support.delivery import settled
from tests.support.portfolio import make_manifest
from tests.support.site import audited, run_jobs, signed_in

CLI = System.COMMAND_LINE
CLOSED_AT = START + timedelta(days=1)
LATER = START + timedelta(days=2)


@pytest.fixture
def found(target, load):
    load(visits("a", 60, dead=range(20), rage=range(15, 25)))
    return pay(target)


def watched(target):
    tasks.watch_closed()
    run_jobs()
    assert not Job.objects.exclude(error_code="").exists()
    return Friction.objects.get(target=target, evidence_class="measured")


def test_two_signals_are_one_row_that_counts_each_person_and_the_cost_once(found, read, viewer):
    dead, rage = found.signals
    assert read(LIST).count("“pay”") == 1
    row = next(csv.DictReader(read("frictions.csv").lstrip("\ufeff").splitlines()))
    assert (row["id"], row["signals"]) == (found.id, f"{dead.id} {rage.id}")
    assert (row["participants"], float(row["lost_completions"])) == ("25", dead.lost_completions)
    page = signed_in(viewer).get(f"{HOME}signals/{rage.id}/", follow=True).text
    assert found.id in page
    address = re.search(r'href="([^"]+)">25 people in 25 sessions', page)[1]
    assert "25 sessions, the most recently" in read(address.replace("&amp;", "&"))


def test_its_state_holds_across_versions_and_filters_but_not_classes(target, found, load, operator):
    press(operator, found, "state", state="dismissed", reason="Known")
    load(visits("b", 6, rage=range(3), appVersion="2.0.0", viewport="mobile"))
    load(visits("c", 6, dead=range(3), source="synthetic"))
    for query in ({"version": "2.0.0"}, {"viewport": "mobile"}, {}):
        assert pay(target, **query).row.reason == "Known"
    made_up = pay(target, **{"class": "synthetic"})
    assert (made_up.id, made_up.state) == (found.id, State.OPEN)


@pytest.mark.stack
def test_a_team_assigns_discusses_dismisses_and_finds_it_again(target, found, read, operator):
    press(operator, found, "owner", owner=operator.public_id)
    assert "&lt;b&gt;Mine" in press(operator, found, "comments", text="<b>Mine")
    assert "Say why it is dismissed" in press(operator, found, "state", state="dismissed")
    assert "“pay”" in read()
    press(operator, found, "state", state="dismissed", reason="=By design")
    assert "“pay”" not in read() + read(LIST) + read(f"{LIST}?state=all&owner=(none)")
    assert "“pay”" in read(f"{LIST}?state=dismissed&owner={operator}")
    assert "'=By design" in read("frictions.csv?state=dismissed")
    assert found.id not in [one.id for one in queries.costliest_open(target, now=timezone.now())]
    stale = press(operator, found, "state", state="fixed", shown=fingerprint("open"))
    assert "changed after you opened the page" in stale
    history = pay(target).row.history
    assert [one.kind for one in history.all()] == ["assigned", "commented", "dismissed"]
    assert audited("friction.dismissed")[0]["details"] == {}
    services.delete_comment(operator, history.get(kind="commented"))
    assert "Mine" not in read(found.get_absolute_url())


def test_one_that_a_failure_comes_to_explain_keeps_its_history_and_points_there(
    target, found, load, read
):
    services.comment(CLI, found, "Looking into it")
    failures = [Visit(f"b-{number}", route="/cart").start().click("pay") for number in range(30)]
    for visit in failures:
        visit.emit("request_failed", "pay", after=200, method="POST", path="/orders", status=500)
    load([event for visit in failures for event in visit.fail().events])
    page = read(found.get_absolute_url())
    assert "Looking into it" in page
    assert "it follows from this: People meet a failed request on /cart" in page
    assert "“pay”" not in read()


def test_only_somebody_who_sees_the_target_can_own_it(found, guest):
    with pytest.raises(Refusal, match="cannot see this target"):
        services.assign(CLI, found, guest)


@pytest.mark.stack
def test_a_fixed_one_comes_back_only_by_many_peoples_later_visits(target, found, load, read):
    services.set_state(CLI, found, State.FIXED, now=CLOSED_AT)
    load(visits("earlier", 40, dead=range(40)))
    load(visits("robot", 40, dead=range(40), start=LATER, source="automated"))
    load(visits("kiosk", 40, dead=range(40), start=LATER, participantId="kiosk"))
    load(visits("fine", 20, dead=range(1), start=LATER))
    assert watched(target).state == State.FIXED
    assert "2 of 21 people met it, against 65 of 100 before" in read(found.get_absolute_url())
    load(visits("again", 60, rage=range(55), start=LATER, appVersion="3.0.0"))
    assert watched(target).state == State.OPEN
    assert "57 of 81 people have met it after it was fixed" in read(found.get_absolute_url())
    assert "Came back" in read(LIST)
    assert target.notices.get().kind == "return"


def test_a_long_quiet_does_not_hide_the_day_that_it_returns(target, found, load):
    services.set_state(CLI, found, State.FIXED, now=CLOSED_AT)
    load(visits("fine", 200, start=LATER))
    load(visits("today", 20, dead=range(15), start=timezone.now() - timedelta(hours=2)))
    assert watched(target).returned_at


def test_a_dismissed_one_comes_back_when_it_grows(target, load):
    load(visits("a", 200, dead=range(10)))
    services.set_state(CLI, pay(target), State.DISMISSED, reason="Rare", now=CLOSED_AT)
    load(visits("same", 60, dead=range(6), start=LATER))
    assert watched(target).state == State.DISMISSED
    load(visits("more", 60, dead=range(50), start=LATER))
    assert (watched(target).state, watched(target).reason) == (State.OPEN, "")


def test_a_segments_gap_is_watched_against_the_others(target, load):
    def people(name, start, lost):
        def one(viewport, n):
            visit = Visit(f"{name}-{viewport}-{n}", start=start, viewport=viewport).start()
            return (visit.fail() if n < lost[viewport] else visit.succeed()).events

        return [event for size in lost for n in range(150) for event in one(size, n)]

    load(people("a", START, {"mobile": 135, "desktop": 60}))
    gap = queries.get_friction(target, gap_id("buy", {"viewport": "mobile"}), now=timezone.now())
    services.set_state(CLI, gap, State.FIXED, now=CLOSED_AT)
    load(people("b", LATER, {"mobile": 100, "desktop": 100}))
    assert watched(target).state == State.FIXED
    load(people("c", timezone.now() - timedelta(hours=3), {"mobile": 145, "desktop": 30}))
    assert watched(target).state == State.OPEN


def test_an_erased_name_leaves_its_id_signals_and_comments(target, load, read):
    load(visits("a", 4, dead=range(4), route="/team/ann-lee"))
    services.comment(CLI, found := pay(target), "Ann Lee told us")
    assert lifecycle.redact(target, Redaction(names=frozenset({"ann-lee"}))) == 2
    row = Friction.objects.get()
    kept = f"{row.key} {row.signals_data} {row.history.get().text}".lower()
    assert not re.search(f"ann.lee|{found.id}|{found.lead.id}".lower(), kept)
    assert "told us" in read(row.lasting_path)


def answered(shop):
    return shop.target.frictions.get()


def test_it_follows_its_change_to_release_and_rollback(shop, read):
    change = shop.propose()
    row = answered(shop)
    assert (row.state, row.change) == (State.BEING_FIXED, change)
    assert shop.manifest.contents.citations[0].id in [one.id for one in row.signals]
    shop.release(change)
    row = answered(shop)
    assert (row.state, row.closed_at) == (State.FIXED, change.deployment.verified_at)
    page = read(row.get_absolute_url())
    assert "The change that answered it" in page
    assert change.outcomes.first().headline in page
    shop.release(settled(executions.prepare_rollback(CLI, change)))
    assert answered(shop).state == State.OPEN
    assert "was rolled back" in read(row.get_absolute_url())


@pytest.mark.stack
def test_it_reopens_once_no_change_is_left(shop):
    first = shop.propose()
    shop.manifest = make_manifest(shop.target, title="Another way")
    executions.reject(CLI, shop.propose(), "No")
    assert (answered(shop).state, answered(shop).change) == (State.BEING_FIXED, first)
    executions.cancel(CLI, first)
    assert (answered(shop).state, answered(shop).change) == (State.OPEN, None)


def test_visits_that_a_cache_served_the_old_version_do_not_bring_it_back(shop, load):
    target, earlier = shop.target, timezone.now() - timedelta(days=3)
    load(visits("a", 60, dead=range(30), start=earlier))
    change = shop.propose()
    Friction.objects.all().delete()
    for hours, version in ((1, "1.0.0"), (2, "2.0.0")):
        at = earlier + timedelta(hours=hours)
        Deployment.objects.create(
            target=target, app_version=version, commit_sha=version, verified_at=at
        )
    services.set_state(CLI, pay(target), State.FIXED, now=at)
    Friction.objects.update(change=change)
    load(visits("stale", 30, dead=range(30), start=at + timedelta(hours=1)))
    assert watched(target).state == State.FIXED
    load(visits("new", 30, dead=range(30), start=at + timedelta(hours=1), appVersion="2.0.0"))
    assert watched(target).state == State.OPEN
