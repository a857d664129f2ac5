"""Another tool's record as one of Darwin's events. Files and the SDK routes share this."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, time
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from darwin_site.lib.hashing import sha256
from mutations.observations.rules.events import DAY_MS, IDENTIFIED, MAX_ID, Event, InvalidEvent
from mutations.observations.rules.identities import ALIAS, ANONYMOUS, DEVICE, IDENTIFY, RESET
from mutations.observations.rules.privacy import clean_route, to_name
from mutations.observations.rules.properties import key_of, to_amount
from mutations.observations.sources.rules import reports
from mutations.observations.sources.rules.classes import Classifier
from mutations.observations.sources.rules.columns import Cells, Wanted, as_text, flatten
from mutations.observations.sources.rules.dialects import HTTP_FIELDS, UMAMI, Dialect
from mutations.observations.sources.rules.elements import control_id, stable_id
from mutations.observations.sources.rules.facts import RowProperties
from mutations.observations.sources.rules.hosts import BARE_HOST, host_in
from mutations.observations.sources.rules.misreadings import misreadings
from mutations.observations.sources.rules.reports import Report
from mutations.observations.sources.rules.times import MINUTE_MS, Clock

Found = dict[str, Any]
"""A row's values, by field."""
_Sender = tuple[str, str, str, bool]
"""A hit's participant, visitor and session, and whether it is a stray."""

IDENTITY_LENGTH = 22
"""How much of an event's id, at its end, tells its row from others. The rest only orders it."""

NO_AMOUNT, TWO_WAYS = "no amount", "reads two ways"

_CALLS = ("earlier", "account")
_SIGNALS = ("rage_click", "dead_click", "error_click")
_ONLY_REPORTS = ("vitals", "request", "exposure")
_RANKS = {"page_view": 0, "element_clicked": 1}
_UMAMI_PERFORMANCE = "5"
_UNIQUE = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-|(?=\d{0,15}[a-z])[a-z0-9]{16}", re.IGNORECASE)
_THOUSANDS_OR_DECIMALS = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")
_TABLET = re.compile(r"tablet|ipad", re.IGNORECASE)
_MOBILE = re.compile(r"mobile|phone|phablet|android|\bios\b", re.IGNORECASE)
_NOBODY = frozenset(
    {"$posthog_cookieless", "anonymous", "anonymoususer", "guest", "unknown", "not_authenticated"}
    | {"false", "nan", "-1", "[object object]", "00000000-0000-0000-0000-000000000000"}
)
"""What stands in for an id that is not known. Taken for one, it would make everybody one person."""


class _Meaning(NamedTuple):
    type: str
    route: str
    control: str
    details: dict[str, Any]
    rank: str
    """Its part in the event's id."""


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
    reason: str
    host: str
    has_agent: bool
    """These three are as in `Standing`."""
    grain: int
    """The day or minute, in milliseconds, within which only its order places it. Else 0."""
    is_numbered: bool
    """It has an id or a place in a sequence, so a row that is just like it is a duplicate."""
    is_extra: bool
    """A report that Darwin 0.1.0 made no event for."""
    other_identities: str
    """How its id would end under other readings, as a JSON list."""
    event: Event


