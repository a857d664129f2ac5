"""No request writes more to disk than its page takes, and only for somebody who may open it."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from tests.support.site import signed_in

IMPORT = "/t/shop/observations/import/"


@pytest.fixture(autouse=True)
def _small_limit(settings, target):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 1_000


def send(client, address, **extra):
    return client.post(address, {"file": SimpleUploadedFile("a.csv", b"a" * 2_000)}, **extra)


@pytest.mark.parametrize("address", ["/login/", IMPORT, "/v1/ask"])
def test_a_strangers_file_is_not_read(address):
    client = Client(enforce_csrf_checks=True)
    client.get("/login/")  # with this cookie, the CSRF check would look in the body for its token

    reply = send(client, address)

    assert (reply.status_code, reply.context["code"]) == (413, "upload_too_large")
    assert len(reply.wsgi_request.read()) > 2_000


def test_a_file_needs_a_page_that_takes_it_and_that_pages_role(viewer, operator):
    assert send(signed_in(viewer), IMPORT).status_code == 413
    assert send(signed_in(operator), "/account/").status_code == 413
    assert send(signed_in(operator), IMPORT).status_code == 302


@pytest.mark.parametrize("address", [IMPORT, "/vault/", "/vault/documents/upload/"])
def test_a_page_that_takes_files_has_a_limit_too(operator, address):
    assert send(signed_in(operator), address).status_code < 400
    assert send(signed_in(operator), address, CONTENT_LENGTH=str(2**29)).status_code == 413
