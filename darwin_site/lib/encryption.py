"""Secrets that an admin types are kept encrypted, under a key that the database never holds."""

import base64
import hashlib

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings

from darwin_site.errors import Refusal
from darwin_site.lib.logs import never_show


def encrypt(secret: str) -> str:
    return _cipher().encrypt(secret.encode()).decode()


def decrypt(token: str) -> str:
    return never_show(unseal(token))


def unseal(token: str) -> str:
    """For what requests bring, which would crowd real secrets out of the log's list to mask."""
    try:
        return _cipher().decrypt(token).decode()
    except InvalidToken:
        raise Refusal(
            "secret_unreadable",
            "A stored secret does not match this installation's encryption key. Enter it again.",
        ) from None


def _cipher() -> Fernet:
    key = hashlib.sha256(settings.DARWIN_KEYS["encryption"].encode()).digest()
    return Fernet(base64.urlsafe_b64encode(key))
