"""A deleted participant's name is nowhere, however far it had been copied."""

import gzip
import html
import re
import zipfile
from contextlib import suppress
from itertools import count
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import pytest
from django.db import connection
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.audit.services import verify_chain
from darwin_site.jobs import engine
from darwin_site.jobs.models import Job
from harness.services.contracts import save_contract
from mutations.api.routes import ROUTES
from mutations.delivery.services import executions
from mutations.genome.tasks import start_measuring
from mutations.guards.rules import drafts
from mutations.guards.rules.drafts import Walk
from mutations.observations.ingest.pseudonyms import pseudonym
from mutations.observations.store import sealing
from mutations.targets.models import Study
from mutations.targets.services import check_production
from tests.api.test_loop import call_tools
from tests.retention.test_names import BILLING, BOB, visit
from tests.support.delivery import settled
from tests.support.events import stored_events, stored_journeys, texts_under
from tests.support.portfolio import make_manifest
from tests.support.site import darwin, run_jobs, signed_in
from tests.support.vault import Api

ACTOR = System.COMMAND_LINE
NAME = re.compile(r"ann\W{0,3}lee|zelda", re.IGNORECASE)
LONGEST_TITLE = f"Mend {BILLING} for Ann Lee".ljust(120, "!")


def people(version):
    visits = [
        *(visit("4711", BILLING, "/people/zelda", BILLING, clicks=4) for _ in range(2)),
        *(visit(f"staff{number}", BOB, BILLING, clicks=3) for number in range(4)),
    ]
    for made in visits[2:]:  # Their requests name the page's owner too.
        made.emit("request_failed", "pay", method="POST", path=f"/api{BILLING}", status=500)
        made.emit("request_failed", method="GET", path="/api/avatars/ann-lee", status=500)
        made.emit("form_rejected", formId="edit-ann-lee", fieldIds=["email-ann-lee"])
        made.emit("script_error", file=BILLING, line=3).emit("page_measured", lcpMs=900)
    for made in visits:
        for event in made.events:
            event["appVersion"] = version
    return visits


def approve(shop, traffic):
    """A change that cites the friction on their page."""
    version = shop.clone.head[:12]
    traffic.define({"id": "pay", "start": {"route": "/home"}, "success": {"route": "/paid"}})
    traffic.load(people(version))
    darwin("evidence", "build", "shop", "--app-version", version)
    pack = shop.target.packs.first()
    cited = next(signal for signal in pack.outline.signals if signal.rule == "dead_click")
    shop.manifest = make_manifest(
        shop.target,
        pack,
        evidenceIds=[cited.id, *(one.id for one in pack.outline.signals if one.details)],
        targets=[BILLING],
        task=cited.task,
        title=LONGEST_TITLE,
        hypothesis=f"Zelda gives up at {cited.id}, on https://shop.example{BILLING}.",
    )
    return cited


def erase(admin):
    signed_in(admin).post("/t/shop/data/erase/", {"participant": "4711"})
    run_jobs()


def backed_up(folder):
    path = folder / f"{len(list(folder.glob('*.zip')))}.zip"
    darwin("backup", path)
    with zipfile.ZipFile(path) as archive:
        archive.extractall(path.with_suffix(""))
    return texts_under(path.with_suffix(""))


def crawled(browser, *starts):
    """Every page and download that links lead to, with a few queries for each."""
    pages, waiting, tried = {}, list(starts), {}
    while waiting:
        address = waiting.pop()
        path = urlsplit(address).path
        if address in pages or next(tried.setdefault(path, count())) >= 3:
            continue
        response = browser.get(address, follow=True)
        run_jobs()
        assert response.status_code == 200 or path != address, (
            address
        )  # A filter may match nothing.
        body = response.getvalue()
        pages[address] = (gzip.decompress(body) if path.endswith(".gz") else body).decode()
        links = re.findall(r'href="([/?][^"#]*)', pages[address])
        found = (urljoin(address, html.unescape(link)) for link in links)
        waiting += [link for link in found if link.startswith(("/t/", "/vault", "/jobs"))]
    return pages


