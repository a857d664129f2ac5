"""Single sign-on in Chromium, with a real Gitea as the OpenID provider."""

import json
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from tests.support import gitea
from tests.support.programs import free_port

PASSWORD = "a long walk by the river"


@pytest.fixture
def provider(monkeypatch):
    # Its usual key, RSA of 4,096 bits, takes long to make.
    oauth = "[oauth2]\nENABLED = true\nJWT_SIGNING_ALGORITHM = ES256"
    issuing = gitea.SETTINGS.replace("[oauth2]\nENABLED = false", oauth)
    monkeypatch.setattr(gitea, "SETTINGS", issuing)
    with gitea.GiteaServer.running() as server:
        yield server


@pytest.mark.slow
def test_people_sign_in_at_the_provider_and_their_groups_decide(installation, provider, page):
    port = free_port()
    callback = f"http://127.0.0.1:{port}/login/sso/callback/"
    client = provider.call(
        "POST",
        "/user/applications/oauth2",
        name="Darwin",
        redirect_uris=[callback],
        confidential_client=True,
    )
    provider.call("POST", "/orgs", username="shop")
    teams = {
        name: provider.call("POST", "/orgs/shop/teams", name=name, units_map={"repo.code": "read"})
        for name in ("design", "release")
    }

    def member(method, team):
        provider.call(method, f"/teams/{teams[team]['id']}/members/{gitea.BOT}")

    def sign_in():
        page.context.clear_cookies(name="darwin_session")
        page.goto(f"{installation.url}/account/")
        page.get_by_role("link", name="Sign in at").click()

    installation.env |= {
        "DARWIN_OIDC_ISSUER": provider.origin,
        "DARWIN_OIDC_CLIENT_ID": client["client_id"],
        "DARWIN_OIDC_CLIENT_SECRET": client["client_secret"],
        "DARWIN_OIDC_ROLES": "shop:design=viewer,shop:release=reviewer",
        "DARWIN_LOG_LEVEL": "info",
    }
    visited = []
    page.on("request", lambda request: visited.append(request.url))
    with installation.serving(port=port) as darwin:
        # A local admin has the very name that the provider will send.
        page.goto(darwin.setup_link())
        page.get_by_label("Username").fill(gitea.BOT)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Create account").click()
        page.wait_for_url(f"{darwin.url}/")

        member("PUT", "design")
        sign_in()
        page.locator("#user_name").fill(gitea.BOT)
        page.locator("#password").fill(provider.password)
        page.locator("#password").press("Enter")
        page.locator("#authorize-app").click()
        expect(page.get_by_role("heading", level=1)).to_have_text(f"{gitea.BOT}-2", timeout=30_000)
        expect(page.get_by_text("Your role is viewer")).to_be_visible()

        asked = next(parse_qs(urlsplit(url).query) for url in visited if "/authorize?" in url)
        returned = next(url for url in visited if url.startswith(callback))
        assert asked["code_challenge_method"] == ["S256"]
        assert asked["nonce"] != asked["state"]
        assert page.goto(returned).status == 400

        member("PUT", "release")
        sign_in()
        expect(page.get_by_text("Your role is reviewer")).to_be_visible(timeout=30_000)
        secret = darwin.run("token", "create", f"{gitea.BOT}-2").stdout.strip()

        member("DELETE", "design")
        member("DELETE", "release")
        sign_in()
        expect(page.get_by_text("sso_no_role")).to_be_visible(timeout=30_000)
        me = httpx.get(f"{darwin.url}/api/me", headers={"Authorization": f"Bearer {secret}"})
        assert me.status_code == 401

        # The admin frees that second account's identity, and a link gives it to a colleague.
        member("PUT", "release")
        darwin.run("user", "deactivate", f"{gitea.BOT}-2")
        page.goto(f"{darwin.url}/login/?next=/admin/people/")
        page.get_by_label("Username").fill(gitea.BOT)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("link", name=f"{gitea.BOT}-2").click()
        page.once("dialog", lambda question: question.accept())
        page.get_by_role("button", name="Disconnect").click()
        expect(page.get_by_text("can now join another")).to_be_visible(timeout=30_000)
        page.goto(darwin.run("user", "add", "colleague", "--role", "guest").stdout.strip())
        page.get_by_role("button", name="Use single sign-on").click()
        page.get_by_role("link", name="Continue to").click()
        expect(page.get_by_role("link", name="colleague reviewer")).to_be_visible(timeout=30_000)

        log = [
            json.loads(line)["entry"] for line in darwin.run("audit", "export").stdout.splitlines()
        ]
        ways = [entry["details"]["by"] for entry in log if entry["action"] == "user.signed_in"]
        assert ways == ["password", "sso", "sso", "password", "sso"]
        assert "sso.refused" in [entry["action"] for entry in log]
        code = parse_qs(urlsplit(returned).query)["code"][0]
        assert not [
            one for one in (code, secret, client["client_secret"]) if one in darwin.output()
        ]
