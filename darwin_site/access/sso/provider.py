"""The provider, as the environment names it, and who somebody is by its verified claims.

Settings import this, so it touches no model.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from darwin_site.access.roles import Role

_REQUIRED = ("ISSUER", "CLIENT_ID", "ROLES")
ALL_TARGETS = "*"
MAX_NAME_LENGTH = 140
GOOGLE = "https://accounts.google.com"


@dataclass(frozen=True)
class OidcProvider:
    issuer: str
    client_id: str
    roles: Mapping[str, Role]
    client_secret: str = field(default="", repr=False)
    groups_claim: str = "groups"
    scopes: str = ""
    targets: Mapping[str, list[str]] = field(default_factory=dict)
    """The slugs that each group is given. If there are none, the provider limits nobody."""

    @property
    def host(self) -> str:
        return urlsplit(self.issuer).netloc

    @property
    def is_google(self) -> bool:
        return self.issuer == GOOGLE

    @property
    def mapped_groups(self) -> list[str]:
        return list(dict.fromkeys([*self.roles, *self.targets]))

    def role_for(self, groups: Iterable[str]) -> Role | None:
        """The highest role that any of `groups` is mapped to."""
        mapped = (self.roles[group] for group in groups if group in self.roles)
        return max(mapped, key=lambda role: role.rank, default=None)

    def targets_for(self, groups: Iterable[str]) -> set[str] | None:
        """All that `groups` are given together, which may be nothing. None is every target."""
        slugs = {slug for group in groups for slug in self.targets.get(group, ())}
        return None if ALL_TARGETS in slugs else slugs

    def groups_of(self, role: Role) -> list[str]:
        return [group for group, mapped in self.roles.items() if mapped is role]


def read_provider(environment: Mapping[str, str]) -> OidcProvider | None:
    def read(name: str) -> str:
        return environment.get(f"DARWIN_OIDC_{name}", "").strip()

    if not any(map(read, _REQUIRED)):
        return None
    for name in _REQUIRED:
        if not read(name):
            raise ImproperlyConfigured(f"Single sign-on needs DARWIN_OIDC_{name} too.")
    if not is_private(read("ISSUER")):
        raise ImproperlyConfigured(
            "DARWIN_OIDC_ISSUER must be an https address, such as https://login.example.com."
        )
    issuer = read("ISSUER").rstrip("/")
    spelled = str.lower if issuer == GOOGLE else str  # domains and addresses have no case
    return OidcProvider(
        issuer=issuer,
        client_id=read("CLIENT_ID"),
        client_secret=read("CLIENT_SECRET"),
        roles=_roles(spelled(read("ROLES"))),
        groups_claim=read("GROUPS_CLAIM") or "groups",
        scopes=read("SCOPES"),
        targets=_targets(spelled(read("TARGETS"))),
    )


def is_private(address: str) -> bool:
    """Whether what goes to `address` is safe from the network: by TLS, or by staying here."""
    try:
        parts = urlsplit(address)
    except ValueError:
        return False
    is_local = parts.hostname in ("localhost", "127.0.0.1", "::1")
    return bool(parts.hostname) and (
        parts.scheme == "https" or (parts.scheme == "http" and is_local)
    )


def _roles(text: str) -> dict[str, Role]:
    roles = {}
    for pair in filter(str.strip, text.split(",")):
        group, _, role = (part.strip() for part in pair.rpartition("="))
        if not group or role not in Role.values:
            raise ImproperlyConfigured(
                f"DARWIN_OIDC_ROLES has {pair.strip()!r}. Write GROUP=ROLE,GROUP=ROLE with the "
                f"roles {', '.join(Role.values)}."
            )
        roles[group] = Role(role)
    return roles


def _targets(text: str) -> dict[str, list[str]]:
    targets: dict[str, list[str]] = {}
    for pair in text.split(",") if text else ():
        group, _, slug = (part.strip() for part in pair.rpartition("="))
        if not group or not (slug == ALL_TARGETS or re.fullmatch(r"[a-z0-9_-]+", slug)):
            raise ImproperlyConfigured(
                f"DARWIN_OIDC_TARGETS has {pair.strip()!r}. Write GROUP=TARGET for each target of "
                f"a group, or GROUP={ALL_TARGETS} for all: agency=shop,agency=blog,staff=*."
            )
        targets.setdefault(group, []).append(slug)
    return targets


@dataclass(frozen=True)
class OidcProfile:
    """Only `subject` identifies. The name and the address are for display."""

    subject: str
    name: str
    email: str
    groups: list[str] | None


def read_profile(claims: Mapping[str, Any], groups_claim: str) -> OidcProfile:
    email = claims.get("email")
    wishes = [claims.get("preferred_username"), str(email or "").partition("@")[0]]
    names = (_as_username(wish) for wish in [*wishes, claims.get("name")])
    return OidcProfile(
        subject=claims["sub"],
        name=next(filter(None, names), "person"),
        email=email if isinstance(email, str) and email.isprintable() else "",
        groups=_groups(claims, groups_claim),
    )


def google_names(claims: Mapping[str, Any]) -> list[str]:
    """Google sends no groups, so a person's Workspace domain and their address stand for them.

    Anybody can open a Google account under a company's address, and keep it after they leave. Only
    `hd` shows that the company manages it.
    """
    domain, email = claims.get("hd"), claims.get("email")
    names = [domain.lower()] if domain and isinstance(domain, str) else []
    is_verified = isinstance(email, str) and claims.get("email_verified") in (True, "true")
    if is_verified and (names or str(email).lower().endswith("@gmail.com")):
        names.append(str(email).lower())
    return names


def leaves_groups_out(claims: Mapping[str, Any], groups_claim: str) -> bool:
    """Entra ID says so in place of more than 200 groups."""
    elsewhere = claims.get("_claim_names")
    is_elsewhere = isinstance(elsewhere, Mapping) and groups_claim in elsewhere
    return is_elsewhere or (groups_claim == "groups" and bool(claims.get("hasgroups")))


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
