from collections.abc import Callable, Sequence
from typing import Annotated, Any, Generic, TypeVar

from django.db.models import QuerySet
from pydantic import BaseModel, Field

T = TypeVar("T")

USUAL_LIMIT = 20
Limit = Annotated[int, Field(ge=1, le=100)]
Offset = Annotated[int, Field(ge=0, le=1_000_000)]


class Page(BaseModel, Generic[T]):
    items: list[T]
    total: int
    next_offset: int | None = Field(description="Null on the last page.")


def page_of(
    rows: QuerySet[Any] | Sequence[Any], describe: Callable[[Any], Any], limit: int, offset: int
) -> dict[str, Any]:
    """The fields of a `Page`."""
    total = rows.count() if isinstance(rows, QuerySet) else len(rows)
    end = offset + limit
    return {
        "items": [describe(row) for row in rows[offset:end]],
        "total": total,
        "next_offset": end if end < total else None,
    }
