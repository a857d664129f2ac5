"""One visit in each shape that a tool, a warehouse or a spreadsheet gives it."""

import io
import json
from datetime import datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from darwin_site.lib.files.text import FileRow
from mutations.observations.sources.rules.shapes import reshaped
from tests.observations.test_events import JSON
from tests.sources.exports import START, as_brotli, as_csv, as_lines, as_parquet, as_table, as_zip

IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_0 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148"
SITE = "https://shop.example"


def steps(view):
    """A view of the cart, and 40 minutes later a purchase, which only a session's id can join."""
    for number, (name, path) in enumerate([(view, "/cart"), ("purchase", "/thanks")]):
        at = START + timedelta(minutes=40 * number)
        yield name, path, at, f"0a000000-0000-4000-8000-00000000000{number}"


def micros(at):
    return int(at.timestamp()) * 10**6


def ga4(params=lambda listed: listed, device=lambda cell: cell, extra=0):
    def parameter(key, text=None, number=None):
        return {"key": key, "value": {"string_value": text, "int_value": number}}

    return [
        {
            "event_timestamp": micros(at),
            "event_name": name,
            "event_params": params(
                [parameter("page_location", SITE + path), parameter("ga_session_id", number=7)]
                + [parameter(f"p{n}", "x") for n in range(extra)]
            ),
            "user_pseudo_id": "1.1",
            "device": device({"category": "mobile"}),
        }
        for name, path, at, _ in steps("page_view")
    ]


def ga4_unnested(*, repeat):
    for event in ga4(device=json.dumps):
        for number, one in enumerate(event.pop("event_params")):
            values = {f"event_params.value.{kind}": value for kind, value in one["value"].items()}
            yield (
                (event if repeat or not number else {}) | {"event_params.key": one["key"]} | values
            )


def snowplow():
    return [
        {
            "collector_tstamp": f"{at + timedelta(minutes=5):%F %T}.000",
            "event": "struct" if name == "purchase" else name,
            "event_id": unique,
            "user_id": "ops" if name == "purchase" else "",
            "domain_userid": "browser",
            "page_url": SITE + path,
            "se_action": name if name == "purchase" else "",
            "dvce_type": "Mobile",
            "domain_sessionid": "0c000000-0000-4000-8000-000000000001",
            "derived_tstamp": f"{at:%F %T}.000",
            "event_name": "event" if name == "purchase" else name,
        }
        for name, path, at, unique in steps("page_view")
    ]


def snowplow_enriched():
    places = (3, 5, 6, 12, 15, 29, 54, 101, 123, 124, 126)
    contexts = '{"schema":"iglu:a/contexts/jsonschema/1-0-0","data":[{"schema":"a","data":{}}]}'
    rows = ({52: contexts} | dict(zip(places, event.values(), strict=True)) for event in snowplow())
    return "".join("\t".join(row.get(n, "") for n in range(131)) + "\n" for row in rows)


def matomo():
    """Its actions' timestamps are in the site's zone, here UTC+5:30."""
    first = int(START.timestamp())
    visit = {"idSite": 1, "idVisit": 11, "visitorId": "aa01", "userId": None}
    visit |= {"firstActionTimestamp": first, "deviceType": "Smartphone"}
    local = first + 19_800
    return visit, [
        {"type": "action", "url": f"{SITE}/cart", "timestamp": local},
        {"type": "event", "url": SITE, "eventAction": "purchase", "timestamp": local + 2_400},
    ]


def matomo_table(column):
    visit, actions = matomo()
    cells = {column.format(n=n, name=k): v for n, one in enumerate(actions) for k, v in one.items()}
    return as_table([visit | cells]).encode("utf-16")


def flat(view, **columns):
    """Each column's value is a pattern for the step's name, path, url, time, epoch and id."""
    return [
        {
            column: pattern.format(
                name=name,
                path=path,
                url=SITE + path,
                at=f"{at:%F %T}",
                epoch=int(at.timestamp()),
                id=unique,
            )
            for column, pattern in columns.items()
        }
        for name, path, at, unique in steps(view)
    ]


