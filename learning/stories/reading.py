"""A file of stories, one on each line."""

import codecs
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from darwin_site import strict_json
from darwin_site.errors import Refusal
from learning.stories.story import MAX_STORY_BYTES, Story, read_story

MAX_FILE_BYTES = 100_000_000
MAX_LINE_BYTES = 6 * MAX_STORY_BYTES  # an escape spells one byte with six


def read_stories(path: Path) -> list[Story]:
    """A story that is there twice is read once."""
    stories: dict[str, Story] = {}
    for where, line in _lines(path):
        try:
            story = read_story(strict_json.parse(line), where)
        except ValueError as error:
            raise Refusal("invalid_story", f"{where} cannot be used: {error}.") from None
        if stories.setdefault(story.story_id, story) != story:
            message = f"{where} has the story_id of a different story above it."
            raise Refusal("story_conflict", message)
    if not stories:
        raise Refusal("no_stories", f"{path} holds no stories. Put one on each line, as JSON.")
    return list(stories.values())


def _lines(path: Path) -> Iterator[tuple[str, bytes]]:
    size = 0
    try:
        with path.open("rb") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES), b""), 1):
                if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    raise Refusal("unreadable_file", f"{path} is not UTF-8 text. Save it as such.")
                if (size := size + len(line)) > MAX_FILE_BYTES or len(line) == MAX_LINE_BYTES:
                    limits = f"{MAX_FILE_BYTES:,} bytes, or {MAX_STORY_BYTES:,} for one story"
                    raise Refusal("file_too_large", f"{path} is over the limit of {limits}.")
                if text := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield f"Line {number} of {path}", text
    except OSError as error:
        raise Refusal("unreadable_file", f"Cannot read {path}: {error.strerror}.") from error
