from typing import Any

from django.conf import settings
from django.db import models


def person(help_text: str = "Empty for the command line.") -> "models.ForeignKey[Any, Any]":
    return models.ForeignKey(
        settings.AUTH_USER_MODEL,
        null=True,
        on_delete=models.PROTECT,
        related_name="+",
        help_text=help_text,
    )
