"""From a friction to a change in two presses. The review has the third."""

import random
from datetime import timedelta

import pytest
from django.template import RequestContext, Template
from django.urls import reverse
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.jobs.models import Job
from mutations.delivery.models import Execution
from mutations.delivery.services import executions
from mutations.delivery.services.submissions import Standing, submit_patch, unfinished
from mutations.frictions.queries import ranked
from mutations.observations.ingest.imports import import_events
from mutations.observations.rules.catalogue import RULES
from mutations.portfolio import tasks
from mutations.portfolio.frictions import pack_holding, signals_in
from mutations.portfolio.models import Manifest
from mutations.portfolio.rules import drafts
from mutations.portfolio.services import renew
from mutations.targets.rules.metadata import ReportedVersion
from mutations.targets.services import change_target, record_deployment, set_tasks
from tests.support.delivery import CLEARER
from tests.support.evidence import SIMULATED_TASKS, evidence_from, simulated_events
from tests.support.model_server import Status, model_server, valid_portfolio
from tests.support.portfolio import connect
from tests.support.refusals import refused
from tests.support.repositories import make_repository
from tests.support.site import run_jobs, signed_in

SENTENCE = "Say on the button what it does."


def visit(target, version, participants=40, **options):
    options |= {"source": "real_user", "app_version": version, "participants": participants}
    events = simulated_events(**options)
    import_events(System.DARWIN, target, events, now=timezone.now())
    return events


def deploy(target, version, *, hours_ago):
    now = timezone.now() - timedelta(hours=hours_ago)
    record_deployment(target, ReportedVersion(version[-1] * 40, version), now=now)


@pytest.fixture
def friction(target):
    set_tasks(System.DARWIN, target, SIMULATED_TASKS)
    frictions = ranked(target, evidence_from(visit(target, "v1")))
    return next(found for found in frictions if found.lead.control)


@pytest.fixture
def clone(target, friction, tmp_path):
    page = {"src/navigation/page.js": f'\nbutton("{friction.lead.control}");\n'}
    clone = make_repository(tmp_path / "shop", page)
    connect(target, clone)
    return clone


def held(target, friction, **later):
    now = timezone.now() + timedelta(**later)
    return pack_holding(System.DARWIN, target, friction.id, "measured", now=now)


def fix_this(user, friction):
    url = reverse("fixes:begin", args=["shop", friction.id], query={"version": "v1"})
    return signed_in(user).post(url).url


def approve(user, url, **fields):
    """As a browser sends the form, with all that was filled in."""
    session = signed_in(user)
    shown = session.get(url).context
    filled = {field.name: field.value() for field in [*shown["own"], *shown["choice"]]}
    return session.post(url, {name: value or "" for name, value in filled.items()} | fields)


def panel(rf, user, friction):
    request = rf.get("/")
    request.user = user
    template = Template("{% load panels %}{% fix_this friction %}")
    return template.render(RequestContext(request, {"friction": friction}))


def test_the_pack_is_of_the_newest_version_that_shows_the_friction_well(target, friction):
    deploy(target, "v1", hours_ago=3)
    visit(target, "v2", participants=2, people_seed=2)
    deploy(target, "v2", hours_ago=2)
    deploy(target, "v3", hours_ago=1)

    pack = held(target, friction)
    assert pack.app_version == "v1"
    assert friction.lead.id in [one.id for one in signals_in(target, pack.outline, friction.id)]

    visit(target, "v3", participants=80, people_seed=3)
    assert held(target, friction).app_version == "v3"


def test_by_period_the_pack_joins_the_deployments(target, friction):
    change_target(System.DARWIN, target, measures_by_period=True)
    deploy(target, "v1", hours_ago=2)
    deploy(target, "v2", hours_ago=1)

    assert held(target, friction).outline.versions == {"v1", "v2"}


def test_a_pack_is_used_again_for_a_day_while_events_trickle_in(target, friction):
    first = held(target, friction)
    visit(target, "v1", participants=2, people_seed=2)

    assert held(target, friction) == first
    assert held(target, friction, days=2).events > first.events


