"""Where each analytics tool keeps what Darwin needs, and what it calls each kind of event.

Columns are written as their keys, the likeliest first.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain

from darwin_site.errors import Refusal
from mutations.observations.sources.columns import key_of
from mutations.observations.sources.formats.text import NotEvents

FIELDS = ("participant", "session", "event", "time", "route", "target", "version")
"""Those that a person can map to a column."""
_STANDS_IN_FOR = {"visitor": "participant", "viewed": "route"}


@dataclass(frozen=True)
class Dialect:
    name: str
    columns: Mapping[str, tuple[str, ...]]
    kinds: Mapping[str, str] = field(default_factory=dict)
    """By the key of an event's name: view, click, exception, skip, or one of Darwin's signals."""
    always_utc: bool = False
    mapped: frozenset[str] = frozenset()

    def with_mapping(self, mapping: Mapping[str, str]) -> "Dialect":
        """A blank column switches its field off."""
        chosen = {name: (key_of(column),) if column else () for name, column in mapping.items()}
        taken = set(chain.from_iterable(chosen.values()))
        rest = {
            name: tuple(key for key in keys if key not in taken or name == "id")
            for name, keys in self.columns.items()
            if _STANDS_IN_FOR.get(name) not in mapping
        }
        return replace(self, columns=rest | chosen, mapped=frozenset(mapping))

    def column_for(self, name: str, present: Collection[str]) -> str:
        return next((key for key in self.columns.get(name, ()) if key in present), "")


def _columns(within: str = "", **names: str) -> dict[str, tuple[str, ...]]:
    """A name that starts with a dot is looked for inside `within`, and then at the top."""
    return {
        field: tuple(
            key_of(prefix + column)
            for column in columns.split()
            for prefix in ((within, "") if column.startswith(".") else ("",))
        )
        for field, columns in names.items()
    }


def _kinds(**names: str) -> dict[str, str]:
    return {key_of(name): kind for kind, some in names.items() for name in some.split()}


POSTHOG = Dialect(
    "PostHog",
    _columns(
        "properties",
        participant=".distinct_id .$distinct_id",
        visitor=".$device_id",
        session=".$session_id session_id",
        event="event",
        time="timestamp",
        id="uuid id .$insert_id",
        route=".$current_url .$pathname .$screen_name",
        version=".$app_version .app_version",
        width=".$viewport_width .$screen_width",
        device=".$device_type",
        elements="elements_chain .$elements_chain .$elements elements",
        action=".$event_type",
        source=".$browser_type",
    ),
    _kinds(
        view="$pageview $screen",
        click="$autocapture",
        rage_click="$rageclick",
        dead_click="$dead_click",
        exception="$exception",
        skip="$snapshot $$heatmap $web_vitals $performance_event $feature_flag_called $set "
        "$groupidentify $create_alias $merge_dangerously $$client_ingestion_warning",
    ),
)
SEGMENT = Dialect(
    "Segment",
    _columns(
        participant="userId",
        visitor="anonymousId",
        session="context.sessionId",
        event="event type",
        time="timestamp originalTimestamp receivedAt",
        id="messageId id",
        route="context.page.url context.page.path",
        viewed="properties.url properties.path url path",  # In a track call, these may be anything.
        screen="name",
        version="context.app.version",
        width="context.screen.width",
        device="context.userAgent context.device.type",
    ),
    _kinds(view="page screen", skip="group alias"),
)
AMPLITUDE = Dialect(
    "Amplitude",
    _columns(
        "event_properties",
        participant="user_id",
        visitor="device_id amplitude_id",
        session="session_id",
        event="event_type",
        time="event_time client_event_time time",
        id="$insert_id insert_id uuid",
        route=".[Amplitude]PageLocation .[Amplitude]PageURL .[Amplitude]PagePath .page_location "
        ".page_url .page_path .[Amplitude]ScreenName",
        target=".[Amplitude]ElementID",
        version="version_name app_version",
        width=".[Amplitude]ViewportWidth",
        device="device_type device_family platform",
        elements=".[Amplitude]ElementHierarchy",
        order="event_id",
    ),
    _kinds(
        view="[Amplitude]PageViewed [Amplitude]ScreenViewed PageView",
        click="[Amplitude]ElementClicked",
        rage_click="[Amplitude]RageClick",
        dead_click="[Amplitude]DeadClick",
        error_click="[Amplitude]ErrorClick",
        skip="session_start session_end $identify $groupidentify [Amplitude]WebVitals "
        "[Amplitude]NetworkRequest [Amplitude]ReplayCaptured",
    ),
    always_utc=True,
)
MIXPANEL = Dialect(
    "Mixpanel",
    _columns(
        "properties",
        participant=".distinct_id .$distinct_id .$user_id",
        visitor=".$device_id",
        event="event event_name",
        time=".time",
        id=".$insert_id",
        route=".$current_url .current_url_path",
        target=".$el_id .$el_attr__id",
        version=".$app_version_string .$app_version",
        width=".$viewportWidth .$screen_width",
        device=".$device .$os",
        elements=".$elements",
    ),
    _kinds(
        view="$mp_web_page_view",
        click="$mp_click",
        rage_click="$mp_rage_click",
        dead_click="$mp_dead_click",
        skip="$mp_session_record $create_alias $merge $session_start $session_end",
    ),
)
GA4 = Dialect(
    "GA4",
    _columns(
        "event_params",
        participant="user_id",
        visitor="user_pseudo_id",
        session=".ga_session_id",
        event="event_name",
        time="event_timestamp",
        route=".page_location .firebase_screen",
        version="app_info.version",
        device="device.category",
        order="batch_event_index",
    ),
    _kinds(view="page_view screen_view", exception="exception app_exception"),
)
UMAMI = Dialect(
    "Umami",
    _columns(
        participant="distinct_id",
        visitor="session_id",
        session="visit_id",
        event="event_name",
        time="created_at",
        id="event_id",
        route="url_path",
        device="device",
        action="event_type",
    ),
    always_utc=True,
)
LOG = Dialect(
    "Event log",
    _columns(
        "properties",
        participant="participant_id participant user_id distinct_id user uid customer_id customer "
        "person_id member_id username actor_id actor account_id user_email email",
        visitor="anonymous_id visitor_id visitor user_pseudo_id client_id device_id cookie_id "
        "full_visitor_id",
        session=".session_id session user_session visit_id visit session_key session_uuid sid "
        "ga_session_id session_number case_id",
        event="event_name event event_type event_action action action_name action_type activity "
        "activity_name activity_type interaction_type behavior_type name type",
        time="occurred_at timestamp event_timestamp event_time event_datetime datetime time ts "
        "timestamp_utc time_utc event_time_utc timestamp_ms time_ms ts_ms event_ts unix_time epoch "
        "client_timestamp event_at created_at created logged_at received_at when event_date date",
        date="event_date date day",
        id="event_id uuid message_id insert_id event_uuid id",
        route="route .url .page_url .page_path .path .pathname url_path current_url page_location "
        "uri request_path .page page_name screen screen_name",
        target="target_id target element_id element control_id control button_id",
        version=".app_version version version_name release build",
        width="viewport_width screen_width",
        device="viewport device_type device_category device platform user_agent",
        order="sequence seq event_index event_number hit_number",
        source="source",
    ),
    _kinds(
        view="page_view $pageview page_viewed page view_page viewed_page screen_view page_load",
        click="click clicked tap element_clicked element_click button_click button_clicked",
        rage_click="rage_click",
        dead_click="dead_click",
        error_click="error_click",
        validation_error="validation_error form_error",
        exception="exception js_error",
    ),
)
_LIKELIEST = 4
_ALL = (POSTHOG, SEGMENT, AMPLITUDE, MIXPANEL, GA4, UMAMI, LOG)
_TOTALS = frozenset(
    {"visitors", "views", "pageviews", "visits", "bounces", "eventcount", "totalusers"}
    | {"users", "sessions", "activeusers", "uniquevisitors"}
)
KNOWN_COLUMNS = _TOTALS.union(*(keys for one in _ALL for keys in one.columns.values()))


def recognise(names: Collection[str], mapping: Mapping[str, str]) -> Dialect:
    """The dialect of a file with these columns. `NotEvents` says what it lacks."""
    present = {key_of(name) for name in names}
    for name, column in mapping.items():
        if column and key_of(column) not in present:
            raise NotEvents(
                "unknown_column", f"The column given for {name} is not in the file.", tuple(names)
            )
    dialect = guess(present).with_mapping(mapping)
    lacking = [
        needed[0]
        for needed in (("time",), ("participant", "visitor", "session"), ("event", "route"))
        if not any(dialect.column_for(name, present) for name in needed)
    ]
    if "datakey" in present and "websiteid" in present:
        raise NotEvents("not_events", "This holds Umami's properties. Import website_event.csv.")
    if lacking and (present & _TOTALS or present == {"x", "y"}):
        raise NotEvents(
            "aggregated_export",
            "This file holds totals, not events. Export the raw events: website_event.csv from "
            "Umami, or the BigQuery export from GA4.",
            tuple(names),
        )
    if lacking:
        raise NotEvents(
            "missing_columns",
            f"Found no column for {' or '.join(lacking)}. Name it with --map {lacking[0]}=COLUMN.",
            tuple(names),
        )
    return dialect


def guess(present: Collection[str]) -> Dialect:
    def has(dialect: Dialect, *names: str) -> bool:
        return all(dialect.column_for(name, present) for name in names)

    def any_of(*keys: str) -> bool:
        return any(key in present for key in keys)

    marked = any(key.startswith(("$", "properties$")) for key in present)
    if has(GA4, "visitor", "event", "time"):
        return GA4
    if has(UMAMI, "visitor", "time", "route") and any_of("websiteid", "visitid"):
        return UMAMI
    if has(AMPLITUDE, "event", "time") and (
        any_of("amplitudeid", "$insertid", "serveruploadtime")
        or any(key.startswith("eventpropertiesamplitude") for key in present)
        or (has(AMPLITUDE, "visitor") and any_of("uuid", "versionname") and any_of("eventtime"))
    ):
        return AMPLITUDE
    if has(POSTHOG, "participant", "event", "time") and (marked or any_of("uuid", "elementschain")):
        return POSTHOG
    if has(MIXPANEL, "participant", "event", "time") and (marked or any_of("propertiestime")):
        return MIXPANEL
    called = any_of("contextlibraryname") or (any_of("type") and any_of("messageid", "anonymousid"))
    if has(SEGMENT, "event", "time") and called and not any_of("sessionid"):
        return SEGMENT
    # Nothing less likely than what the file has: beside "event", "name" may be a person's.
    columns = dict(LOG.columns)
    for name in ("event", "time", "participant"):
        keys = columns[name]
        found = LOG.column_for(name, present) or keys[_LIKELIEST]
        columns[name] = keys[: keys.index(found) + 1]
    return replace(LOG, columns=columns)


def parse_mapping(pairs: Collection[str]) -> dict[str, str]:
    mapping = {}
    for pair in pairs:
        name, equals, column = pair.partition("=")
        if not equals or name.strip().lower() not in FIELDS:
            raise Refusal(
                "invalid_mapping", f"Write --map FIELD=COLUMN, with one of: {', '.join(FIELDS)}."
            )
        mapping[name.strip().lower()] = column.strip()
    return mapping
