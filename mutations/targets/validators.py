import re

from django.core.exceptions import ValidationError

from darwin_site.validators import validate_address

MAX_ORIGINS = 20


def validate_origins(text: str) -> None:
    if len(text.split()) > MAX_ORIGINS:
        raise ValidationError(f"Give up to {MAX_ORIGINS} origins.")
    for url in text.split():
        validate_address(url)


def validate_folder(path: str) -> None:
    names = set(path.casefold().split("/"))
    if names & {"", ".", "..", ".git"} or not path.isprintable() or set(path) & set("\\*?"):
        raise ValidationError("Give a path from the top of the repository, such as apps/shop.")


def validate_author(text: str) -> None:
    if not (text.isprintable() and re.fullmatch(r"\w[^<>]* <[^<>@\s]+@[^<>@\s]+>", text)):
        raise ValidationError("Give a name and an address, as in: Darwin <darwin@example.com>.")
