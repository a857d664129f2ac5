"""The failures, waits, vitals and exposures in another tool's row, as the tracker reports them.

A false friction is worse than a missed one, so a row that can be read two ways reports nothing. Of
an error's message, only a class's name at its start is ever read.
"""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from mutations.observations.rules.channels import domain_in, is_elsewhere
from mutations.observations.rules.events import METHODS, error_type, script_file
from mutations.observations.rules.exposures import EXPOSED, label
from mutations.observations.rules.privacy import MAX_ADDRESS, clean_route, segments_of
from mutations.observations.rules.properties import key_of, to_amount
from mutations.observations.sources.rules.columns import Wanted, as_text, flatten
from mutations.observations.sources.rules.dialects import HTTP_FIELDS, anywhere
from mutations.observations.sources.rules.elements import stable_id
from mutations.observations.sources.rules.facts import is_server
from mutations.observations.sources.rules.shapes import OWN_DATA

Fields = Mapping[str, Any]

SHORTEST_WAIT_MS = 1_000
LONGEST_WAIT_MS = 15 * 60_000
"""Anything longer is a stream, or a tab that was asleep."""

_CLIENT_LEFT = 499
_VITALS = {"lcp": "lcpMs", "inp": "inpMs", "cls": "cls"}
_TOPICS = {
    "script": r"(js|javascript|script|uncaught)(error|exception)|unhandled(promise)?rejection",
    "vitals": r"lcp|inp|cls|(core)?webvitals?",
    "failure": r"(api|http|network|request|fetch|xhr|ajax)(call|request)?(error|failed|failure)",
    "form": r"form(rejected|(submit|submission)(error|failed))",
    "exposure": r"\$?experiment(viewed|started|exposure)|viewedexperiment|\$exposure",
    "search": r"(?!.*research).*search.*",
}
"""By the key of the name that a team gave its own event."""
_KINDS_THAT_REPORT = ("exception", "vitals", "request", "validation_error", "exposure")
_COLUMNS = anywhere(
    exceptions="$exception_list",
    handled="$exception_handled handled",
    error="$exception_type error_type error_name exception_type exception_name",
    message="$exception_message error_message message description",
    file="$exception_source file_name error_file file",
    line="$exception_lineno line_number lineno error_line line",
    column="$exception_colno line_column colno column_number column",
    lcp="$web_vitals_LCP_value [Amplitude]LCP.value lcp lcp_ms",
    inp="$web_vitals_INP_value [Amplitude]INP.value inp inp_ms",
    cls="$web_vitals_CLS_value [Amplitude]CLS.value cls",
    measured=" ".join(f"$web_vitals_{name}_event.$current_url" for name in _VITALS),
    metric="metric_name metric",
    reading="metric_value",
    rounded="value",
    request="[Amplitude]URL request_url endpoint request_path",
    url="url path",
    form="form_id form_name form",
    field="field_id field_name field",
    rule="error_code validation_rule rule",
    results="result_count results_count num_results total_results search_results_count",
    flag="$feature_flag experiment_id experiment_key flag_key",
    flag_name="experiment_name experiment",
    variant="$feature_flag_response variation_id variation_key variant_id variant",
    variant_name="variation_name variant_name variation",
)
_WANTED = Wanted(
    [key for keys in _COLUMNS.values() for key in keys],
    may_be_none={*_COLUMNS["variant"], *_COLUMNS["variant_name"]},
)

_CLASS = re.compile(r"(?:Uncaught (?:\(in promise\) )?)?(\w{1,50}):")
_BROWSERS_OWN = re.compile(r"(Type|Reference|Range|Syntax|URI|ChunkLoad)Error|DOMException")
_SOURCE = re.compile(
    r"(?:webpack(?:-internal)?://[^/]*)?[./]*([^:?#<]+\.(?:[cm]?[jt]sx?|vue|svelte))(?:[?#].*)?"
)
_FOR_SCRIPTS = re.compile(r"/(api|graphql|ajax|t?rpc|rest|v\d)(/|$)|\.json$", re.IGNORECASE)
_ASSET = re.compile(r"\.(?!html?$|php$|aspx?$|jsp$|do$)[a-z]\w{0,10}$", re.IGNORECASE)


class Report(NamedTuple):
    type: str
    details: dict[str, Any]
    replaces: bool = False
    """It is all that its row says. Any other goes beside the row's event, which tasks may name."""
    page: str = ""
    """Where that is not the row's."""


def report_in(
    record: dict[str, Any], found: Fields, name: str, kind: str, address: str, viewed: str = ""
) -> Report | None:
    """The rest is what its dialect reads in the record. `viewed` is a page view's route."""
    topic = _topic(name, kind)
    if kind == "traits" or not (topic or is_answer(found)):
        return None
    if viewed and not topic:
        return _of_page(found, address, viewed)
    given = {one: value for one, (_, value) in _cells_of(record).items()}
    report = None
    match topic:
        case "exception" | "script" if not is_server(found.get("library", "")):
            report = _script_error(given, address, is_certain=topic == "script")
        case "vitals":
            report = _vitals(given, name) if address else None
        case "validation_error":
            names = _names(given, fieldId="field", errorCode="rule", formId="form")
            report = Report(topic, names, replaces=True) if address or "target" in found else None
        case "form":
            fields = [*_names(given, field="field").values()]
            report = Report("form_rejected", _names(given, formId="form") | {"fieldIds": fields})
        case "exposure":
            return _exposure(given, replaces=kind == "exposure")
        case "search" if _number(given.get("results")) == 0:
            report = Report("search_performed", {"resultCount": 0})
    return report or _of_request(found, given, topic, address)


