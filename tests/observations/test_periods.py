"""Pages and packs of a target that measures by period."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.errors import Refusal
from mutations.observations import services, status
from mutations.observations.models import Cycle
from mutations.observations.packs import build_pack, has_grown
from mutations.observations.queries import cohorts
from mutations.observations.retention.services.deletion import remove_cohort
from mutations.targets.rules.metadata import ReportedVersion
from mutations.targets.services import change_target, record_deployment
from tests.observations.sessions import HOME, START, Visit
from tests.support.events import stored_journeys
from tests.support.site import audited, darwin, signed_in

DAY = timedelta(days=1)


@pytest.fixture
def deploy(target):
    change_target(System.DARWIN, target, measures_by_period=True)

    def on(day, version):
        return record_deployment(
            target, ReportedVersion(version * 40, version), now=START + day * DAY
        )

    return on


def bought(name, day, version):
    return Visit(name, start=START + day * DAY, appVersion=version).start().succeed().events


def build(target, **options):
    return build_pack(System.DARWIN, target, now=timezone.now(), **options)


@pytest.fixture
def three_days(deploy, load):
    for day, version in enumerate("abc"):
        deploy(day, version)
        load(bought(version, day, version))


def test_a_pack_covers_the_current_period_and_hashes_its_deployments(
    target, three_days, deploy, load
):
    load(bought("stray", 1, "never-deployed"))
    built = darwin("evidence", "build", "shop", "--json")
    pack = target.packs.get()

    assert (built["app_version"], built["sessions"]) == ("a..c", 3)
    assert [release["commit"] for release in built["period"]] == [v * 40 for v in "abc"]
    assert (pack.evidence.boundary.stragglers, pack.deployment.app_version) == (3, "c")
    deploy(3, "d")
    assert build(target).hash != pack.hash
    assert build(target, app_version="a..c") == pack
    assert not has_grown(pack, now=timezone.now())
    load(bought("d", 3, "d"))
    assert has_grown(pack, now=timezone.now())


def test_a_version_or_any_run_can_still_be_asked_for(target, three_days):
    assert [build(target, app_version=name).sessions for name in ("b", "b..c")] == [1, 2]
    for name in ("c..a", "a..z", ".."):
        with pytest.raises(Refusal, match="has no measured events"):
            build(target, app_version=name)


def test_the_workspace_shows_the_period_as_its_boundary(target, three_days, deploy, read):
    page = read()
    assert "3 verified in production" in page
    assert "b" * 40 in page
    assert read("journeys.csv?version=a..c").count("a..c") == 3
    assert "3 verified in production" in read(build(target).get_absolute_url())
    assert "3 verified" not in read("?version=b")
    for path in ("frictions/", "tasks/", "tasks/buy/", "journeys/", "routes/", "live/?seen=0"):
        read(path)
    deploy(3, "d")
    assert "4 verified in production" in read()


def test_a_person_opens_a_cycle_with_the_live_deployment(
    target, three_days, operator, viewer, read
):
    address = f"{HOME}cycles/open/"
    assert signed_in(viewer).post(address, {"seen": "c"}).status_code == 403
    signed_in(operator).post(address, {"seen": "b"})
    assert not Cycle.objects.exists()

    for _ in range(2):
        signed_in(operator).post(address, {"seen": "c"})

    assert [entry["actor"] for entry in audited("cycle.opened")] == [operator.public_id]
    assert (build(target).app_version, build(target).sessions) == ("c..c", 1)
    assert "2 verified in production" in read("?version=a..b")
    assert "<td>operator</td>" in read("/t/shop/setup/")


def test_a_redeployed_version_brings_no_sessions_from_an_earlier_cycle(
    target, three_days, deploy, load
):
    services.open_by_hand(System.DARWIN, target, seen="c")
    deploy(3, "a")
    load(bought("again", 3, "a"))

    pack = build(target)

    assert (pack.app_version, pack.sessions) == ("c..a", 2)
    assert pack.events == cohorts.for_pack(target, None, None).event_count


@pytest.mark.parametrize("order", [1, -1])
def test_a_session_that_spans_deployments_is_one_session(target, deploy, load, read, order):
    deploy(0, "a")
    deploy(1, "b")
    visit = Visit(appVersion="a").start().click("pay")
    visit.envelope["appVersion"] = "b"
    load(visit.click("confirm").succeed().events[::order])

    evidence = build(target).evidence

    [task], [journey] = evidence.tasks, evidence.journeys
    assert (evidence.sessions, task.attempts, task.successes, len(journey.steps)) == (1, 1, 1, 5)
    assert journey.id == min(stored_journeys())
    assert all(word in read(f"journeys/{journey.id}/") for word in ("pay", "confirm"))
    assert len(read("journeys.csv").splitlines()) == 2
    assert build(target, app_version="a").evidence.tasks[0].successes == 0


def test_deleting_any_versions_sessions_drops_the_periods_summary(target, three_days, read):
    assert "person-b" in read("journeys.csv")
    remove_cohort(target, "real_user", "b")
    assert not target.summaries.exists()
    assert "person-b" not in read("journeys.csv")


def test_a_period_with_no_events_yet_says_so(target, three_days, deploy, read):
    deploy(3, "d")
    services.open_by_hand(System.DARWIN, target, seen="d")
    assert "has no measured events yet" in read("?version=d..d")
    with pytest.raises(Refusal, match=r"no measured events in the period d\.\.d"):
        build(target)


def test_setup_says_whether_the_deployed_version_is_reporting(target, deploy, load, read):
    def finding(day):
        found = status.telemetry(target, START + day * DAY)
        return f"{found.status}: {found.detail}"

    assert "No event has arrived" in read("/t/shop/setup/")
    load(Visit(source="automated").events)
    assert "no measured one" in finding(0)
    load(bought("one", 0, "a"))
    deploy(0, "b")
    assert re.fullmatch("ok: .* no visit yet.", finding(0.1))
    load(bought("two", 0.5, "a"))
    assert finding(0.6).startswith("broken: Measured events name version a, but production runs b")
    load(bought("three", 0.5, "b"))
    assert re.fullmatch("ok: .* is reporting.", finding(0.6))
    assert finding(3).startswith("missing: The newest measured event is 2")
