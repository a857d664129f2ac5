"""Changing one's email address, and the mail server that carries the link."""

import re
import ssl
import subprocess
from smtplib import SMTPRecipientsRefused

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Mailbox
from django.core.mail import send_mail

from darwin_site import environment
from darwin_site.access import emails, services
from darwin_site.access.models import User
from darwin_site.errors import Refusal
from tests.support.programs import find_program, free_port
from tests.support.site import run_jobs, signed_in

PASSWORD = "a long walk by the river"
PAGE = "/account/email/"


@pytest.fixture
def browser(viewer, settings):
    settings.DARWIN_SENDS_EMAIL = True
    User.objects.filter(pk=viewer.pk).update(email="old@example.com")
    services.set_password(viewer, PASSWORD)
    return signed_in(viewer)


def ask(browser, mailoutbox, address):
    mailoutbox.clear()
    browser.post(PAGE, {"email": address, "password": PASSWORD})
    run_jobs()
    return re.search(r"http\S+", mailoutbox[-1].body)[0]


def address():
    return User.objects.get(username="viewer").email


def test_a_new_address_needs_the_password_and_its_own_link(browser, viewer, admin, mailoutbox):
    refused = browser.post(PAGE, {"email": "thief@example.com", "password": "wrong"})
    assert "not your password" in refused.text
    reset_link = services.password_link(admin, viewer)
    replaced = ask(browser, mailoutbox, "typo@example.com")
    link = ask(browser, mailoutbox, "new@example.com")
    assert [email.to for email in mailoutbox] == [["old@example.com"], ["new@example.com"]]
    assert link not in mailoutbox[0].body

    assert browser.get(link).status_code == 200
    assert (browser.post(replaced).status_code, signed_in(admin).post(link).status_code) == (
        400,
        400,
    )
    assert address() == "old@example.com"

    browser.post(link)
    assert address() == "new@example.com"
    assert (browser.get(link).status_code, browser.get(reset_link).status_code) == (400, 400)


def test_an_address_that_is_removed_is_told_too(browser, mailoutbox):
    browser.post(PAGE, {"email": "", "password": PASSWORD})
    run_jobs()
    [told] = mailoutbox
    assert (address(), told.to) == ("", ["old@example.com"])
    assert "viewer has removed this address" in told.body


def test_an_old_mailbox_that_is_gone_does_not_hide_the_link(browser, monkeypatch):
    def send(subject, body, sender, to):
        if to == ["old@example.com"]:
            raise SMTPRecipientsRefused({})

    monkeypatch.setattr(services, "send_mail", send)
    browser.post(PAGE, {"email": "new@example.com", "password": PASSWORD})
    run_jobs()
    assert "Open the link that was sent to new@example.com" in browser.get(PAGE).text


def test_a_new_password_cancels_the_request(browser, viewer, mailoutbox):
    link = ask(browser, mailoutbox, "thief@example.com")
    services.set_password(viewer, "another walk by the river")

    assert signed_in(viewer).post(link).status_code == 400
    assert address() == "old@example.com"


def test_requests_are_limited_and_need_a_mail_server(browser, settings, monkeypatch):
    monkeypatch.setattr(emails, "MAX_REQUESTS_AN_HOUR", 1)
    fields = {"email": "new@example.com", "password": PASSWORD}
    assert browser.post(PAGE, fields).status_code == 302
    assert "times an hour" in browser.post(PAGE, fields).text
    settings.DARWIN_SENDS_EMAIL = False
    assert "EMAIL_URL" in browser.post(PAGE, fields).context["form"].non_field_errors()[0]


def read(monkeypatch, url):
    monkeypatch.setenv("EMAIL_URL", url)
    return environment.mail_server("EMAIL_URL")


@pytest.mark.parametrize("url", ["smtps://127.0.0.1:465", "smtps://127.0.0.1"])
def test_smtps_speaks_tls_from_the_first_byte(url, settings, monkeypatch, tmp_path):
    assert read(monkeypatch, "smtps://127.0.0.1:587")["EMAIL_USE_TLS"]
    for name, value in read(monkeypatch, url).items():
        setattr(settings, name, value)
    assert settings.EMAIL_PORT == 465
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "req -x509 -newkey ed25519 -nodes -subj /CN=mail -addext subjectAltName=IP:127.0.0.1"
    openssl = find_program("openssl", hint="install OpenSSL")
    subprocess.run([openssl, *make.split(), "-out", certificate, "-keyout", key], check=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    settings.EMAIL_PORT, box = free_port(), Mailbox(tmp_path / "mail")  # 465 itself needs root
    server = Controller(
        box, "127.0.0.1", settings.EMAIL_PORT, ssl_context=context, server_hostname="mail"
    )
    server.start()
    try:
        send_mail("Hello", "", None, ["team@example.com"])
    finally:
        server.stop()

    assert [message["Subject"] for message in box.mailbox] == ["Hello"]


def test_an_admin_must_confirm_their_own_address_too(browser, admin, viewer):
    services.change_user(admin, viewer, role=viewer.role, email="new@example.com")
    with pytest.raises(Refusal, match="on your account page"):
        services.change_user(admin, admin, role=admin.role, email="new@example.com")
    assert address() == "new@example.com"
