"""Reading who somebody is out of a provider's claims, once those are verified."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

MAX_NAME_LENGTH = 140


@dataclass(frozen=True)
class Profile:
    """Only `subject` identifies. The name and the address are for display."""

    subject: str
    name: str
    email: str
    groups: list[str] | None


def read_profile(claims: Mapping[str, Any], groups_claim: str) -> Profile:
    email = claims.get("email")
    wishes = [claims.get("preferred_username"), str(email or "").partition("@")[0]]
    names = (_as_username(wish) for wish in [*wishes, claims.get("name")])
    return Profile(
        subject=claims["sub"],
        name=next(filter(None, names), "person"),
        email=email if isinstance(email, str) and email.isprintable() else "",
        groups=_groups(claims, groups_claim),
    )


def _as_username(wish: Any) -> str:
    text = unicodedata.normalize("NFKC", wish) if isinstance(wish, str) else ""
    return re.sub(r"[^\w.@+-]+", "-", text).strip("-")[:MAX_NAME_LENGTH]


def _groups(claims: Mapping[str, Any], name: str) -> list[str] | None:
    """Auth0 names a claim by an address with dots in it; Keycloak nests its roles."""
    value: Any = claims
    for key in [name] if name in claims else name.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    if isinstance(value, str):
        return [value]
    if isinstance(value, list | Mapping):
        return [group for group in value if isinstance(group, str)]
    return None
