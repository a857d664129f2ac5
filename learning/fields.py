import json
from typing import Any

from django import forms
from django.db import models


class ExactJSONField(models.Field[Any, Any]):
    """JSON kept as text, because PostgreSQL's jsonb reorders keys and refuses NUL."""

    empty_values = [None]
    empty_strings_allowed = False

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *context: Any) -> Any:
        return None if value is None else json.loads(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else json.dumps(value, ensure_ascii=False)

    def value_to_string(self, obj: models.Model) -> Any:
        return self.value_from_object(obj)

    def formfield(self, *args: Any, **kwargs: Any) -> forms.Field | None:
        return super().formfield(*args, **{"form_class": forms.JSONField, **kwargs})
