"""Narrowing a cohort to some days and one viewport. A session belongs to the UTC day it began."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any, Self
from urllib.parse import parse_qsl, urlencode

from darwin_site.errors import Refusal
from mutations.observations.events import DAY_MS, date_of
from mutations.observations.sessions import Summary

VIEWPORTS = ("desktop", "tablet", "mobile")


@dataclass(frozen=True)
class Filter:
    since: date | None = None
    until: date | None = None
    viewport: str = ""

    @classmethod
    def parse(cls, query: Mapping[str, Any]) -> Self:
        since, until = (_date(name, query.get(name)) for name in ("since", "until"))
        if since and until and until < since:
            since, until = until, since
        if (viewport := query.get("viewport", "")) not in ("", *VIEWPORTS):
            raise Refusal("invalid_filter", f"The viewport is one of: {', '.join(VIEWPORTS)}.")
        return cls(since, until, viewport)

    @classmethod
    def loads(cls, text: str) -> Self:
        return cls.parse(dict(parse_qsl(text)))

    def dumps(self) -> str:
        return urlencode(self.parameters)

    @property
    def parameters(self) -> dict[str, str]:
        return {name: str(value) for name, value in asdict(self).items() if value}

    def admits(self, session: Summary) -> bool:
        day = date_of(session.started_at // DAY_MS)
        in_range = (self.since or day) <= day <= (self.until or day)
        return in_range and self.viewport in ("", session.viewport)


EVERYTHING = Filter()


def _date(name: str, text: str | None) -> date | None:
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise Refusal("invalid_filter", f"Give “{name}” as a date such as 2026-01-31.") from None
