"""What happens to people, as against what they do: failures, waits and forms that go wrong.

A trouble is often reported several times over, as a request, an error and a banner. So each report
is first given to the click or submit that led to it, which is then blamed for one thing.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from mutations.observations.rules.events import MAX_RELATED, Event
from mutations.observations.rules.exposures import EXPOSED
from mutations.observations.rules.findings import REPORTS, VITALS, Finding, Found, IsGoal, known
from mutations.observations.rules.routes import parts_of
from mutations.observations.rules.trips import ARRIVALS, Failure, leads_on

SLOW_MS = 2_500
ERROR_FOLLOWS_CLICK_MS = 1_000
MAX_OPEN_FORMS = 50
SUBMIT_FOLLOWS_CLICK_MS = 1_000
PAGE_FOLLOWS_REQUEST_MS = 5_000
REFUSAL_FOLLOWS_SUBMIT_MS = 10_000

FAILURE_CUES = REPORTS - {VITALS, EXPOSED, "form_edited"}
"""With a page view that has a status, the only events in which `troubles` finds anything."""

_REFUSALS = frozenset({400, 401, 403, 409, 422})
"""How a server turns down what was typed."""
_READS = frozenset({"GET", "HEAD", "OPTIONS"})
_PROBE = re.compile(
    r"\b(me|whoami|current.?user|userinfo|session|refresh|check|exists|available|availability)\b"
)
_SIGN_IN = re.compile(r"\b(log|sign).?[io]n/?$", re.IGNORECASE)


@dataclass(slots=True)
class _Action:
    """A click, a submit, or both. The one that stands for nobody's has no position."""

    position: int | None = None
    route: str = ""
    control: str = ""
    submit: int | None = None
    form: str = ""
    pages: list[str] = field(default_factory=list)
    """Those that came after it, and before the next."""
    left_at: int | None = None
    """When another route came, unless by the browser's own buttons."""
    turned_back: bool = False
    reports: list[tuple[int, Event]] = field(default_factory=list)

    def of(self, kind: str) -> list[tuple[int, Event]]:
        return [report for report in self.reports if report[1].type == kind]

    @property
    def moved_on(self) -> bool:
        return any(page != self.route for page in self.pages)

    def add_page(self, arrival: Event) -> None:
        if arrival.route != self.route and not (self.moved_on or self.turned_back):
            self.left_at = arrival.at
        self.pages.append(arrival.route)


def troubles(events: list[Event], is_goal: IsGoal) -> Found:
    """Failed requests, error pages, script errors, rejected forms and long waits."""
    found: Found = []
    tries: dict[tuple[str, str], list[int | None]] = defaultdict(list)
    for action in _actions(events):
        failures = _failures(action, events)
        rejected = [(n, one) for n, (_, one) in enumerate(failures) if one.rule == "form_rejected"]
        for number, one in rejected:
            if one.control:
                # A log may hold no submits. Only the route then says which rejections are a run.
                tries[one.control, "" if action.route else one.route].append(len(found) + number)
        if action.form and not rejected:
            tries[action.form, ""].append(None)
        found += failures + _wait(action, failures)
    for own in tries.values():
        _count_tries(own, found)
    return found


def failed_actions(events: list[Event]) -> list[Failure]:
    """The clicks and submits that did not do what they were meant to."""
    return [
        Failure(action.position, max(at for at, _ in found), found[0][1].facts)
        for action in _actions(events)
        if action.position is not None and (found := _failures(action, events))
        # A page that the action led to may fail in its own ways.
        if not action.moved_on or any(map(_undoes, (finding for _, finding in found)))
    ]


def follows_click(error: Event, click: Event) -> bool:
    """Other tools report an exception apart from its click. The tracker names the control."""
    is_trackers = error.type == "script_error" and "retry" in click.details
    return not is_trackers and error.at - click.at <= ERROR_FOLLOWS_CLICK_MS


def request_facts(details: dict[str, Any]) -> dict[str, Any]:
    failure = "timeout" if details.get("timedOut") else "network" * (details.get("status") == 0)
    return {name: details.get(name) for name in ("method", "path", "status")} | {"failure": failure}


def error_facts(details: dict[str, Any]) -> dict[str, Any]:
    return {"error": details.get("errorType"), **{n: details.get(n) for n in ("file", "line")}}


