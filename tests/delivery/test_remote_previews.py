"""A real preview, opened through Darwin's web server under a host name of its own."""

import json
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.test import Client
from django.utils import timezone
from playwright.sync_api import expect

from darwin_site import environment
from darwin_site.access.models import User
from mutations.delivery.remote_previews import passes
from mutations.delivery.remote_previews.rules import Origins, own_path
from mutations.delivery.services import previews
from tests.support.runs import PYTHON
from tests.support.site import signed_in
from tests.tracker.conftest import queries_allowed  # noqa: F401

SERVER = '''\
import json, os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        own = "http://" + self.headers["Host"]
        page = f"""<h1>{self.path}</h1><pre>{json.dumps(dict(self.headers))}</pre>
            <form method="post" action="{own}/order"><button name="item" value="7">Order</button>"""
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(page.encode())

    def do_POST(self):
        own = "http://" + self.headers["Host"]
        sent = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.send_response(303 if self.headers["Origin"] == own else 403)
        self.send_header("Location", f"{own}/thanks")
        self.send_header("Set-Cookie", f"{sent}; Domain=previews.localhost")
        self.send_header("Set-Cookie", "basket=full")
        self.send_header("Set-Cookie", "darwin_preview=spoilt")
        self.end_headers()

ThreadingHTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Pages).serve_forever()
'''
PASSWORD = "correct horse battery"


@pytest.fixture
def contract():
    return {"preview": {"command": f"{PYTHON} -c '{SERVER}'"}}


@pytest.fixture
def change(shop, settings):
    settings.DARWIN_PREVIEW_URL = "http://*.previews.localhost"
    change = shop.implement()
    yield change
    previews.stop(change.current_round.preview_folder)


def at_preview(change, change_id=None):
    return Client(headers={"Host": f"{change_id or change.public_id}.previews.localhost"})


def ticket_link(visitor, dashboard):
    admit = urlsplit(visitor.get("/cart?a=1")["Location"])
    page = dashboard.get(f"{admit.path}?{admit.query}")
    return page.context["url"].partition(".localhost")[2] if page.status_code == 200 else None


def admitted(change, dashboard):
    visitor = at_preview(change)
    assert visitor.get(ticket_link(visitor, dashboard))["Location"] == "/cart?a=1"
    assert "<h1>/cart</h1>" in visitor.get("/cart").text
    return visitor


def test_a_preview_opens_only_while_its_visitor_is_signed_in_and_sees_the_target(change, reviewer):
    for path in ("/", "/login/", "/healthz", "/static/site/site.js", "/api/me"):
        assert "/previews/" in at_preview(change).get(path)["Location"]
    assert at_preview(change).post("/order").status_code == 403
    assert ticket_link(at_preview(change), Client()) is None

    dashboard = signed_in(reviewer)
    link = ticket_link(at_preview(change), dashboard)
    assert at_preview(change).get(link).status_code == 403  # another browser
    visitor = admitted(change, dashboard)
    assert visitor.get("/", headers={"Origin": "http://b.previews.localhost"}).status_code == 403
    for site, status in {"same-origin": 200, "same-site": 403}.items():
        unnamed = {"Origin": "null", "Sec-Fetch-Site": site}
        assert visitor.get("/", headers=unnamed).status_code == status
    assert visitor.get("/", headers={"Sec-WebSocket-Key": "a"}).status_code == 501
    elsewhere = at_preview(change, "0" * 16)
    elsewhere.cookies = visitor.cookies
    assert elsewhere.get("/").status_code == 302

    people = User.objects.filter(pk=reviewer.pk)
    for field, barring in {"is_limited": True, "is_active": False}.items():
        people.update(**{field: barring})
        assert visitor.get("/").status_code == 302
        assert ticket_link(visitor, dashboard) is None
        people.update(**{field: not barring})
    assert visitor.get("/").status_code == 200
    previews.stop(change.current_round.preview_folder)
    assert "not running" in visitor.get("/").text
    dashboard.logout()
    assert visitor.get("/").status_code == 302


def test_a_ticket_lasts_a_minute_and_is_no_pass(reviewer):
    now, key = timezone.now(), signed_in(reviewer).session.session_key
    ticket = passes.ticket_for("a", key, "state", now=now)
    assert passes.holder_of(passes.redeem(ticket, "a", "state", now=now), "a") == reviewer
    assert passes.redeem(ticket, "a", "state", now=now + timedelta(seconds=61)) is None
    assert [passes.holder_of(text, "a") for text in (ticket, "", "é")] == [None] * 3


@pytest.mark.slow
@pytest.mark.usefixtures("queries_allowed")
def test_in_chromium_a_reviewer_signs_in_and_uses_it_and_no_cookie_crosses(
    transactional_db, live_server, change, reviewer, settings, page
):
    port = live_server.thread.port
    settings.DARWIN_PUBLIC_URL = f"http://darwin.localhost:{port}"
    settings.DARWIN_PREVIEW_URL = f"http://*.previews.localhost:{port}"
    settings.ALLOWED_HOSTS = ["darwin.localhost"]
    reviewer.set_password(PASSWORD)
    reviewer.save()
    host = f"{change.public_id}.previews.localhost"

    page.goto(f"http://{host}:{port}/cart?a=1")
    assert parse_qs(urlsplit(page.url).query)["next"][0].startswith("/previews/")
    page.fill("[name=username]", reviewer.username)
    page.fill("[name=password]", PASSWORD)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("/cart?a=1", timeout=60_000)
    page.click("text=Order")
    expect(page.locator("h1")).to_have_text("/thanks", timeout=60_000)
    assert page.url == f"http://{host}:{port}/thanks"
    assert json.loads(page.inner_text("pre"))["Cookie"] == "item=7; basket=full"
    assert page.evaluate("document.cookie") == "item=7; basket=full"
    assert {each["domain"] for each in page.context.cookies()} == {host, "darwin.localhost"}

    page.goto(settings.DARWIN_PUBLIC_URL + change.get_absolute_url())
    expect(page.get_by_text("Open preview")).to_have_attribute("href", f"http://{host}:{port}")


@pytest.mark.parametrize(
    ("address", "dashboard"),
    [
        ("https://previews.example.net", "darwin.example.com"),
        ("https://a.*.example.net", "darwin.example.com"),
        ("https://*.previews.example.com", "darwin.example.com"),
        ("https://p-*.example.co.uk", "darwin.tools.example.co.uk"),
        ("http://*.localhost", "localhost"),
    ],
)
def test_previews_need_a_wildcard_on_a_domain_of_their_own(monkeypatch, address, dashboard):
    monkeypatch.setenv("PREVIEWS", address)
    with pytest.raises(ImproperlyConfigured, match="PREVIEWS must"):
        environment.preview_origins("PREVIEWS", apart_from=dashboard)
    monkeypatch.setenv("PREVIEWS", "https://*.Other.co.uk:443/")
    assert environment.preview_origins("PREVIEWS", apart_from=dashboard) == "https://*.other.co.uk"


def test_neither_side_hears_what_is_meant_for_the_proxy():
    origins = Origins("https://a.previews.test", "http://localhost:9")
    asked = [("X-Forwarded-Access-Token", "t"), ("Referer", "https://darwin.test/t/shop/")]
    assert dict(origins.for_the_preview(asked)) == {"Accept-Encoding": "identity"}
    told = [("X-Accel-Redirect", "/admin/"), ("Cache-Control", "public, max-age=600")]
    assert list(origins.for_the_browser(told)) == [("Cache-Control", "private, no-cache")]
    assert [own_path(path) for path in ("//b.test", "/\\b.test", "/\t/b.test")] == ["/"] * 3
