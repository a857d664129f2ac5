"""DARWIN_HOME and the keys kept in it. Settings import this, so it touches no model."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from platformdirs import user_data_path

KEY_NAMES = ("session", "encryption", "participant", "signing")
MIN_KEY_LENGTH = 32


def locate() -> Path:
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