def _actions(events: list[Event]) -> list[_Action]:
    if not any(event.type in FAILURE_CUES or "status" in event.details for event in events):
        return []
    actions = [nobody := _Action()]
    by_control: dict[str, _Action] = {}
    for position, event in enumerate(events):
        kind, last = event.type, actions[-1]
        if kind == "element_clicked" or (
            kind == "data_submitted" and not _sends(last, events, event)
        ):
            actions.append(last := _Action(position, event.route, event.control))
            by_control[event.control] = last
        if kind == "data_submitted":
            last.submit, last.form = position, event.details.get("formId", "")
            by_control[event.control] = last
        elif _arrives(event):
            if event.details.get("status", 0) >= 400:
                (nobody if last.pages else last).reports.append((position, event))
            last.add_page(event)
        elif kind in FAILURE_CUES or kind == "validation_error":
            owner = last if _answers(event, last, events) else nobody
            is_led_to = event.control and kind != "validation_error"  # which names a field
            if is_led_to and not (owner := by_control.get(event.control, nobody)).route:
                owner = by_control[event.control] = _Action(None, event.route, event.control)
                actions.insert(1, owner)  # Its click was lost.
            owner.reports.append((position, event))
        if kind in ("browser_navigation", "submit_reversed"):  # What loads next is not its doing.
            last.pages.append(last.route)
            last.turned_back = True
    return actions


def _sends(action: _Action, events: list[Event], submit: Event) -> bool:
    if action.position is None or action.submit is not None or action.route != submit.route:
        return False
    if submit.control:
        return submit.control == action.control
    return submit.at - events[action.position].at <= SUBMIT_FOLLOWS_CLICK_MS


def _answers(report: Event, action: _Action, events: list[Event]) -> bool:
    """For a report that names no control, as when the Enter key has sent a form."""
    if report.type == "script_error":
        return action.position is not None and follows_click(report, events[action.position])
    if action.submit is None or report.route != action.route:
        return False
    if report.type in ("form_rejected", "submit_reversed", "validation_error"):
        return True
    is_write = report.details.get("method", "GET") not in _READS
    is_soon = not action.pages and report.at - events[action.submit].at <= REFUSAL_FOLLOWS_SUBMIT_MS
    if is_write and is_soon and report.details.get("status") in (400, 409, 422):
        return True  # A form may check itself, or fetch a token, before it is sent.
    is_next_page = report.details.get("awaited") == "page" and len(action.pages) <= 1
    return not action.control and (is_write or is_next_page)


def _failures(action: _Action, events: list[Event]) -> Found:
    requests = [one for one in action.of("request_failed") if not _is_routine(one[1], action)]
    pages = [one for one in action.of("page_view") if not _asks_to_sign_in(one[0], events)]
    rejections = action.of("form_rejected") or _refused_sign_ins(action, requests)
    if rejections and action.route:
        # A banner appears whatever went wrong, so the server's answer says which it was.
        if all(event.details.get("status") in _REFUSALS for _, event in requests + pages):
            requests, pages, rejections = [], [], rejections[:1]
        elif any(event.details.get("method") not in _READS for _, event in requests + pages):
            rejections = []
    errors = action.of("script_error")
    if action.route and requests:  # The page did not expect that answer.
        errors = []
    has_no_page = not pages and not (action.pages and action.pages[0] != action.route)
    reversals = action.of("submit_reversed")[:1] if has_no_page and not rejections else []
    reports = sorted(requests + pages + rejections + errors + reversals, key=lambda one: one[0])
    return [(position, _finding(event, action)) for position, event in reports]


def _finding(event: Event, action: _Action) -> Finding:
    details, route, control = event.details, event.route, event.control or action.control
    form = details.get("formId") or action.form
    match event.type:
        case "request_failed":
            request = f"{details.get('method', 'GET')} {details.get('path', '')}".rstrip()
            facts = known(**request_facts(details), control=control)
            return Finding("failed_request", route, request, facts)
        case "script_error":
            error = f"{details.get('errorType', 'Error')} {details.get('file', '')}".rstrip()
            return Finding(
                "script_error", route, error, known(**error_facts(details), control=control)
            )
        case "form_rejected":
            checks = [one for _, one in action.of("validation_error")] if action.route else []
            checked = (one.control or one.details.get("fieldId") for one in checks)
            fields = sorted({*details.get("fieldIds", ()), *filter(None, checked)})[:MAX_RELATED]
            broken = checks[0].details.get("errorCode") if checks else None
            facts = known(form=form, fields=fields, validation=broken, control=control)
            return Finding("form_rejected", route, form or control, facts)
        case "submit_reversed":
            return Finding("error_page", route, "", known(form=form, control=control))
    facts = known(status=details["status"], form=form, control=control)
    return Finding("error_page", route, "", facts)


def _undoes(finding: Finding) -> bool:
    if finding.rule == "failed_request":
        return finding.control.split()[0] not in _READS
    return finding.rule != "script_error"


def _is_routine(request: Event, action: _Action) -> bool:
    """Applications ask who is signed in, or whether something exists, and expect to hear no."""
    details = request.details
    status, is_read = details.get("status", 0), details.get("method", "GET") in _READS
    if details.get("thirdParty"):  # It may be a hosted backend, or only an advertiser.
        return not (action.route and (status >= 500 or details.get("timedOut")))
    if 0 < status < 400:
        return True
    if status not in (401, 403, 404):
        return False
    if action.form and not is_read:
        return False
    if _PROBE.search(details.get("path", "")) and (is_read or status == 401):
        return True
    if status == 401:
        return is_read or not action.route
    opens = action.left_at is not None and action.left_at - request.at <= PAGE_FOLLOWS_REQUEST_MS
    return is_read and (details.get("method") == "HEAD" or not action.route or opens)