def keys_read(record: dict[str, Any], report: Report) -> list[str]:
    """Of the columns that this report of a row may rest on, besides its dialect's own."""
    names = {
        "script_error": ("exceptions", "handled", "error", "file", "line", "column"),
        "page_measured": (*_VITALS, "metric", "reading"),
        "request_failed": ("request",),
        "validation_error": ("form", "field", "rule"),
        "form_rejected": ("form", "field"),
        "search_performed": ("results",),
        EXPOSED: ("flag", "flag_name", "variant", "variant_name"),
    }.get(report.type, ())
    return [key for name, (key, _) in _cells_of(record).items() if name in names]


def is_answer(found: Fields) -> bool:
    """Whether the row may say how a server answered. A `status` may as well be "paid"."""
    return not HTTP_FIELDS.isdisjoint(found) and bool(_status(found) or _duration(found))


@lru_cache(maxsize=8_192)
def _topic(name: str, kind: str) -> str:
    """What a row may report, by its name. Any row may also hold a server's answer."""
    if kind or "/" in name:
        return kind if kind in _KINDS_THAT_REPORT else ""
    return next((one for one, names in _TOPICS.items() if re.fullmatch(names, key_of(name))), "")


def _cells_of(record: dict[str, Any]) -> dict[str, tuple[str, Any]]:
    own = record.get(OWN_DATA)
    cells = flatten(own[0] if type(own) is tuple else record, _WANTED)
    keys = ((name, next(filter(cells.__contains__, some), "")) for name, some in _COLUMNS.items())
    return {name: (key, cells[key]) for name, key in keys if key}


def _script_error(given: Fields, page: str, *, is_certain: bool) -> Report | None:
    """Only one that nothing caught, and that no extension or other site's script threw."""
    if "exceptions" in given:
        given = _first_exception(given["exceptions"], page)
    if not page.startswith(("/", "http")) or as_text(given.get("handled")).lower() == "true":
        return None
    announced = _CLASS.match(as_text(given.get("message")))
    kind = error_type("", as_text(given.get("error")) or (announced[1] if announced else ""))
    if kind == "AbortError":  # The application called a request off.
        return None
    if "file" not in given:
        is_known = is_certain or _BROWSERS_OWN.fullmatch(kind)
        return Report("script_error", {"errorType": kind}, replaces=True) if is_known else None
    place = {name: _position(given.get(name)) for name in ("line", "column")}
    file = _own_file(given["file"], page)
    if not file or not (
        place["line"] or "error" in given
    ):  # A picture that is missing has neither.
        return None
    return Report("script_error", _known(errorType=kind, file=file, **place), replaces=True)


def _first_exception(listed: Any, page: str) -> Fields:
    """PostHog's, at its innermost frame of the application's. Source maps rename a frame's keys."""
    if type(listed) is str:
        try:
            listed = json.loads(listed)
        except (ValueError, RecursionError):
            return {}
    first = (
        flatten(listed[0]) if type(listed) is list and listed and type(listed[0]) is dict else {}
    )
    given = {"error": first.get("type"), "handled": first.get("mechanismhandled")}
    frames = first.get("stacktraceframes")
    for frame in reversed(frames if type(frames) is list else []):
        cells = flatten(frame) if type(frame) is dict else {}
        file = cells.get("source") or cells.get("filename")
        loaded = cells.get("junkdrawerrawframefilename", file)
        if cells.get("inapp") is not False and _own_file(file, page) and _own_file(loaded, page):
            line = cells.get("line", cells.get("lineno"))
            column = cells.get("column", cells.get("colno"))
            return given | {"file": file, "line": line, "column": column}
    return {} if frames else given


def _own_file(given: Any, page: str) -> str:
    file = as_text(given)[:MAX_ADDRESS]
    if file.startswith(("http://", "https://")):
        return "" if _is_third_party(file, page) else script_file("", file)
    source = _SOURCE.fullmatch(file)
    return script_file("", f"/{source[1]}") if source else ""


def _vitals(given: Fields, name: str) -> Report | None:
    readings = {metric: given.get(metric) for metric in _VITALS}
    if (metric := key_of(as_text(given.get("metric")) or name)) in _VITALS:
        readings[metric] = given.get("reading", given.get("rounded"))
    cls = _small(readings["cls"])
    if metric == "cls" and "reading" not in given and cls and cls.is_integer():
        cls /= 1_000  # The convention from when Google Analytics took only whole numbers.
    details = _known(
        lcpMs=_whole(readings["lcp"], LONGEST_WAIT_MS),
        inpMs=_whole(readings["inp"], LONGEST_WAIT_MS),
        cls=round(cls, 3) if cls is not None and cls <= 100 else None,
    )
    page = as_text(given.get("measured"))[:MAX_ADDRESS]  # The person may have moved on since.
    return Report("page_measured", details, replaces=True, page=page) if details else None