@dataclass(frozen=True)
class Translator:
    dialect: Dialect
    clock: Clock
    pseudonym: Callable[[str], str]
    version_at: Callable[[int], str]
    properties: RowProperties
    classifier: Classifier = field(default_factory=Classifier)
    clock_shift_ms: int = 0
    check_time: Callable[[int], None] = lambda at: None
    grain: int = 0
    only: Wanted | None = None
    """Where rows have ids. One that has none is identified by all that it holds."""
    to_utc: Callable[[int, Any], int] | None = None
    """For local times that pass for UTC. It is also given when the row reached the tool."""
    encoding: str = ""
    may_be_stored: bool = False
    """Another reading may have stored the rows, so `other_identities` is needed."""
    oddities: Counter[str] = field(default_factory=Counter)
    _links: set[tuple[str, str, str]] = field(default_factory=set)

    def read(self, record: Any) -> list[Hit]:
        """The row's event and any report beside it, or nothing for a tool's housekeeping.

        A reason for rejection never repeats the record.
        """
        if type(record) is not dict:
            raise InvalidEvent("an event must be a JSON object")
        cells = flatten(record, self.only)
        found = self.dialect.pick(cells)
        name, kind = _name_and_kind(self.dialect, found)
        if kind == "alias":
            self._link_aliases(found)
        if kind in ("skip", "alias") or (
            kind == "traits" and not self.properties.has_listed(cells)
        ):
            return []
        address = _address(name, kind, found)
        event_type, route, control, details, rank = _meaning(
            name, kind, address, self._control(found), found.get("action", "click") == "click"
        )
        viewed = route if event_type == "page_view" else ""
        report = reports.report_in(record, found, name, kind, address, viewed)
        if kind in _ONLY_REPORTS and not (report and report.replaces):
            return []
        at = self._time(found)
        participant, visitor, session, is_stray = self._sender(found, at)
        given_id = self._given_id(found, name, at)
        cells = flatten(record) if self.only and not given_id else cells
        worth = found.get("value")
        if report and report.replaces:  # The id stays what it was before such rows were read.
            event_type, details = report.type, report.details
            if event_type == "page_measured":
                route, worth = _route(report.page or address), None
        event = Event(
            0,  # With every sequence equal, time orders the session, whatever arrives later.
            at + self.clock_shift_ms,
            _place(found) + rank + self._identity(cells, given_id, at),
            event_type,
            route,
            control,
            "",
            "",
            participant,
            _viewport(found.get("width", ""), found.get("device", ""), found.get("user_agent", "")),
            details,
            self.properties.read(cells, found, address, event_type == "page_view"),
            None if worth is None else self._worth(worth),
        )
        source, reason, host, has_agent = self.classifier.of_row(
            found, address, self.dialect.is_log
        )
        version = _version(str(found["version"])[:MAX_ID]) if "version" in found else ""
        hit = Hit(
            visitor,
            session,
            source,
            version or self.version_at(event.at),
            not version,
            is_stray,
            reason,
            host,
            has_agent,
            self.grain,
            bool(given_id) or "order" in found,
            kind in _ONLY_REPORTS,
            self._other_identities(record, cells, found, at) if self.may_be_stored else "[]",
            event,
        )
        return [hit, self._beside(hit, report)] if report and not report.replaces else [hit]

    def take_links(self) -> Iterator[tuple[str, str, str]]:
        """The ties between ids that the rows have shown since this was last asked."""
        while self._links:
            kind, owner, other = self._links.pop()
            if owner and other and owner != other:
                yield kind, self.pseudonym(owner), self.pseudonym(other)

    def _time(self, found: Found) -> int:
        if "time" not in found:
            raise InvalidEvent("the row has no time")
        at = self.clock.read(whole_time(found))
        if self.to_utc:
            at = self.to_utc(at, found.get("received"))
        self.check_time(at + self.clock_shift_ms)
        return at

    def _sender(self, found: Found, at: int) -> _Sender:
        get = found.get
        ids = get("participant", ""), get("visitor", ""), get("session", "")
        calls = (
            None if found.keys().isdisjoint(_CALLS) else (get("account", ""), get("earlier", ""))
        )
        sender = self._known_senders(*ids, get("signed_in", ""), calls)
        return sender if any(sender[:3]) else self._known_senders("", _nameless(found, at), "")

    @cached_property
    def _known_senders(self) -> Callable[..., _Sender]:
        """A visit repeats its ids in every row, so they are hashed and linked once."""
        return lru_cache(maxsize=8_192)(self._new_sender)

    def _new_sender(
        self,
        user: str,
        device: str,
        session: str,
        signed_in: str = "",
        calls: tuple[str, str] | None = None,
    ) -> _Sender:
        user, device, session = _id(user), _id(device), _id(session)
        is_unique = bool(_UNIQUE.search(session))
        if user and (device or is_unique or calls):
            self._link(user, device or (f"session {session}" if is_unique else ""), signed_in)
        if user and calls:
            account, earlier = _id(calls[0]) or user, _id(calls[1])
            self._links.update([(IDENTIFY, account, user), (IDENTIFY, account, earlier)])
        visitor = "" if is_unique else device or user
        return (
            self.pseudonym(user or device) if user or device else "",
            visitor and self.pseudonym(visitor),
            session and self.pseudonym(f"session {session}"),
            not (session or device),
        )

    def _link(self, user: str, browser: str, signed_in: str) -> None:
        if user.startswith("$device:"):
            self._links.add((ANONYMOUS, browser, user))
        elif signed_in.lower() == "false":
            # PostHog's visitor goes by the browser's own id until `reset()`, which keeps that id.
            self._links.add((RESET, browser, user))
        else:
            self._links.add((DEVICE, user, browser))

    def _link_aliases(self, found: Found) -> None:
        """Segment names the id that is replaced, and the other tools the new one."""
        alias, user = found.get("alias"), found.get("participant")
        if "previous" in found:
            alias, user = user, found["previous"]
        elif type(alias) is list:
            alias, user = alias[0], alias[-1]
        self._links.add((ALIAS, _id(as_text(alias)), _id(as_text(user))))

    def _beside(self, hit: Hit, report: Report) -> Hit:
        """It sorts after its row's own event."""
        own = hit.event.id
        id_ = f"{own[:5]}3{own[6:-IDENTITY_LENGTH]}{self.pseudonym(own)[-IDENTITY_LENGTH:]}"
        event = hit.event._replace(id=id_, type=report.type, details=report.details, value=None)
        return hit._replace(is_extra=True, other_identities="[]", event=event)

    def _worth(self, given: Any) -> float | None:
        if (amount := to_amount(given)) is None:
            self.oddities[NO_AMOUNT] += 1
        elif type(given) is str and _THOUSANDS_OR_DECIMALS.fullmatch(given):
            self.oddities[TWO_WAYS] += 1
        return amount

    def _control(self, found: Found) -> str:
        target = found.get("target", "")
        if not target and "elements" not in found:
            return ""
        if "target" in self.dialect.mapped:
            return target and to_name(target)
        if not self.dialect.is_log or "elements" in found:
            return control_id(found.get("elements", "")) or stable_id(target)
        if len(target.split()) > 1:  # Page text or a DOM path, for all that anyone can tell.
            return f"element-{self.pseudonym(target)[-6:]}"
        return target and to_name(target)

    def _given_id(self, found: Found, name: str, at: int) -> str:
        given = as_text(found.get("id"))
        match self.dialect.identity:
            case "insert id":
                return given and f"{given} {name} {at} {found.get('participant', '')}"
            case "position":
                return f"{found.get('session')} {found.get('order')} {name} {at}"
            case "random id" if not _UNIQUE.search(given[:MAX_ID]):
                return ""  # A log's short ids may start again in its next file.
        return given

    def _identity(self, cells: Cells, given_id: str, at: int) -> str:
        """Keyed, or a guess at a row's user id could be checked against it."""
        if not (content := given_id):
            times = self.dialect.time_keys
            rest = sorted([f"{k}={as_text(v) or v}" for k, v in cells.items() if k not in times])
            content = f"{at} {rest}"
        return self.pseudonym(f"event {sha256(content)}")[-IDENTITY_LENGTH:]

    def _other_identities(self, record: Any, cells: Cells, found: Found, at: int) -> str:
        times = {at}
        if self.clock.zone or self.to_utc:
            with suppress(InvalidEvent):
                times.add(replace(self.clock, zone=None).read(whole_time(found)))
        readings = [(cells, found, moment) for moment in times - {at}]
        for misread in map(flatten, misreadings(record, self.encoding, self.dialect.time_keys)):
            readings += [(misread, self.dialect.pick(misread), moment) for moment in times]
        return json.dumps(
            [self._identity(c, self._given_id(f, _name(f), t), t) for c, f, t in readings]
        )


