import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from darwin_site.jobs.models import Job
from mutations.observations.labels.services import set_label
from mutations.portfolio.models import Analysis, Manifest
from tests.support.model_server import data_in, valid_portfolio
from tests.support.portfolio import connect, make_manifest, make_pack
from tests.support.site import darwin, run_jobs, signed_in

pytestmark = pytest.mark.usefixtures("server")

OVERVIEW = "/t/shop/mutations/"


def at(name, record):
    return reverse(f"portfolio:{name}", args=["shop", record.public_id])


def press(client, url, **fields):
    return client.post(url, fields, follow=True, headers={"Referer": OVERVIEW})


def button_on(client, page):
    """The address that its Analyse button posts to."""
    return re.search(r'action="([^"]*shown=\w+)"', client.get(page).text)[1]


@pytest.fixture
def typed(pack):
    return {
        "evidence_ids": [pack.outline.signals[0].id],
        "title": "Name the <b>result</b>",
        "hypothesis": "The label is vague.\r\nPeople wait.",
        "change": "Change the label.",
        "areas": ["cart"],
        "tradeoffs": "It is longer.",
        "acceptance_criteria": "It names the result.\r\n\r\nIt fits.",
        "validation_plan": "Compare completion.",
        "user_impact": 60,
        "feasibility": 90,
        "validation_clarity": 80,
    }


def test_an_operator_goes_from_a_pack_to_a_manifest(operator, pack, profile, server):
    client = signed_in(operator)
    assert profile.address in client.get(OVERVIEW).text
    shown = client.get(at("request", pack)).context["plan"].request.question.text
    assert not server.requests

    assert "An analysis is under way" in press(client, button_on(client, OVERVIEW)).text
    run_jobs()
    assert server.requests[0].text == shown

    analysis = Analysis.objects.get()
    page = client.get(analysis.get_absolute_url()).text
    assert page.count("<details>") == page.count('name="mutation"') == 3
    assert page.count("s pick") == 1

    page = press(client, at("create_manifest", analysis), mutation=["M2", "M1"]).text
    assert reverse("delivery:start", args=["shop", Manifest.objects.get().public_id]) in page


@pytest.mark.parametrize("change", ["source", "destination"])
def test_analyse_sends_nothing_but_what_its_page_showed(operator, pack, profile, clone, change):
    client = signed_in(operator)
    button = button_on(client, at("request", pack))
    if change == "source":
        clone.commit({"src/cart.js": "unseen"})
    else:
        profile.address += "/elsewhere"
        profile.save()
    assert "nothing was sent" in press(client, button).text
    assert not Job.objects.filter(name="portfolio.analyse").exists()


def test_a_label_leads_to_the_code_and_reaches_the_model(operator, pack, profile, clone):
    clone.commit({"src/form.html": "<form>\n<button>Send it off</button>"})
    client, signal = signed_in(operator), pack.outline.signals[0]
    before = client.get(at("request", pack))
    set_label(operator, pack.target, signal.target, "Send it off")
    after = client.get(at("request", pack))

    assert ("src/form.html:2" in before.text, "src/form.html:2" in after.text) == (False, True)
    sent = data_in(after.context["plan"].request.question.text, "signals")[0]
    assert (sent["code"], "“Send it off”" in sent["finding"]) == ("src/form.html:2", True)


def test_a_guided_analysis_says_what_darwin_arranged(operator, pack, server):
    server.add_profile("ollama")
    client = signed_in(operator)
    press(client, at("analyse", pack))
    run_jobs()
    assert "Darwin grouped" in client.get(Analysis.objects.get().get_absolute_url()).text


def test_an_analysis_that_ends_before_the_page_loads_is_opened_once(operator, pack, profile):
    client = signed_in(operator)
    overview = client.post(at("analyse", pack)).url
    run_jobs()
    assert client.get(overview).url == Analysis.objects.get().get_absolute_url()
    assert client.get(overview).status_code == 200


def test_with_no_model_the_page_says_so_and_an_admin_takes_up_ollama(admin, operator, pack):
    page = press(signed_in(operator), at("analyse", pack)).text
    assert "no model" in page
    offer = "in Ollama"
    assert offer not in page

    client = signed_in(admin)
    assert f"Use scripted:latest {offer}" in press(client, at("analyse", pack)).text
    press(client, reverse("gateway:take_up"), name="scripted:latest in Ollama")
    press(client, at("analyse", pack))
    run_jobs()
    assert Analysis.objects.get().call.provider == "ollama"