def _exposure(given: Fields, *, replaces: bool) -> Report | None:
    """A tool gives an id, a name or both, and people may ask by either."""
    details: dict[str, str] = {}
    for field in ("flag", "variant"):
        labels = [one for key in (field, f"{field}_name") if (one := label(given.get(key)))]
        if not labels:
            return None
        details |= dict(zip((field, f"{field}Name"), labels, strict=False))
    return Report(EXPOSED, details, replaces)


def _of_page(found: Fields, address: str, path: str) -> Report | None:
    """A server's log does not tell pages from what they fetch, so the method and the path must."""
    status, method = _status(found), _method(found)
    is_page = method in (None, "GET") and not _FOR_SCRIPTS.search(path)
    is_asset = any(_ASSET.search(segment) for _, segment in next(segments_of(address))[-1:])
    if (is_page and is_asset) or method in ("HEAD", "OPTIONS"):
        return None
    if not is_page:
        return _answer(found, {"path": path})
    if status >= 400:  # 401 only asks the browser to sign in.
        is_shown = status not in (401, _CLIENT_LEFT)
        return Report("page_view", {"status": status}, replaces=True) if is_shown else None
    return _wait(found, awaited="page")


def _of_request(found: Fields, given: Fields, topic: str, page: str) -> Report | None:
    is_request = topic in ("request", "failure")
    if not (is_request or (page and is_answer(found))):
        return None
    url = as_text(given.get("request") or given.get("url"))[:MAX_ADDRESS]
    request: dict[str, Any] = {}
    if url.startswith(("/", "http://", "https://")):
        request = _known(path=clean_route(url), thirdParty=_is_third_party(url, page) or None)
    if topic == "failure" and not _status(found):
        no_answer = 0 if _number(found.get("status")) == 0 else None
        return Report("request_failed", _known(method=_method(found), **request, status=no_answer))
    report = _answer(found, request)
    return report and report._replace(replaces=topic == "request")


def _answer(found: Fields, request: Fields) -> Report | None:
    """Nobody is known to wait for a script's reads, which may be polls, or for another site."""
    status, method = _status(found), _method(found)
    if status >= 400 and status != _CLIENT_LEFT:
        return Report("request_failed", _known(method=method, **request, status=status))
    if method in ("GET", "HEAD", "OPTIONS") or "thirdParty" in request:
        return None
    if not method and _FOR_SCRIPTS.search(request.get("path", "")):
        return None
    return _wait(found, awaited="request", method=method, **request)


def _wait(found: Fields, **details: Any) -> Report | None:
    if (duration := _duration(found)) < SHORTEST_WAIT_MS:
        return None
    return Report("wait_ended", _known(**details, durationMs=duration))


def _status(found: Fields) -> int:
    status = _number(found.get("status"))
    return int(status) if status and status.is_integer() and 100 <= status < 600 else 0


def _method(found: Fields) -> str | None:
    method = found.get("method", "").upper()
    return method if method in METHODS else None


def _duration(found: Fields) -> int:
    """Beside no status and no method, `elapsed` may be the time that somebody spent on a page."""
    if "seconds" in found:
        return _milliseconds(found["seconds"], "s")
    elapsed = found.get("elapsed", "") if _status(found) or _method(found) else ""
    return _milliseconds(found.get("duration", elapsed), "ms")


def _milliseconds(given: str, unit: str) -> int:
    """The cell's own unit comes before its column's."""
    number = given.removesuffix("s").removesuffix("m")
    in_seconds = (given.removeprefix(number) or unit) == "s"
    length = 1_000 * (_small(number) or 0) if in_seconds else number
    return _whole(length, LONGEST_WAIT_MS) or 0


def _is_third_party(url: str, page: str) -> bool:
    theirs, own = domain_in(url), domain_in(page)
    return bool(theirs and own and is_elsewhere(theirs, (own,)))


def _names(given: Fields, **columns: str) -> dict[str, str]:
    """Only what reads as an id. Words may be the page's, or the person's."""
    names = {key: stable_id(given.get(column)) for key, column in columns.items()}
    return {key: name for key, name in names.items() if name}


def _number(given: Any) -> float | None:
    number = to_amount(given)
    return number if number is not None and number >= 0 else None


def _small(given: Any) -> float | None:
    """It never runs to thousands, so a comma marks its decimals."""
    return _number(as_text(given).replace(",", "."))


def _position(given: Any) -> int | None:
    """A line or a column has no decimals, so a point marks its thousands."""
    return _whole(re.sub(r"\.(?=\d{3}\b)", "", as_text(given)), 2**31 - 1)


def _whole(given: Any, highest: int) -> int | None:
    number = _number(given)
    return round(number) if number is not None and number <= highest else None


def _known(**details: Any) -> dict[str, Any]:
    return {key: value for key, value in details.items() if value is not None}
