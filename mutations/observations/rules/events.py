"""The native event: checked, stripped of everything that may not be kept, and made compact.

`OWN_FIELDS` lists what each type of event may carry.
"""

import dataclasses
import re
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import cached_property, lru_cache
from string import hexdigits
from typing import Any, NamedTuple

from darwin_site.lib.hashing import sha256
from mutations.observations.rules.evidence import CLASS_OF_SOURCE
from mutations.observations.rules.exposures import EXPOSED
from mutations.observations.rules.privacy import (
    MAX_ADDRESS,
    MAX_ROUTE,
    clean_name,
    clean_route,
    is_name,
)
from mutations.observations.rules.properties import VALUE, to_amount
from mutations.observations.rules.visits import PropertyReader

MAX_ID = 200
MAX_RELATED = 20
IDENTIFIED = "identified"
"""The type of an event that only says who somebody is, and nothing of what they did."""

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")

_ERROR_TYPE = re.compile(r"(?:[A-Z][A-Za-z]{0,39})?(?:Error|Exception)")
_SCRIPT = re.compile(r"(.*/)([\w.-]{1,70}\.(?:[cm]?[jt]sx?|vue|svelte))", re.ASCII)

Check = Callable[[str, Any], Any]


class InvalidEvent(ValueError):
    """One event cannot be kept. The rest of its batch or file still can."""


def name(field: str, value: Any) -> str:
    if type(value) is not str or len(value) > MAX_ID or not is_name(value):
        raise InvalidEvent(f"{field} must be up to 80 letters, digits and _ $ . : / -")
    return value


def _wording(field: str, value: Any) -> str:
    """Applications build these from their data, unlike the ids of controls and tasks."""
    return clean_name(name(field, value))


def route(field: str, value: Any) -> str:
    if type(value) is not str or not value.startswith(("/", "http://", "https://")):
        raise InvalidEvent(f"{field} must be a path that starts with /")
    return clean_route(value[:MAX_ADDRESS])


def opaque(field: str, value: Any) -> str:
    if type(value) is not str or not 0 < len(value) <= MAX_ID or not value.isprintable():
        raise InvalidEvent(f"{field} must be text of 1 to {MAX_ID} printable characters")
    return value


def one_of(*choices: str) -> Callable[[str, Any], str]:
    def check(field: str, value: Any) -> str:
        if type(value) is not str or value not in choices:
            raise InvalidEvent(f"{field} must be one of: {', '.join(choices)}")
        return value

    return check


def _number(highest: int, decimals: int | None = None) -> Check:
    def check(field: str, value: Any) -> Any:
        if type(value) not in (int, float) or not 0 <= value <= highest:
            raise InvalidEvent(f"{field} must be a number from 0 to {highest}")
        return round(value, decimals)

    return check


def _flag(field: str, value: Any) -> bool:
    if type(value) is not bool:
        raise InvalidEvent(f"{field} must be true or false")
    return value


def _names(field: str, value: Any) -> list[str]:
    if type(value) is not list or len(value) > MAX_RELATED:
        raise InvalidEvent(f"{field} must be a list of up to {MAX_RELATED} names")
    return [name(field, item) for item in value]


def _status(field: str, value: Any) -> int:
    if type(value) is not int or not (value == 0 or 100 <= value <= 999):
        raise InvalidEvent(f"{field} must be an HTTP status, or 0 for no answer")
    return value


def error_type(field: str, value: Any) -> str:
    """Anything can be thrown, so only what reads as the name of a class is kept."""
    if type(value) is not str:
        raise InvalidEvent(f"{field} must be text")
    return value if _ERROR_TYPE.fullmatch(value) else "Error"


def script_file(field: str, value: Any) -> str:
    """As a route, which would lose the name of any bundle that has a hash in it."""
    path = route(field, value)
    script = _SCRIPT.fullmatch(re.split(r"[?#]", value[:MAX_ADDRESS])[0])
    if not script:
        return path
    return f"{clean_route(script[1]).rstrip('/')}/{clean_name(script[2])}"[:MAX_ROUTE]


class Field(NamedTuple):
    key: str
    check: Check
    required: bool = False
    in_properties: bool = True


