"""The tracker and the overlay in Chromium, on another origin than a real Darwin."""

import json
import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.labels.sites import POLICY, Site, react_build
from tests.support.dashboard import PATIENCE_MS, Dashboard
from tests.support.installation import on_sqlite
from tests.support.programs import wait_for
from tests.tracker.collector import snippet
from tests.tracker.sample import running

pytestmark = pytest.mark.slow

REACT_PAGE = """<!doctype html><head><link rel="stylesheet" href="/app.css">{snippet}</head>
<body><div id="root"></div><script src="/app.js"></script></body>"""


@pytest.fixture(scope="module")
def served(browser, tmp_path_factory):
    installation = on_sqlite(tmp_path_factory.mktemp("darwin"))
    with installation.serving(), browser.new_context() as context:
        Dashboard(context.new_page()).create_admin(installation.setup_link())
        context.pages[0].wait_for_load_state()
        installation.cookies = context.cookies()
        expect.set_options(timeout=PATIENCE_MS / 3)
        yield installation
        expect.set_options(timeout=None)


class Team:
    """An admin at Darwin's pages, and all that their browser asks of any server."""

    def __init__(self, page, darwin):
        self.darwin, self.context, self.you = darwin, page.context, Dashboard(page)
        self.requests = []
        self.context.add_cookies(darwin.cookies)
        self.context.set_default_timeout(PATIENCE_MS / 3)
        self.context.on("request", lambda request: self.requests.append(request))
        self.context.on("weberror", lambda error: self.you.faults.append(error.error))
        self.context.on("console", self._note_violation)

    def _note_violation(self, line):
        if re.search("Content Security|Trusted", line.text):
            self.you.faults.append(line.text)

    @contextmanager
    def site(self, name, page, files, *, tracker=None):
        site = Site(self.darwin.url, files)
        added = self.darwin.run("target", "add", name, "--production-url", site.url, "--json")
        key = json.loads(added.stdout)["ingest_key"]
        tags = snippet(tracker or f"{self.darwin.url}/tracker.js", key)
        site.html = page.format(snippet=tags.replace("<script>", '<script nonce="stub">'))
        self.workspace = f"{self.darwin.url}/t/{name}/observations/"
        with running(site):
            yield site

    def open_controls(self):
        self.you.page.goto(self.workspace + "controls/")

    def sent(self, kind=None):
        batches = [r.post_data_json["events"] for r in self.requests if "/telemetry/" in r.url]
        events = {event["eventId"]: event for batch in batches for event in batch}.values()
        return [event for event in events if kind in (None, event["eventType"])]


@pytest.fixture
def team(page, served):
    team = Team(page, served)
    yield team
    assert team.you.faults == []


def panel(tab):
    return tab.get_by_role("region", name="Darwin overlay")


def started(tab):
    wait_for(lambda: tab.evaluate("!!window.darwin && !darwin.q"), "the tracker to start")
    return tab


def button(tab, name):
    return tab.locator("#root, dialog").get_by_role("button", name=name, exact=True)


def dead_click(tab, control):
    """Press a control that does nothing, and give the id in the signal that Darwin accepts."""

    def is_signal(reply):
        return "dead_click" in (reply.request.post_data or "")

    started(tab)
    with tab.expect_response(is_signal) as reply:
        control.click()
    assert reply.value.json()["rejected"] == 0
    return reply.value.request.post_data_json["events"][-1]["targetId"]


def assert_pointed_at(tab, control):
    box = control.bounding_box()
    assert tab.locator(".pin.marked").bounding_box() == pytest.approx(box, abs=1)


