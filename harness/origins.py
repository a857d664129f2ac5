"""Origins, written as a browser writes them, so that approvals compare as plain text."""

import re
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError

from darwin_site.validators import origin_of, validate_address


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
