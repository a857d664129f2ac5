"""Signing in at the hosted providers that do not simply list a person's groups."""

from uuid import UUID

import pytest

from darwin_site.access import services
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.access.sso import provider as rules
from tests.support.identity import Entra, Google, running

GROUPS = [str(UUID(int=number)) for number in range(250)]


@pytest.fixture
def use(settings, db):
    def configure(provider, roles):
        variables = {"ISSUER": provider.url, "CLIENT_ID": "darwin", "ROLES": roles}
        named = {f"DARWIN_OIDC_{name}": value for name, value in variables.items()}
        settings.DARWIN_OIDC = rules.read_provider(named)

    return configure


def test_somebody_in_over_200_entra_groups_keeps_their_role_and_tokens(use):
    others = ",".join(f"{UUID(int=1_000 + number)}=admin" for number in range(25))
    with running(Entra()) as entra:
        use(entra, f"{others},{GROUPS[0]}=viewer,{GROUPS[240]}=reviewer")
        entra.sign_in(sub="1", groups=GROUPS[:200])
        user = User.objects.get()
        secret = services.create_token(user, user, "script")
        assert (user.role, "User.Read" in entra.granted) == (Role.VIEWER, False)

        browser, _ = entra.sign_in(sub="1", groups=GROUPS)
        assert browser.get("/account/").status_code == 200
        assert services.authenticate_token(secret).role is Role.REVIEWER

        _, reply = entra.sign_in(sub="1", groups=GROUPS[1:240])  # as many, but none of those
        assert reply.context["code"] == "sso_no_role"
        assert services.authenticate_token(secret) is None


@pytest.mark.parametrize("cause", ["answered 503", "mapped by object id"])
def test_groups_that_cannot_be_read_let_nobody_in_and_take_nothing_away(use, cause):
    with running(Entra()) as entra:
        entra.graph_is_down = cause == "answered 503"
        use(entra, f"{GROUPS[0]}=viewer" + ("" if entra.graph_is_down else ",Designers=admin"))
        earlier, _ = entra.sign_in(sub="1", groups=GROUPS[:1])
        user = User.objects.get()
        secret = services.create_token(user, user, "script")

        browser, reply = entra.sign_in(sub="1", groups=GROUPS)

    assert (reply.context["code"], cause in reply.text) == ("sso_groups_unknown", True)
    assert [one.get("/account/").status_code for one in (earlier, browser)] == [200, 302]
    assert services.authenticate_token(secret).role is Role.VIEWER


@pytest.mark.parametrize(
    ("email", "claims", "role"),
    [
        ("design@example.com", {"hd": "example.com"}, Role.VIEWER),
        ("IT@example.com", {"hd": "example.com"}, Role.ADMIN),
        ("it@example.com", {"hd": "example.com", "email_verified": False}, Role.VIEWER),
        ("it@example.com", {}, None),  # a private account, opened under a work address
        ("design@other.example", {"hd": "other.example"}, None),
        ("agency@gmail.com", {}, Role.GUEST),
        ("stranger@gmail.com", {}, None),
    ],
)
def test_at_google_a_managed_domain_or_address_gives_the_role(
    use, monkeypatch, email, claims, role
):
    with running(Google()) as google:
        monkeypatch.setattr(rules, "GOOGLE", google.url)
        use(google, "Example.com=viewer,it@example.com=admin,agency@gmail.com=guest")
        browser, _ = google.sign_in(**{"sub": "1", "email": email, "email_verified": True} | claims)

    assert [user.role for user in User.objects.all()] == ([role] if role else [])
    assert browser.get("/account/").status_code == (200 if role else 302)


def test_at_any_other_provider_an_address_gives_no_role(use):
    with running(Google()) as other:
        use(other, "example.com=viewer,it@example.com=admin")
        _, reply = other.sign_in(
            sub="1", email="it@example.com", email_verified=True, hd="example.com"
        )

    assert reply.context["code"] == "sso_no_role"