def test_a_react_applications_buttons_are_told_apart_and_labelled(team):
    you = team.you
    with team.site("invoices", REACT_PAGE, react_build()) as site:
        visitor = team.context.new_page()
        visitor.goto(site.url)
        export = dead_click(visitor, button(visitor, "Export"))
        printer = dead_click(visitor, button(visitor, "Print all"))
        archive = dead_click(visitor, button(visitor, "Archive").first)
        assert dead_click(visitor, button(visitor, "Archive").nth(1)) != archive
        button(visitor, "New invoice").click()
        draft = dead_click(visitor, button(visitor, "Save draft"))
        assert len({export, printer, archive, draft}) == 4

        # Banners with buttons of their own appear above, and React generates other ids.
        generated = button(visitor, "Export").get_attribute("id")
        visitor.evaluate("localStorage.banners = 'on'")
        visitor.reload()
        assert button(visitor, "Export").get_attribute("id") != generated
        assert dead_click(visitor, button(visitor, "Export")) == export
        visitor.close()
        loaded = {request.url.partition("/overlay/")[2] for request in team.requests}
        assert loaded == {"", "describe.js"}

        built = team.darwin.run("evidence", "build", "invoices", "--json")
        dead = [s for s in json.loads(built.stdout)["signals"] if s["rule"] == "dead_click"]
        assert sorted(signal["target"] for signal in dead) == sorted(
            [export, printer, archive, draft]
        )

        # The overlay shows which button an id means, and offers its name as the label.
        team.open_controls()
        you.sees("4 need a label")
        you.sees(f"button in a list {archive}")
        recorded = len(team.sent())
        tab = you.open_in_new_tab(f"on the site: {printer}")
        expect(panel(tab).get_by_label(f"Label of {printer}")).to_have_value("Print all")
        assert tab.url == f"{site.url}/invoices"
        assert_pointed_at(tab, button(tab, "Print all"))
        expect(panel(tab)).to_have_css("letter-spacing", "normal")
        assert not [request for request in team.requests if "Print" in (request.post_data or "")]
        tab.keyboard.press("Enter")
        expect(panel(tab)).to_contain_text("Saved")

        # It outlives a reload, and works by keyboard.
        tab.reload()
        expect(tab.locator(".tag", has_text="Print all")).to_be_visible()
        button(tab, "Export").focus()
        tab.keyboard.press("Alt+Shift+L")
        tab.keyboard.type("<b>Export</b> as CSV")
        tab.keyboard.press("Enter")
        expect(panel(tab).get_by_role("list")).to_contain_text("<b>Export</b> as CSV")

        # Another page has another button in the same place, which gets a label of its own.
        tab.get_by_role("link", name="Customers").click()
        expect(panel(tab).get_by_role("list")).not_to_contain_text("Archive")
        panel(tab).get_by_role("button", name=export).click()
        assert_pointed_at(tab, button(tab, "Invite"))
        expect(panel(tab).get_by_label(f"Label of {export}")).to_have_value("Invite")
        expect(panel(tab).get_by_label("Only on /customers")).to_be_checked()
        panel(tab).get_by_label(f"Label of {export}").fill("Invite a customer")
        panel(tab).get_by_role("button", name="Save").click()
        expect(tab.locator(".tag", has_text="Invite a customer")).to_be_visible()
        tab.go_back()
        expect(tab.locator(".tag", has_text="as CSV")).to_be_visible()

        # The same panel draws how the page was used. A list's friction is on the rows used.
        panel(tab).get_by_role("button", name="Usage").click()
        expect(panel(tab)).to_contain_text("7 clicks in 1 session on /invoices")
        expect(panel(tab).get_by_role("link", name="“Print all”")).to_be_visible()
        expect(tab.locator(f".tally[data-id={export}]")).to_have_text("2")
        expect(tab.locator(".pin.friction")).to_have_count(4)

        # A control in a dialog is pointed out once the dialog is open.
        tab = you.open_in_new_tab(f"on the site: {draft}")
        expect(panel(tab)).to_contain_text(f"{draft} is not on screen")
        button(tab, "New invoice").click()
        expect(panel(tab).get_by_label(f"Label of {draft}")).to_be_focused()
        assert_pointed_at(tab, button(tab, "Save draft"))
        panel(tab).get_by_role("button", name="Save", exact=True).click()
        expect(panel(tab)).to_contain_text("Saved")
        tab.reload()  # which would send anything that had been recorded
        assert len(team.sent()) == recorded

    team.open_controls()
    field = you.page.get_by_label(f"Label of {archive} on /invoices")
    field.fill("Archive an invoice")
    field.press("Enter")
    you.sees("Saved.")
    expect(you.page.get_by_label(f"Label of {export} on /customers")).to_have_value(
        "Invite a customer"
    )
    you.page.goto(team.workspace + "frictions/")
    for label in ("Print all", "Save draft", "Archive an invoice"):
        you.sees(f"People click “{label}” on /invoices")
    you.follow(re.compile(f"{export}|as CSV"))
    you.sees(f"<b>Export</b> as CSV {export}")


