"""The Admin workspace's pages for people, tokens and grants."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
from django.db import connection, connections
from django.db.models import F
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from darwin_site.access import services
from darwin_site.access.actors import System
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.errors import Refusal
from darwin_site.jobs.models import Job
from darwin_site.mcp import server
from darwin_site.mcp.tools import Tool
from tests.support.pages import OpenForm
from tests.support.programs import free_port
from tests.support.refusals import refused
from tests.support.site import audited, darwin, run_jobs, signed_in
from vault.services import domains

PASSWORD = "a long walk by the river"
INVITE = "/admin/people/invite/"


@pytest.fixture
def boss(admin):
    return signed_in(admin)


def press(session, action, person, **fields):
    return session.post(reverse(f"people:{action}", args=[person.public_id]), fields, follow=True)


def link_in(text):
    return re.search(r"/welcome/[^\s<]+", text)[0]


def opens(link):
    return Client().get(link_in(link)).status_code == 200


def works(secret):
    return Client().get("/api/me", headers={"Authorization": f"Bearer {secret}"}).status_code == 200


def test_an_invited_person_gets_in_by_a_link_that_is_shown_once(boss, client):
    shown = boss.post(INVITE, {"username": "designer", "role": "operator"})
    person = User.objects.get(username="designer")
    later = boss.get(person.get_absolute_url())

    client.post(link_in(shown.text), {"password": PASSWORD})

    assert "no-store" in shown["Cache-Control"]
    assert "/welcome/" not in later.text
    assert "Your role is operator" in client.get("/account/").text
    assert not opens(shown.text)


def test_an_emailed_link_is_in_the_mail_and_nowhere_else(boss, settings, mailoutbox):
    settings.DARWIN_SENDS_EMAIL = True
    fields = {"username": "designer", "role": "viewer", "email": "d@example.com", "by_email": "on"}

    page = boss.post(INVITE, fields, follow=True)
    run_jobs()

    [mail] = mailoutbox
    assert mail.to == ["d@example.com"]
    assert opens(mail.body)
    assert "The mail server took a link" in boss.get(page.request["PATH_INFO"]).text
    assert "/welcome/" not in page.text + str(Job.objects.values())


def test_a_mail_server_that_is_down_is_named_on_the_persons_page(boss, settings):
    settings.DARWIN_SENDS_EMAIL = True
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", free_port()
    fields = {"username": "designer", "role": "viewer", "email": "d@example.com", "by_email": "on"}

    page = boss.post(INVITE, fields).url
    run_jobs()

    assert "Check EMAIL_URL" in boss.get(page).text


def test_an_invitation_that_cannot_be_emailed_adds_nobody(boss, settings):
    settings.DARWIN_SENDS_EMAIL = True

    page = boss.post(INVITE, {"username": "designer", "role": "viewer", "by_email": "on"})

    assert "has no email address" in page.text
    assert not User.objects.filter(username="designer").exists()


def test_a_new_link_ends_the_one_before(boss, viewer):
    first, second = (press(boss, "link", viewer).text for _ in range(2))

    assert (opens(first), opens(second)) == (False, True)


def test_a_changed_role_holds_from_the_next_request(boss, viewer):
    session = signed_in(viewer)

    press(boss, "person", viewer, role="guest")

    assert session.get("/targets/").status_code == 403
    assert audited("user.changed")[0]["details"] == {
        "role": "guest",
        "was": "viewer",
        "new_email": False,
    }


def test_deactivating_ends_everything_and_reactivating_revives_none_of_it(boss, admin, viewer):
    services.set_password(viewer, PASSWORD)
    session, idle = signed_in(viewer), signed_in(viewer)
    secret, link = (
        services.create_token(viewer, viewer, "script"),
        services.password_link(admin, viewer),
    )
    credentials = {"username": "viewer", "password": PASSWORD}
    assert works(secret)
    assert opens(link)

    press(boss, "deactivate", viewer)

    assert session.get("/targets/").status_code == 302
    assert not works(secret)
    assert Client().post("/login/", credentials).status_code == 200

    press(boss, "reactivate", viewer)

    assert idle.get("/targets/").status_code == 302
    assert not works(secret)
    assert not opens(link)
    assert Client().post("/login/", credentials).status_code == 302


def test_a_script_can_deactivate_somebody_who_has_left(viewer):
    secret = services.create_token(viewer, viewer, "script")

    darwin("user", "deactivate", "viewer")

    assert not works(secret)


def test_a_persons_own_name_is_no_password(admin, client):
    link = link_in(
        services.password_link(admin, services.add_user(admin, "release.lead", Role.GUEST))
    )

    assert "too similar" in client.post(link, {"password": "release.lead1"}).text


def test_a_running_mcp_session_stops_at_its_next_call(admin, viewer, monkeypatch):
    monkeypatch.setattr(connections, "close_all", lambda: None)  # it would end the transaction
    secret = services.create_token(viewer, viewer, "agent")
    whoami = server._as_owner_of(lambda: secret, Tool("whoami", lambda user: user.username))
    assert whoami() == "viewer"

    services.deactivate(admin, viewer)

    assert "invalid_token" in whoami().content[0].text


def test_a_reset_leaves_no_way_in_but_a_new_link(boss, viewer):
    services.set_password(viewer, PASSWORD)
    session, secret = signed_in(viewer), services.create_token(viewer, viewer, "script")

    press(boss, "reset", viewer)

    assert session.get("/targets/").status_code == 302
    assert not works(secret)
    assert Client().post("/login/", {"username": "viewer", "password": PASSWORD}).status_code == 200
    assert opens(press(boss, "link", viewer).text)


@pytest.mark.parametrize("action", ["person", "deactivate", "reset"])
def test_the_last_admin_cannot_shut_themselves_out(boss, admin, action):
    press(boss, action, admin, role="viewer")

    assert len(audited("request.refused")) == 1
    assert boss.get("/admin/people/").status_code == 200


def test_two_admins_cannot_remove_each_other_at_once(transactional_db):
    pair = [services.add_user(System.COMMAND_LINE, name, Role.ADMIN) for name in ("one", "two")]

    def remove(actor, other):
        with suppress(Refusal):
            services.deactivate(actor, other)
        connection.close()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(remove, pair, pair[::-1]))

    assert User.objects.filter(is_active=True).count() == 1


def test_an_admin_revokes_anybodys_token(boss, viewer):
    secret = services.create_token(viewer, viewer, "<b>nightly</b>")
    assert "&lt;b&gt;nightly" in boss.get("/admin/tokens/").text

    boss.post(reverse("people:revoke_token", args=[viewer.tokens.get().public_id]), follow=True)

    assert not works(secret)
    assert "nightly" not in boss.get("/admin/tokens/").text
    assert "nightly" in boss.get("/admin/tokens/?state=ended").text


@pytest.mark.stack
def test_a_token_ends_by_itself_after_its_days(boss, viewer):
    brief = darwin("token", "create", "viewer", "--days", "1").strip()
    lasting = services.create_token(viewer, viewer, "lasting")
    signed_in(viewer).post("/account/", {"label": "weekly", "days": "7"})
    assert works(brief)

    viewer.tokens.update(expires_at=F("expires_at") - timedelta(days=6))

    assert (works(brief), works(lasting)) == (False, True)
    assert "has expired" in Client().get("/api/targets", HTTP_AUTHORIZATION=f"Bearer {brief}").text
    in_use, ended = (boss.get(f"/admin/tokens/{query}").text for query in ("", "?state=ended"))
    assert ("Command line" in in_use, "weekly" in in_use) == (False, True)
    assert ("Expired" in ended, "weekly" in ended, "lasting" in ended) == (True, False, False)
    listed = boss.get("/admin/people/?q=viewer").context["page"]
    assert [person.token_count for person in listed] == [2]


@pytest.mark.parametrize(
    ("chosen", "days"), [({}, 90), ({"days": ""}, 90), ({"days": "never"}, None)]
)
def test_a_token_from_the_page_expires_unless_its_owner_says_never(viewer, chosen, days):
    signed_in(viewer).post("/account/", {"label": "agent", **chosen})

    token = viewer.tokens.get()
    assert (
        token.expires_at and round((token.expires_at - token.created_at) / timedelta(1))
    ) == days


@pytest.mark.parametrize("days", [0, -1, 10**12])
def test_a_tokens_days_have_limits(viewer, days):
    with refused("invalid_days"):
        services.create_token(viewer, viewer, "script", days=days)


def test_a_persons_grants_are_replaced_from_their_page(boss, admin, guest):
    domains.grant(admin, guest, ["hr"])
    domains.add_domain(admin, "sales")
    assert re.search(r'value="hr"[^>]*checked', boss.get(guest.get_absolute_url()).text)

    OpenForm(boss, guest.get_absolute_url(), "domains").send(domains=["sales"])

    assert [grant.domain.slug for grant in guest.vault_grants.all()] == ["sales"]
    assert audited("grant.removed")[0]["details"] == {"domain": "hr"}


def test_people_are_filtered(boss, viewer, guest):
    def listed(**query):
        return [str(person) for person in boss.get("/admin/people/", query).context["page"]]

    assert listed(role="guest") == ["guest"]
    assert listed(q="VIEW") == ["viewer"]
    assert listed(state="deactivated") == listed(q="\0") == []


@pytest.mark.parametrize("page", ["people", "tokens", "grants", "audit-log"])
def test_a_longer_list_takes_no_more_queries(boss, admin, page):
    def queries_with_another(name):
        person = services.add_user(admin, name, Role.GUEST, domains=[name])
        services.create_token(admin, person, "script")
        with CaptureQueriesContext(connection) as queries:
            assert name in boss.get(f"/admin/{page}/").text
        return len(queries)

    assert queries_with_another("first") == queries_with_another("second")


def test_no_record_page_shows_a_password_hash(boss, viewer):
    services.set_password(viewer, PASSWORD)

    assert viewer.password not in boss.get(f"/admin/access/user/{viewer.pk}/change/").text
