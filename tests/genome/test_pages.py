import re

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone
from pytest_django.asserts import assertTemplateNotUsed, assertTemplateUsed

from darwin_site.access.actors import System
from darwin_site.jobs.models import Job
from mutations.delivery.states import State
from mutations.observations.ingest.imports import import_events
from mutations.targets.services import add_target
from tests.support.evidence import simulated_events
from tests.support.site import run_jobs, signed_in

TIMELINE = "/t/shop/genome/"


def entry_url(execution, page="entry"):
    return reverse(f"genome:{page}", args=["shop", execution.public_id])


def read(user, url):
    response = signed_in(user).get(url)
    assert response.status_code == 200
    return response.text


def test_an_empty_genome_says_what_to_do_next(target, viewer, guest):
    assert "Open Observations" in read(viewer, TIMELINE)
    assert signed_in(guest).get(TIMELINE).status_code == 403


def test_the_timeline_shows_each_fate_newest_first_in_a_fixed_number_of_queries(shop, viewer):
    client = signed_in(viewer)
    shop.roll_back(shop.measured_change("Undone"))
    with CaptureQueriesContext(connection) as few:
        client.get(TIMELINE)
    queries = len(few)
    shop.measured_change("Kept")
    shop.change("Turned down", state=State.REJECTED)
    shop.change("<b>Under way</b>", state=State.VALIDATING)

    with CaptureQueriesContext(connection) as many:
        page = client.get(TIMELINE).text

    assert len(many) == queries
    fates = re.findall(r'class="badge \w+">([^<]+)', page)
    assert page.count('<line class="step"') == page.count('<line class="undone"') == 1
    assert fates == ["Validating", "Rejected", "Released", "Rolled back"]
    assert "&lt;b&gt;Under way" in page
    for execution in shop.target.executions.filter(reverts=None):
        assert "How it came about" in read(viewer, entry_url(execution))


def test_an_entry_shows_its_outcome_and_every_link_opens(shop, viewer):
    execution = shop.measured_change()
    outcome, manifest = execution.outcomes.get(), execution.manifest
    files = [{"path": "src/cart.js", "added": 2, "removed": 1}]
    checks = [{"command": "npm test", "passed": True}]
    execution.rounds.create(number=1, implementer="patch", files=files, checks=checks)

    page = read(viewer, entry_url(execution))

    assert outcome.contents.fitness.numbers.explanation in page
    assert f'"toned">{outcome.contents.fitness.numbers.score.change}<' in page
    assert outcome.contents.fitness.numbers.outlook.sentence in page
    assert "3 lines in 1 file" in page
    assert "<code>npm test</code>" in page
    assert outcome.contents.signals[0].sentence in page
    assert page.count('<line class="span"') == 9
    assert f"Completion of {manifest.contents.task}" in page
    for linked in (outcome.baseline_pack, outcome.evolved_pack, manifest.analysis, manifest):
        assert f'href="{linked.get_absolute_url()}"' in page
        read(viewer, linked.get_absolute_url())
    assert f'href="{execution.get_absolute_url()}"' in page
    assertTemplateUsed(signed_in(viewer).get(entry_url(execution)), "genome/_forest.html")
    warning = "Another version is live"
    assert warning not in page
    shop.ship()
    assert warning in read(viewer, entry_url(execution))
    signal_links = re.findall(r'href="([^"]+/EV-\w+/)"', page)
    assert signal_links
    for link in signal_links:
        read(viewer, link)


def test_an_insufficient_entry_gives_each_failed_gate_with_its_remedy(shop, viewer):
    shop.deploy()
    execution = shop.release(shop.change(source="synthetic"))
    run_jobs()

    page = read(viewer, entry_url(execution))

    assert ">Synthetic<" in page
    assert "chosen from synthetic evidence" in page
    assert "Wait for more people" in page
    assertTemplateNotUsed(signed_in(viewer).get(entry_url(execution)), "genome/_forest.html")


def test_a_change_chosen_from_automated_visits_leads_to_their_comparison(shop, viewer):
    shop.deploy()
    execution = shop.release(shop.change(source="automated"))
    run_jobs()

    before, after = execution.manifest.pack.app_version, execution.deployment.app_version
    query = f"compare/?baseline={before}&amp;evolved={after}&amp;evidence_class=automated"
    assert query in read(viewer, entry_url(execution))


def test_an_operator_measures_now_and_sees_progress_but_a_viewer_cannot(shop, viewer, operator):
    execution = shop.measured_change()
    shop.visit(people_seed=2)
    url = entry_url(execution, "measure")

    assert signed_in(viewer).post(url).status_code == 403
    assert not Job.objects.active().exists()

    client = signed_in(operator)
    client.post(url)
    assert "Measuring the outcome" in client.post(url, follow=True).text
    assert Job.objects.active().count() == 1
    run_jobs()
    assert execution.outcomes.count() == 2
    page = read(operator, entry_url(execution))
    assert "disabled" not in page
    assert all(
        f">{look.contents.fitness.numbers.score.interval}<" in page
        for look in execution.outcomes.all()
    )


def test_a_rollback_clears_the_numbers_from_every_page(shop, admin, reviewer):
    execution = shop.measured_change()
    measured = reverse("admin:genome_outcome_change", args=[execution.outcomes.get().pk])
    pages = [TIMELINE, entry_url(execution), reverse("admin:genome_outcome_changelist"), measured]
    assert all("inconclusive" in read(admin, url).lower() for url in pages)

    rollback = shop.roll_back(execution, by=reviewer)

    client = signed_in(admin)
    assert not any("inconclusive" in client.get(url, follow=True).text.lower() for url in pages)
    assert "was released by reviewer" in read(admin, entry_url(execution))
    assert client.get(entry_url(rollback)).url == entry_url(execution)


def test_a_regressed_entry_offers_a_reviewer_the_rollback(shop, viewer, reviewer):
    shop.deploy()
    execution = shop.release(shop.change(participants=60))
    events = simulated_events(participants=40, source="real_user", app_version=shop.version)
    for event in events:
        if event["eventType"] == "task_completed":
            event.update(eventType="task_failed", outcome="failed")
    import_events(System.DARWIN, shop.target, events, now=timezone.now())
    run_jobs()
    offer = f'action="{reverse("delivery:roll_back", args=["shop", execution.public_id])}"'

    assert offer in read(reviewer, entry_url(execution)).partition("<h2>Regressed")[2]
    assert "Needs the reviewer role" in read(viewer, entry_url(execution))

    execution.rollbacks.create(target=shop.target, manifest=execution.manifest)
    assert "Open the rollback" in read(reviewer, entry_url(execution))


def test_an_entry_belongs_to_its_own_target(shop, operator):
    execution = shop.change()
    add_target(System.DARWIN, "Other")
    client, elsewhere = signed_in(operator), f"/t/other/genome/{execution.public_id}/"
    assert client.get(elsewhere).status_code == 404
    assert client.post(f"{elsewhere}measure/").status_code == 404
    assert client.get(f"{elsewhere}export.json").status_code == 404
