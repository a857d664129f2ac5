"""Another tool's record as one of Darwin's events. Files and the SDK routes share this."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, time
from functools import lru_cache
from typing import Any, NamedTuple

from darwin_site.hashing import sha256
from mutations.observations.events import Event
from mutations.observations.evidence import CLASS_OF_SOURCE
from mutations.observations.fields import MAX_ID, InvalidEvent
from mutations.observations.privacy import MAX_ADDRESS, clean_route, to_name
from mutations.observations.sources.columns import Cells, as_text, key_of
from mutations.observations.sources.dialects import LOG, MIXPANEL, UMAMI, Dialect
from mutations.observations.sources.elements import control_id, stable_id
from mutations.observations.sources.times import Clock

_SIGNALS = ("rage_click", "dead_click", "error_click")
_UMAMI_PERFORMANCE = "5"
_UNIQUE = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-|(?=\d{0,15}[a-z])[a-z0-9]{16}", re.IGNORECASE)
_HOST = re.compile(r"//[^/?#]*|(?:[\w-]+\.)+[a-z]{2,}(?::\d+)?(?=/)|www\.[^/?#]*", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")
_TABLET = re.compile(r"tablet|ipad", re.IGNORECASE)
_MOBILE = re.compile(r"mobile|phone|android|\bios\b", re.IGNORECASE)


class Hit(NamedTuple):
    """An event that has no session yet. Sorted, each visitor's hits are in order of time."""

    visitor: str
    """Blank where the session's id is unique by itself."""
    session: str
    """Blank where the record names none."""
    source: str
    version: str
    version_inferred: bool
    stray: bool
    """It names a person, but no session and no device."""
    event: Event


@dataclass(frozen=True)
class Translator:
    dialect: Dialect
    clock: Clock
    pseudonym: Callable[[str], str]
    version_at: Callable[[int], str]
    default_source: str = "real_user"
    clock_shift_ms: int = 0

    def read(self, cells: Cells) -> Hit | None:
        """None for a tool's housekeeping. A reason for rejection never repeats the record."""
        found = self._pick(cells)
        name = as_text(found.get("event"))[:MAX_ADDRESS]
        kind = self.dialect.kinds.get(key_of(name), "")
        if kind == "skip" or (
            self.dialect.name == UMAMI.name and as_text(found.get("action")) == _UMAMI_PERFORMANCE
        ):
            return None
        if "time" not in found:
            raise InvalidEvent("the row has no time")
        at = self.clock.read(_whole_time(found))
        user, device, session = (
            as_text(found.get(field))[:MAX_ID] for field in ("participant", "visitor", "session")
        )
        session = "" if session == "-1" else session
        if not (user or device or session):
            raise InvalidEvent("the row names no participant and no session")
        event_type, route, control, details = self._what(name, kind, found)
        event = Event(
            0,  # With every sequence equal, time orders the session, whatever arrives later.
            at + self.clock_shift_ms,
            _tie_break(found, event_type, f"{name} {route} {control}")
            + self._identity(cells, found, name, at),
            *(event_type, route, control, "", ""),
            self.pseudonym(user or device) if user or device else "",
            _viewport(as_text(found.get("width"))[:6], as_text(found.get("device"))[:400]),
            details,
        )
        visitor = "" if _UNIQUE.search(session) else device or user
        source = "automated" if found.get("source") == "bot" else str(found.get("source"))
        version = _version(str(found.get("version", ""))[:MAX_ID])
        return Hit(
            visitor and self.pseudonym(visitor),
            session and self.pseudonym(f"session {session}"),
            source if source in CLASS_OF_SOURCE else self.default_source,
            version or self.version_at(event.at),
            not version,
            not (session or device),
            event,
        )

    def time_in(self, cells: Cells) -> Any:
        found = self._pick(cells)
        return _whole_time(found) if "time" in found else None

    def _pick(self, cells: Cells) -> dict[str, Any]:
        found = {}
        for field, keys in self.dialect.columns.items():
            for key in keys:
                if key in cells and cells[key] != []:
                    found[field] = cells[key]
                    break
        return found

    def _what(
        self, name: str, kind: str, found: dict[str, Any]
    ) -> tuple[str, str, str, dict[str, Any]]:
        """The event's type, route, control and details."""
        viewed = (found.get("viewed") or found.get("screen")) if kind == "view" else None
        address = as_text(found.get("route") or viewed)
        if name.startswith(("/", "http://", "https://")):
            name, address = "", address or name
        if not name and not address:
            raise InvalidEvent("the row has no event name and no URL")
        control = self._control(found)
        if address and (kind == "view" or not (name or control)):
            return "page_view", _route(address[:MAX_ADDRESS]), "", {}
        named = to_name(name or "click")
        route = _route(address[:MAX_ADDRESS]) if address else _route_named(named)
        if (kind == "click" or not name) and control and found.get("action", "click") == "click":
            return "element_clicked", route, control, {}
        if kind in _SIGNALS and (address or control):
            return "interaction_signal", route, control, {"signal": kind}
        if kind == "validation_error" and (address or control):
            return kind, route, control, {}
        if kind == "exception":
            return "custom", route, control, {"name": named, "exception": True}
        return "custom", route, control, {"name": named}

    def _control(self, found: dict[str, Any]) -> str:
        target = as_text(found.get("target"))[:MAX_ADDRESS]
        if "target" in self.dialect.mapped:
            return target and to_name(target)
        if self.dialect.name != LOG.name:
            return control_id(found.get("elements")) or stable_id(target)
        if len(target.split()) > 1:  # Page text or a DOM path, for all that anyone can tell.
            return f"element-{self.pseudonym(target)[-6:]}"
        return target and to_name(target)

    def _identity(self, cells: Cells, found: dict[str, Any], name: str, at: int) -> str:
        """Keyed, or a guess at a row's user id could be checked against it."""
        given = as_text(found.get("id"))
        if given and self.dialect.name == MIXPANEL.name:
            content = f"{given} {name} {at} {as_text(found.get('participant'))}"
        elif given and (self.dialect.name != LOG.name or _UNIQUE.search(given[:MAX_ID])):
            content = given
        else:  # A log's short ids may start again in its next file.
            times = (*self.dialect.columns["time"], *self.dialect.columns.get("date", ()))
            rest = sorted(f"{k}={as_text(v) or v}" for k, v in cells.items() if k not in times)
            content = f"{at} {rest}"
        return self.pseudonym(f"event {sha256(content)}")[-22:]


