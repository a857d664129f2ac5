import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.jobs.models import Job
from darwin_site.lib.hashing import sha256
from mutations.observations import tasks
from mutations.observations.ingest.telemetry import snippet
from mutations.observations.labels.services import set_label
from mutations.observations.models import EvidencePack
from mutations.observations.packs import build_pack
from mutations.observations.queries import evidence, signals
from mutations.observations.retention.services.erasure import erase_participant
from mutations.observations.rules.catalogue import behaviour
from mutations.observations.store import files
from mutations.targets.services import add_target
from tests.observations.sessions import HOME, START, Visit
from tests.support.events import stored_journeys
from tests.support.evidence import simulated_events
from tests.support.site import run_jobs, signed_in


@pytest.fixture
def pack(target, load):
    load(simulated_events(participants=60))
    return build_pack(System.COMMAND_LINE, target, now=timezone.now())


def test_a_new_target_shows_its_snippet_and_turns_green_at_the_first_event(target, read, post):
    assert snippet(target) in read()
    assert f'/tracker.js" data-key="{target.ingest_key}"' in snippet(target)
    assert "Waiting for the first event" in read("live/")
    post(Visit().events)
    assert "Events are arriving" in read("live/")


def test_the_workspace_opens_on_the_costliest_friction_in_a_sentence(pack, read):
    first = re.search(r'class="finding"[^>]*>(.*?)</a>', read())[1]
    assert first == behaviour(pack.evidence.signals[0])


def test_every_link_leads_to_a_page_that_names_its_class(pack, read):
    queue, kinds = [HOME], set()
    while queue:
        page = read(queue.pop())
        assert "Synthetic" in page
        for link in re.findall(
            rf'href="({HOME}(?!snippet|routes|data|controls|alerts)[^"]*/(?:\?[^"]*)?)"', page
        ):
            kind = re.sub(rf"\?.*|(EV|FR)-\w+|J-\w+|(?<=tasks/).+(?=/)|{pack.public_id}", "", link)
            if kind not in kinds:
                kinds.add(kind)
                queue.append(link)
    assert len(kinds) == 11


def test_real_clicks_beside_a_synthetic_history_are_announced_and_kept_apart(pack, read, post):
    visit = Visit(start=timezone.now() - timedelta(minutes=1)).start().signal("dead_click", "mine")
    post(visit.events)
    for page in (read(), read("live/?class=synthetic&seen=1")):
        assert "3 measured events in 1 session, 1 still open" in page
        assert "“mine”" not in page
    measured = read("?class=measured")
    assert "“mine”" in measured
    assert "1 open session" in measured
    assert "buy: open" in read("journeys/?class=measured")


def test_the_overview_follows_new_events(load, read):
    load(Visit("a").events)
    assert "No friction seen" in read()
    load(Visit("b").signal("dead_click", "save").events)
    assert "Show 2 new events" in read("live/?seen=1")
    assert "People click “save” on /home, and nothing happens." in read()


def test_the_verified_version_is_shown_first_with_its_commit(target, load, read):
    load(Visit("a", appVersion="v1").events + Visit("b", appVersion="v2").click("x").events)
    target.deployments.create(commit_sha="c0ffee" * 6, app_version="v1", verified_at=timezone.now())
    assert "c0ffeec0ffee" in read()
    assert "never verified" in read("?version=v2")


def test_a_large_cohort_is_summarised_by_a_job_and_not_at_every_visit(load, read, monkeypatch):
    monkeypatch.setattr(tasks, "INLINE_EVENTS", 0)
    load(Visit("a").signal("dead_click", "save").events)
    assert "Summarising events" in read()
    run_jobs()
    load(Visit("b").events)
    page = read()
    assert "“save”" in page
    assert "will be counted within a minute" in page
    assert Job.objects.count() == 1


def test_an_operator_builds_a_pack_as_a_job_and_a_double_click_builds_one(operator, load):
    load(Visit("a").events + Visit("b", appVersion="v2").events)
    browser = signed_in(operator)
    for _ in range(2):
        response = browser.post(HOME + "packs/build/", {"app_version": "v2"}, follow=True)
    assert "Building the evidence pack" in response.text
    run_jobs()
    pack = EvidencePack.objects.get(app_version="v2")
    assert Job.objects.get().result_url == pack.get_absolute_url()


def test_a_build_that_finishes_at_once_still_leads_to_its_pack(operator, load):
    load(Visit().events)
    browser = signed_in(operator)
    progress = browser.post(HOME + "packs/build/").url
    run_jobs()
    assert browser.get(progress).url == EvidencePack.objects.get().get_absolute_url()
    assert browser.get(progress).status_code == 200


def test_a_viewer_cannot_build_and_is_told_why(viewer, load, read):
    load(Visit().events)
    assert "Needs the operator role" in read()
    assert signed_in(viewer).post(HOME + "packs/build/").status_code == 403
    assert not Job.objects.exists()


def test_a_job_names_its_cohort_by_slugs(operator, load):
    load(Visit().events)
    signed_in(operator).post(HOME + "packs/build/")
    job = Job.objects.get()
    assert job.key == "pack:shop:real_user:1.0.0"
    assert job.arguments == {"target": "shop", "source": "real_user", "app_version": "1.0.0"}


