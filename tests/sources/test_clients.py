"""The tools' own clients, with nothing changed but their host and key."""

import json
import socket
import sqlite3
import subprocess
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from tests.support.installation import PROGRAM, on_sqlite
from tests.support.programs import free_port, wait_for
from tests.support.sdks import analytics_next, posthog_scripts

pytestmark = pytest.mark.slow

JOIN = {"id": "join", "start": {"event": "began"}, "success": {"event": "joined"}}
PAGE = """<!doctype html><title>MARKER</title><script src="/posthog.js"></script>
<input id="coupon"> <button id="pay"><span>MARKER</span></button> <button>MARKER too</button>"""
# posthog-js stays silent in a browser that says it is a robot.
AS_A_PERSON = """for (const [name, value] of Object.entries(
  {webdriver: false, userAgentData: undefined, userAgent: "Mozilla/5.0 Chrome/140.0"}
)) Object.defineProperty(navigator, name, {value})"""


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        script = self.path == "/posthog.js"
        self.send_response(200)
        self.send_header("Content-Type", "text/javascript" if script else "text/html")
        self.end_headers()
        self.wfile.write(self.server.script if script else PAGE.encode())

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def shop():
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def darwin(tmp_path_factory, shop):
    installation = on_sqlite(tmp_path_factory.mktemp("clients"))
    added = installation.run("target", "add", "shop", "--production-url", shop.url, "--json")
    installation.key = json.loads(added.stdout)["ingest_key"]
    port = free_port()
    installation.url = f"http://127.0.0.1:{port}"

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*PROGRAM, "web", "--port", str(port)], env=installation.env) as web:
        try:
            wait_for(is_listening, "the web server")
            yield installation
        finally:
            web.terminate()


def stored(darwin, route):
    with closing(sqlite3.connect(darwin.home / "darwin.sqlite3")) as database:
        return database.execute(
            "SELECT type, control, details FROM observations_event WHERE route = ? "
            "ORDER BY occurred_ms",
            [route],
        ).fetchall()


def test_posthogs_python_client_delivers(darwin):
    from posthog import Posthog

    errors = []
    client = Posthog(
        darwin.key, host=darwin.url, app_host=darwin.url, on_error=lambda e, _: errors.append(e)
    )
    client.capture("Invoice Paid", distinct_id="ops", properties={"amount": 3})
    client.shutdown()
    assert errors == []
    assert stored(darwin, "/Invoice-Paid") == [("custom", "", '{"name":"Invoice-Paid"}')]


@pytest.mark.parametrize("zipped", [False, True])
def test_segments_python_client_delivers(darwin, zipped):
    from segment.analytics import Client

    errors, route = [], f"/plans/{zipped}"
    client = Client(darwin.key, darwin.url, gzip=zipped, on_error=lambda e, _: errors.append(e))
    client.page("ops", name="Plans", properties={"path": route})
    client.track("ops", "Plan Chosen", context={"page": {"path": route}})
    client.shutdown()
    assert errors == []
    assert sorted(stored(darwin, route)) == [
        ("custom", "", '{"name":"Plan-Chosen"}'),
        ("page_view", "", ""),
    ]


@pytest.mark.parametrize("strategy", ["standard", "batching"])
def test_analytics_next_loads_and_delivers_as_the_manual_sets_it_up(darwin, shop, page, strategy):
    shop.script, elsewhere = analytics_next(), []
    page.context.route(
        lambda url: not url.startswith((f"{darwin.url}/", f"{shop.url}/")),
        lambda route: (elsewhere.append(route.request.url), route.abort()),
    )
    added = darwin.run("target", "add", strategy, "--production-url", shop.url, "--json")
    page.goto(f"{shop.url}/{strategy}?q=MARKER")
    batching = {"deliveryStrategy": {"strategy": "batching", "config": {"size": 3}}}
    options = {"integrations": {"Segment.io": batching}} if strategy == "batching" else {}

    reports_on_itself = page.evaluate(
        """async ([writeKey, cdnURL, options]) => {
          const {AnalyticsBrowser} = AnalyticsNext;
          const [analytics] = await AnalyticsBrowser.load({writeKey, cdnURL}, options);
          analytics.page();
          analytics.identify("ann", {name: "MARKER"});
          await analytics.track("Plan Chosen");
          return analytics.settings.cdnSettings.metrics.sampleRate > 0;
        }""",
        [json.loads(added.stdout)["ingest_key"], darwin.url, options],
    )

    def arrived():
        page.wait_for_timeout(100)
        events = set(stored(darwin, f"/{strategy}"))
        return events >= {("page_view", "", ""), ("custom", "", '{"name":"Plan-Chosen"}')}

    wait_for(arrived, "analytics-next to deliver", seconds=30)
    assert (elsewhere, reports_on_itself) == ([], False)


def test_posthog_js_without_cookies_in_a_headless_browser_is_one_robot(darwin, shop, page):
    shop.script = posthog_scripts()["array.js"]
    options = dict.fromkeys(["api_host", "ui_host", "flags_api_host", "asset_host"], darwin.url)
    options |= {"cookieless_mode": "always", "request_batching": False}
    page.add_init_script(AS_A_PERSON)  # Only the request's own header then gives it away.
    for path in ("first", "second"):
        page.goto(f"{shop.url}/{path}")
        with page.expect_response("**/e/*"):
            page.evaluate("([key, given]) => void posthog.init(key, given)", [darwin.key, options])
    built = darwin.run("evidence", "build", "shop", "--source", "automated", "--json")
    pack = json.loads(built.stdout)
    assert (pack["sessions"], pack["participants"]) == (1, 1)
    assert pack["events"] >= 2


