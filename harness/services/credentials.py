"""The values behind a contract's secret names: stored encrypted, or in the environment."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from django.utils import timezone

from darwin_site.access.actors import Actor, person, require_all_targets
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.core.concurrency import lock_name
from darwin_site.errors import Refusal
from darwin_site.lib.encryption import decrypt, encrypt
from darwin_site.lib.files import strict_json
from darwin_site.lib.logs import never_show
from harness.models import Secret
from harness.rules.contract import SECRET_NAME, Contract
from harness.services import contracts, skills
from harness.skills.portable.program import Program, rebased
from harness.skills.portable.redaction import Redactor, credentials_in

# Without a prefix, a contract could have Darwin's own keys typed into a page.
VARIABLE_PREFIX = "HARNESS_SECRET_"
MIN_LENGTH = 4  # removing a shorter one by value would shred the trace, and so give it away
MAX_LENGTH = 200_000


@dataclass(frozen=True)
class Credentials:
    inputs: dict[str, str] = field(default_factory=dict, repr=False)
    storage_state: dict[str, Any] | None = field(default=None, repr=False)
    sign_in: Program | None = None
    sign_in_inputs: dict[str, str] = field(default_factory=dict)
    sign_in_secrets: dict[str, str] = field(default_factory=dict, repr=False)
    headers: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)
    """By the one origin that is sent them."""

    @property
    def redactor(self) -> Redactor:
        unnamed = [
            *credentials_in(self.storage_state or {}),
            *self.sign_in_secrets.values(),
            *(value for headers in self.headers.values() for value in headers.values()),
        ]
        return Redactor(self.inputs, unnamed)

    def with_cookies(self, url: str, cookies: Mapping[str, str]) -> "Credentials":
        state, place = self.storage_state or {}, {"domain": urlsplit(url).hostname, "path": "/"}
        added = [{"name": name, "value": value, **place} for name, value in cookies.items()]
        return replace(self, storage_state=state | {"cookies": [*state.get("cookies", ()), *added]})


def set_secret(actor: Actor, name: str, value: str) -> Secret:
    require_all_targets(actor, Role.OPERATOR, "store a secret")
    if not re.fullmatch(SECRET_NAME, name):
        raise Refusal(
            "bad_secret_name", "Name the secret in capitals, digits and _, such as SHOP_PASSWORD."
        )
    fields = {
        "encrypted_value": encrypt(_usable(name, value)),
        "set_by": person(actor),
        "set_at": timezone.now(),
    }
    with audit.atomic():
        take_turn()
        secret, _ = Secret.objects.update_or_create(name=name, defaults=fields)
        audit.record(actor, "secret.set", secret)
    return secret


def delete_secret(actor: Actor, secret: Secret) -> None:
    require_all_targets(actor, Role.OPERATOR, "delete a secret")
    with audit.atomic():
        if Secret.objects.filter(pk=secret.pk).delete()[0]:
            audit.record(actor, "secret.deleted", secret)


def secret_names(contract: Contract) -> list[str]:
    """With those of its sign-in."""
    sign_in = contracts.find_sign_in(contract)
    typed = [
        *contract.secret_inputs.values(),
        *(sign_in.terms.secret_inputs.values() if sign_in else ()),
    ]
    return sorted({*typed, *filter(None, [contract.auth_profile])})


def unset_secrets(contract: Contract) -> list[str]:
    return [name for name in secret_names(contract) if not is_set(name)]


def last_set(name: str) -> datetime | None:
    return Secret.objects.filter(name=name).values_list("set_at", flat=True).first()


def take_turn() -> None:
    """Secrets are changed one at a time, as a new one has no row to lock."""
    lock_name(Secret._meta.label)


def is_set(name: str) -> bool:
    return bool(os.environ.get(VARIABLE_PREFIX + name)) or Secret.objects.filter(name=name).exists()


def credentials_for(contract: Contract) -> Credentials:
    profile = contract.auth_profile
    own = Credentials(_secret_inputs(contract), _storage_state(profile) if profile else None)
    if not (sign_in := contracts.require_sign_in(contract)):
        return own
    return replace(
        own,
        sign_in=rebased(skills.read_program(sign_in.skill), sign_in.moved_to),
        sign_in_inputs=sign_in.terms.plain_inputs,
        sign_in_secrets=_secret_inputs(sign_in.terms),
    )


def redactor_for(contract: Contract) -> Redactor:
    """Of those secrets that have a value. A mock run needs none, but may be told one."""
    named = contract.secret_inputs.items()
    return Redactor({name: _value_of(secret) for name, secret in named if is_set(secret)})


def _secret_inputs(contract: Contract) -> dict[str, str]:
    return {name: _value_of(secret) for name, secret in contract.secret_inputs.items()}


def _value_of(name: str) -> str:
    if value := os.environ.get(VARIABLE_PREFIX + name):
        return never_show(_usable(name, value))
    if stored := Secret.objects.filter(name=name).first():
        return decrypt(stored.encrypted_value)
    raise Refusal(
        "secret_missing",
        f"The secret {name} has no value. Store it in the harness, or set {VARIABLE_PREFIX}{name}.",
    )


def _usable(name: str, value: str) -> str:
    is_text = "\0" not in value and value == value.encode(errors="replace").decode()
    if not is_text or not MIN_LENGTH <= len(value.strip()) <= len(value) <= MAX_LENGTH:
        raise Refusal(
            "bad_secret", f"{name} must be text of {MIN_LENGTH} to {MAX_LENGTH:,} characters."
        )
    return value


def _storage_state(name: str) -> dict[str, Any]:
    try:
        state = strict_json.parse(_value_of(name))
        credentials_in(state)
    except (ValueError, AttributeError, KeyError, TypeError):
        state = None
    if not isinstance(state, dict) or not {"cookies", "origins"} & state.keys():
        raise Refusal(
            "bad_auth_profile",
            f"{name} must hold the JSON that `playwright codegen --save-storage` writes.",
        )
    return state
