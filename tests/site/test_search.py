import re

import pytest
from django.utils.html import escape
from playwright.sync_api import expect

from darwin_site import search
from darwin_site.access import services
from darwin_site.access.actors import System
from darwin_site.access.roles import Role
from mutations.alerts.models import Alert
from mutations.delivery.models import Execution
from mutations.experiments.models import Experiment
from mutations.frictions.models import Friction
from mutations.portfolio.models import Manifest
from mutations.targets.services import add_target
from tests.site.rows import MARKUP, ids, shared_ids, teacher  # noqa: F401
from tests.support.dashboard import Dashboard
from tests.support.site import signed_in
from tests.support.vault import member, put

CLI = System.COMMAND_LINE


def found(client, words, **options):
    reply = client.get("/search/", {"find": words}, **options)
    return [(result.kind, result.title) for result in reply.context["results"]]


@pytest.mark.slow
@pytest.mark.django_db
def test_each_kind_is_found_by_those_who_may_open_it_and_by_nobody_else(ids, admin):  # noqa: F811
    outsider = services.add_user(
        CLI, "outsider", Role.REVIEWER, targets=[add_target(CLI, "blog").slug]
    )
    theirs, admins = signed_in(outsider), signed_in(admin)
    words = {
        "Target": "SHOP",
        "Task": ids["task"],
        "Change": Execution.objects.get(public_id=ids["execution"]).title,
        "Friction": ids["signal"],
        "Experiment": Experiment.objects.first().key,
        "Alert": Alert.objects.first().task,
        "Analysis": MARKUP,
        "Document": "leave",
        "Skill": "shop-opens",
        "Contract": "shop-opens",
        "Interview": "e",
        "Workload": "triage",
        "Story type": "e",
        "Person": "colleague",
    }
    for kind, text in words.items():
        results = admins.get("/search/", {"find": text}).context["results"]
        result = next(one for one in results if one.kind == kind)
        assert admins.get(result.url, follow=True).status_code == 200, kind
        assert kind not in dict(found(theirs, text))

    Friction.objects.all().delete()  # one that nobody has touched has no row
    assert "Friction" in dict(found(admins, ids["signal"]))

    everything = theirs.get("/search/", {"find": "e"}).context["results"]
    assert {result.kind for result in everything} == {"Page"}
    assert all(theirs.get(one.url, follow=True).status_code == 200 for one in everything)

    manifest = Manifest.objects.get(public_id=ids["manifest"])
    assert found(admins, manifest.hash[:12]) == [("Manifest", manifest.title)]
    assert found(theirs, manifest.hash) == []
    for headers in ({}, {"HX-Request": "true"}):
        page = admins.get("/search/", {"find": MARKUP}, headers=headers).text
        assert escape(MARKUP) in page
        assert MARKUP not in page


@pytest.mark.stack
@pytest.mark.django_db
def test_words_match_in_any_case_and_order_and_the_closest_name_comes_first():
    for doc_id in ("Über uns", "Overruns", "Runs of 100%", "a.b"):
        put("hr", doc_id, "Nothing but a secret.", topic=doc_id)
    put("legal", "Runs in court", "Not granted.", topic="Runs in court")
    client = signed_in(member("viewer", "hr"))

    assert found(client, "runs") == [
        ("Page", "Runs"),
        ("Document", "Runs of 100%"),
        ("Document", "Overruns"),
    ]
    assert found(client, "UNS über") == [("Document", "Über uns")]
    assert found(client, "%") == [("Document", "Runs of 100%")]
    for nothing in ("", " ", "secret", "ü(", "_", "audit log", "x" * 5_000, "z " * 500):
        assert found(client, nothing) == []


@pytest.mark.django_db
def test_suggestions_are_few_and_lead_to_the_rest(viewer):
    for number in range(search.SUGGESTIONS_OF_A_KIND + 2):
        add_target(CLI, f"zoo-{number}")
    client = signed_in(viewer)

    suggestions = client.get("/search/?find=zoo-3", headers={"HX-Request": "true"}).text
    assert "Show more" not in suggestions
    suggestions = client.get("/search/?find=zoo", headers={"HX-Request": "true"}).text
    assert 'href="/search/?find=zoo"><span class="muted">Show more' in suggestions
    assert [kind for kind, _ in found(client, "zoo")].count("Target") == 7


@pytest.fixture
def page_in_tokyo(installation, browser):
    invited = installation.run("user", "add", "ann", "--role", "admin").stdout
    with installation.serving() as darwin, browser.new_context(timezone_id="Asia/Tokyo") as context:
        page = context.new_page()
        page.goto(darwin.url + re.search(r"/welcome/\S+", invited)[0])
        page.get_by_label("Password").fill("correct horse battery")
        page.get_by_label("Password").press("Enter")
        yield page


@pytest.mark.slow
def test_the_keyboard_reaches_a_page_and_times_are_the_browsers(page_in_tokyo):
    page = page_in_tokyo
    you, box = Dashboard(page), page.get_by_role("combobox", name="Find anything")
    expect(box).to_be_visible()

    page.keyboard.press("/")
    page.keyboard.type("harness")
    expect(page.get_by_role("option", selected=True)).to_contain_text("Contracts")
    for key in ("ArrowUp", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    page.wait_for_url("**/harness/runs/")
    expect(box).to_be_visible()

    page.keyboard.press("Control+k")
    page.keyboard.type("audit/")
    expect(box).to_have_value("audit/")
    page.keyboard.press("Backspace")
    expect(page.get_by_role("option")).to_have_count(1)
    page.keyboard.press("Escape")
    expect(page.get_by_role("option")).to_have_count(0)
    page.keyboard.press("Enter")
    you.follow("Audit log")
    expect(page.locator("time").first).to_have_attribute("title", re.compile("JST$"))
    assert not you.faults