def test_posthog_js_delivers_views_clicks_and_events_and_loads_no_script(darwin, shop, page):
    shop.script = posthog_scripts()["array.js"]
    asked, failed = [], []
    page.context.route(
        lambda url: not url.startswith((f"{darwin.url}/", f"{shop.url}/")),
        lambda route: (failed.append(route.request.url), route.abort()),
    )
    page.on("response", lambda answer: answer.ok or failed.append(answer.url))
    page.on("request", lambda request: asked.append((request.resource_type, request.url)))
    page.add_init_script(AS_A_PERSON)
    page.goto(f"{shop.url}/orders/1234567?q=MARKER#MARKER")
    hosts = dict.fromkeys(["api_host", "ui_host", "flags_api_host", "asset_host"], darwin.url)
    with page.expect_response("**/config*"):
        page.evaluate("([key, hosts]) => void posthog.init(key, hosts)", [darwin.key, hosts])
    page.wait_for_function("posthog.autocapture.isEnabled")
    page.fill("#coupon", "MARKER")
    page.click("#pay span", click_count=3)
    page.click("text=too")
    page.evaluate("posthog.capture('Added to Cart', {typed: 'MARKER'})")

    def arrived():
        page.wait_for_timeout(100)
        events = stored(darwin, "/orders/:id")
        return any("Added-to-Cart" in details for *_, details in events) and events

    events = wait_for(arrived, "posthog-js to flush", seconds=30)
    assert {
        ("page_view", "", ""),
        ("element_clicked", "pay", ""),
        ("interaction_signal", "pay", '{"signal":"rage_click"}'),
    } <= set(events)
    assert any(control.startswith("button-") for _, control, _ in events)
    assert failed == []
    assert [url for kind, url in asked if kind == "script"] == [f"{shop.url}/posthog.js"]
    with closing(sqlite3.connect(darwin.home / "darwin.sqlite3")) as database:
        assert "MARKER" not in "".join(database.iterdump())


def test_posthog_js_gives_a_visit_its_properties_and_tells_people_apart(darwin, shop, page):
    def run(*arguments):
        return json.loads(darwin.run(*arguments, "--json").stdout)

    key = run("target", "add", "club", "--production-url", shop.url)["ingest_key"]
    (darwin.home / "tasks.json").write_text(json.dumps([JOIN]))
    darwin.run("target", "tasks", "club", str(darwin.home / "tasks.json"))
    (darwin.home / "log.csv").write_text("user,event,time,plan\nold,seen,2026-03-02 09:00,free")
    run("events", "import", "club", str(darwin.home / "log.csv"), "--keep", "plan")
    shop.script = posthog_scripts()["array.js"]
    options = dict.fromkeys(["api_host", "ui_host", "flags_api_host", "asset_host"], darwin.url)
    page.add_init_script(AS_A_PERSON)
    for path, calls in {
        "?utm_source=google&utm_medium=cpc": "posthog.capture('began')",
        "later": """posthog.identify('ann'); posthog.setPersonProperties({plan: 'team'});
            posthog.capture('joined', {revenue: 30}); posthog.capture('began'); posthog.reset();
            posthog.capture('looked'); posthog.identify('bob'); posthog.capture('joined')""",
    }.items():
        page.goto(f"{shop.url}/{path}")
        given = options | {"request_batching": False}
        page.evaluate("([key, given]) => void posthog.init(key, given)", [key, given])
        page.evaluate(f"() => {{ {calls} }}")
        page.wait_for_timeout(300)

    def funnel(by):
        return run("funnel", "club", "join", "--source", "automated", "--by", by)["groups"]

    wait_for(lambda: repr(stored(darwin, "/later")).count("joined") == 2, "posthog-js to send")
    assert run("evidence", "build", "club", "--source", "automated")["participants"] == 2
    for by, value in {"channel": "paid_search", "plan": "team", "browser": "Chrome"}.items():
        assert funnel(by) == [{"key": value, "reached": [2, 1], "value": 30}]


def test_posthog_js_reports_an_uncaught_error_and_vitals_when_asked(darwin, shop, page):
    bundle = posthog_scripts()["array.full.no-external.js"]
    shop.script = b"function fail() { null.MARKER }\n" + bundle
    options = dict.fromkeys(["api_host", "ui_host", "flags_api_host", "asset_host"], darwin.url)
    options |= {"request_batching": False, "capture_exceptions": True}
    options["capture_performance"] = {"web_vitals": True, "web_vitals_delayed_flush_ms": 50}
    page.add_init_script(AS_A_PERSON)
    page.goto(f"{shop.url}/broken")
    with page.expect_response("**/config*"):
        page.evaluate("([key, given]) => void posthog.init(key, given)", [darwin.key, options])
    page.evaluate("document.getElementById('pay').addEventListener('click', fail)")

    def arrived():
        page.click("#pay")
        found = {kind: json.loads(own or "{}") for kind, _, own in stored(darwin, "/broken")}
        return found.keys() >= {"script_error", "page_measured"} and found

    found = wait_for(arrived, "posthog-js to report", seconds=30)
    place = {"errorType": "TypeError", "file": "/posthog.js", "line": 1, "column": 24}
    assert (found["script_error"], list(found["page_measured"])) == (place, ["lcpMs"])