_count = _number(2**31 - 1)
_scale = _number(100, decimals=2)
_ratio = _number(1, decimals=2)
_signal = one_of(
    "rage_click",
    "dead_click",
    "error_click",
    "false_affordance",
    "unexpected_double_click",
    "element_indecision",
    "cursor_thrashing",
)
_POINTER = Field("pointerType", name)
_DURATION = Field("durationMs", _count, in_properties=False)
_FORM = Field("formId", name)
_REQUEST = (Field("method", one_of(*METHODS)), Field("path", route))
_STATUS = Field("status", _status)
_ERROR = (
    Field("errorType", error_type),
    Field("file", script_file),
    Field("line", _count),
    Field("column", _count),
)

OWN_FIELDS: dict[str, tuple[Field, ...]] = {
    "session_started": (),
    "session_ended": (_DURATION,),
    "page_view": (_STATUS,),
    IDENTIFIED: (),
    EXPOSED: (
        Field("flag", name, required=True),
        Field("variant", name, required=True),
        Field("flagName", name),
        Field("variantName", name),
    ),
    "task_started": (),
    "task_completed": (_DURATION, Field("outcome", one_of("success"), in_properties=False)),
    "task_failed": (
        _DURATION,
        Field("outcome", one_of("failed", "abandoned"), in_properties=False),
    ),
    "route_changed": (Field("fromRoute", route),),
    "browser_navigation": (
        Field("direction", name, required=True),
        Field("fromRoute", route),
        Field("toRoute", route),
    ),
    "element_clicked": (
        _POINTER,
        Field("interactive", _flag),
        Field("disabled", _flag),
        Field("retry", _flag),
        Field("clickCount", _count),
        Field("xRatio", _ratio),
        Field("yRatio", _ratio),
        Field("hoverToClickMs", _count),
    ),
    "interaction_signal": (
        Field("signal", _signal, required=True),
        Field("count", _count),
        Field("windowMs", _count),
        _POINTER,
        Field("relatedTargetIds", _names),
        *_REQUEST,
        _STATUS,
        Field("timedOut", _flag),
        *_ERROR,
    ),
    "hover_ended": (
        Field("durationMs", _count, required=True),
        Field("clicked", _flag, required=True),
        Field("immediateExit", _flag),
        Field("hoverToClickMs", _count),
        _POINTER,
    ),
    "drag_attempted": (
        _POINTER,
        Field("draggable", _flag, required=True),
        Field("distancePx", _count),
    ),
    "touch_cancelled": (_POINTER, Field("durationMs", _count)),
    "viewport_zoom_changed": (
        Field("fromScale", _scale, required=True),
        Field("toScale", _scale, required=True),
    ),
    "data_submitted": (_FORM,),
    "form_edited": (Field("formId", name, required=True), Field("fieldId", name)),
    "form_rejected": (_FORM, Field("fieldIds", _names)),
    "submit_reversed": (_FORM,),
    "request_failed": (*_REQUEST, _STATUS, Field("timedOut", _flag), Field("thirdParty", _flag)),
    "script_error": _ERROR,
    "wait_ended": (
        Field("awaited", one_of("request", "page"), required=True),
        Field("durationMs", _count, required=True),
        *_REQUEST,
    ),
    "page_measured": (
        Field("lcpMs", _count),
        Field("inpMs", _count),
        Field("cls", _number(100, decimals=3)),
        Field("scrollDepth", _ratio),
    ),
    "validation_error": (Field("fieldId", name), Field("errorCode", _wording), _FORM),
    "search_performed": (Field("queryLength", _count), Field("resultCount", _count)),
    "custom": (Field("name", _wording, required=True),),
}


def own_fields(kind: str, raw: dict[str, Any]) -> dict[str, Any]:
    properties = raw.get("properties") or {}
    if type(properties) is not dict:
        raise InvalidEvent("properties must be a JSON object")
    details = {}
    for key, check, required, in_properties in OWN_FIELDS[kind]:
        value = (properties if in_properties else raw).get(key)
        if value is not None:
            details[key] = check(key, value)
        elif required:
            raise InvalidEvent(f"{kind} needs properties.{key}")
    if (framed := raw.get("framed")) is not None and _flag("framed", framed):
        details["framed"] = True
    return details