def answers(viewer, change):
    ids = {
        "target": "shop",
        "pack_id": change.manifest.pack.public_id,
        "portfolio_id": change.manifest.analysis.public_id,
        "execution_id": change.public_id,
        "brief_id": change.manifest.analysis.public_id,
        "journey_id": stored_journeys(change.target)[0],
    }
    frictions = Api(viewer).get("/api/targets/shop/frictions").json()["items"]
    ids["friction_id"] = next(one["friction_id"] for one in frictions if "erased" in one["route"])
    calls = [
        (reader.__name__, {name: value for name, value in ids.items() if f"{{{name}}}" in path})
        for path, reader in ROUTES.items()
    ]
    return {
        **{path: Api(viewer).get(f"/api{path.format(**ids)}").text for path in ROUTES},
        "MCP": str([result.structured_content for result in call_tools(viewer, calls)]),
    }


def database_files():
    path = Path(connection.settings_dict["NAME"])
    files = path.parent.glob(f"{path.name}*") if connection.vendor == "sqlite" else ()
    return {file.name: file.read_bytes().decode("latin-1") for file in files}


@pytest.fixture
def home(settings, tmp_path):
    """One that holds no other test's files."""
    settings.DARWIN_HOME = tmp_path / "home"
    settings.DARWIN_HOME.mkdir()
    return settings.DARWIN_HOME


def naming(texts, pattern=NAME):
    return {place for place, text in texts.items() if pattern.search(text)}


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
@pytest.mark.stack
def test_after_a_whole_loop_their_name_is_nowhere(home, shop, traffic, admin, tmp_path):
    if connection.vendor == "sqlite":  # as most builds of it are
        connection.cursor().execute("PRAGMA secure_delete = OFF")
    browser = signed_in(admin)
    check_production(ACTOR, shop.target, now=timezone.now())
    cited = approve(shop, traffic)
    change = shop.release(shop.implement({"src/cart.js": f"// See {BILLING}\n"}))
    traffic.load(people(shop.clone.head[:12]))
    start_measuring(ACTOR, change)
    outcome = settled(change).outcomes.first()
    label = {"control": "pay", "route": BILLING, "text": "Pay now"}
    browser.post("/t/shop/observations/controls/save/", label)
    walk = Walk(BILLING, (), f"{BILLING}/paid")
    save_contract(ACTOR, drafts.draft(walk, {}, target="shop", task="pay", site="http://a.test"))
    asked = Api(admin).post("/v1/ask", input=f"Who gives up on {BILLING}?").json()
    assert asked["citations"]
    starts = ["/", "/t/shop/observations/", "/t/shop/mutations/", "/t/shop/genome/", "/vault/"]
    assert len(naming(crawled(browser, *starts))) > 10
    assert len(naming(backed_up(tmp_path))) > 10

    erase(admin)

    traces = re.compile(f"{NAME.pattern}|{cited.id}", re.IGNORECASE)
    assert naming(database_files() | texts_under(home), traces) == set()
    assert naming(backed_up(tmp_path), traces) == set()
    pages = crawled(browser, *starts)
    pages = {k: page for k, page in pages.items() if "/reviews/new/" not in k}  # It quotes git.
    assert naming(pages | answers(admin, change), traces) == set()
    assert naming(pages, re.compile(BOB))
    assert naming(pages, re.compile(r"Pay now.{0,99} on /users/erased-\w+/billing"))

    redacted = change.outcomes.get(pk=outcome.pk)
    assert (redacted.hash, redacted.contents.fitness) == (outcome.hash, outcome.contents.fitness)
    citations = type(shop.manifest).objects.get(hash=shop.manifest.hash).contents.citations
    assert [one.id for one in redacted.contents.signals] == [one.id for one in citations]
    [citation] = (one for one in citations if one.rule == "dead_click")
    link = re.search(f'href="([^"]*{citation.id}/)"', pages[shop.manifest.get_absolute_url()])
    assert "/users/erased-" in pages[link[1]]
    assert "Redacted" in pages[shop.manifest.get_absolute_url()]
    assert "Redacted" in pages[shop.manifest.analysis.get_absolute_url()]
    again = Api(admin).post("/v1/ask", input="Who gives up on billing?").json()
    assert again["citations"] == asked["citations"]
    verify_chain()


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_a_job_that_dies_at_any_write_finishes_later(home, shop, traffic, admin, tmp_path):
    class Crash(BaseException):
        pass

    def crashing_at(last):
        writes = count(1)

        def execute(run, sql, *rest):
            if not sql.startswith("SELECT") and "jobs_job" not in sql and next(writes) == last:
                raise Crash
            return run(sql, *rest)

        return connection.execute_wrapper(execute)

    approve(shop, traffic)
    signed_in(admin).post("/t/shop/data/erase/", {"participant": "4711"})
    job = Job.objects.filter(name="retention.erase_participant")
    for last in count(1):
        with suppress(Crash), crashing_at(last):
            engine.execute(job.get().public_id)
        if not job.filter(status="running").update(status="queued"):
            break

    assert last > 10
    assert job.get().status == "succeeded"
    assert naming(backed_up(tmp_path) | texts_under(home)) == set()
    manifest = shop.target.manifests.first()
    assert manifest.pack.outline.signal(manifest.contents.citations[0].id)


