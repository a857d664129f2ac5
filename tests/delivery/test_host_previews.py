from contextlib import nullcontext

import pytest
from django.urls import reverse

from mutations.delivery.forges.base import HostPreview
from mutations.delivery.models import PreviewBypass
from mutations.delivery.services import previews
from mutations.guards.models import Trial
from mutations.guards.services import replays
from tests.support.delivery import page_of
from tests.support.http import serving
from tests.support.refusals import refused
from tests.support.site import signed_in

BYPASS = {"host": "localhost", "header": "x-bypass", "value": "open-sesame"}


class Host:
    """Serves `commit` to whoever has the header."""

    def __init__(self, commit):
        self.commit, self.seen = commit, []

    def __call__(self, request):
        self.seen.append(request.headers["x-bypass"])
        if request.path == "/moved":
            return 302, {"Location": "/"}, b""
        if self.seen[-1] != BYPASS["value"]:
            return 401, {}, b""
        tags = f"<meta name=darwin-commit-sha content={self.commit}>"
        return 200, {}, f"{tags}<meta name=darwin-app-version content=1>".encode()


def test_only_an_admin_stores_a_header_and_nobody_sees_it_again(target, admin, reviewer):
    url = reverse("delivery:bypass", args=["shop"])
    assert signed_in(reviewer).post(url, BYPASS).status_code == 403
    for bad in ({"host": "*.app"}, {"host": "*"}, {"header": "a: b"}, {"value": "a\nb: c"}):
        assert signed_in(admin).post(url, BYPASS | bad).context["form"].errors.keys() == bad.keys()

    signed_in(admin).post(url, BYPASS)

    assert "open-sesame" not in signed_in(admin).get(url).text + str(PreviewBypass.objects.values())
    assert signed_in(reviewer).post(f"{url}remove/").status_code == 403
    signed_in(admin).post(f"{url}remove/")
    assert not PreviewBypass.objects.exists()


@pytest.mark.parametrize(
    ("url", "receives"),
    [
        ("https://shop-a1b2-team.host.example/cart", True),
        ("https://SHOP-a1b2-team.host.example", True),
        ("http://shop-a1b2-team.host.example", False),
        ("https://shop-a1b2-team.host.example.other.example", False),
        ("https://shop-a.other-team.host.example", False),
        ("https://shop-a1b2-team.host.example@other.example", False),
        ("https://other.example/shop-a1b2-team.host.example", False),
    ],
)
def test_the_header_is_for_the_named_hosts_alone(url, receives):
    assert previews.may_receive_bypass("shop-*-team.host.example", url) is receives


def test_a_preview_is_offered_once_it_serves_the_head_in_review(shop, admin):
    execution = shop.propose()
    round_, host = execution.current_round, Host(shop.clone.head)
    previews.set_bypass(admin, shop.target, **BYPASS)

    with serving(host) as address:
        url = address.replace("127.0.0.1", "localhost")
        for unfit in (address, "javascript:alert(1)", url):
            previews.record_host_preview(round_, HostPreview("ready", unfit))
            assert not round_.host_preview_url
        assert "not the one in review" in page_of(execution, admin)
        host.commit = round_.head_sha
        previews.record_host_preview(round_, HostPreview("ready", url))

        assert f'href="{url}"' in page_of(execution, admin)
        assert (execution.state, host.seen) == ("preview_ready", ["open-sesame"] * 2)

        host.seen.clear()
        previews.record_host_preview(round_, HostPreview("ready", f"{url}/moved"))
        previews.set_bypass(admin, shop.target, **BYPASS | {"host": "previews.example"})
        previews.record_host_preview(round_, HostPreview("ready", url))

    assert host.seen == ["open-sesame", None]
    assert "asks for a sign-in" in round_.host_preview_note


@pytest.mark.parametrize(
    ("location", "is_protected"),
    [("https://vercel.com/sso-api?url=https%3A%2F%2Fshop&nonce=1", True), ("/login", False)],
)
def test_a_redirect_to_the_hosts_sign_in_is_a_protected_preview(shop, location, is_protected):
    execution = shop.propose()
    round_ = execution.current_round

    with serving(lambda request: (302, {"Location": location}, b"")) as address:
        url = address.replace("127.0.0.1", "localhost")
        previews.record_host_preview(round_, HostPreview("ready", url))
        with refused("preview_protected") if is_protected else nullcontext():
            replays.host_preview(Trial(execution=execution, url=url))

    assert ("asks for a sign-in" in round_.host_preview_note) is is_protected
