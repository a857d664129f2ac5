"""Which files are read, and by what."""

from importlib import import_module
from pathlib import PurePosixPath

from darwin_site.errors import Refusal

# By name, so that only the reader's own process imports the parsers.
_PARSERS = {
    **dict.fromkeys([".md", ".markdown", ".txt", ".text"], "vault.files.plain"),
    **dict.fromkeys([".html", ".htm"], "vault.files.web_page"),
    ".pdf": "vault.files.pdf",
    ".docx": "vault.files.word",
}
SUFFIXES = tuple(_PARSERS)


def suffix_of(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def require_supported(name: str) -> None:
    if suffix_of(name) not in _PARSERS:
        raise Refusal("unsupported_file", "Only Markdown, text, HTML, PDF and DOCX files are read.")


def to_markdown(name: str, content: bytes) -> str:
    require_supported(name)
    if not content:
        raise Refusal("empty_document", "The file is empty.")
    text: str = import_module(_PARSERS[suffix_of(name)]).to_markdown(content)
    return text