def test_the_overlay_names_a_route_that_it_cannot_open_and_tallies_a_shared_id(team):
    page = "<!doctype html>{snippet}" + "<button name=pay>Pay</button>" * 2
    with team.site("orders", page, {}) as site:
        visitor = team.context.new_page()
        visitor.goto(f"{site.url}/orders/48213")
        dead_click(visitor, visitor.get_by_role("button").last)
        visitor.close()
        team.darwin.run("evidence", "build", "orders")
        team.you.page.goto(team.workspace + "frictions/")
        team.you.follow(re.compile("nothing happens"))
        tab = team.you.open_in_new_tab("See it on the site")
        expect(panel(tab)).to_contain_text("That friction is on /orders/:id")
        tab.evaluate("history.pushState(null, '', '/orders/77123')")
        expect(tab.locator(".pin.friction")).to_have_count(2)
        expect(tab.locator(".tally")).to_have_text("1 on 2 like this")
        expect(panel(tab)).not_to_contain_text("That friction")


SIGN_IN = """<!doctype html>{}<button>Sign in</button><script nonce="stub">
    history.replaceState(null, "", location.search);  // which drops the fragment
    document.querySelector("button").onclick = () => {{
      document.cookie = "in=1"; localStorage.clear(); location = {} }}</script>"""
NEXT = 'new URLSearchParams(location.search).get("next")'


def test_find_it_survives_a_sign_in(team):
    page = "<!doctype html>{snippet}<button>Pay</button>"
    with team.site("locked", page, {}) as site:
        visitor = team.context.new_page()
        visitor.goto(f"{site.url}/cart")
        control = dead_click(visitor, visitor.get_by_role("button"))
        visitor.close()
        tracked = site.html.removesuffix("<button>Pay</button>")
        for head, then in (("", NEXT), ("", '"/home"'), (tracked, NEXT)):
            team.context.clear_cookies(name="in")
            site.sign_in = SIGN_IN.format(head, then)
            team.open_controls()
            tab = team.you.open_in_new_tab(f"on the site: {control}")
            if head:  # Its own button has the same id.
                expect(panel(tab)).to_contain_text("was seen on /cart")
            tab.get_by_role("button", name="Sign in", exact=True).click()
            if then != NEXT:
                panel(tab).get_by_role("link", name="Go there").click()
            expect(panel(tab).get_by_label(f"Label of {control}")).to_have_value("Pay")
            assert tab.url == f"{site.url}/cart"
            panel(tab).get_by_role("button", name="Close").click()
            tab.reload()
            started(tab).wait_for_load_state("networkidle")
            expect(panel(tab)).to_have_count(0)
            tab.close()


def test_the_overlay_works_under_a_first_party_path_and_staff_can_exclude_themselves(team):
    page = """<!doctype html><meta name="referrer" content="no-referrer">{snippet}
        <script nonce="stub">history.replaceState(null, "", "/#/home")</script>
        <label>Note <textarea>typed words</textarea></label>"""
    with team.site("plain", page, {}, tracker="/d/tracker.js") as site:
        site.policy = POLICY.format(darwin="")
        other = team.context.new_page()
        other.goto(site.url)
        started(other)
        team.open_controls()
        tab = team.you.open_in_new_tab("Open the overlay")  # its router drops the ticket at once
        expect(panel(tab)).to_contain_text("Darwin · plain")
        expect(panel(tab).get_by_role("listitem")).to_contain_text(["Note", "Note"])
        expect(panel(tab)).not_to_contain_text("typed")
        other.evaluate("darwin.track('while-open')")

        panel(tab).get_by_label("Exclude this browser").check()
        with tab.expect_response("**/d/overlay/end"):
            panel(tab).get_by_role("button", name="Close").click()
        expect(tab.locator("darwin-overlay")).to_have_count(0)
        other.reload()
        started(other).evaluate("darwin.track('excluded')")
        with other.expect_response(lambda reply: "counted" in (reply.request.post_data or "")):
            other.evaluate("darwin.optIn(); darwin.track('counted')")
        assert [event["properties"]["name"] for event in team.sent("custom")] == ["counted"]

        secrets = {
            r.post_data_json["secret"]
            for r in team.requests
            if r.post_data and "/overlay/" in r.url
        }
        assert len(secrets) == 2  # the ticket, and the pass
        elsewhere = repr([[r.url for r in team.requests], team.sent(), team.darwin.output()])
        assert not any(secret in elsewhere for secret in secrets)

        other.goto(f"{site.url}/again#darwin-overlay={max(secrets, key=len)}")
        expect(panel(other)).to_contain_text("Open it again from Darwin")
