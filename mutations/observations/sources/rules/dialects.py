"""Where each analytics tool keeps what Darwin needs, and what it calls each kind of event.

Columns are written as their keys, the likeliest first.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, Literal

from darwin_site.errors import Refusal
from mutations.observations.rules.privacy import MAX_ADDRESS
from mutations.observations.rules.properties import key_of
from mutations.observations.sources.event_files import NotEvents
from mutations.observations.sources.rules.columns import Cells, as_text

FIELDS = (
    "participant",
    "visitor",
    "session",
    "event",
    "time",
    "route",
    "target",
    "version",
    "host",
    "user_agent",
    "value",
    "status",
    "duration",
)
"""Those that a person can map to a column."""
HTTP_FIELDS = frozenset({"status", "method", "duration", "seconds", "elapsed"})
"""How a server answered. All but `seconds` count time in milliseconds."""
HOLD_PROPERTIES = ("properties", "eventproperties", "eventparams")
_STANDS_IN_FOR = {"visitor": "participant", "viewed": "route"}
_STANDS_IN_FOR |= {"seconds": "duration", "elapsed": "duration"}
_NOT_TEXT = frozenset(
    {"time", "date", "zone_offset", "version", "elements", "alias", "id", "value"}
)
_FOR_DOLLAR = ("", "mp", "mpreserved")
"""What a warehouse makes of the $ in a column's name."""

Columns = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Dialect:
    """An event's id is made from its time, name, route and control, and from `id` and `order`.

    So whatever changes those for a file that is read rightly doubles it on its next import.
    """

    name: str
    columns: Columns
    kinds: Mapping[str, str] = field(default_factory=dict)
    """By the key of an event's name: view, click, alias, traits, skip, a signal, or a topic of
    `reports`. A row of vitals, a request or an exposure is skipped unless it reports something."""
    always_utc: bool = False
    identity: Literal["id", "random id", "insert id", "position"] = "id"
    """What tells one row from another. Without it, that is the row's content."""
    spare: Columns = field(default_factory=dict)
    """For a table that fills none of `columns` for a field."""
    call: str = ""
    """The event's name, in a table that holds only one kind and so has no column for it."""
    mapped: frozenset[str] = frozenset()

    @property
    def is_log(self) -> bool:
        """Somebody chose its columns, so less is known about what they hold."""
        return self.identity == "random id"

    def with_mapping(self, mapping: Mapping[str, str]) -> "Dialect":
        """A blank column switches its field off."""
        chosen: dict[str, tuple[str, ...]] = {
            name: (key_of(column),) if column else () for name, column in mapping.items()
        }
        if mapping.get("value"):
            chosen["value"] = value_keys(mapping["value"])
        taken = {key for name, keys in chosen.items() if name != "value" for key in keys}
        rest = {
            name: tuple(key for key in keys if key not in taken or name == "id")
            for name, keys in self.columns.items()
            if _STANDS_IN_FOR.get(name) not in mapping
        }
        call = "" if "event" in mapping else self.call
        return replace(self, columns=rest | chosen, call=call, mapped=frozenset(mapping))

    def column_for(self, name: str, present: Collection[str]) -> str:
        return next((key for key in self.columns.get(name, ()) if key in present), "")

    def pick(self, cells: Cells) -> dict[str, Any]:
        """The value of each field that the row has. Most come as text."""
        found = {}
        for name, key in self.keys_in(cells):
            value = cells[key]
            if name in _NOT_TEXT:
                found[name] = value
            elif type(value) is str and ".0" not in value:  # as most are, which need no call
                found[name] = value[:MAX_ADDRESS]
            else:
                found[name] = as_text(value)[:MAX_ADDRESS]
        return found

    def keys_in(self, cells: Cells) -> list[tuple[str, str]]:
        if list in map(type, cells.values()):
            cells = {key: value for key, value in cells.items() if value != []}
        return self._likeliest(tuple(filter(self.keys.__contains__, cells)))

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(chain.from_iterable(self.columns.values()))

    @cached_property
    def time_keys(self) -> frozenset[str]:
        return frozenset((*self.columns["time"], *self.columns.get("date", ())))

    @cached_property
    def _likeliest(self) -> Callable[[tuple[str, ...]], list[tuple[str, str]]]:
        @lru_cache(maxsize=1_024)  # A file's rows come in few shapes.
        def likeliest(present: tuple[str, ...]) -> list[tuple[str, str]]:
            return [(name, key) for name in self.columns if (key := self.column_for(name, present))]

        return likeliest


