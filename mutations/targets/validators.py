from django.core.exceptions import ValidationError

from darwin_site.validators import validate_address

MAX_ORIGINS = 20


def validate_origins(text: str) -> None:
    if len(text.split()) > MAX_ORIGINS:
        raise ValidationError(f"Give up to {MAX_ORIGINS} origins.")
    for url in text.split():
        validate_address(url)
