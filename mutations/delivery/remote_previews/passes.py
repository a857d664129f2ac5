"""Carrying a sign-in over to a preview's host name, where Darwin's own cookies never go.

    preview: a random state, in a cookie -> dashboard: a ticket for it -> preview: a pass

A ticket works only in the browser that holds its state, and only for a minute. A pass opens one
change's preview, and only while the sign-in that it came from lasts.
"""

import json
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta

from django.contrib import auth
from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpRequest

from darwin_site.access.models import User
from darwin_site.errors import Refusal
from darwin_site.lib.encryption import encrypt, unseal

TICKET_LASTS = timedelta(minutes=1)


@dataclass(frozen=True)
class Pass:
    execution_id: str
    session_key: str
    state: str = ""
    """Set only while it is a ticket."""
    until: float = 0

    def sealed(self) -> str:
        return encrypt(json.dumps(asdict(self)))

    def holder(self) -> User | None:
        """Nobody, once they have signed out, changed their password or been deactivated."""
        visit = HttpRequest()
        visit.session = SessionStore(self.session_key)
        user = auth.get_user(visit)
        return user if isinstance(user, User) else None


def ticket_for(execution_id: str, session_key: str, state: str, *, now: datetime) -> str:
    return Pass(execution_id, session_key, state, (now + TICKET_LASTS).timestamp()).sealed()


def redeem(ticket: str, execution_id: str, state: str, *, now: datetime) -> str | None:
    found = _open(ticket, execution_id)
    if found and state and found.state == state and now.timestamp() < found.until:
        return Pass(execution_id, found.session_key).sealed()
    return None


def holder_of(sealed: str, execution_id: str) -> User | None:
    found = _open(sealed, execution_id)
    return found.holder() if found and not found.state else None


def _open(sealed: str, execution_id: str) -> Pass | None:
    try:
        found = Pass(**json.loads(unseal(sealed)))
    except (Refusal, ValueError, TypeError):
        return None
    return found if found.execution_id == execution_id else None
