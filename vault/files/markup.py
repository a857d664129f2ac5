"""Writing the little Markdown that every format is turned into."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from urllib.parse import quote

from vault.instructions import is_hidden_order

MAX_COLUMNS = 100


def blocks(parts: Iterable[str]) -> str:
    return "\n\n".join(part.strip("\n") for part in parts if part.strip())


def heading(text: str, level: int) -> str:
    return f"{'#' * min(level, 6)} {' '.join(text.split())}" if text.strip() else ""


def link(label: str, target: str) -> str:
    words = " ".join(label.split()).replace("[", "(").replace("]", ")")
    if not words or not target.strip():
        return label
    address = quote(target.strip(), safe="%/:?#@!$&'*+,;=~")
    before, after = " " * label[0].isspace(), " " * label[-1].isspace()
    return f"{before}[{words}]({address}){after}"


def linked(pieces: Iterable[tuple[str, str]]) -> str:
    """Join pieces of (text, target). Neighbours with one target become one link."""
    return "".join(
        link("".join(text for text, _ in group), target)
        for target, group in groupby(pieces, key=lambda piece: piece[1])
    )


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    cells = [row for row in cells if any(row)]
    width = max(map(len, cells), default=0)
    if width < 2:
        return blocks(cell for row in rows for cell in row)
    lines = [cells[0] + [""] * (width - len(cells[0])), ["---"] * width, *cells[1:]]
    return "\n".join(f"| {' | '.join(line)} |".replace("  ", " ") for line in lines)


def hidden(text: str, *, otherwise: str) -> str:
    """Unseen text that gives orders becomes a comment, which is then flagged as a whole."""
    if not is_hidden_order(text):
        return otherwise
    words = " ".join(text.replace("-->", " ").replace("<!--", " ").split())
    return f" <!-- {words} --> "
