"""The tracker in Chromium, and OpenFeature's and PostHog's own clients, against a real Darwin."""

import json
import sqlite3
from contextlib import closing

import pytest
from openfeature import api as openfeature
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

from tests.support.installation import on_sqlite
from tests.support.npm import package_files
from tests.support.programs import wait_for
from tests.support.sdks import posthog_scripts
from tests.support.traffic import BUY
from tests.tracker.collector import Site, snippet
from tests.tracker.sample import running

pytestmark = pytest.mark.slow

KEY = "one-page"
READ = f"darwin.variant('{KEY}')"
AWAIT = f"darwin.variantsReady(10_000).then(() => {READ})"
AT_ONCE = f"<script>window.first = {READ}</script>"
MODULES = {
    "@openfeature/core": ("1.12.0", "dist/esm/index.js"),
    "@openfeature/web-sdk": ("1.10.0", "dist/esm/index.js"),
    "@openfeature/ofrep-core": ("2.3.0", "index.esm.js"),
    "@openfeature/ofrep-web-provider": ("0.4.3", "index.esm.js"),
}


@pytest.fixture(scope="module")
def darwin(tmp_path_factory):
    darwin = on_sqlite(tmp_path_factory.mktemp("flags"))
    darwin.site = Site()
    with running(darwin.site) as darwin.shop:
        added = darwin.run("target", "add", "shop", "--production-url", darwin.shop, "--json")
        darwin.key = json.loads(added.stdout)["ingest_key"]
        (tasks := darwin.folder / "tasks.json").write_text(json.dumps([BUY]))
        darwin.run("target", "tasks", "shop", tasks)
        darwin.run("experiment", "start", "shop", KEY, "--task", "buy")
        with darwin.serving():
            darwin.snippet = snippet(f"{darwin.url}/tracker.js", darwin.key)
            yield darwin


@pytest.fixture(scope="module")
def on_a_server(darwin):
    bearer = {"Authorization": f"Bearer {darwin.key}"}
    openfeature.set_provider_and_wait(OFREPProvider(darwin.url, headers_factory=lambda: bearer))
    client = openfeature.get_client()
    yield lambda who, key=KEY: client.get_boolean_details(key, False, EvaluationContext(who))
    openfeature.shutdown()


@pytest.fixture(scope="module")
def user_with(on_a_server):
    """For each value, an account that gets it."""
    return {on_a_server(f"user-{number}").value: f"user-{number}" for number in range(25)}


def exposures(darwin, participant):
    query = "SELECT details FROM observations_event WHERE type = 'exposed' AND participant = ?"
    with closing(sqlite3.connect(darwin.home / "darwin.sqlite3")) as database:
        return [
            json.loads(details)["variant"] for [details] in database.execute(query, [participant])
        ]


def as_treated(page, darwin, user_with, body=""):
    """Leaves the browser with the change on, for the next page."""
    darwin.site.html = darwin.snippet + body
    page.goto(darwin.shop)
    page.evaluate("user => darwin.identify(user)", user_with[True])
    page.evaluate("darwin.variantsReady(10_000)")
    page.reload()


def test_the_browser_keeps_its_arm_on_signing_in_and_servers_agree(darwin, page, on_a_server):
    darwin.site.html, seen = darwin.snippet, set()
    page.goto(darwin.shop)
    for number in range(30):
        page.evaluate(
            "darwin.reset(); darwin.track('arrived'); history.pushState(0, '', Date.now())"
        )
        value = page.evaluate(AWAIT)
        participant = page.evaluate("darwin.participantId()")
        assert wait_for(lambda: exposures(darwin, participant), "it") == [str(value).lower()]  # noqa: B023
        page.evaluate("user => darwin.identify(user)", f"new-{number}")
        page.evaluate("darwin.variantsReady(10_000)")
        page.reload()
        assert page.evaluate(AWAIT) is value is on_a_server(f"new-{number}").value
        if len(seen := seen | {value}) == 2:
            break
    assert seen == {True, False}


def test_an_answer_never_changes_on_its_page_and_the_next_has_it_at_once(darwin, page, user_with):
    identify = f"<script>darwin.identify('{user_with[True]}')</script>"
    darwin.site.html = darwin.snippet + identify + AT_ONCE
    page.goto(darwin.shop)
    assert (page.evaluate("first"), page.evaluate(AWAIT)) == (False, False)
    page.reload()
    assert (page.evaluate("first"), page.evaluate(AWAIT)) == (True, True)
    odd = "[undefined, null, '(', 'constructor', Symbol(), Object.create(null)]"
    assert not any(page.evaluate(f"{odd}.map(key => darwin.variant(key))"))


