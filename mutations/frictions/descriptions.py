"""A friction in words and rows, for an issue, a message and a spreadsheet."""

from collections.abc import Iterator, Mapping, Sequence

from darwin_site.lib import markdown
from darwin_site.lib.addresses import dashboard_url
from darwin_site.lib.files.tables import Row
from darwin_site.lib.wording import count
from mutations.frictions.queries import Found
from mutations.observations.labels.services import Labels
from mutations.observations.queries.prevalence import Reach
from mutations.observations.rules import catalogue, faults
from mutations.observations.rules.evidence import Signal

MAX_SIGNALS = 20


def title(signal: Signal, labels: Labels) -> str:
    return catalogue.behaviour(signal, labels.on(signal.route, signal.target or ""))


def summary(found: Found) -> str:
    days = found.days or "when it was last seen"
    return f"{catalogue.cost(found.lead)} The events are {found.row.evidence_class}, from {days}."


def body(found: Found, labels: Labels) -> str:
    """Markdown. It has no comment and no journey, as the repository may be public."""
    text, lead, row = markdown.text, found.lead, found.row
    label, source = labels.of_signal(lead)
    control = f"{label} ({lead.control})" if label else lead.control
    facts = {"Route": lead.route, "Control": control, "Task": lead.task}
    if source and source.is_mutable:
        facts["Source"] = f"{source.path}:{source.line}"
    faulty = [(faults.fault(lead.rule, case), case.get("times", 0)) for case in faults.cases(lead)]
    sections = {
        "Where": [f"{name}: {fact}" for name, fact in facts.items() if fact],
        "What went wrong": [f"{what} ({count(times, 'time')})" for what, times in faulty if what],
        "Signals, which overlap": [
            f"{one.id}, {catalogue.RULES[one.rule].title.lower()}. {catalogue.cost(one)}"
            for one in found.signals[:MAX_SIGNALS]
        ],
    }
    parts = [text(summary(found))]
    for heading, lines in sections.items():
        if lines:
            parts += [f"### {heading}", "\n".join(f"- {text(line)}" for line in lines)]
    page = dashboard_url(row.lasting_path if row.pk else row.get_absolute_url())
    return "\n\n".join([*parts, f"[See its trend and journeys in Darwin]({page})"])


def as_markdown(found: Found, labels: Labels) -> str:
    return f"## {markdown.text(title(found.lead, labels))}\n\n{body(found, labels)}\n"


def rows(frictions: Sequence[Found], reach: Mapping[str, Reach], labels: Labels) -> Iterator[Row]:
    """One that is not seen in these events has no figures."""
    yield (
        *("id", "sentence", "state", "owner", "reason", "rule", "task", "route", "target"),
        *("signals", "issue_url", "evidence_class", "participants", "sessions"),
        *("lost_completions", "lost_low", "lost_high", "lost_value"),
    )
    for found in frictions:
        lead, row = found.lead, found.row
        cost = lead.lost_completions, *(lead.interval or (None, None)), lead.lost_value
        yield (
            *(found.id, title(lead, labels), row.state, str(row.owner or ""), row.reason),
            *(lead.rule, lead.task, lead.route, lead.target),
            *(" ".join(signal.id for signal in found.signals), row.issue_url, row.evidence_class),
            *((*reach[found.id], *cost) if found.is_seen else [None] * 6),
        )
