import json
from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st

from darwin_site.access.actors import System
from darwin_site.access.services import limit_targets
from darwin_site.jobs.models import Job
from mutations.notices import rules, services, tasks
from mutations.notices.models import Delivery, Kind
from mutations.notices.status import health_checks
from tests.notices.conftest import EVERYTHING, free_port
from tests.support.site import run_jobs

AWKWARD = "Café\r\nBcc: x@example.com <!channel> @here [a](b) & *b* =?utf-8?q?x?="


def tell(target, kind=Kind.REVIEW, key="1", title="Something"):
    services.announce(
        target, kind, key, title=title, body=title, link_label="Open", path="/t/shop/"
    )
    run_jobs()


def subscribe(user, target, kinds=EVERYTHING):
    user.email = f"{user}@example.com"
    user.save()
    services.choose_emails(user, target, kinds=kinds)


def let_time_pass():
    Job.objects.update(run_after=timezone.now())
    run_jobs()


def test_a_notice_arrives_once_by_email_and_webhook(target, viewer, mailbox, webhook, channel):
    subscribe(viewer, target)

    tell(target)
    tell(target)

    [email], [post] = mailbox.emails, channel.posts
    assert (email.recipients, email["Subject"]) == (["viewer@example.com"], "Shop: Something")
    assert "/t/shop/notices/" in email.get_content()
    assert post["text"].endswith("/t/shop/|Open>")
    assert [finding.status for finding in health_checks()] == ["ok"]


def test_each_person_hears_what_they_chose(
    target, viewer, operator, reviewer, admin, guest, mailbox
):
    for user in (guest, operator, reviewer):
        user.email = f"{user}@example.com"
        user.save()
    subscribe(viewer, target, [Kind.VERDICT])
    subscribe(admin, target, [Kind.REVIEW])

    tell(target, Kind.REGRESSION)

    assert sorted(email["To"] for email in mailbox.emails) == [reviewer.email, viewer.email]


def test_somebody_deactivated_before_it_leaves_is_not_told(target, viewer, mailbox):
    subscribe(viewer, target)
    mailbox.answers = ["451 Busy"]
    tell(target)
    viewer.is_active = False
    viewer.save()

    let_time_pass()

    assert (mailbox.emails, Delivery.objects.get().status) == ([], "failed")


def test_somebody_limited_to_other_targets_is_not_told(target, viewer, reviewer, mailbox):
    subscribe(viewer, target)
    subscribe(reviewer, target)
    limit_targets(System.COMMAND_LINE, reviewer, [])
    mailbox.answers = ["451 Busy"]
    tell(target)
    limit_targets(System.COMMAND_LINE, viewer, [])

    let_time_pass()

    assert mailbox.emails == []
    assert list(Delivery.objects.values_list("user", "status")) == [(viewer.pk, "failed")]


def test_peoples_words_stay_words(target, viewer, mailbox, webhook, channel):
    subscribe(viewer, target)

    tell(target, title=AWKWARD)

    [email], [post] = mailbox.emails, channel.posts
    assert (email["Bcc"], email.recipients) == (None, [viewer.email])
    assert "Shop: Café Bcc: x@example.com <!channel>" in email["Subject"]
    assert email["Subject"].endswith("?utf-8?q?x?=")
    assert "<!channel>" not in json.dumps(post)
    assert "@here" not in post["text"]
    assert "[a](b)" not in post["text"]
    assert [block["text"]["type"] for block in post["blocks"][:2]] == ["plain_text"] * 2


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.text(), st.integers(1, 900))
def test_any_text_fits_a_header_and_a_slack_section(text, times):
    message = rules.Message(text * times, f"&{text}" * times, "Open", "http://darwin/")
    title, body, _ = (block["text"]["text"] for block in rules.slack_payload(message)["blocks"])
    assert rules.subject(message).isprintable()
    assert max(len(title), len(body)) <= 3_000
    assert not {"<", ">"} & {*title, *body}


def test_a_passing_failure_is_tried_again_no_sooner_than_asked(target, webhook, channel):
    channel.answers = [(429, {"Retry-After": "900"}, b"rate_limited")]
    tell(target)
    assert Job.objects.get().run_after > timezone.now() + timedelta(seconds=800)
    assert "429 (rate_limited)" in Delivery.objects.get().problem

    let_time_pass()

    delivery = Delivery.objects.get()
    assert (delivery.status, delivery.attempts, delivery.problem) == ("sent", 2, "")
    assert len(channel.posts) == 1


def test_retries_end_and_the_doctor_says_so_without_the_address(target, viewer, mailbox, settings):
    subscribe(viewer, target)
    settings.EMAIL_PORT = free_port()
    url = f"http://127.0.0.1:{free_port()}/SECRET"
    services.add_webhook(System.DARWIN, target, label="Gone", url=url, kinds=EVERYTHING)
    tell(target)

    for _ in range(len(tasks.RETRIES) + 2):
        let_time_pass()

    assert [(d.status, d.attempts) for d in Delivery.objects.all()] == [("failed", 5)] * 2
    assert "127.0.0.1" not in Delivery.objects.get(user=None).problem
    [finding] = health_checks()
    assert (finding.status, "did not arrive" in finding.detail) == ("missing", True)


@pytest.mark.parametrize("status", [302, 404])
def test_a_final_refusal_is_not_tried_again(target, viewer, mailbox, webhook, channel, status):
    subscribe(viewer, target)
    mailbox.answers, channel.answers = ["550 No such user"], [(status, {"Location": "/"}, b"")]

    tell(target)

    assert [(d.status, d.attempts) for d in Delivery.objects.all()] == [("failed", 1)] * 2
    assert "550: No such user" in Delivery.objects.get(user=viewer).problem


def test_a_job_repeated_after_it_sent_sends_nothing(target, webhook, channel):
    tell(target)
    Job.objects.update(status="queued", finished_at=None)
    run_jobs()
    assert len(channel.posts) == 1
