"""What settings are read from: environment variables, and the keys in DARWIN_HOME.

A wrong variable is named, and its value is never repeated.
"""

import ipaddress
import os
import re
import secrets
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.headerregistry import HeaderRegistry
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from environ import Env
from platformdirs import user_data_path

KEY_NAMES = ("session", "encryption", "participant", "signing")
MIN_KEY_LENGTH = 32


def text(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def choice(variable: str, *choices: str) -> str:
    """The first is the default."""
    chosen = text(variable) or choices[0]
    if chosen not in choices:
        raise ImproperlyConfigured(f"{variable} must be one of {', '.join(choices)}.")
    return chosen


def positive(variable: str, default: int) -> int:
    with _must(variable, "be a whole number above zero"):
        if (number := int(text(variable) or default)) < 1:
            raise ValueError
    return number


def origin(variable: str) -> str:
    address = text(variable).rstrip("/")
    with _must(variable, "be an address with no path, such as https://darwin.example.com"):
        if address and not (re.fullmatch(r"https?://[^/?#@\s]+", address) and _has_host(address)):
            raise ValueError
    return address


def preview_origins(variable: str, *, apart_from: str) -> str:
    """Under one domain with the dashboard, a preview could set cookies for it."""
    if not (address := origin(variable).lower()):
        return ""
    from publicsuffixlist import PublicSuffixList

    parts = urlsplit(address)
    host, site_of = parts.hostname or "", PublicSuffixList().privatesuffix
    with _must(variable, "have one * in its first label, as in https://*.example-previews.net"):
        if not re.fullmatch(r"[a-z0-9-]{0,20}\*[a-z0-9-]{0,20}(\.[a-z0-9-]+)+", host):
            raise ValueError
    site = site_of(apart_from) or apart_from
    with _must(variable, f"be on another domain than the dashboard's, which is {site}"):
        if host.endswith(f".{site}"):
            raise ValueError
    # As a browser writes an origin.
    return address.removesuffix({"http": ":80", "https": ":443"}[parts.scheme])


def networks(variable: str) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
    with _must(variable, "list addresses or networks, such as 127.0.0.1,10.0.0.0/24"):
        named = filter(None, map(str.strip, text(variable).split(",")))
        return [ipaddress.ip_network(network, strict=False) for network in named]


def database(variable: str) -> dict[str, Any] | None:
    schemes = ("postgres", "postgresql", "psql", "pgsql")
    with _server(variable, "postgres://user:password@host/name", schemes) as address:
        if not address:
            return None
        config: dict[str, Any] = Env.db_url_config(address, engine="darwin_site.core.postgresql")
    # Hosts add this to a pooled address for Prisma's sake, and libpq refuses it.
    config.get("OPTIONS", {}).pop("pgbouncer", None)
    return config


def mail_server(variable: str) -> dict[str, Any]:
    """Django's `EMAIL_*` settings, or none."""
    schemes = ("smtp", "smtp+tls", "smtp+ssl", "smtps")
    with _server(variable, "smtp+tls://user:password@host:587", schemes) as address:
        if address and not _has_host(address):
            raise ValueError
        found: dict[str, Any] = Env.email_url_config(address) if address else {}
        # django-environ takes smtps for STARTTLS, but port 465 speaks TLS from the first byte.
        port = found.get("EMAIL_PORT") or (465 if address.startswith("smtps:") else None)
        if port == 465:
            found |= {"EMAIL_PORT": port, "EMAIL_USE_TLS": False, "EMAIL_USE_SSL": True}
        return found


def sender(variable: str) -> str:
    with _must(variable, "be one address, such as Darwin <darwin@example.com>"):
        if address := text(variable):
            header: Any = HeaderRegistry()("From", address)
            if header.defects or len(header.addresses) != 1:
                raise ValueError
    return address


def redis(variable: str) -> str:
    schemes = ("redis", "rediss", "redis+socket")
    with _server(variable, "redis://:password@host:6379/0", schemes) as address:
        if address and not (address.startswith("redis+socket:") or _has_host(address)):
            raise ValueError
    return address


def redis_tls(address: str) -> dict[str, Any] | None:
    """Unless the address has options of its own. With none, Celery accepts any certificate."""
    parts = urlsplit(address)
    if parts.scheme != "rediss" or "ssl_" in parts.query:
        return None
    return {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}


def _has_host(address: str) -> bool:
    parts = urlsplit(address)
    return bool(parts.hostname) and parts.port != 0  # reading a port that is no number raises


@contextmanager
def _server(variable: str, example: str, schemes: tuple[str, ...]) -> Iterator[str]:
    address = text(variable)
    with _must(variable, f"look like {example}. In a password, write / as %2F, # as %23, ? as %3F"):
        if address and urlsplit(address).scheme not in schemes:
            raise ValueError
        yield address


@contextmanager
def _must(variable: str, rule: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, IndexError):  # its own words may quote a piece of a password
        raise ImproperlyConfigured(f"{variable} must {rule}.") from None


def home_folder() -> Path:
    chosen = os.environ.get("DARWIN_HOME")
    return Path(chosen).expanduser().resolve() if chosen else user_data_path("darwin")


def data_folders() -> list[Path]:
    """Where Darwin keeps files. A setting can move the last two out of DARWIN_HOME."""
    return [
        settings.DARWIN_HOME,
        settings.HARNESS_ROOT,
        settings.DARWIN_ATTACHMENT_FOLDER.resolve(),
    ]


def load_keys(home: Path) -> dict[str, str]:
    """One key for each purpose: from the environment, else from a file made on first use."""
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return {name: _load_key(home / "keys", name) for name in KEY_NAMES}
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot use {home} ({error.strerror}). Set DARWIN_HOME to a folder that you can write."
        ) from error


def key_variable(name: str) -> str:
    return f"DARWIN_{name.upper()}_KEY"


def _load_key(folder: Path, name: str) -> str:
    key = os.environ.get(key_variable(name)) or _read_or_create(folder / name)
    if len(key) < MIN_KEY_LENGTH:
        raise ImproperlyConfigured(
            f"The {name} key is too short. Give {key_variable(name)} or {folder / name} "
            f"at least {MIN_KEY_LENGTH} characters."
        )
    return key


def _read_or_create(path: Path) -> str:
    if not path.exists():
        path.parent.mkdir(mode=0o700, exist_ok=True)
        # Linking a finished file lets processes that start together agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text().strip()
