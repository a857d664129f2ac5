"""Talking to the provider. Authlib builds and checks the messages; `outbound` carries them."""

import json
import re
import secrets
import time
from dataclasses import replace
from typing import Any, TypedDict

from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry
from pydantic import BaseModel, Field, ValidationError

from darwin_site.access.sso.provider import (
    GOOGLE,
    OidcProfile,
    OidcProvider,
    google_names,
    is_private,
    leaves_groups_out,
    read_profile,
)
from darwin_site.errors import Refusal, first_problem
from darwin_site.lib import outbound
from darwin_site.lib.files import strict_json

SECONDS = 10
MAX_REPLY_BYTES = 1_000_000
MAX_SUBJECT_LENGTH = 255
CLOCK_LEEWAY_SECONDS = 60
# Public-key signatures only, whatever the provider offers: never `none`, never a shared secret.
ALGORITHMS = [
    *(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    *("EdDSA", "Ed25519"),
]
GRAPH_USERINFO, GRAPH_SCOPE, GROUPS_AT_ONCE = "/oidc/userinfo", "User.Read", 20
_OBJECT_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class ProviderFailed(Refusal):
    status = 502


class NeedsConsent(Exception):
    """The sign-in must be begun again, with `reads_groups`."""


class Description(BaseModel):
    """The parts of the provider's discovery document that Darwin uses."""

    issuer: str
    authorization_endpoint: str = Field(max_length=2_000)  # a browser is redirected to it
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    msgraph_host: str | None = None
    scopes_supported: list[str] = []
    token_endpoint_auth_methods_supported: list[str] = ["client_secret_basic"]


class PendingSignIn(TypedDict):
    """What one browser must bring back. It is kept in that browser's session."""

    state: str
    nonce: str
    verifier: str
    redirect_uri: str
    started: float
    reads_groups: bool


def discover(provider: OidcProvider) -> Description:
    document = _fetch("GET", f"{provider.issuer}/.well-known/openid-configuration")
    try:
        found = Description.model_validate(document)
    except ValidationError as error:
        raise _failed(f"describes itself wrongly ({first_problem(error)})") from None
    if found.issuer.rstrip("/") != provider.issuer:
        raise _failed(f"calls itself {found.issuer[:200]}. Check DARWIN_OIDC_ISSUER")
    addresses = [found.authorization_endpoint, found.token_endpoint, found.jwks_uri]
    if not all(map(is_private, filter(None, [*addresses, found.userinfo_endpoint]))):
        raise _failed("names an address without https")
    return found


def begin(
    provider: OidcProvider, redirect_uri: str, *, reads_groups: bool = False
) -> tuple[str, PendingSignIn]:
    """Where to send the browser, and what to remember until it returns.

    `reads_groups` asks for more, which may need consent, so only those who need it are asked.
    """
    found = discover(provider)
    attempt = PendingSignIn(
        state=secrets.token_urlsafe(32),
        nonce=secrets.token_urlsafe(32),
        verifier=secrets.token_urlsafe(48),
        redirect_uri=redirect_uri,
        started=time.time(),
        reads_groups=reads_groups,
    )
    usual = ["profile", "email", *({"groups"} & set(found.scopes_supported))]
    extra = [GRAPH_SCOPE] if reads_groups else []
    address = prepare_grant_uri(
        found.authorization_endpoint,
        provider.client_id,
        "code",
        redirect_uri=redirect_uri,
        scope=list(dict.fromkeys(["openid", *(provider.scopes.split() or usual), *extra])),
        state=attempt["state"],
        nonce=attempt["nonce"],
        code_challenge=create_s256_code_challenge(attempt["verifier"]),
        code_challenge_method="S256",
    )
    return address, attempt


def finish(provider: OidcProvider, attempt: PendingSignIn, code: str) -> OidcProfile:
    """Exchange `code` for the person whom the provider vouches for. No token is kept."""
    found = discover(provider)
    granted = _exchange(provider, found, attempt, code)
    keys = _fetch("GET", found.jwks_uri)  # each time, so that a new key works at once
    claims = verify(
        granted, keys, issuer=found.issuer, client_id=provider.client_id, nonce=attempt["nonce"]
    )
    is_brief = read_profile(claims, provider.groups_claim).groups is None or "email" not in claims
    if is_brief and found.userinfo_endpoint:
        bearer = {"Authorization": f"Bearer {granted['access_token']}"}
        more = _fetch("GET", found.userinfo_endpoint, headers=bearer)
        if more.get("sub") != claims["sub"]:
            raise _invalid("its details are of somebody else")
        claims = more | claims
    profile = read_profile(claims, provider.groups_claim)
    if provider.is_google:
        names = [*(profile.groups or []), *google_names(claims)]
        return replace(profile, groups=list(dict.fromkeys(names)))
    if profile.groups is None and leaves_groups_out(claims, provider.groups_claim):
        return replace(profile, groups=_ask_graph(provider, found, attempt, granted))
    return profile


def _ask_graph(
    provider: OidcProvider, found: Description, attempt: PendingSignIn, granted: Any
) -> list[str]:
    """Which of the mapped groups the person is in. The claim's own address is of a retired API."""
    userinfo, wanted = found.userinfo_endpoint or "", provider.mapped_groups
    if not (found.msgraph_host and userinfo.endswith(GRAPH_USERINFO)):
        raise _groups_unknown("Darwin can ask for them only at Entra ID's v2.0 issuer")
    if not all(map(_OBJECT_ID.fullmatch, wanted)):
        raise _groups_unknown("Darwin can ask only about groups that are mapped by object id")
    if GRAPH_SCOPE.lower() not in str(granted.get("scope")).lower() and not attempt["reads_groups"]:
        raise NeedsConsent
    address = f"{userinfo.removesuffix(GRAPH_USERINFO)}/v1.0/me/checkMemberGroups"
    headers = {
        "Authorization": f"Bearer {granted['access_token']}",
        "Content-Type": "application/json",
    }
    groups: list[str] = []
    for start in range(0, len(wanted), GROUPS_AT_ONCE):
        some = wanted[start : start + GROUPS_AT_ONCE]
        body = json.dumps({"groupIds": some}).encode()
        try:
            held = _fetch("POST", address, headers=headers, content=body).get("value")
        except ProviderFailed as failure:
            raise _groups_unknown(failure.message.rstrip(".")) from failure
        if not isinstance(held, list):
            raise _groups_unknown("Microsoft Graph sent no list of them")
        groups += [group for group in some if group in held]
    return groups


def _groups_unknown(why: str) -> Refusal:
    return Refusal(
        "sso_groups_unknown",
        f"You are in too many groups for the provider to list. {why}. Your account here is "
        "unchanged. An admin can have the provider send only the groups assigned to Darwin.",
    )


def _exchange(provider: OidcProvider, found: Description, attempt: PendingSignIn, code: str) -> Any:
    if not provider.client_secret:
        method = "none"
    elif "client_secret_basic" in found.token_endpoint_auth_methods_supported:
        method = "client_secret_basic"
    else:
        method = "client_secret_post"
    address, headers, body = ClientAuth(provider.client_id, provider.client_secret, method).prepare(
        "POST",
        found.token_endpoint,
        {"Content-Type": "application/x-www-form-urlencoded"},
        prepare_token_request(
            "authorization_code",
            code=code,
            redirect_uri=attempt["redirect_uri"],
            code_verifier=attempt["verifier"],
        ),
    )
    granted = _fetch("POST", address, headers=dict(headers), content=body.encode())
    for name in ("id_token", "access_token"):
        if not (isinstance(granted.get(name), str) and granted[name].isascii()):
            raise _failed(f"sent no {name}")
    return granted


def verify(granted: Any, keys: Any, *, issuer: str, client_id: str, nonce: str) -> dict[str, Any]:
    """The claims of the ID token in `granted`, if it was made for this very sign-in."""
    registry = JWSRegistry(algorithms=ALGORITHMS, strict_check_header=False)
    # Google documents both spellings of its name.
    issuers = [issuer, GOOGLE.removeprefix("https://")] if issuer == GOOGLE else [issuer]
    try:
        token = jwt.decode(granted["id_token"], KeySet.import_key_set(keys), registry=registry)
        CodeIDToken(
            token.claims,
            token.header,
            {"iss": {"essential": True, "values": issuers}},
            {"client_id": client_id, "nonce": nonce, "access_token": granted["access_token"]},
        ).validate(leeway=CLOCK_LEEWAY_SECONDS)
    except JoseError as error:
        raise _invalid(f"{error.error} {error.description}".strip()[:200]) from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise _invalid("it or the provider's keys cannot be read") from error
    subject = token.claims["sub"]
    if not (isinstance(subject, str) and subject.isprintable()):
        raise _invalid("its subject is not text")
    if not 0 < len(subject) <= MAX_SUBJECT_LENGTH:
        raise _invalid(f"its subject is not 1 to {MAX_SUBJECT_LENGTH} characters")
    return token.claims


def _fetch(
    method: str, url: str, *, headers: dict[str, str] | None = None, content: bytes | None = None
) -> dict[str, Any]:
    try:
        reply = outbound.send(
            method,
            url,
            seconds=SECONDS,
            headers={"Accept": "application/json", **(headers or {})},
            content=content,
            max_bytes=MAX_REPLY_BYTES,
        )
    except outbound.Unreachable as error:
        raise _failed(f"cannot be reached. {error.message.rstrip('.')}") from error
    try:
        document = strict_json.parse(reply.body)
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise _failed(f"answered {reply.status} without JSON at {url}")
    if reply.status != 200:
        raise _failed(f"answered {reply.status} ({str(document.get('error'))[:80]}) at {url}")
    return document


def _failed(how: str) -> ProviderFailed:
    return ProviderFailed("sso_provider_failed", f"The sign-on provider {how}.")


def _invalid(why: str) -> Refusal:
    return Refusal("sso_token_invalid", f"The provider's ID token was not accepted: {why}.")
