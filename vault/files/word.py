"""DOCX as Markdown: the text as Word shows it with all tracked changes accepted."""

import io
import posixpath
import re
from collections.abc import Iterator
from itertools import groupby
from xml.etree.ElementTree import Element

from defusedxml import ElementTree  # type: ignore[import-untyped]

from darwin_site.errors import Refusal
from vault.files import markup
from vault.files.archives import Archive

_OLE_MARK = b"\xd0\xcf\x11\xe0"
_SYMBOLS = {"tab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOT_SHOWN = {"del", "moveFrom", "pPr", "rPr", "Fallback"}
_FIELD_LINK = re.compile(r'HYPERLINK\s+"([^"]+)"')


def to_markdown(content: bytes) -> str:
    if content.startswith(_OLE_MARK):
        raise Refusal(
            "encrypted_file",
            "It is encrypted, or in Word's old format. Save it as a DOCX without a password.",
        )
    package = _Package(content)
    main = next(
        (name for kind, name in package.targets("").values() if kind == "officeDocument"), ""
    )
    main = main.lstrip("/")
    if package.part(main).tag != "document":
        raise Refusal("broken_file", "It holds no Word document. Save it again as a DOCX.")
    parts = [main, "word/footnotes.xml", "word/endnotes.xml"]
    return markup.blocks(_Part(package, name).blocks(package.part(name)) for name in parts)


class _Package:
    def __init__(self, content: bytes) -> None:
        self._archive = Archive(io.BytesIO(content))
        self._members = {member.filename: member for member in self._archive.members}
        self._parts: dict[str, Element] = {}

    def part(self, name: str) -> Element:
        """Its XML without namespaces, which differ between Word's two dialects. Empty if absent."""
        if name not in self._members:
            return Element("")
        if name not in self._parts:
            self._parts[name] = ElementTree.fromstring(self._archive.read(self._members[name]))
            for element in self._parts[name].iter():
                element.tag = element.tag.rpartition("}")[2]
                element.attrib = {key.rpartition("}")[2]: value for key, value in element.items()}
        return self._parts[name]

    def targets(self, name: str) -> dict[str, tuple[str, str]]:
        """The kind and target of each of a part's relationships, by id."""
        folder, file = posixpath.split(name)
        return {
            link.get("Id", ""): (link.get("Type", "").rpartition("/")[2], link.get("Target", ""))
            for link in self.part(posixpath.join(folder, "_rels", f"{file}.rels"))
        }


class _Part:
    def __init__(self, package: _Package, name: str) -> None:
        self._targets = package.targets(name)
        self._styles = {style.get("styleId"): style for style in package.part("word/styles.xml")}
        self._numbering = package.part("word/numbering.xml")
        self._counts: dict[tuple[str, int], int] = {}
        self._field = ""  # the instruction of the field that the runs are in

    def blocks(self, parent: Element) -> str:
        return markup.blocks(
            self._paragraph(child) if child.tag == "p" else self._table(child)
            for child in _nearest(parent, "p", "tbl")
        )

    def _table(self, table: Element) -> str:
        rows: list[list[str]] = []
        for row in _nearest(table, "tr"):
            cells: list[str] = []
            for cell in _nearest(row, "tc"):
                merge = cell.find("tcPr/vMerge")
                continues = merge is not None and merge.get("val") != "restart"
                above = rows[-1][len(cells) : len(cells) + 1] if rows and continues else []
                span = min(int(_value(cell, "tcPr/gridSpan") or 1), markup.MAX_COLUMNS)
                cells += (above or [self.blocks(cell)]) + [""] * (span - 1)
            rows.append(cells)
        return markup.table(rows)

    def _paragraph(self, paragraph: Element) -> str:
        text = ""
        for is_hidden, runs in groupby(self._runs(paragraph, ""), key=lambda run: run[2]):
            piece = markup.linked((words, target) for words, target, _ in runs)
            text += markup.hidden(piece, otherwise=piece) if is_hidden else piece
        boxes = [self.blocks(box) for box in _nearest(paragraph, "txbxContent")]
        return markup.blocks([self._styled(paragraph, text.strip()), *boxes])

    def _styled(self, paragraph: Element, text: str) -> str:
        style = self._styles.get(_value(paragraph, "pPr/pStyle"), Element(""))
        name = _value(style, "name").lower()
        if match := re.fullmatch(r"title|heading (\d)", name):
            return markup.heading(text, int(match[1] or 1))
        numbering = _value(paragraph, "pPr/numPr/numId") or _value(style, "pPr/numPr/numId")
        if not text or not numbering.isdigit() or numbering == "0":
            return text
        level = min(int(_value(paragraph, "pPr/numPr/ilvl") or 0), 8)
        return f"{'   ' * level}{self._marker(numbering, level)} {text}"

    def _marker(self, numbering: str, level: int) -> str:
        scheme = int(_value(self._numbering, f"num[@numId='{numbering}']/abstractNumId") or 0)
        path = f"abstractNum[@abstractNumId='{scheme}']/lvl[@ilvl='{level}']/numFmt"
        if _value(self._numbering, path) in ("", "bullet", "none"):
            return "-"
        self._counts[numbering, level] = self._counts.get((numbering, level), 0) + 1
        self._counts[numbering, level + 1] = 0
        return f"{self._counts[numbering, level]}."

    def _runs(self, parent: Element, target: str) -> Iterator[tuple[str, str, bool]]:
        """The text of each run, its link's target, and whether it is hidden."""
        for child in _nearest(parent, "r", "hyperlink", "fldSimple"):
            if child.tag == "r":
                text = self._text(child)
                vanish = child.find("rPr/vanish")
                is_hidden = vanish is not None and vanish.get("val") not in ("0", "false")
                is_white = _value(child, "rPr/color").upper() == "FFFFFF"
                yield text, target or _link_in(self._field), is_hidden or is_white
            else:
                _, address = self._targets.get(child.get("id", ""), ("", ""))
                if address and (anchor := child.get("anchor")):
                    address += f"#{anchor}"
                yield from self._runs(child, address or _link_in(child.get("instr", "")))

    def _text(self, run: Element) -> str:
        text = ""
        for child in run:
            if child.tag == "instrText":
                self._field += child.text or ""
            elif child.tag == "fldChar" and child.get("fldCharType") != "separate":
                self._field = ""
            text += (child.text or "") if child.tag == "t" else _SYMBOLS.get(child.tag, "")
        return text


def _nearest(parent: Element, *tags: str) -> Iterator[Element]:
    """Looks through wrappers, such as content controls and tracked insertions."""
    for child in parent:
        if child.tag in tags:
            yield child
        elif child.tag not in _NOT_SHOWN:
            yield from _nearest(child, *tags)


def _value(element: Element, path: str) -> str:
    found = element.find(path)
    return "" if found is None else found.get("val", "")


def _link_in(instruction: str) -> str:
    return match[1] if (match := _FIELD_LINK.search(instruction)) else ""
