"""Origins, written as a browser writes them, so that approvals compare as plain text."""

import re
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError

from darwin_site.validators import origin_of, validate_address

_PATTERN = re.compile(
    r"https?://([a-z0-9-]*\*[a-z0-9-]*(\.[a-z0-9-]+){2,}(:\d+)?|[a-z0-9.-]+:\*)", re.ASCII
)


def is_pattern(text: str) -> bool:
    """Previews move, so one * may stand in a first label or for a port."""
    return bool(_PATTERN.fullmatch(text))


def covers(approved: str, wanted: str) -> bool:
    if not is_pattern(approved):
        return approved == wanted
    anything = r"\d+" if approved.endswith("*") else "[a-z0-9-]+"
    return bool(re.fullmatch(anything.join(map(re.escape, approved.split("*"))), wanted))


def origin(url: str) -> str:
    """Raises a `ValueError` unless a browser and Python would agree on where `url` leads."""
    try:
        validate_address(url)
    except ValidationError:
        raise ValueError(
            "must be an http:// or https:// address with no space, user name or password"
        ) from None
    found = origin_of(url)
    if "\\" in urlsplit(url).netloc or not re.fullmatch(r"https?://[\w.:\[\]-]+", found):
        raise ValueError("must have a plain host name, which uses no input")
    return found