@pytest.mark.parametrize("unreachable", ["**/ofrep/**", "**/tracker.js"])
def test_without_darwin_everybody_gets_the_control(darwin, page, user_with, unreachable):
    as_treated(page, darwin, user_with)
    assert page.evaluate(AWAIT) is True
    page.route(unreachable, lambda route: route.abort())
    page.reload()
    assert page.evaluate(f"darwin.variantsReady().then(() => {READ})") is False


def test_without_consent_nothing_is_asked_and_a_cookie_can_still_show_a_side(
    darwin, page, user_with
):
    as_treated(page, darwin, user_with, AT_ONCE)
    assert page.evaluate("first") is True
    page.evaluate("darwin.variantsReady(10_000).then(darwin.optOut)")
    assert page.evaluate(READ) is False
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.reload()
    assert (page.evaluate("first"), page.evaluate(AWAIT)) == (False, False)
    page.evaluate(f"document.cookie = 'darwin-flag-{KEY}=1'")
    page.reload()
    assert (page.evaluate("first"), page.evaluate(AWAIT)) == (True, True)
    assert not [url for url in asked if "ofrep" in url]


def test_an_older_snippet_gets_variants_once_the_tracker_has_loaded(darwin, page, user_with):
    darwin.site.html = darwin.snippet.splitlines()[1]
    page.goto(darwin.shop)
    page.wait_for_function("!!window.darwin?.variant")
    assert page.evaluate("darwin.variant('other')") is False
    page.evaluate("user => darwin.identify(user)", user_with[True])
    page.wait_for_function("Object.keys(localStorage).some(name => name.endsWith('variants'))")
    assert page.evaluate(READ) is True


def test_openfeatures_python_provider_reads_values_and_errors(on_a_server, user_with):
    details = on_a_server(user_with[True])
    assert (details.value, details.reason, details.error_code) == (True, "SPLIT", None)
    assert on_a_server("ann", "other").error_code == "FLAG_NOT_FOUND"
    assert on_a_server(None).error_code == "TARGETING_KEY_MISSING"


def test_openfeatures_web_provider_gives_the_same_answers(darwin, page, user_with):
    imports = {name: f"/{name}.js" for name in MODULES}
    for name, (version, path) in MODULES.items():
        script = package_files(name, version)[path]
        page.route(
            f"**/{name}.js",
            lambda route, _, script=script: route.fulfill(
                body=script, content_type="text/javascript"
            ),
        )
    darwin.site.html = f"<script type=importmap>{json.dumps({'imports': imports})}</script>"
    page.goto(darwin.shop)
    read = """async ([baseUrl, key, flag, targetingKey, fallback]) => {
        const { OpenFeature } = await import("@openfeature/web-sdk");
        const { OFREPWebProvider } = await import("@openfeature/ofrep-web-provider");
        const headers = [["Authorization", "Bearer " + key]];
        const provider = new OFREPWebProvider({ baseUrl, headers });
        await OpenFeature.setProviderAndWait(provider, { targetingKey });
        return OpenFeature.getClient().getBooleanValue(flag, fallback);
    }"""
    for value, user in user_with.items():
        assert page.evaluate(read, [darwin.url, darwin.key, KEY, user, not value]) is value


def test_posthogs_clients_give_the_same_answers(darwin, page, user_with, on_a_server):
    from posthog import Posthog

    client = Posthog(darwin.key, host=darwin.url, app_host=darwin.url)
    for value, user in user_with.items():
        assert client.evaluate_flags(user).is_enabled(KEY) is value
    client.shutdown()

    darwin.site.html = ""
    page.goto(darwin.shop)
    page.add_script_tag(content=posthog_scripts()["array.js"].decode())
    hosts = dict.fromkeys(["api_host", "ui_host", "flags_api_host", "asset_host"], darwin.url)
    options = hosts | {"opt_out_useragent_filter": True}
    page.evaluate("([key, options]) => void posthog.init(key, options)", [darwin.key, options])
    page.wait_for_function(f"posthog.getFeatureFlag('{KEY}') !== undefined")
    value = page.evaluate(f"posthog.getFeatureFlag('{KEY}')")
    with page.expect_response("**/flags/*"):
        page.evaluate("posthog.identify('from-posthog')")
    assert on_a_server("from-posthog").value is value