SCHEMA_VERSION = 1
UNVERSIONED = "unversioned"
STEM_LENGTH = 18
"""How much of a journey's id is shared by the parts of a session that spans versions."""
DAY_MS = 86_400_000
MAX_SEQUENCE = 2**31 - 1
VERSION_RULE = "up to 80 letters, digits and . _ + : / @ -"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_HEX_AS_ZERO = bytes.maketrans(hexdigits.encode(), b"0" * len(hexdigits))
_VERSION = re.compile(r"\w[\w.+:/@-]{0,79}")
_RANDOM_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
TASK_EVENTS = frozenset({"task_started", "task_completed", "task_failed"})
_new = tuple.__new__  # A named tuple's own constructor takes three times as long.
_viewport = one_of("mobile", "tablet", "desktop")
_source = one_of(*CLASS_OF_SOURCE)


class Event(NamedTuple):
    """Tuples compare field by field, so sorting a session's events puts them in order."""

    sequence: int
    at: int
    """Milliseconds since 1970."""
    id: str
    type: str
    route: str
    control: str
    task: str
    attempt: str
    participant: str
    viewport: str
    details: dict[str, Any]
    properties: str = ""
    """As `properties.pack` writes them."""
    value: float | None = None
    """What it is worth."""


Act = tuple[str, str, str, str, dict[str, Any], str, float | None]
"""What somebody did: an event's type, route, control, task, details, properties and value."""


class EventOrigin(NamedTuple):
    """The session that an event belongs to. One that spans two versions is stored in parts."""

    study: str
    source: str
    app_version: str
    journey: str


class Arrival(NamedTuple):
    origin: EventOrigin
    event: Event
    version_inferred: bool


