"""Keeping anybody's text as text in Markdown."""

import re

_MARKUP = re.compile(
    r"""[\\`*_\[\]<>&|~#$@]
      | ^[-+=] | (?<=\d)[.)](?=\ |$)  # a list or a heading's underline
      | :(?=//) | (?<=www)\.          # an address, which some readers link by themselves""",
    re.VERBOSE | re.IGNORECASE,
)


def text(value: object) -> str:
    """On one line, so that it cannot leave its table cell, heading or list item."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(str(value).split()))


def fenced(code: str, language: str) -> str:
    """The fence is longer than any that the code holds."""
    fence = "`" * (1 + max(map(len, re.findall("`+", code + " ``"))))
    return f"{fence}{language}\n{code.removesuffix(chr(10))}\n{fence}"