ORDINARY = {"session_id": "7", "page_path": "{path}", "user_agent": IPHONE}
SEGMENT_TABLE = {"id": "{id}", "anonymous_id": "a", "timestamp": "{at}", "sent_at": "{at}"}
SEGMENT_TABLE |= {"context_user_agent": IPHONE, "context_session_id": "7"}
PAGES, TRACKS = (
    flat("", **SEGMENT_TABLE, name="Cart", url="{url}", context_page_url="{url}")[:1],
    flat(
        "",
        **SEGMENT_TABLE,
        event="{name}",
        url="https://video.example/1",
        context_page_path="{path}",
    )[1:],
)
POSTHOG_PROPERTIES = '{{"$current_url": "{url}", "$session_id": "7", "$device_type": "Mobile"}}'
POSTHOG = {"uuid": "{id}", "event": "{name}", "distinct_id": "ops", "timestamp": "{at}"}


def posthog_batch():
    """The events model of a batch export. It was written a day after the events."""
    for row in flat("$pageview", **POSTHOG, properties=POSTHOG_PROPERTIES):
        at = datetime.fromisoformat(f"{row['timestamp']}Z")
        later = dict.fromkeys(["created_at", "_inserted_at"], at + timedelta(days=1))
        person = {"person_id": "0b000000-0000-4000-8000-000000000001", "person_properties": "{}"}
        yield row | {"timestamp": at, "elements_chain": ""} | later | person


def posthog_lines():
    return "".join(
        json.dumps(row | {"properties": json.loads(row["properties"])}, default=str) + "\n"
        for row in posthog_batch()
    )


def posthog_parquet(compression):
    from pyarrow import Table, parquet

    parquet.write_table(
        Table.from_pylist([*posthog_batch()]), file := io.BytesIO(), compression=compression
    )
    return file.getvalue()