def _whole_time(found: dict[str, Any]) -> Any:
    """A log may keep the date and the time of day in two columns."""
    moment, day = found["time"], found.get("date")
    if day is None or not (isinstance(moment, time) or _TIME_OF_DAY.match(str(moment))):
        return moment
    return f"{day.date() if isinstance(day, datetime) else day} {moment}"


def _tie_break(found: dict[str, Any], event_type: str, what: str) -> str:
    """Events of one instant sort by id. Its start puts them in an order that no key changes."""
    order = as_text(found.get("order"))[-9:]
    rank = {"page_view": 0, "element_clicked": 1}.get(event_type, 2)
    return f"{int(order) % 16**5 if order.isdecimal() else 0:05x}{rank}{_short_hash(what)}"


@lru_cache(maxsize=8_192)
def _short_hash(what: str) -> str:
    return sha256(what)[:4]


@lru_cache(maxsize=8_192)
def _route(address: str) -> str:
    if host := _HOST.match(address):
        address = "/" + address[host.end() :]
    if re.search(r"[/?#@=]", address):
        return clean_route(address)
    return clean_route(_route_named(to_name(address)))  # A screen's name.


def _route_named(name: str) -> str:
    return "/" + name.replace("$", "").strip("/")


@lru_cache(maxsize=1_024)
def _version(text: str) -> str:
    return re.sub(r"[^\w.+:/@-]+", "-", text).strip(".+:/@-")[:80]


@lru_cache(maxsize=1_024)
def _viewport(width: str, device: str) -> str:
    if width.isdecimal() and (pixels := int(width)):
        return "mobile" if pixels < 768 else "tablet" if pixels < 1_024 else "desktop"
    return "tablet" if _TABLET.search(device) else "mobile" if _MOBILE.search(device) else "desktop"
