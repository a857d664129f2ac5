"""Small turns of phrase, and other people's words made fit for a line."""

from datetime import datetime

from django.utils import timezone

MAX_QUOTED = 300


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def day(moment: datetime) -> str:
    """In the reader's zone, and without the year if it is this one."""
    local = timezone.localtime(moment)
    return f"{local:%-d %b}" if local.year == timezone.localdate().year else f"{local:%-d %b %Y}"


def day_and_time(moment: datetime) -> str:
    """In the reader's zone. Where none is known, as in a command or a job, it says UTC."""
    local = timezone.localtime(moment)
    return f"{local:%-d %b %Y, %H:%M}" + (" UTC" if local.tzname() == "UTC" else "")


def printable(text: str) -> str:
    """With spaces for whatever could move a terminal's cursor, or end a header or a line."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def one_line(text: str, limit: int | None = None) -> str:
    """Printable and single-spaced. One that is over `limit` is cut to it, with an ellipsis."""
    line = " ".join(printable(text).split())
    return line if limit is None or len(line) <= limit else f"{line[: limit - 1]}…"


def quoted(text: object) -> str:
    """Somebody else's words, made safe to store and short enough to show."""
    return one_line(str(text)[:MAX_QUOTED])