def fields_used(dialect: Dialect, cells: Cells) -> list[tuple[str, str]]:
    """Each field that this row's reading rests on, and the key of its column."""
    keys, found = dict(dialect.keys_in(cells)), dialect.pick(cells)
    name, kind = _name_and_kind(dialect, found)
    is_named = any(_id(found.get(one, "")) for one in ("participant", "visitor", "session"))
    idle = {
        **dict.fromkeys(HTTP_FIELDS, not reports.is_answer(found)),
        "address": is_named,
        "zone_offset": is_named,
        "alias": kind != "alias",
        "previous": kind != "alias",
        "library": "suspect" not in found,
        "viewed": kind != "view" or "route" in found,
        "screen": kind != "view" or "route" in found or "viewed" in found,
        "date": whole_time(found) is found.get("time"),
        "url": not host_in(found.get("url", "")),
        "id": dialect.is_log and not _UNIQUE.search(as_text(found.get("id"))[:MAX_ID]),
    }
    used = [(one, key) for one, key in keys.items() if not idle.get(one)]
    if report := reports.report_in(cells, found, name, kind, _address(name, kind, found)):
        used += [("report", key) for key in reports.keys_read(cells, report)]
    return used


def whole_time(found: Found) -> Any:
    """A log may keep the date and the time of day in two columns."""
    moment, day = found.get("time"), found.get("date")
    if day is None or not (isinstance(moment, time) or _TIME_OF_DAY.match(str(moment))):
        return moment
    return f"{day.date() if isinstance(day, datetime) else day} {moment}"


