"""One visit as each tool exports it, with MARKER wherever a secret can be."""

import csv
import gzip
import io
import json
import tempfile
import uuid
import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from openpyxl import Workbook

from tests.support.events import stored_events

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
USER = "MARKER@example.com"
PATH = "/u/MARKER@example.com/orders/MARKER1234567/xK9MARKERmQ2vL7wTn"
URL = f"https://shop.example{PATH}?q=MARKER#MARKER"
ROUTE = "/u/:email/orders/:id/:token"
CHAIN = (
    'span:nth-child="1"nth-of-type="1"text="MARKER \\"; a:id=\\"MARKER";'
    'button.md:big:attr__aria-label="MARKER"attr__id="pay"attr__value="MARKER"nth-of-type="1";'
    'body:nth-child="2"nth-of-type="1"'
)


def stored():
    """Each stored event in brief, in the order of its session."""
    return [
        " ".join(
            filter(
                None,
                [e.type, e.route, e.control, *map(str, json.loads(e.details or "{}").values())],
            )
        )
        for e in sorted(stored_events(), key=lambda event: event.sequence)
    ]


def as_lines(records):
    return "\n".join(map(json.dumps, records))


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def as_table(records):
    header = list(dict.fromkeys(name for record in records for name in record))
    return as_csv([header, *([record.get(name, "") for name in header] for record in records)])


def as_workbook(**sheets):
    book, content = Workbook(write_only=True), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def as_parquet(records):
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        source, result = Path(folder, "rows.jsonl"), Path(folder, "rows.parquet")
        source.write_text(as_lines(records))
        database.read_json(str(source)).write_parquet(str(result))
        return result.read_bytes()


def as_brotli(text):
    """Flushed after each line, as PostHog writes it."""
    import pyarrow

    packed = pyarrow.BufferOutputStream()
    with pyarrow.CompressedOutputStream(packed, "brotli") as stream:
        for line in text.splitlines(keepends=True):
            stream.write(line.encode())
            stream.flush()
    return packed.getvalue().to_pybytes()


def as_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def _steps(*names):
    for step, name in enumerate(names):
        yield name, START + timedelta(seconds=step), str(uuid.uuid5(uuid.NAMESPACE_OID, str(step)))


def posthog():
    names = ("$pageview", "$autocapture", "$exception", "$rageclick", "$dead_click")
    return [
        {
            "uuid": unique,
            "event": name,
            "timestamp": at.isoformat(),
            "distinct_id": USER,
            "elements_chain": CHAIN if "c" in name.replace("exc", "") else "",
            "properties": {
                "$current_url": URL,
                "$session_id": "0195a1b2-aaaa-7bbb-8ccc-MARKER000000",
                "$event_type": "click",
                "$el_text": "MARKER",
                "$exception_message": "MARKER",
                "$viewport_width": 390,
            },
        }
        for name, at, unique in _steps(*names, "Added to Cart", "$feature_flag_called")
    ]


def posthog_table():
    return as_table(
        [
            {f"*.{name}": value for name, value in event.items() if name != "properties"}
            | {f"*.properties.{name}": value for name, value in event["properties"].items()}
            for event in posthog()
        ]
    )


def segment():
    return [
        {
            "messageId": f"ajs-{unique}",
            "type": call,
            **({"event": "Added to Cart"} if call == "track" else {"name": "MARKER"}),
            "timestamp": at.isoformat(),
            "anonymousId": "MARKER-device",
            "userId": USER if call != "page" else None,
            "properties": {"typed": "MARKER"},
            "context": {"page": {"url": URL, "title": "MARKER"}, "userAgent": "iPhone Mobile"},
        }
        for call, at, unique in _steps("page", "track", "group")
    ]


def amplitude():
    names = ("Page Viewed", "Element Clicked", "Rage Click")
    events = [
        {
            "$insert_id": unique,
            "event_type": name,
            "event_time": f"{at:%Y-%m-%d %H:%M:%S.%f}",
            "device_id": "MARKER-device",
            "user_id": USER,
            "session_id": -1,
            "device_type": "Apple iPhone",
            "event_properties": {
                "[Amplitude] Page Location": URL,
                "[Amplitude] Element Text": "MARKER",
                "[Amplitude] Element Hierarchy": [
                    {"tag": "button", "id": "pay", "indexOfType": 0, "attrs": {"title": "MARKER"}}
                ]
                * ("Click" in name),
            },
        }
        for name, at, unique in _steps(*(f"[Amplitude] {n}" for n in names), "Added to Cart")
    ]
    hours = {"1/1_9#0.json.gz": events[2:], "1/1_10#0.json.gz": events[:2]}
    return as_zip({name: gzip.compress(as_lines(some).encode()) for name, some in hours.items()})


def mixpanel():
    return [
        {
            "event": name,
            "properties": {
                "time": int(at.timestamp()),
                "distinct_id": USER,
                "$insert_id": "the same for every event",
                "$current_url": URL,
                "$screen_width": 390,
                "$elements": [{"$tag_name": "button", "$id": "pay", "$attr-title": "MARKER"}]
                * ("click" in name),
            },
        }
        for name, at, _ in _steps(
            "$mp_web_page_view", "$mp_click", "$mp_dead_click", "Added to Cart"
        )
    ]


def ga4():
    return [
        {
            "event_name": name,
            "event_timestamp": str(int(START.timestamp() * 10**6)),
            "batch_event_index": str(index),
            "user_pseudo_id": "MARKER.1",
            "device": {"category": "mobile"},
            "items": [{"item_name": "MARKER"}],
            "event_params": [
                {"key": "page_location", "value": {"int_value": None, "string_value": URL}},
                {"key": "page_title", "value": {"string_value": "MARKER"}},
                {"key": "ga_session_id", "value": {"int_value": "1772442000"}},
            ],
        }
        for index, name in enumerate(["session_start", "page_view", "add_to_cart"])
    ]


def umami():
    events = [
        {
            "website_id": "1",
            "session_id": "MARKER-visitor",
            "visit_id": "MARKER-visit",
            "event_id": unique,
            "device": "mobile",
            "url_path": PATH,
            "url_query": "q=MARKER",
            "page_title": "MARKER",
            "event_type": 2 if name else 1,
            "event_name": name or "\\N",
            "created_at": f"{START:%Y-%m-%d %H:%M:%S}",
        }
        for name, _, unique in _steps("", "Added to Cart")
    ]
    data = [{**events[1], "event_id": "2", "data_key": "note", "string_value": "MARKER"}]
    return as_zip({"website_event.csv": as_table(events), "event_data.csv": as_table(data)})


def log():
    return [
        ["User", "Action", "Time", "URL", "Element", "Typed"],
        [USER, "click", START.replace(tzinfo=None), URL, "Buy MARKER now", "MARKER"],
        [USER, f"Invited {USER}", "2026-03-02 09:00:01", "", "", "MARKER"],
        [USER, "search", "MARKER", URL, "", ""],
    ]


FILES = {
    "PostHog": as_lines(posthog()),
    "PostHog CSV": posthog_table(),
    "PostHog API": json.dumps({"next": None, "results": posthog()}, indent=1),
    "Segment": gzip.compress(as_lines(segment()).encode()),
    "Amplitude": amplitude(),
    "Mixpanel": as_lines(mixpanel()),
    "GA4": as_lines(ga4()),
    "Umami": umami(),
}