def test_a_friction_that_no_version_shows_gets_no_pack(target, friction):
    with refused("friction_not_held", "measure by period"):
        pack_holding(System.DARWIN, target, "FR-000000000000", "measured", now=timezone.now())
    assert not target.packs.exists()


def test_one_sentence_is_approved_and_given_to_the_agent(target, friction, clone, operator):
    change_target(System.DARWIN, target, implementer_command="true")

    reply = approve(operator, fix_this(operator, friction), change=SENTENCE)

    change = Execution.objects.get()
    manifest, [mutation] = change.manifest.contents, change.manifest.analysis.contents.mutations
    assert (reply.url, change.current_round.implementer) == (change.get_absolute_url(), "command")
    assert (change.title, manifest.origin) == ("Say on the button what it does", "person")
    assert set(mutation.evidence_ids) == {signal.id for signal in friction.signals}
    assert (mutation.areas, manifest.task) == (["navigation"], friction.lead.task)
    assert f"{SENTENCE}\nLook first at src/navigation/page.js:2" in manifest.brief
    assert friction.lead.control in manifest.acceptance_criteria[0]
    assert mutation.validation_plan[0].startswith(f"Completion of {manifest.task} should rise")


def test_with_no_agent_it_takes_a_patch_or_a_branch_or_waits(rf, friction, clone, operator):
    url, patch = fix_this(operator, friction), clone.patch(CLEARER)
    clone.commit(CLEARER, branch="clearer")

    waiting = approve(operator, url, change=SENTENCE).url
    assert "waits to be implemented" in signed_in(operator).get(waiting).text
    assert waiting in panel(rf, operator, friction)
    assert not Execution.objects.exists()

    approve(operator, url, proposal="own", change="Name it.", patch=patch)
    approve(operator, url, proposal="own", change="Rename it.", branch="clearer")
    ways = [change.current_round.implementer for change in Execution.objects.all()]
    assert ways == ["branch", "patch"]


def test_a_refused_approval_says_why_and_keeps_what_was_typed(friction, clone, operator):
    url = fix_this(operator, friction)

    for fields, cause in [
        ({"change": " ", "branch": "kept-branch"}, "Say in a sentence"),
        ({"change": SENTENCE, "branch": "kept-branch", "patch": "diff"}, "Give only one"),
        ({"change": SENTENCE, "branch": "kept-branch", "proposal": "a.M1"}, "no longer be chosen"),
        ({"change": SENTENCE, "branch": "kept-branch"}, "notice bad"),
    ]:
        page = approve(operator, url, **fields).text
        assert cause in page
        assert 'value="kept-branch"' in page
        assert fields["change"] in page
    assert not Manifest.objects.exists()


def test_an_approval_that_waits_can_be_withdrawn_and_given_again(
    rf, target, friction, clone, operator
):
    url, session = fix_this(operator, friction), signed_in(operator)
    waiting = approve(operator, url, change=SENTENCE).url
    manifest = Manifest.objects.get()

    def is_offered():
        pages = [session.get(path).text for path in ("/", reverse("delivery:list", args=["shop"]))]
        listed = [manifest.get_absolute_url() in page for page in pages]
        return {*listed, waiting in panel(rf, operator, friction), bool(unfinished(target))}

    assert is_offered() == {True}
    assert "was withdrawn" in session.post(f"{waiting}withdraw/", follow=True).text
    assert is_offered() == {False}
    patch = clone.patch(CLEARER)
    with refused("wrong_state", "cancelled"):
        submit_patch(operator, Standing.of_manifest(manifest), patch)
    with refused("withdrawn"):
        executions.start_execution(operator, manifest, patch=patch)
    with refused("withdrawn"):
        renew(operator, manifest, now=timezone.now())

    approve(operator, url, patch=patch)
    assert Execution.objects.get().manifest == manifest
    with refused("wrong_state", "Cancel that instead"):
        executions.withdraw(operator, manifest, now=timezone.now())


