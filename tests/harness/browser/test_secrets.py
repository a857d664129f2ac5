"""A secret reaches the site, and nothing that leaves the subprocess."""

import pickle

import pytest

from darwin_site.errors import Refusal
from harness.browser.requests import SemanticStep as Do
from harness.skills.portable.program import Check

ECHO = """<style>* { caret-color: transparent; outline: none; font-family: monospace }</style>
<input aria-label=Key id=key><p id=shown></p><input type=hidden value=hidden-csrf-value>
<button onclick="shown.innerText = document.title = 'Hello ' + key.value;
  console.log(key.value, btoa('user:' + key.value), JSON.stringify(key.value), document.cookie);
  fetch('/api?q=' + encodeURIComponent(key.value) + '&access_token=minted-by-site');
  location.hash = key.value; throw new Error(key.value)">Go</button>"""
CHECKS = (
    Check("dom_contains", "p"),
    Check("network_response_shape", {"url_contains": "/api", "schema": {"type": "object"}}),
)


def echo(site, secret, **setup):
    body = b'{"refresh_token": "minted-too"}'
    site.pages["/api"] = (200, {"Content-Type": "application/json"}, body)
    with site.showing(ECHO, secrets={"key": secret}, postconditions=CHECKS, **setup) as tab:
        steps = Do("fill", "Key", data="key"), Do("click", "Go")
        return [*map(tab.perform, steps), tab.observe()]


def test_no_spelling_of_a_secret_or_a_cookie_leaves_the_browser(site):
    cookie = {"name": "sid", "value": "cookie-of-the-profile", "url": site.origin}

    *outcomes, seen = echo(site, 'zebra "&/<quartz', auth_profile={"cookies": [cookie]})

    assert any("zebra" in request.path for request in site.requests)
    assert site.requests[0].headers["Cookie"] == "sid=cookie-of-the-profile"
    assert "Hello {key}" in seen.text
    assert outcomes[0].step.value == "{key}"
    everything = pickle.dumps([outcomes, seen, site.events])
    for part in (b"zebra", b"quartz", b"plYnJh", b"minted", b"of-the-profile", b"hidden-csrf"):
        assert part not in everything


def test_screenshots_are_the_same_whatever_the_secret(site):
    def last_picture(secret):
        echo(site, secret, screenshots=True)
        return [event.image for event in site.events if event.image][-1]

    assert last_picture("first-secret") == last_picture("other-hidden")


@pytest.mark.parametrize("profile", [{"cookies": "none"}, {"cookies": [{"value": "x"}]}])
def test_a_malformed_auth_profile_is_refused(site, profile):
    with pytest.raises(Refusal, match="storage state"), site.context(auth_profile=profile):
        pass
