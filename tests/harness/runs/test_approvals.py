import io
from datetime import timedelta

import pytest
from django.utils import timezone

from harness import tasks
from harness.models import Run, Secret
from harness.services import approvals, credentials
from harness.services.contracts import save_contract
from tests.support.harness import CLI, EXAMPLE, Notes, approved_run, step
from tests.support.refusals import refused
from tests.support.site import audited, darwin, run_jobs

pytestmark = pytest.mark.usefixtures("root")
SITE = Notes()
SITE.url = "https://notes.example"
SIGN_IN = SITE.contract(
    inputs={"word": {"secret": "NOTES_WORD"}, "title": "a"}, steps=[step("fill", "Word", "word")]
)


@pytest.fixture
def contract(operator):
    return save_contract(operator, SITE.contract())


def start(actor, contract, approval, *, after=timedelta(), profile="governed"):
    now = timezone.now() + after
    return tasks.start_live_run(actor, contract, approval, workflow_profile=profile, now=now)


def test_an_operator_asks_a_reviewer_grants_and_the_run_starts(contract, operator, reviewer):
    asked = approvals.request_approval(operator, contract, extra_origins=["https://cdn.example/a"])
    with refused("approval_waiting"):
        start(operator, contract, asked)
    with refused("forbidden"):
        approvals.grant(operator, asked, now=timezone.now())
    approvals.grant(reviewer, asked, now=timezone.now())

    assert start(operator, contract, asked).origins == [SITE.url, "https://cdn.example"]
    [granted] = audited("approval.granted")
    assert (granted["actor"], granted["details"]["contract"]) == (reviewer.public_id, contract.hash)
    with refused("already_decided"):
        approvals.grant(reviewer, asked, now=timezone.now())


def test_a_missing_expired_mismatched_or_revoked_approval_is_refused(contract, operator, reviewer):
    approval = approvals.approve(reviewer, contract, now=timezone.now())
    edited = save_contract(operator, SITE.contract(inputs={"title": "Other"}))

    with refused("approval_required"):
        start(operator, contract, None)
    with refused("not_governed"):
        start(operator, contract, approval, profile="")
    with refused("approval_expired"):
        start(operator, contract, approval, after=approvals.USUAL_LIFETIME)
    with refused("approval_mismatch"):
        start(operator, edited, approval)
    approval.origins = ["https://other.example"]
    approval.save()
    with refused("approval_mismatch", SITE.url):
        start(operator, contract, approval)
    approvals.revoke(reviewer, approval, now=timezone.now())
    with refused("approval_revoked"):
        start(operator, contract, approval)
    assert not Run.objects.exists()


def test_an_approval_that_expires_in_the_queue_opens_no_browser(contract, reviewer, settings):
    settings.HARNESS_CHROMIUM = "no-such-browser"
    ago = timedelta(hours=-2)
    approval = approvals.approve(reviewer, contract, now=timezone.now() + ago)
    start(reviewer, contract, approval, after=ago)
    run_jobs()
    assert Run.objects.get().reason_code == "approval_expired"


def test_no_approval_lasts_for_ever_or_covers_what_is_no_origin(contract, reviewer):
    now = timezone.now()
    with refused("bad_lifetime"):
        approvals.approve(reviewer, contract, now=now, lifetime=timedelta(days=8))
    for origin in ("https://*.notes.example", "ftp://notes.example", "notes.example"):
        with refused("bad_origin"):
            approvals.approve(reviewer, contract, now=now, extra_origins=[origin])
    assert not contract.approvals.exists()


def test_a_live_run_says_at_once_what_it_lacks():
    with refused("no_start_url"):
        approved_run(EXAMPLE)
    with refused("no_model"):
        approved_run(SITE.contract(steps=[]))
    with refused("secret_missing", "HARNESS_SECRET_NOTES_WORD"):
        approved_run(SIGN_IN)
    upload = SITE.contract(steps=[step("fill", "Logo", "logo")])
    upload["preconditions"].append({"kind": "fixture", "value": "logo.png"})
    with refused("fixture_missing", "logo.png"):
        approved_run(upload)


def test_a_secret_is_stored_encrypted_and_the_environment_comes_first(monkeypatch):
    terms = save_contract(CLI, SIGN_IN).terms
    monkeypatch.setattr("sys.stdin", io.StringIO("stored word\n"))
    darwin("harness", "secret", "NOTES_WORD")
    assert "stored" not in Secret.objects.get().encrypted_value
    monkeypatch.setenv("NOTES_WORD", "not for the harness")
    assert credentials.credentials_for(terms).inputs == {"word": "stored word"}
    monkeypatch.setenv("HARNESS_SECRET_NOTES_WORD", "given word")
    assert credentials.credentials_for(terms).inputs == {"word": "given word"}


def test_bad_secrets_are_refused(viewer):
    with refused("forbidden"):
        credentials.set_secret(viewer, "WORD", "long enough")
    with refused("bad_secret_name"):
        credentials.set_secret(CLI, "word", "long enough")
    with refused("bad_secret"):
        credentials.set_secret(CLI, "WORD", "abc")
    credentials.set_secret(CLI, "SESSION", '{"cookies": [1]}')
    signed_in = SITE.contract()
    signed_in["preconditions"].append({"kind": "auth_profile", "value": "SESSION"})
    with refused("bad_auth_profile"):
        approved_run(signed_in)