def _refused_sign_ins(
    action: _Action, requests: list[tuple[int, Event]]
) -> list[tuple[int, Event]]:
    """A wrong password, as a rejection, however the page shows it."""
    return [
        (position, event._replace(type="form_rejected"))
        for position, event in requests
        if action.form
        and event.details.get("status") in (400, 401)
        and event.details.get("method", "GET") not in _READS
        and any(map(_SIGN_IN.search, (action.route, event.details.get("path", ""))))
    ]


def _asks_to_sign_in(position: int, events: list[Event]) -> bool:
    """Some servers send their login form with 401 or 403."""
    page = events[position]
    if page.details["status"] not in (401, 403):
        return False
    for event in map(events.__getitem__, range(position + 1, len(events))):
        if event.type in ARRIVALS or event.type == "form_edited":
            return event.type == "form_edited" and event.route == page.route
    return False


def _wait(action: _Action, failures: Found) -> Found:
    """An action's longest, unless it ended in a failure, which is then the trouble."""
    waits = [one for one in action.of("wait_ended") if one[1].details["durationMs"] >= SLOW_MS]
    if action.route:
        if any(one.rule in ("failed_request", "error_page") for _, one in failures):
            return []
        waits = sorted(waits, key=lambda one: -one[1].details["durationMs"])[:1]
    found = []
    for position, event in waits:
        details, control = event.details, event.control or action.control
        if action.submit is not None:
            # Its page may be the task's success, and the wait must count in that attempt too.
            awaited, position = "submit", action.submit
        else:
            awaited = "click" if control else "load"
        facts = known(awaited=awaited, method=details.get("method"), path=details.get("path"))
        slow = Finding("slow_response", event.route, control, facts, details["durationMs"])
        found.append((position, slow))
    return found


def _count_tries(submits: list[int | None], found: Found) -> None:
    """`submits` are one form's: the place in `found` of each rejection, else None.

    A run ends with the try that got through. The page that refuses a form may have another route,
    so the whole run is filed where it began.
    """
    run: list[int] = []
    for number, place in enumerate(submits, 1):
        if place is not None:
            run.append(place)
        if run and (place is None or number == len(submits)):
            route, tries = found[run[0]][1].route, len(run) + (place is None)
            for one in run:
                at, finding = found[one]
                found[one] = (
                    at,
                    finding._replace(route=route, amount=tries if one == run[0] else None),
                )
            run = []


def abandoned_forms(events: list[Event], is_goal: IsGoal) -> Found:
    """Forms that were edited and never sent, as far as the whole session shows."""
    last_arrivals = {event.route: at for at, event in enumerate(events) if _arrives(event)}
    found = []
    for (route, form), position in _unsent(events, is_goal).items():
        has_left = any(at > position for page, at in last_arrivals.items() if page != route)
        last_field = events[position].details.get("fieldId")
        # While they may still be typing, queries pass over it.
        facts = known(form=form, last_field=last_field, pending=not has_left)
        found.append((position, Finding("form_abandoned", route, form, facts)))
    return found


def _unsent(events: list[Event], is_goal: IsGoal) -> dict[tuple[str, str], int]:
    """The position of the last edit, by route and form."""
    begun: dict[tuple[str, str], int] = {}
    refused = set()  # Whoever corrects such a form and then leaves was stopped by the refusal.
    before = here = ""
    for position, event in enumerate(events):
        key = event.route, event.details.get("formId", "")
        if _arrives(event) and event.route != here:
            before, here = here, event.route
        if event.type == "form_edited":
            if key not in refused and (key in begun or len(begun) < MAX_OPEN_FORMS):
                begun[key] = position
        elif event.type in FAILURE_CUES:
            refused.add(key)
        elif begun and (event.type == "task_completed" or is_goal(event)):
            # Not every form, or those that have no part in a task would show only where it failed.
            left = [one for one in begun if one[0] != before and not _are_near(one[0], event.route)]
            begun = {one: begun[one] for one in left}
        elif begun and (event.type == "data_submitted" or leads_on(event)):
            begun = {one: at for one, at in begun.items() if not _settles(event, *one)}
    return begun


def _settles(event: Event, route: str, form: str) -> bool:
    if route == event.route or form == event.details.get("formId"):
        return True
    # A wizard keeps its steps in the browser, and sends them all from the last.
    return event.type == "data_submitted" and _are_near(route, event.route)


def _are_near(route: str, other: str) -> bool:
    return parts_of(route)[:1] == parts_of(other)[:1]


def _arrives(event: Event) -> bool:
    return event.type in ARRIVALS and "framed" not in event.details