def test_a_session_that_said_goodbye_is_not_open_until_it_speaks_again(read, post):
    visit = Visit(start=timezone.now() - timedelta(minutes=1)).emit("session_ended")
    post(visit.events)
    assert "No open session" in read()
    post(visit.click("again").events)
    assert "1 open session" in read()


def test_a_loss_is_rounded_one_way(pack, read, monkeypatch):
    monkeypatch.setattr(signals, "lost_completions", lambda *_: (52.5, (40.5, 60.5)))
    assert "<strong>53</strong>" in read()
    assert "about 53 lost completions (41 to 61)" in read()


def test_controls_go_by_their_labels_which_no_hash_covers(target, load, read):
    load(Visit().start().signal("dead_click", "button-1abcdef").succeed().events)
    pack = build_pack(System.COMMAND_LINE, target, now=timezone.now())
    set_label(System.COMMAND_LINE, target, "button-1abcdef", "Pay now")
    signal = pack.evidence.signals[0]
    for path in (
        *("", "frictions/", f"frictions/{signal.id}/", "signals.csv", "tasks/buy/"),
        *(f"journeys/{signal.examples[0]}/", f"packs/{pack.public_id}/"),
    ):
        assert "Pay now" in read(path)
    assert build_pack(System.COMMAND_LINE, target, now=timezone.now()) == pack


def test_only_an_admin_is_offered_to_delete_a_journeys_participant(admin, load, read):
    load(Visit().events)
    path = f"{HOME}journeys/{stored_journeys()[0]}/"
    assert "?participant=person-one" in signed_in(admin).get(path).text
    assert "?participant=" not in read(path)


def test_a_pack_outlives_its_only_participant_and_says_that_it_is_redacted(target, load, read):
    load(Visit().signal("dead_click", "save").events)
    pack = build_pack(System.COMMAND_LINE, target, now=timezone.now())
    assert "Redacted" not in read(pack.get_absolute_url())
    erase_participant(System.COMMAND_LINE, target, "person-one")
    run_jobs()
    assert "Redacted" in read("packs/")
    assert "no longer gives that hash" in read(pack.get_absolute_url())
    signal = pack.evidence.signals[0].id
    assert "examples have been deleted" in read(f"{pack.get_absolute_url()}{signal}/")


def test_a_guest_cannot_look(guest, target):
    assert signed_in(guest).get(HOME).status_code == 403


def test_the_download_is_the_text_that_was_hashed(pack, read):
    assert sha256(read(f"packs/{pack.public_id}/evidence.json")) == pack.hash


def test_one_target_does_not_show_the_records_of_another(pack, viewer):
    add_target(System.COMMAND_LINE, "Other")
    for path in (f"packs/{pack.public_id}/", f"journeys/{stored_journeys()[0]}/"):
        assert signed_in(viewer).get(f"/t/other/observations/{path}").status_code == 404


@pytest.mark.parametrize(
    "path", ["", "frictions/", "tasks/", "journeys/", "journeys/?outcome=success", "packs/"]
)
def test_a_page_takes_a_fixed_number_of_queries_and_reads_no_history(
    target, load, read, monkeypatch, path
):
    def queries_after(**traffic):
        load(simulated_events(**traffic))
        build_pack(System.COMMAND_LINE, target, now=timezone.now())
        read(path)
        with monkeypatch.context() as patch, CaptureQueriesContext(connection) as captured:
            patch.delattr(files, "open_files")
            read(path)
        return [query["sql"] for query in captured]

    few, many = queries_after(participants=3), queries_after(participants=30, people_seed=2)

    assert len(few) == len(many) <= 30
    of_events = [q for q in many if '"observations_event"' in q]
    assert all('NOT "observations_session"."imported"' in q for q in of_events)


@pytest.mark.parametrize(
    "model", ["cohort", "inboxsession", "inboxevent", "eventfile", "summary", "evidencepack"]
)
def test_an_admin_can_look_at_every_table(admin, target, load, post, read, model):
    load(Visit().events)
    build_pack(System.COMMAND_LINE, target, now=timezone.now())
    read()
    post(Visit("live").events)
    browser, address = signed_in(admin), f"/admin/observations/{model}/"
    assert browser.get(address, {"q": "J-1"}).status_code == 200
    row = re.search(rf"{address}\d+/change/", browser.get(address).text)[0]
    assert browser.get(row).status_code == 200


def test_a_funnel_counts_the_stops_on_routes_that_it_has_no_room_for(
    target, load, read, monkeypatch
):
    monkeypatch.setattr(evidence, "MAX_FUNNEL_STEPS", 1)
    load(simulated_events())

    stops = re.findall(r"(\d+) stopped", read("/t/shop/observations/"))

    assert sum(map(int, stops)) == sum(e["eventType"] == "task_failed" for e in simulated_events())


@pytest.mark.parametrize("year", [1972, 2099])
def test_a_session_from_a_wrong_clock_does_not_stretch_the_charts(load, viewer, year):
    starts = [START + timedelta(days=n % 3) for n in range(20)] + [START.replace(year=year)]
    load([event for n, at in enumerate(starts) for event in Visit(str(n), start=at).events])
    points = signed_in(viewer).get(HOME).context["trend"].points
    assert (points[0].since, [point.total for point in points]) == (START.date(), [7, 7, 6])