def test_a_failed_analysis_shows_its_cause_and_can_be_tried_again(operator, pack, profile, server):
    server.script = ["```json\n{}\n```"]
    client = signed_in(operator)
    press(client, at("analyse", pack))
    run_jobs()
    page = client.get(OVERVIEW).text
    assert "malformed_reply" in page
    assert at("analyse", pack) in page


def test_a_models_words_stay_text(operator, pack, profile, server):
    server.script = [lambda asked: valid_portfolio(asked) | {"assessment": "<img src=x>"}]
    client = signed_in(operator)
    press(client, at("analyse", pack))
    run_jobs()
    assert "&lt;img src=x&gt;" in client.get(Analysis.objects.get().get_absolute_url()).text


def test_a_person_writes_a_mutation(operator, pack, typed):
    page = press(signed_in(operator), at("write", pack), **typed).text
    assert "Written by operator" in page
    assert "Name the &lt;b&gt;result&lt;/b&gt;" in page
    [mutation] = Analysis.objects.get().contents.mutations
    assert mutation.acceptance_criteria == ["It names the result.", "It fits."]
    assert mutation.task == pack.outline.signals[0].task


def test_a_refused_mutation_keeps_what_was_typed(operator, pack, typed):
    typed["acceptance_criteria"] = "\n".join("abcdefghi")
    response = press(signed_in(operator), at("write", pack), **typed)
    assert "at most 8" in response.context["form"].errors["acceptance_criteria"][0]
    assert "Change the label." in response.text
    assert not Analysis.objects.exists()


def test_a_viewer_can_read_everything_and_change_nothing(viewer, pack, profile, typed):
    manifest = make_manifest(pack.target)
    client = signed_in(viewer)
    for url in (OVERVIEW, manifest.analysis.get_absolute_url(), manifest.get_absolute_url()):
        assert "Needs the operator role" in client.get(url).text
    for url in (at("analyse", pack), at("write", pack), at("create_manifest", manifest.analysis)):
        assert press(client, url, mutation="M1", **typed).status_code == 403


def test_a_manifest_on_an_old_base_offers_a_new_one(operator, pack, clone):
    url = make_manifest(pack.target).get_absolute_url()
    client = signed_in(operator)
    renew = "Renew"
    assert renew not in client.get(url).text
    clone.commit({"README.md": "# A shop\n"})
    assert f"{renew} on the present base" in client.get(url).text


def test_the_overview_says_what_stands_in_the_way(operator, target, clone):
    client = signed_in(operator)
    assert "No evidence yet" in client.get(OVERVIEW).text
    measured = make_pack(target)
    assert "has no repository" in client.get(OVERVIEW).text
    make_pack(connect(target, clone), source="synthetic", people_seed=2)
    assert "cannot justify a change" in client.get(OVERVIEW).text
    assert "Write a mutation" in client.get(OVERVIEW, {"pack": measured.public_id}).text
    assert client.get(OVERVIEW, {"pack": "absent"}).status_code == 404


def test_the_overview_makes_no_more_queries_as_it_fills(operator, pack):
    client = signed_in(operator)
    counts = []
    for title in ("One", "Two"):
        make_manifest(pack.target, actor=operator, title=title)
        with CaptureQueriesContext(connection) as queries:
            assert title in client.get(OVERVIEW).text
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_the_admin_shows_analyses_and_manifests_and_cannot_change_them(admin, pack):
    manifest = make_manifest(pack.target)
    client = signed_in(admin)
    for name, record in (("manifest", manifest), ("analysis", manifest.analysis)):
        assert record.title in client.get(reverse(f"admin:portfolio_{name}_changelist")).text
        url = reverse(f"admin:portfolio_{name}_change", args=[record.pk])
        assert record.hash in client.get(url).text
        assert client.post(url, {"title": "Other"}).status_code == 403


def test_mutations_opens_on_the_pack_that_a_person_asked_for(target, viewer):
    make_pack(target)
    asked = darwin("evidence", "build", "shop", "--json")["evidence_hash"]
    make_pack(target, app_version="2.0.0")

    assert signed_in(viewer).get("/t/shop/mutations/").context["pack"].hash == asked


def test_a_citation_names_its_control_by_the_label_it_has_now(pack, operator):
    manifest = make_manifest(pack.target, pack)
    [cited] = manifest.contents.citations
    set_label(operator, pack.target, cited.target, "<Save>", route=cited.route)

    assert "“&lt;Save&gt;”" in signed_in(operator).get(manifest.get_absolute_url()).text
