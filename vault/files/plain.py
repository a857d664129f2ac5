"""Text in whichever encoding it was saved."""

import codecs
import re
from contextlib import suppress

from darwin_site.errors import Refusal

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_CONTROLS = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")
# Western text has accents among plain letters. Other scripts, read as Western, have only accents.
_NOT_WESTERN = re.compile("[^\x00-\x7f]{4}")


def to_markdown(content: bytes) -> str:
    return decode(content)


def decode(content: bytes, declared: str | None = None) -> str:
    text = _decode(content, declared)
    if text is None or len(_CONTROLS.findall(text)) > 2 + len(text) // 100:
        raise Refusal("not_text", "This is not text in a known encoding. Save it as UTF-8.")
    return text


def _decode(content: bytes, declared: str | None) -> str | None:
    for encoding in _likely(content, declared):
        with suppress(UnicodeError, LookupError):
            return content.decode(encoding)
    mended = content.decode("utf-8-sig", errors="replace")
    if 5 * mended.count("\ufffd") <= sum(not letter.isascii() for letter in mended):
        return mended  # UTF-8 with a stray byte
    with suppress(UnicodeError):
        western = content.decode("cp1252")
        if not _NOT_WESTERN.search(western):
            return western
    from charset_normalizer import from_bytes

    guess = from_bytes(content).best()
    return None if guess is None else str(guess)


def _likely(content: bytes, declared: str | None) -> list[str]:
    encodings = [encoding for mark, encoding in _MARKS if content.startswith(mark)]
    even, odd = content[:4000:2].count(0), content[1:4000:2].count(0)
    if max(even, odd) > 4 * min(even, odd) + min(len(content), 4000) // 20:
        encodings.append("utf-16-be" if even > odd else "utf-16-le")
    encodings.append("utf-8-sig")
    if declared and not declared.startswith("utf"):
        # As in browsers, a page that says Latin-1 means Windows' superset of it.
        encodings.append("cp1252" if declared in ("iso-8859-1", "latin1") else declared)
    return encodings
