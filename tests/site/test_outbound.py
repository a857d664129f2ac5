import time
from ipaddress import ip_address

import pytest

from darwin_site.outbound import Unreachable, is_permitted, send
from tests.support.http import serving
from tests.support.programs import free_port


def answer(request):
    if request.path == "/moved":
        return 302, {"Location": "/"}, b""
    if request.path == "/slow":
        time.sleep(0.6)
    return 200, {}, request.headers.get("Authorization", "nobody").encode()


@pytest.fixture(scope="module")
def url():
    with serving(answer) as address:
        yield address


def code_of(url, **options):
    with pytest.raises(Unreachable) as refused:
        send("GET", url, **{"seconds": 5, **options})
    return refused.value.code


def test_a_redirect_is_followed_only_when_asked_and_without_credentials(url):
    options = {"seconds": 5, "headers": {"Authorization": "secret"}}

    assert send("GET", f"{url}/moved", **options).status == 302
    assert send("GET", f"{url}/moved", redirects=1, **options).body == b"nobody"


def test_each_failure_has_its_own_code(url):
    assert code_of(url, max_bytes=3) == "reply_too_large"
    assert code_of(f"{url}/slow", seconds=0.1) == "timeout"
    assert code_of(f"http://127.0.0.1:{free_port()}") == "connection_failed"
    assert code_of("not an address") == "address_refused"


@pytest.mark.parametrize(
    ("address", "anywhere", "on_loopback"),
    [
        ("127.0.0.1", True, True),
        ("::ffff:127.0.0.1", True, True),
        ("192.0.2.1", True, False),
        ("fe80::1", False, False),
        ("0.0.0.0", False, False),
    ],
)
def test_the_rule_for_addresses(address, anywhere, on_loopback):
    assert is_permitted(ip_address(address)) is anywhere
    assert is_permitted(ip_address(address), loopback_only=True) is on_loopback