def value_keys(column: str) -> tuple[str, ...]:
    """People name a property without the object that holds it."""
    return tuple(holder + key_of(column) for holder in ("", *HOLD_PROPERTIES))


def columns_named(within: str = "", **names: str) -> dict[str, tuple[str, ...]]:
    """A name that starts with a dot is looked for inside `within`, and then at the top."""
    return {
        field: tuple(
            key_of(prefix + column)
            for column in columns.split()
            for prefix in ((within, "") if column.startswith(".") else ("",))
        )
        for field, columns in names.items()
    }


def anywhere(**names: str) -> dict[str, tuple[str, ...]]:
    """At the top, or among the properties of any tool."""
    return {
        field: tuple(key for column in columns.split() for key in value_keys(column))
        for field, columns in names.items()
    }


def _kinds(**names: str) -> dict[str, str]:
    return {key_of(name): kind for kind, some in names.items() for name in some.split()}


def joined(*some: Columns) -> dict[str, tuple[str, ...]]:
    return {
        name: tuple(dict.fromkeys(chain.from_iterable(one.get(name, ()) for one in some)))
        for name in chain.from_iterable(some)
    }


_ORDINARY = columns_named(
    "properties",
    route=".page_location .page_url .page_path",
    host="page_hostname page_host url_host hostname host",
    user_agent=".user_agent .$user_agent .$raw_user_agent raw_user_agent ua http_user_agent "
    "user_agent_string ua_string browser_user_agent client_user_agent context.user_agent "
    "device.user_agent event_params.user_agent event_properties.user_agent cs(User-Agent) "
    "headers.user-agent request.headers.user-agent req.headers.user-agent http.user_agent "
    "user_agent.original",
    bot=".is_bot bot .is_crawler .is_robot is_spider bot_flag",
    address=".$ip ip ip_address client_ip remote_addr context.ip",
    value=".revenue .$revenue .value event_value",
) | anywhere(
    status="[Amplitude]StatusCode status_code http_status http_status_code response_status "
    "response_status_code response_code http.response.status_code res.status_code sc-status status",
    method="[Amplitude]RequestMethod http_method request_method http.request.method req.method "
    "cs-method method",
    duration="response_time_ms latency_ms load_time_ms page_load_time_ms page_load_ms",
    seconds="request_time",
    elapsed="duration_ms elapsed_ms time_taken_ms",
)
"""These mean the same beside any tool's own."""
LOG = Dialect(
    "Event log",
    joined(
        columns_named(
            "properties",
            participant="participant_id participant user_id distinct_id user uid customer_id "
            "customer person_id member_id username actor_id actor account_id user_email email",
            visitor="anonymous_id visitor_id visitor user_pseudo_id client_id device_id cookie_id "
            "full_visitor_id idvisitor",
            session=".session_id session user_session visit_id visit session_key session_uuid sid "
            "ga_session_id session_number case_id case:concept:name case_key idvisit case",
            event="event_name event event_type event_action action action_name action_type "
            "activity activity_name activity_type interaction_type behavior_type concept:name "
            "event_concept:name activity_en name type activity_id",
            time="occurred_at timestamp event_timestamp event_time event_datetime datetime time "
            "ts timestamp_utc time_utc event_time_utc timestamp_ms time_ms ts_ms event_ts "
            "unix_time epoch client_timestamp event_at created_at created logged_at received_at "
            "when time:timestamp event_time:timestamp complete_timestamp complete_time "
            "end_timestamp start_timestamp start_time server_time event_date date",
            date="event_date date day",
            id="event_id uuid message_id insert_id event_uuid id",
            route="route .url .page_url .page_path .path .pathname url_path current_url "
            "page_location uri request_path .page page_name screen screen_name",
            target="target_id target element_id element control_id control button_id",
            version=".app_version version version_name release build",
            width="viewport_width screen_width",
            device="viewport device_type device_category device platform user_agent",
            order="sequence seq event_index event_number hit_number",
            source="source",
            url="page_url page_location current_url url",
            browser="browser browser_name",
            transition="lifecycle:transition event_lifecycle:transition",
        ),
        _ORDINARY,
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
    identity="random id",
)


def _tool(
    name: str,
    own: Columns,
    kinds: Mapping[str, str],
    *,
    unlike: str = "",
    also: Columns | None = None,
    **traits: Any,
) -> Dialect:
    """Its spare columns are a warehouse's names for its own, `also`, and then any log's.

    `unlike` names those of a log that mean something else here.
    """
    taken = {*chain.from_iterable(own.values()), *map(key_of, unlike.split())}

    def untaken(columns: Columns) -> Columns:
        return {name: tuple(k for k in keys if k not in taken) for name, keys in columns.items()}

    renamed = {
        name: tuple(key.replace("$", mark) for key in keys if "$" in key for mark in _FOR_DOLLAR)
        for name, keys in own.items()
    }
    spare = joined(untaken(renamed), also or {}, untaken(LOG.columns))
    spare = {
        name: keys for name, keys in spare.items() if name not in ("id", "order", "date", "url")
    }
    return Dialect(
        name, joined(own, untaken(_ORDINARY), {"url": own["route"]}), kinds, spare=spare, **traits
    )


POSTHOG = _tool(
    "PostHog",
    columns_named(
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
        host=".$host",
        user_agent=".$raw_user_agent .$useragent",
        suspect=".$virt_is_bot",
        library=".$lib",
        browser=".$browser",
        zone_offset=".$timezone_offset",
        signed_in=".$is_identified",
        earlier=".$anon_distinct_id",
        alias=".alias",
    ),
    _kinds(
        view="$pageview $screen",
        click="$autocapture",
        rage_click="$rageclick",
        dead_click="$dead_click",
        exception="$exception",
        vitals="$web_vitals",
        exposure="$feature_flag_called",
        skip="$snapshot $$heatmap $performance_event $groupidentify $$client_ingestion_warning",
        traits="$set",
        alias="$create_alias $merge_dangerously",
    ),
    unlike="properties.url properties.path properties.page",
)
SEGMENT = _tool(
    "Segment",
    columns_named(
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
        user_agent="context.userAgent",
        previous="previousId",
        value="properties.revenue revenue properties.total properties.value",
    ),
    _kinds(view="page screen", skip="group", alias="alias"),
    # A warehouse makes a column of each property, whatever it means.
    unlike="version properties.page target target_id element element_id control control_id "
    "button_id source",
)
AMPLITUDE = _tool(
    "Amplitude",
    columns_named(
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
        host=".[Amplitude]PageDomain .page_domain",
        browser="os_name",
        value=".$revenue .revenue .value",
    ),
    _kinds(
        view="[Amplitude]PageViewed [Amplitude]ScreenViewed PageView",
        click="[Amplitude]ElementClicked",
        rage_click="[Amplitude]RageClick",
        dead_click="[Amplitude]DeadClick",
        error_click="[Amplitude]ErrorClick",
        vitals="[Amplitude]WebVitals",
        request="[Amplitude]NetworkRequest",
        skip="session_start session_end $groupidentify [Amplitude]ReplayCaptured",
        traits="$identify",
    ),
    also=columns_named(
        route="e_amplitude_page_location e_amplitude_page_url e_amplitude_page_path "
        "event_properties.url event_properties.path event_properties.page"
    ),
    always_utc=True,
)
MIXPANEL = _tool(
    "Mixpanel",
    columns_named(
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
        host=".current_domain",
        browser=".$browser",
        received=".$mp_api_timestamp_ms .mp_api_timestamp_ms .mp_processing_time_ms",
        account=".$identified_id .$user_id",
        earlier=".$anon_id .$anon_distinct_id",
        alias=".alias .$distinct_ids",
        value=".revenue .$amount",
    ),
    _kinds(
        view="$mp_web_page_view",
        click="$mp_click",
        rage_click="$mp_rage_click",
        dead_click="$mp_dead_click",
        skip="$mp_session_record $session_start $session_end",
        alias="$create_alias $merge",
    ),
    also=columns_named(event="mp_event_name"),
    unlike="properties.user_id",
    identity="insert id",
)
GA4 = _tool(
    "GA4",
    columns_named(
        "event_params",
        participant="user_id",
        visitor="user_pseudo_id",
        session=".ga_session_id",
        event="event_name",
        time="event_timestamp",
        route=".page_location .firebase_screen",
        # BigQuery's console wraps a nested cell in its column's name.
        version="app_info.version app_info.app_info.version",
        device="device.category device.device.category",
        order="batch_event_index",
        host="device.web_info.hostname device.device.web_info.hostname event_dimensions.hostname",
        browser="device.web_info.browser device.device.web_info.browser",
        value="ecommerce.purchase_revenue .value param_value event_value_in_usd",
    ),
    _kinds(view="page_view screen_view", click="click", exception="exception app_exception"),
    also=columns_named(
        session="param_ga_session_id params.ga_session_id ep_ga_session_id",
        route="param_page_location params.page_location ep_page_location param_firebase_screen "
        "event_params.page_path",
    ),
)
UMAMI = _tool(
    "Umami",
    columns_named(
        participant="distinct_id",
        visitor="session_id",
        session="visit_id",
        event="event_name",
        time="created_at",
        id="event_id",
        route="url_path",
        device="device",
        action="event_type",
        browser="browser",
    ),
    {},
    unlike="screen",
    always_utc=True,
)
SNOWPLOW = _tool(
    "Snowplow",
    columns_named(
        participant="user_id",
        visitor="domain_userid client_session.userId network_userid",
        session="domain_sessionid client_session.sessionId domain_sessionidx",
        event="se_action event_name event",
        time="derived_tstamp collector_tstamp dvce_created_tstamp start_tstamp",
        id="event_id",
        route="page_url page_urlpath screen_view.name",
        target="link_click.elementId",
        version="application.version",
        width="br_viewwidth dvce_screenwidth",
        device="dvce_type yauaa_context.deviceClass",
        host="page_urlhost",
        user_agent="useragent",
        bot="spiders_and_robots.spiderOrRobot",
        browser="yauaa_context.agentClass br_type br_family",
        value="tr_total se_value",
    ),
    _kinds(
        view="page_view screen_view",
        click="link_click",
        exception="application_error",
        vitals="web_vitals",
        skip="page_ping",
    ),
    unlike="platform",
    always_utc=True,
)
MATOMO = _tool(
    "Matomo",
    columns_named(
        participant="userId",
        visitor="visitorId",
        session="idVisit",
        event="actionDetails.eventAction actionDetails.goalName actionDetails.type",
        time="actionDetails.timestamp",
        route="actionDetails.url",
        device="deviceType",
        order="actionDetails.position",
        browser="browserName",
        value="actionDetails.revenue actionDetails.eventValue",
    ),
    _kinds(view="action", exception="crash"),
    identity="position",
)
_LIKELIEST = 4
_ALL = (POSTHOG, SEGMENT, AMPLITUDE, MIXPANEL, GA4, UMAMI, SNOWPLOW, MATOMO, LOG)
_TOTALS = frozenset(
    {"visitors", "views", "pageviews", "visits", "bounces", "eventcount", "totalusers"}
    | {"users", "sessions", "activeusers", "uniquevisitors"}
)
KNOWN_COLUMNS = _TOTALS.union(*(keys for one in _ALL for keys in one.columns.values()))


def recognise(
    names: Collection[str], sample: Sequence[Cells], mapping: Mapping[str, str]
) -> Dialect:
    """The dialect of a table with these columns and first rows. `NotEvents` says what it lacks."""
    present = {key_of(name) for name in names}
    is_nested = any(key.startswith(HOLD_PROPERTIES) for key in present)
    for name, column in mapping.items():
        # Purchases are rare, so the first rows need not show their property.
        if column and key_of(column) not in present and (name != "value" or not is_nested):
            raise NotEvents(
                "unknown_column", f"The column given for {name} is not in the file.", tuple(names)
            )
    dialect = guess(present, sample).with_mapping(mapping)
    lacking = [
        needed[0]
        for needed in (("time",), ("participant", "visitor", "session"), ("event", "route"))
        if not any(dialect.column_for(name, present) for name in needed)
        and not (dialect.call and "event" in needed)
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


def guess(present: Collection[str], sample: Sequence[Cells]) -> Dialect:
    filled = Counter(chain.from_iterable(sample))
    if tool := _tool_of(present):
        spares = _spares(tool, present, filled, len(sample))
        return replace(tool, columns=joined(tool.columns, spares))
    # Nothing less likely than what the file has: beside "event", "name" may be a person's.
    columns = dict(LOG.columns)
    for name in ("event", "time", "participant"):
        keys = columns[name]
        found = LOG.column_for(name, present) or keys[_LIKELIEST]
        columns[name] = keys[: keys.index(found) + 1]
    if not columns["event"][-1].endswith("conceptname"):
        del columns["transition"]
    return _in_warehouse(replace(LOG, columns=columns), present, filled)


def _tool_of(present: Collection[str]) -> Dialect | None:
    def has(dialect: Dialect, *names: str) -> bool:
        return all(dialect.column_for(name, present) for name in names)

    def any_of(*keys: str) -> bool:
        return any(key in present for key in keys)

    marked = any(key.startswith(("$", "properties$")) for key in present)
    amplitude = (
        any_of("amplitudeid", "$insertid", "serveruploadtime")
        or any(key.startswith("eventpropertiesamplitude") for key in present)
        or (has(AMPLITUDE, "visitor") and any_of("uuid", "versionname") and any_of("eventtime"))
    )
    called = any_of("contextlibraryname") or (any_of("type") and any_of("messageid", "anonymousid"))
    paged = any_of("contextpageurl", "contextpagepath")
    signs = (
        (MATOMO, has(MATOMO, "session", "time")),
        (SNOWPLOW, any_of("domainuserid", "domainsessionid", "derivedtstamp", "collectortstamp")),
        (GA4, has(GA4, "visitor", "event", "time")),
        (
            UMAMI,
            has(UMAMI, "visitor", "time") and any_of("urlpath") and any_of("websiteid", "visitid"),
        ),
        (AMPLITUDE, has(AMPLITUDE, "event", "time") and amplitude),
        (
            POSTHOG,
            has(POSTHOG, "participant", "event", "time")
            and (marked or any_of("uuid", "elementschain")),
        ),
        (
            MIXPANEL,
            has(MIXPANEL, "participant", "event", "time") and (marked or any_of("propertiestime")),
        ),
        (SEGMENT, has(SEGMENT, "event", "time") and called and (paged or not any_of("sessionid"))),
    )
    return next((tool for tool, fits in signs if fits), None)


def _spares(tool: Dialect, present: Collection[str], filled: Counter[str], rows: int) -> Columns:
    """An id that few rows have is some event's own, such as a payment's `session_id`.

    First rows that show no page, as a server's or an app's do not, say nothing of that.
    """
    own = {
        "route" if name == "viewed" else name
        for name in tool.columns
        if tool.column_for(name, filled)
    }
    shows_pages = "route" in own or any(filled[key] for key in tool.spare["route"])

    def counts(name: str, key: str) -> bool:
        is_id = name in ("participant", "visitor", "session")
        return filled[key] >= rows / 3 if is_id and (filled[key] or shows_pages) else key in present

    return {
        name: tuple(key for key in keys if counts(name, key))
        for name, keys in tool.spare.items()
        if name not in own
    }


def _in_warehouse(log: Dialect, present: Collection[str], filled: Counter[str]) -> Dialect:
    """A loader may rename even the columns that mark a tool. Such a table is a log in its words."""

    def any_of(*starts: str) -> bool:
        return any(key.startswith(starts) for key in present)

    def as_of(tool: Dialect) -> Dialect:
        theirs = {
            name: tuple(key for key in keys if key not in LOG.columns.get(name, ()))
            for name, keys in joined(tool.columns, tool.spare).items()
            if name not in ("id", "time", "screen", "viewed")
        }
        columns, kinds = joined(theirs, log.columns), {**log.kinds, **tool.kinds}
        return replace(log, name=tool.name, columns=columns, kinds=kinds)

    if "userpseudoid" in present and any_of(
        "paramga", "parampage", "paramsga", "epga", "eventparams"
    ):
        return as_of(GA4)
    if "distinctid" in present and any_of("mplib", "mpprocessingtime", "mpeventname", "mpreserved"):
        return as_of(MIXPANEL)
    if not any_of("contextpage") and not (
        "anonymousid" in present and any_of("sentat", "uuidts", "contextlibrary")
    ):
        return log
    # Segment has a table for each call, and only that of `track` names its events.
    segment = as_of(SEGMENT)
    if log.column_for("event", present) not in ("", "name"):
        return segment
    nameless = replace(segment, columns={**segment.columns, "event": ()})
    if "url" in present or "path" in present:
        return replace(nameless, call="page" if filled["name"] else "")
    if "previousid" in present:
        return replace(nameless, call="alias")
    if "name" in present and "email" not in present:
        return segment
    return replace(nameless, call="identify") if "userid" in present else segment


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
