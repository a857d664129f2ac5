import ssl

import pytest
from django.core.exceptions import ImproperlyConfigured

from darwin_site import environment

READERS = [environment.origin, environment.database, environment.mail_server, environment.redis]


@pytest.fixture
def read(monkeypatch):
    def read(reader, value):
        monkeypatch.setenv("SOME_SETTING", value)
        return reader("SOME_SETTING")

    return read


@pytest.mark.parametrize(
    ("reader", "value"),
    [
        (environment.database, "postgres://darwin:hunter/2@127.0.0.1/darwin"),
        (environment.database, "postgress://darwin:hunter2@127.0.0.1/darwin"),
        (environment.mail_server, "smtp+tls://darwin:hunter#2@127.0.0.1:587"),
        (environment.mail_server, "mail.example.com"),
        (environment.redis, "127.0.0.1:6379"),
        (environment.redis, "redis://:hunter/2@127.0.0.1"),
        (environment.origin, "http://["),
        (environment.origin, "https://darwin.example:99999"),
        (environment.sender, "Darwin <"),
    ],
)
def test_a_wrong_setting_is_named_and_not_repeated(read, reader, value):
    with pytest.raises(ImproperlyConfigured, match="SOME_SETTING must") as raised:
        read(reader, value)

    assert "hunter" not in str(raised.value)


def test_what_the_message_asks_for_works(read):
    assert read(environment.database, "postgresql://d:a%2Fb@127.0.0.1/d")["PASSWORD"] == "a/b"
    assert read(environment.database, "postgres:///darwin")["NAME"] == "darwin"
    assert read(environment.mail_server, "smtp+tls://d:a%23b@127.0.0.1:587")["EMAIL_USE_TLS"]
    assert read(environment.sender, "Darwin <darwin@example.com>")
    assert not any(read(reader, " ") for reader in READERS)


def test_redis_over_tls_checks_the_certificate():
    assert environment.redis_tls("rediss://cache/0")["ssl_cert_reqs"] == ssl.CERT_REQUIRED
    assert environment.redis_tls("redis://cache/0") is None
