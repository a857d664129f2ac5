"""Addresses that people type."""

import re
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError

_DEFAULT_PORTS = {"http": 80, "https": 443}


def origin_of(url: str) -> str:
    """The `Origin` header that a browser sends from a page at `url`."""
    parts = urlsplit(url)
    host = (parts.hostname or "").encode("idna").decode()
    host = f"[{host}]" if ":" in host else host
    is_default = parts.port in (None, _DEFAULT_PORTS[parts.scheme])
    return f"{parts.scheme}://{host}" if is_default else f"{parts.scheme}://{host}:{parts.port}"


def address_problem(url: str) -> str:
    """Empty for a sound one. Unlike Django's validator, it accepts a host such as http://shop."""
    try:
        parts = urlsplit(url)
        origin_of(url)
    except (KeyError, ValueError):
        parts = urlsplit("")
    if not parts.hostname or not url.isprintable() or " " in url:
        return "Give an address that starts with http:// or https://."
    if parts.username or parts.password:
        return "Leave the user name and password out of the address."
    return ""


def validate_address(url: str) -> None:
    if problem := address_problem(url):
        raise ValidationError(problem)


def validate_base_address(address: str) -> None:
    validate_address(address)
    if "?" in address or "#" in address:
        raise ValidationError("Leave the query out of the address.")


def validate_model_address(address: str) -> None:
    """Azure's version is the one query allowed, since any other might hold a key."""
    base, mark, query = address.partition("?")
    validate_base_address(base)
    if mark and not re.fullmatch(r"api-version=[\w.-]+", query, re.ASCII):
        raise ValidationError("Leave the query out of the address, apart from api-version.")