@dataclasses.dataclass(frozen=True)
class EventReader:
    """Reads raw events under one sender's conditions."""

    studies: Collection[str]
    pseudonym: Callable[[str], str]
    version_at: Callable[[int], str]
    """The version of an event that names none."""
    default_source: str = "real_user"
    clock_shift_ms: int = 0
    from_crawler: bool = False
    properties: PropertyReader = dataclasses.field(default_factory=PropertyReader)

    def read(self, raw: Any) -> Arrival:
        """Raise `InvalidEvent`, with a reason that never repeats the sender's text."""
        if type(raw) is not dict:
            raise InvalidEvent("an event must be a JSON object")
        get = raw.get
        kind, page, control, task, details, properties, value = self.act(raw)
        sequence = get("sequence")
        if type(sequence) is float and sequence.is_integer():  # As data frames write it.
            sequence = int(sequence)
        if type(sequence) is not int or not 0 <= sequence <= MAX_SEQUENCE:
            raise InvalidEvent(f"sequence must be a whole number from 0 to {MAX_SEQUENCE}")
        at = parse_time("occurredAt", get("occurredAt")) + self.clock_shift_ms
        version = get("appVersion")
        try:
            origin, participant, viewport = self._known_senders(
                get("studyId"),
                get("source"),
                version or self.version_at(at),
                get("sessionId"),
                get("userId"),
                get("participantId"),
                get("viewport"),
            )
        except TypeError:  # The cache cannot hash a list or an object.
            raise InvalidEvent("an id, source, version or viewport is not text") from None
        event = (
            *(sequence, at, _event_id(get("eventId")), kind, page, control, task),
            *(attempt_id(get("taskAttemptId")), participant, viewport, details, properties, value),
        )
        return _new(Arrival, (origin, _new(Event, event), not version))

    def act(self, raw: dict[str, Any]) -> Act:
        get = raw.get
        if get("schemaVersion") != SCHEMA_VERSION:
            raise InvalidEvent(f"schemaVersion must be the number {SCHEMA_VERSION}")
        kind, control, task = get("eventType"), get("targetId"), get("taskId")
        if type(kind) is not str or kind not in OWN_FIELDS:
            raise InvalidEvent("eventType is missing or not one that Darwin knows")
        if task is None and kind in TASK_EVENTS:
            raise InvalidEvent(f"{kind} needs a taskId")
        details, given = own_fields(kind, raw), get("properties") or {}
        return (
            kind,
            route("route", get("route")),
            "" if control is None else name("targetId", control),
            "" if task is None else name("taskId", task),
            details,
            self.properties.of_native(given, raw["route"]),
            to_amount(given[VALUE]) if VALUE in given else None,
        )

    def browser_of(self, raw: dict[str, Any]) -> str | None:
        """An event keeps only the user's id. This is the browser's, if it gives both."""
        try:
            is_signed_in = raw.get("userId") is not None
            return self._participant(None, raw.get("participantId")) if is_signed_in else None
        except InvalidEvent:
            return None

    def journey_of(self, raw: dict[str, Any]) -> str | None:
        """Of an event that may be invalid in other ways. Only its stem can be relied on."""
        get = raw.get
        try:
            return self._origin(
                get("studyId"), get("source"), UNVERSIONED, get("sessionId")
            ).journey
        except (InvalidEvent, TypeError):
            return None

    @cached_property
    def _known_senders(self) -> Callable[..., tuple[EventOrigin, str, str]]:
        """A session repeats these fields in every event, so they are checked once."""
        return lru_cache(maxsize=8_192, typed=True)(self.sender)

    def sender(
        self,
        study: Any,
        source: Any,
        version: Any,
        session: Any,
        user: Any,
        participant: Any,
        viewport: Any,
    ) -> tuple[EventOrigin, str, str]:
        """The session, participant and viewport."""
        origin = self._origin(study, source, version, session)
        return origin, self._participant(user, participant), _viewport("viewport", viewport)

    def _origin(self, study: Any, source: Any, version: Any, session: Any) -> EventOrigin:
        """The sender's session id is not kept: it may be one that the application trusts."""
        if study not in self.studies:
            raise InvalidEvent(f"studyId must be one of: {', '.join(sorted(self.studies))}")
        source = _source("source", source or self.default_source)
        if self.from_crawler and source == "real_user":
            source = "automated"
        if not is_version(opaque("appVersion", version)):
            raise InvalidEvent(f"appVersion must be {VERSION_RULE}")
        journey = journey_id(f"{study} {source} {opaque('sessionId', session)}", version)
        return EventOrigin(study, source, version, journey)

    def _participant(self, user: Any, given: Any) -> str:
        if user is not None:
            return self.pseudonym(opaque("userId", str(user) if type(user) is int else user))
        participant = opaque("participantId", given)
        return participant if _RANDOM_ID.fullmatch(participant) else self.pseudonym(participant)


def is_version(text: str) -> bool:
    return bool(_VERSION.fullmatch(text))


def journey_id(session: str, version: str) -> str:
    return f"J-{sha256(session)}"[:STEM_LENGTH] + _short_hash(version)[:6]


def to_ms(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def from_ms(milliseconds: int) -> datetime:
    return _EPOCH + milliseconds * _MILLISECOND


@lru_cache(maxsize=1_024)
def date_of(day: int) -> date:
    """Days count from 1970, in UTC."""
    return from_ms(day * DAY_MS).date()


def parse_time(field: str, value: Any) -> int:
    try:
        moment = datetime.fromisoformat(value)
        if 1970 <= moment.year < 2200:
            return (moment - _EPOCH) // _MILLISECOND  # A time with no zone fails here.
    except (TypeError, ValueError):
        pass
    raise InvalidEvent(f"{field} must be an ISO 8601 time with a zone, as in 2026-01-31T09:30:00Z")


def are_uuids(texts: Sequence[str]) -> bool:
    shapes = " ".join([*texts, ""]).encode(errors="replace").translate(_HEX_AS_ZERO)
    return shapes == b"00000000-0000-0000-0000-000000000000 " * len(texts)


def _event_id(value: Any) -> str:
    if type(value) is not str or not are_uuids([value]):
        raise InvalidEvent("eventId must be a UUID")
    return value.lower().replace("-", "")


def attempt_id(value: Any) -> str:
    return "" if value is None else _short_hash(opaque("taskAttemptId", value))


@lru_cache(maxsize=8_192)
def _short_hash(text: str) -> str:
    return sha256(text)[:12]


Place = tuple[str, int]
"""A sheet or a file in an archive (else nothing), and a line of it."""