@pytest.mark.django_db(transaction=True)
def test_no_file_keeps_their_ids_their_name_or_their_properties(home, traffic, target, admin):
    def theirs(*routes):
        made = visit("4711", *routes, clicks=4)
        for event in made.events:
            event["properties"] |= {"company": "Quuxworks", "utm_source": "quuxletter"}
        return made

    Study.objects.update(kept_properties=["company"])
    traffic.define({"id": "pay", "start": {"route": "/home"}, "success": {"route": "/paid"}})
    traffic.load([theirs("/people/zelda"), *people("1.0.0")])
    traffic.load([theirs(BILLING)])  # Its file is replaced, and waits for the sweep.
    darwin("events", "undo", "shop", target.imports.first().public_id)
    traffic.send([theirs(BILLING)])
    traffic.evidence()
    sealing.seal(target, None)
    traffic.send([theirs(BILLING)])
    traffic.evidence()
    them = pseudonym("shop", "4711")
    own = [event for event in stored_events() if event.participant == them]
    ids = {them, *(str(event.id) for event in own), *(event.id.hex for event in own)}
    traces = re.compile("|".join([NAME.pattern, "quux", *ids]), re.IGNORECASE)
    assert len(naming(texts_under(home), re.compile("quuxworks", re.IGNORECASE))) >= 5

    erase(admin)

    assert naming(database_files() | texts_under(home), traces) == set()
    assert naming(texts_under(home), re.compile(BOB))


def test_it_waits_for_a_round_and_for_work_that_has_read_the_name(shop, traffic, admin):
    def status():
        Job.objects.filter(name="retention.erase_participant").update(run_after=timezone.now())
        run_jobs()
        return signed_in(admin).get("/t/shop/data/").text

    approve(shop, traffic)
    change = shop.target.executions.create(manifest=shop.manifest, state="implementing")
    analysis = Job.objects.create(
        name="portfolio.analyse",
        key="analysis",
        status="running",
        lease_until=timezone.now() + engine.LEASE,
    )

    erase(admin)
    assert "Waiting for a change that is being implemented" in status()
    executions.cancel(ACTOR, change)
    assert "Waiting for work that may have read their name" in status()
    late = shop.target.executions.create(manifest=shop.manifest, state="failed", problem=BILLING)
    analysis.delete()

    assert "Replaced 2 names" in status()
    assert not NAME.search(signed_in(admin).get(late.get_absolute_url()).text)
