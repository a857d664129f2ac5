import json
from datetime import UTC, datetime, timedelta
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from darwin_site.gateway import dialects
from darwin_site.gateway.rules import read_retry_after
from darwin_site.lib.files import strict_json

scalars = st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
values = st.recursive(scalars, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=8)


@given(values)
def test_plain_json_is_read_as_written(value):
    assert strict_json.parse(json.dumps(value)) == value


@given(st.binary() | st.text(alphabet='[]{}",:1e9\\ud8-N'))
def test_whatever_is_accepted_can_be_written_out_again(text):
    try:
        value = strict_json.parse(text)
    except ValueError:
        return
    assert json.loads(json.dumps(value, allow_nan=False, ensure_ascii=False).encode()) == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```json\n{}\n```", "not plain JSON"),
        ("{} and more", "not plain JSON"),
        ('{"a": {"b": 1, "b": 1}}', "same key twice"),
        ("[NaN]", "not finite"),
        ("[-Infinity]", "not finite"),
        ("[1e999]", "not finite"),
        ('{"\\ud800": 1}', "not Unicode"),
        pytest.param("[" * 33 + "]" * 33, "nested", id="deep"),
        pytest.param("[" * 100_000, "nested", id="bottomless"),
    ],
)
def test_json_with_more_than_one_reading_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        strict_json.parse(text)


class Inner(BaseModel):
    title: Annotated[str, Field(max_length=3_000)] = ""
    default: Annotated[str, Field(pattern=r"^\d+$", max_length=9)]


class Outer(BaseModel):
    inner: Inner = Field(description="Beside a reference.")


def test_strict_mode_requires_everything_and_leaves_the_original_alone():
    original = Outer.model_json_schema()
    strict = dialects.OPENAI.translate(original).schema
    inner = strict["$defs"]["Inner"]
    assert (inner["required"], inner["additionalProperties"]) == (["title", "default"], False)
    assert inner["properties"]["title"] == {
        "type": "string",
        "description": "At most 3000 characters.",
    }
    assert strict["properties"]["inner"] == {"$ref": "#/$defs/Inner"}
    assert original == Outer.model_json_schema()


def test_ollama_is_spared_the_keywords_that_crash_it():
    fields = dialects.for_ollama(Outer.model_json_schema())["$defs"]["Inner"]["properties"]
    assert "maxLength" not in fields["title"]
    assert fields["default"] == {"type": "string", "title": "Default", "maxLength": 9}
    pair = {"prefixItems": [{"const": 1}]}
    assert dialects.for_ollama(pair | {"items": False}) == pair | {"maxItems": 1}


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("1.5", 1.5),
        ("Thu, 01 Jan 2026 00:01:00 GMT", 60),
        ("Wed, 31 Dec 2025 00:00:00 GMT", 0),
        ("", None),
        ("-1", None),
        ("9" * 40, None),
    ],
)
def test_retry_after_is_seconds_or_a_date(header, seconds):
    wait = read_retry_after(header, datetime(2026, 1, 1, tzinfo=UTC))
    assert wait == (None if seconds is None else timedelta(seconds=seconds))
