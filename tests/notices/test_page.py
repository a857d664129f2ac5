from mutations.notices import services
from mutations.notices.models import Delivery, Webhook
from mutations.notices.status import health_checks
from tests.support.site import audited, run_jobs, signed_in

PAGE = "/t/shop/notices/"


def new_webhook(url, label="#product"):
    return {"webhook-label": label, "webhook-url": url, "webhook-kinds": ["regression"]}


def test_a_person_chooses_notices_and_sends_themselves_a_test(target, viewer, operator, mailbox):
    browser = signed_in(viewer)
    assert PAGE in browser.get("/t/shop/setup/").text
    assert "until you have an address" in browser.get(PAGE).text
    viewer.email = "me@example.com"
    viewer.save()

    browser.post(PAGE, {"email": "unconfirmed@example.com", "kinds": ["review"]})
    browser.post(f"{PAGE}test/")
    polling = "every 2s"
    assert polling in browser.get(PAGE).text
    run_jobs()

    assert [email["To"] for email in mailbox.emails] == ["me@example.com"]
    assert services.kinds_of(viewer, target) == ["review"]
    assert "me@example.com" not in str(audited("emails.chosen"))
    settled = browser.get(PAGE, headers={"HX-Request": "true"}).text
    assert ("Sent" in settled, polling in settled) == (True, False)
    assert len(browser.get(PAGE).context["deliveries"]) == 1
    assert signed_in(operator).get(PAGE).context["deliveries"] == []


def test_tests_are_limited(target, viewer, mailbox):
    browser = signed_in(viewer)
    viewer.email = "me@example.com"
    viewer.save()
    for _ in range(services.TESTS_AN_HOUR + 1):
        browser.post(f"{PAGE}test/")
    assert Delivery.objects.count() == services.TESTS_AN_HOUR


def test_without_a_mail_server_the_page_and_the_doctor_say_what_to_set(target, viewer):
    assert "EMAIL_URL" in signed_in(viewer).get(PAGE).text
    assert [(f.status, "EMAIL_URL" in f.fix) for f in health_checks()] == [("missing", True)]


def test_a_webhooks_address_is_never_shown_again_and_its_failures_are(target, admin, channel):
    browser = signed_in(admin)
    browser.post(f"{PAGE}webhooks/", new_webhook(channel.url))
    webhook = Webhook.objects.get()
    channel.answers = [(404, {}, b"no_service")]
    browser.post(f"{PAGE}webhooks/{webhook.public_id}/test/")
    run_jobs()

    refused = browser.post(f"{PAGE}webhooks/", new_webhook(channel.url)).text
    in_admin = browser.get(f"/admin/notices/webhook/{webhook.pk}/change/").text
    assert "A webhook has that name" in refused
    assert "status 404 (no_service)" in refused
    assert "#product" in in_admin
    assert "SECRET" not in f"{refused}{in_admin}{webhook.encrypted_url}{audited('webhook.added')}"

    browser.post(f"{PAGE}webhooks/{webhook.public_id}/remove/")
    assert not Webhook.objects.exists()


def test_a_webhook_needs_a_web_address(target, admin):
    page = signed_in(admin).post(f"{PAGE}webhooks/", new_webhook("hooks/product")).text
    assert "starts with http" in page
    assert not Webhook.objects.exists()


def test_only_an_admin_manages_webhooks(webhook, channel, reviewer):
    for path in ("", f"{webhook.public_id}/test/", f"{webhook.public_id}/remove/"):
        response = signed_in(reviewer).post(f"{PAGE}webhooks/{path}", new_webhook(channel.url, "b"))
        assert response.status_code == 403
    assert (Webhook.objects.get(), Delivery.objects.count()) == (webhook, 0)