FORMS = {
    **{
        f"PostHog in Parquet with {codec}": partial(posthog_parquet, codec)
        for codec in ("zstd", "lz4", "snappy", "gzip", "brotli")
    },
    "PostHog in Brotli": lambda: as_brotli(posthog_lines()),
    "PostHog in a zipped folder of Brotli": lambda: as_zip(
        {
            "a-0.jsonl.br": as_brotli(posthog_lines()),
            "a_manifest.json": '{"files": ["a-0.jsonl.br"]}',
        }
    ),
    "GA4 beside ordinary columns": lambda: as_table(
        flat(
            "page_view",
            event_timestamp="{at} UTC",
            user_pseudo_id="1.1",
            event_name="{name}",
            **ORDINARY,
        )
    ),
    "GA4 from the console": lambda: as_table(
        ga4(
            lambda listed: json.dumps({"event_params": listed}, indent=2),
            lambda cell: json.dumps({"device": cell}, indent=2),
            extra=100,
        )
    ),
    "GA4 from pandas": lambda: as_table(ga4(lambda ps: repr(ps).replace("}}, {", "}}\n {"), repr)),
    "GA4 unnested": lambda: as_table(list(ga4_unnested(repeat=True))),
    "GA4 unnested in a sheet": lambda: as_table(list(ga4_unnested(repeat=False))),
    "GA4 from a loader": lambda: as_table(
        flat(
            "page_view",
            name="{name}",
            timestamp="{at}",
            user_pseudo_id="1.1",
            device_category="mobile",
            param_ga_session_id="7",
            param_page_location="{url}",
        )
    ),
    "GA4 in Parquet": lambda: as_parquet(ga4()),
    "PostHog beside ordinary columns": lambda: as_table(flat("$pageview", **POSTHOG, **ORDINARY)),
    "PostHog without dollars": lambda: as_table(
        flat(
            "$pageview",
            **POSTHOG,
            properties_current_url="{url}",
            properties_session_id="7",
            properties_device_type="Mobile",
        )
    ),
    "PostHog in zipped Parquet": lambda: as_zip(
        {"day=1/a.parquet": as_parquet(flat("$pageview", **POSTHOG, properties=POSTHOG_PROPERTIES))}
    ),
    "Segment beside ordinary columns": lambda: as_table(
        flat(
            "page",
            type="track",
            event="{name}",
            anonymous_id="a",
            timestamp="{at}",
            session_id="7",
            context_page_path="{path}",
            user_agent=IPHONE,
        )
    ),
    "Segment from a warehouse": lambda: as_zip(
        {"pages.csv": as_table(PAGES), "tracks.csv": as_table(TRACKS)}
    ),
    "Amplitude beside ordinary columns": lambda: as_table(
        flat("Page View", AMPLITUDE_ID="1", EVENT_TYPE="{name}", EVENT_TIME="{at}", **ORDINARY)
    ),
    "Mixpanel beside ordinary columns": lambda: as_lines(
        {"event": row.pop("event"), "properties": row}
        for row in flat(
            "$mp_web_page_view", event="{name}", time="{epoch}", distinct_id="ops", **ORDINARY
        )
    ),
    "Mixpanel from a warehouse": lambda: as_table(
        flat(
            "$mp_web_page_view",
            mp_event_name="{name}",
            time="{epoch}",
            distinct_id="ops",
            mp_current_url="{url}",
            mp_screen_width="390",
            session_id="7",
        )
    ),
    "Umami beside ordinary columns": lambda: as_table(
        flat(
            "",
            website_id="1",
            session_id="v",
            visit_id="7",
            created_at="{at}",
            url_path="{path}",
            event_name="{name}",
            screen="390x844",
            user_agent=IPHONE,
        )
    ),
    "Snowplow": lambda: as_table(snowplow()),
    "Snowplow enriched": snowplow_enriched,
    "Matomo": lambda: json.dumps([matomo()[0] | {"actionDetails": matomo()[1]}]),
    "Matomo from its API": lambda: matomo_table("actionDetails_{n}_{name}"),
    "Matomo from its pages": lambda: matomo_table("{name} (actionDetails {n})"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_an_export_is_the_same_visit(bring, journeys, form):
    content = FORMS[form]()
    report = bring(content)
    assert (report["format"], report["rejections"]) == (form.split()[0], [])
    [(visit, entries)] = journeys()
    assert [entry.subject for entry in entries] == ["/cart", "purchase"]
    assert (visit.started_at, visit.viewport) == (START, "mobile")
    assert bring(content)["duplicates"] == 2


def test_a_payments_own_session_id_does_not_take_it_out_of_its_visit(bring, visits):
    row = {"type": "track", "anonymousId": "a", "timestamp": START.isoformat()}
    paid = {"event": "d", "properties": {"session_id": "cs_1"}}
    bring(
        as_lines(
            row | one | {"messageId": one["event"]}
            for one in [*({"event": n} for n in "abc"), paid]
        )
    )
    assert [sorted(visit.split()) for visit in visits()] == [["a", "b", "c", "d"]]


def test_a_link_that_leaves_the_site_stays_on_its_page(bring, journeys):
    visit, actions = matomo()
    actions[1] = {
        "type": "outlink",
        "url": "https://elsewhere.example/a",
        "timestamp": actions[1]["timestamp"],
    }
    bring(json.dumps([visit | {"actionDetails": actions}]))
    assert [entry.route for entry in journeys()[0][1]] == ["/cart", "/cart"]


@pytest.mark.parametrize(
    "header",
    [
        "case:concept:name,concept:name,time:timestamp",
        "case concept:name,event concept:name,event time:timestamp",
        "Case ID,Activity,Complete Timestamp",
        "case,event,completeTime",
        "_CASE_KEY,ACTIVITY_EN,EVENTTIME",
    ],
)
def test_a_process_log_has_a_session_for_each_case(bring, visits, header):
    rows = [["c1", "Open", START], ["c2", "Open", START], ["c1", "Send", START + timedelta(days=2)]]
    bring(as_csv([header.split(","), *rows]))
    assert visits() == ["Open", "Open Send"]


def test_an_activitys_start_is_not_a_second_occurrence(bring, visits):
    header = ["case:concept:name", "concept:name", "time:timestamp", "lifecycle:transition"]
    bring(
        as_csv([header, [1, "Pay", START, "start"], [1, "Pay", START + timedelta(1), "COMPLETE"]])
    )
    assert visits() == ["Pay-start Pay"]


@pytest.mark.parametrize(
    "time",
    ["20260304", "20260304.0", "2026-03-04", "2026-03-04 00:00:00+01:00", "13/03/2026 09:15"],
)
def test_a_log_with_coarse_times_keeps_its_repeats_and_its_order(bring, visits, time):
    names = ["cart", "cart", "cart", "zoom", "add", "purchase"]
    rows = [[time, name, user] for name in names for user in ("one", "two")]
    report = bring(as_csv([["date", "event", "user"], *rows]))
    assert "durations say little" in report["notes"][0]
    assert visits() == [" ".join(names)] * 2
    longer = as_csv([["date", "event", "user"], *rows, [time, "cart", "one"]])
    assert bring(longer)["accepted"] == 1


@pytest.mark.parametrize("step", [timedelta(days=1), timedelta(minutes=37)])
def test_coarse_times_are_known_when_they_are_written_in_full(bring, visits, step):
    """As midnight in Berlin is in UTC, or minutes are by a data frame."""
    names = ["zoom", "cart", "cart", "add"]
    times = [(START.replace(hour=23) + n * step).isoformat() for n in range(20)]
    bring(as_csv([["time", "event", "user"], *([at, n, "ops"] for at in times for n in names)]))
    assert set(visits()) == {" ".join(names)}


def test_a_days_rows_go_by_their_sequence_and_are_not_rapid(bring, visits, pack):
    rows = [(5, "purchase"), (1, "cart"), (1, "cart"), (2, "click"), (3, "click"), (4, "click")]
    lines = (f"2026-03-04,ops,{seq},{name},/cart,{'pay' * (name == 'click')}" for seq, name in rows)
    report = bring("\n".join(["date,user,seq,event,page,target", *lines]))
    assert (report["duplicates"], pack()["signals"]) == (1, [])
    assert visits() == ["cart pay pay pay purchase"]


def test_columns_that_are_blank_in_the_first_rows_still_count(bring, visits):
    header = ["event_timestamp", "event_name", "user_pseudo_id", "session_id", "page_path"]
    opens = ([micros(START) + n * 10**6, "first_open", "app", "", ""] for n in range(200))
    web = ([micros(at), name, "1.1", 7, path] for name, path, at, _ in steps("page_view"))
    assert bring(as_csv([header, *opens, *web]))["dropped"] == []
    assert "/cart purchase" in visits()


def test_a_days_clicks_are_not_taken_for_rapid_ones(bring, pack):
    bring("date,user,event,page,target\n" + "2026-03-04,ops,click,/cart,pay\n" * 5)
    assert (pack()["events"], pack()["signals"]) == (5, [])


def mixpanel(zone, moments, late=()):
    def row(number, at):
        local = at.timestamp() + at.astimezone(ZoneInfo(zone)).utcoffset().total_seconds()
        arrival = at.timestamp() + (10_000 if number in late else 4)
        properties = {"time": local, "distinct_id": "ops", "mp_processing_time_ms": arrival * 1_000}
        return {"event": f"e{number}", "properties": properties}

    return as_lines(row(number, at) for number, at in enumerate(moments))


@pytest.mark.parametrize(
    "zone", ["Asia/Tokyo", "Asia/Kolkata", "America/Los_Angeles", "Europe/London", "UTC"]
)
def test_mixpanels_local_times_are_placed_by_their_arrival(bring, zone):
    moments = [START + timedelta(days=n * n) for n in range(12)]  # into summer time
    report = bring(mixpanel(zone, moments, late=(0, 11)))
    assert [report["first_at"], report["last_at"]] == [moments[n].isoformat() for n in (0, 11)]


def test_rows_that_merely_arrived_late_do_not_move(bring):
    moments = [START + timedelta(hours=n) for n in range(4)]
    assert bring(mixpanel("UTC", moments, late=range(4)))["first_at"] == START.isoformat()


def test_an_event_from_the_future_is_rejected(bring, pack):
    report = bring(f"user,event,time\nops,cart,{START}\nops,cart,2099-01-01 09:00:01\n")
    assert report["rejections"] == [
        {"line": 3, "reason": "the time lies more than a day in the future"}
    ]
    assert pack()["events"] == 1


def test_the_report_says_what_was_used_and_dropped(bring):
    report = bring(as_table([row | {"note": "x", "to:ops@example.com": "x"} for row in snowplow()]))
    assert report["columns"]["session"] == ["domain_sessionid"]
    assert set(report["columns"]["event"]) == {"event_name", "se_action"}
    assert report["dropped"] == ["collector_tstamp", "event", "note", ":email"]
    assert report["classes"] == {"measured": 2}
    assert report["hosts"] == [{"host": "shop.example", "rows": 2, "production": True}]
    assert (report["first_at"], report["last_at"][11:16]) == (START.isoformat(), "09:40")


SHAPED = [matomo()[0] | {"actionDetails": matomo()[1]}, next(ga4_unnested(repeat=True))]
SHAPED += [snowplow()[0] | {"contexts": "", "contexts_a_link_click_1": ""}, ga4(repr)[0]]


@given(st.data())
def test_any_value_in_a_nested_export_is_reshaped_or_rejected(data):
    sound = data.draw(st.sampled_from(SHAPED))
    row = sound | data.draw(st.dictionaries(st.sampled_from(list(sound)), JSON, max_size=3))
    records = list(reshaped([sound], iter([FileRow(1, row)])))
    assert records
    assert all(one.problem or type(one.fields) is dict for one in records)