def test_the_wait_for_a_verdict_is_shown_before_the_approval(target, friction, clone, operator):
    page = signed_in(operator).get(fix_this(operator, friction)).text
    assert reverse("genome:forecast", args=["shop", target.packs.get().public_id]) in page


def test_opening_a_preview_is_not_counted_as_lost_events(client, target, friction, clone, operator):
    approve(operator, fix_this(operator, friction), change=SENTENCE, patch=clone.patch(CLEARER))
    Execution.objects.get().current_round.amend(preview_url="http://localhost:4100/")

    for origin, noted in (("http://localhost:4100", 0), ("http://localhost:4200", 1)):
        reply = client.post(
            f"/api/telemetry/events?key={target.ingest_key}",
            "{}",
            "text/plain",
            headers={"Origin": origin},
        )
        assert (reply.status_code, target.refusal_counts.count()) == (403, noted)


def test_another_fix_is_offered_only_after_a_first(rf, friction, clone, operator):
    friction.row.state = "dismissed"
    assert "Fix this" in panel(rf, operator, friction)


def test_a_model_is_asked_once_and_about_this_friction_alone(target, friction, clone, operator):
    change_target(System.DARWIN, target, implementer_command="true")
    with model_server(valid_portfolio) as server:
        server.add_profile()
        url = fix_this(operator, friction)
        assert "open here by themselves" in signed_in(operator).get(url).text
        run_jobs()
        assert fix_this(operator, friction) == url
        run_jobs()

    [asked] = server.requests
    assert [one["id"] for one in asked.data("signals")] == [one.id for one in friction.signals]
    assert len(target.packs.get().outline.signals) > len(friction.signals)
    assert Job.objects.filter(name="portfolio.analyse").first().result_url == url

    approve(operator, url)
    change = Execution.objects.get()
    assert change.title == target.analyses.get().title
    assert change.manifest.contents.source_hash == target.analyses.get().contents.source_hash
    offers = [offer for offer, _ in signed_in(operator).get(url).context["offers"]]
    assert [offer.can_be_chosen for offer in offers] == [False, True, True]


def test_when_the_model_fails_the_sentence_still_does(target, friction, clone, operator):
    with model_server(Status(401)) as server:
        server.add_profile()
        url = fix_this(operator, friction)
        run_jobs()

    assert "Analysis failed" in signed_in(operator).get(url).text
    approve(operator, url, change=SENTENCE)
    assert target.manifests.get().contents.origin == "person"


def test_many_events_are_read_by_a_worker(monkeypatch, target, friction, clone, operator):
    monkeypatch.setattr(tasks, "INLINE_EVENTS", 0)
    session, url = signed_in(operator), fix_this(operator, friction)
    assert "<progress" in session.get(url).text
    assert isinstance(tasks.start_pack(operator, friction, now=timezone.now()), Job)

    run_jobs()

    assert "What should change?" in session.get(url, follow=True).text
    assert tasks.start_pack(operator, friction, now=timezone.now()) == target.packs.get()


def test_the_button_says_why_it_is_off(rf, friction, operator, viewer):
    assert "Needs the operator role" in panel(rf, viewer, friction)
    shown = panel(rf, operator, friction)
    assert "disabled" in shown
    assert "repository" in shown


def test_every_rule_says_when_its_fix_is_done():
    assert drafts.DONE_WHEN.keys() == RULES.keys()


@pytest.mark.parametrize(
    ("clue", "areas"),
    [
        ("src/views/project-form.js", ["project-form"]),
        ("src/ProjectForm.tsx", ["project-form"]),
        ("/projects/:id", ["projects"]),
        ("/projector", []),
    ],
)
def test_an_area_is_found_by_its_words(clue, areas):
    assert drafts.areas_named(["projects", "project-form", "-"], [clue]) == areas


def test_any_sentence_gives_a_title():
    assert drafts.title_of("Show v1.2 here. Then stop.") == "Show v1.2 here"
    chance = random.Random(1)
    for _ in range(300):
        text = "".join(chance.choices("aB .!\n\té", k=chance.randrange(1, 300))).strip() or "."
        assert 0 < len(title := drafts.title_of(text)) <= 120
        assert title.isprintable()