def _name(found: Found) -> str:
    """Process mining logs an activity's start apart from its end, which must not count twice."""
    name = found.get("event", "")
    step = found.get("transition", "")[:40].lower()
    return f"{name} {step}" if name and step not in ("", "complete") else name


def _name_and_kind(dialect: Dialect, found: Found) -> tuple[str, str]:
    name = _name(found) or dialect.call
    if dialect.name == UMAMI.name and found.get("action") == _UMAMI_PERFORMANCE:
        return name, "vitals"
    return name, dialect.kinds.get(key_of(name), "")


@lru_cache(maxsize=8_192)
def _meaning(name: str, kind: str, address: str, control: str, is_click: bool) -> _Meaning:
    """Events of one instant sort by id. Its rank puts them in an order that no key changes."""
    event_type, route, control, details = _what(name, kind, address, control, is_click)
    rank = f"{_RANKS.get(event_type, 2)}{sha256(f'{name} {route} {control}')[:4]}"
    return _Meaning(event_type, route, control, details, rank)


def _what(
    name: str, kind: str, address: str, control: str, is_click: bool
) -> tuple[str, str, str, dict[str, Any]]:
    if kind == "traits":
        return IDENTIFIED, _route(address or "/"), "", {}
    name = "" if _is_address(name) else name
    if not name and not address:
        raise InvalidEvent("the row has no event name and no URL")
    if address and (kind == "view" or not (name or control)):
        return "page_view", _route(address), "", {}
    named = to_name(name or "click")
    route = _route(address) if address else _route_named(named)
    if (kind == "click" or not name) and control and is_click:
        return "element_clicked", route, control, {}
    if kind in _SIGNALS and (address or control):
        return "interaction_signal", route, control, {"signal": kind}
    if kind == "validation_error" and (address or control):
        return kind, route, control, {}
    if kind == "exception":
        return "custom", route, control, {"name": named, "exception": True}
    return "custom", route, control, {"name": named}


def _is_address(name: str) -> bool:
    return name.startswith(("/", "http://", "https://"))


def _address(name: str, kind: str, found: Found) -> str:
    viewed = (found.get("viewed") or found.get("screen")) if kind == "view" else None
    return found.get("route") or viewed or (name if _is_address(name) else "")


def _id(text: str) -> str:
    return "" if text.lower() in _NOBODY else text[:MAX_ID]


def _nameless(found: Found, at: int) -> str:
    """A device's id, for a row whose own ids stand for nobody."""
    if not found.keys() & {"participant", "visitor"}:
        raise InvalidEvent("the row names no participant and no session")
    if "address" not in found:
        raise InvalidEvent("the row's id stands for nobody, and it has no session or IP address")
    # As PostHog does without cookies: one browser at one address is one visitor for its day.
    behind = found.get("zone_offset")
    day = (at - (behind if type(behind) is int else 0) * MINUTE_MS) // DAY_MS
    return sha256(f"{day} {found['address']} {found.get('user_agent')}")


def _place(found: Found) -> str:
    """In a sequence, with which an id starts."""
    order = found.get("order", "")[-9:]
    return f"{int(order) % 16**5:05x}" if order.isdecimal() else "00000"


@lru_cache(maxsize=8_192)
def _route(address: str) -> str:
    if host := BARE_HOST.match(address):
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
def _viewport(width: str, device: str, agent: str) -> str:
    if width[:6].isdecimal() and (pixels := int(width[:6])):
        return "mobile" if pixels < 768 else "tablet" if pixels < 1_024 else "desktop"
    device = device if device.lower() in ("desktop", "computer") else f"{device} {agent}"
    return "tablet" if _TABLET.search(device) else "mobile" if _MOBILE.search(device) else "desktop"
