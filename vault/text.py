"""The one form in which the vault keeps text, ids and topics."""

import re
import unicodedata

from darwin_site.errors import Refusal
from vault.limits import MAX_ID_LENGTH, MAX_TEXT_LENGTH, MAX_TOPIC_LENGTH

_LINE_ENDS = re.compile("\r\n|[\r\v\f\x85\u2028\u2029]")
# Controls, half surrogates, and what shows as nothing yet can hide or reorder words.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\u202a-\u202e\u2060\u2066-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)
_COLOURS = re.compile(r"\x1b\[[0-9;]{0,30}m")  # pasted from a terminal
_TITLE = re.compile(
    r"\A(?:---\n.{0,2000}?\n---\n+)?(?:#{1,6} +([^\n]+)|([^\n]+)\n={3,}$)", re.S | re.M
)
_DECLARED_TITLE = re.compile(r"\A---\n(?:[^\n]+\n){0,30}?title: *[\"']?([^\n]{1,200}?)[\"']?\n")


def normalise(text: str) -> str:
    text = _INVISIBLE.sub("", _LINE_ENDS.sub("\n", _COLOURS.sub("", text)))
    return unicodedata.normalize("NFC", text).lstrip("\n").rstrip()


def one_line(text: str) -> str:
    return " ".join(normalise(text).split())


def checked_text(text: str) -> str:
    text = normalise(text)
    if not text:
        raise Refusal("empty_document", "The document has no text.")
    if len(text) > MAX_TEXT_LENGTH:
        raise Refusal(
            "document_too_long",
            f"The text is over the limit of {MAX_TEXT_LENGTH:,} characters. Split the document.",
        )
    return text


def checked_id(doc_id: str) -> str:
    doc_id = one_line(doc_id)
    if len(doc_id) > MAX_ID_LENGTH or {"", ".", ".."} & set(doc_id.split("/")):
        raise Refusal(
            "invalid_id",
            f"An id is a name or a path, such as policies/leave, of up to {MAX_ID_LENGTH} "
            "characters. No part of it may be empty, `.` or `..`.",
        )
    return doc_id


def checked_topic(topic: str) -> str:
    topic = one_line(topic)
    if len(topic) > MAX_TOPIC_LENGTH:
        raise Refusal("invalid_topic", f"A topic may have {MAX_TOPIC_LENGTH} characters.")
    return topic


def topic_from_id(doc_id: str) -> str:
    name = doc_id.rpartition("/")[2]
    return (one_line(re.sub("[-_]", " ", name)) or name)[:MAX_TOPIC_LENGTH]


def title_of(text: str) -> str:
    """The title in the front matter or the heading that opens `text`, if it has either."""
    match = _DECLARED_TITLE.match(text) or _TITLE.match(text)
    title = match[match.lastindex or 0][: 2 * MAX_TOPIC_LENGTH] if match else ""
    title = re.sub(r"!?\[([^\]]*)\]\([^)]*\)", r"\1", title)
    return one_line(re.sub(r"[*`\\]", "", title)).strip("#_ ")[:MAX_TOPIC_LENGTH]
