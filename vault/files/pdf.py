"""PDF as Markdown. This finds each glyph and its link; `pdf_layout` makes sense of them."""

import io
from collections.abc import Iterator
from typing import Any

from pdfminer.converter import PDFPageAggregator
from pdfminer.layout import LTChar, LTFigure, LTImage
from pdfminer.pdfdocument import PDFDocument, PDFEncryptionError
from pdfminer.pdffont import PDFFont
from pdfminer.pdfinterp import PDFPageInterpreter, PDFResourceManager
from pdfminer.pdfpage import PDFPage
from pdfminer.pdfparser import PDFParser
from pdfminer.pdftypes import resolve1
from pdfminer.utils import apply_matrix_pt

from darwin_site.errors import Refusal
from vault.files import pdf_layout
from vault.files.pdf_layout import Box, Glyph

_UNKNOWN = "\ufffd"
_LIGATURES = str.maketrans(
    {"\ufb00": "ff", "\ufb01": "fi", "\ufb02": "fl", "\ufb03": "ffi", "\ufb04": "ffl"}
)
_STAMP_LENGTH = 25  # a scanner may add a page number or its own name


class _Device(PDFPageAggregator):
    def handle_undefined_char(self, font: PDFFont, cid: int) -> str:
        return _UNKNOWN


def to_markdown(content: bytes) -> str:
    if b"%PDF-" not in content[:1024]:
        raise Refusal("broken_file", "It is not a PDF, though its name says so.")
    if b"%%EOF" not in content.rstrip(b"\x00 \r\n")[-1024:]:
        raise Refusal("truncated_pdf", "The PDF is truncated: its end is missing. Copy it again.")
    try:
        document = PDFDocument(PDFParser(io.BytesIO(content)))
    except PDFEncryptionError:
        raise Refusal(
            "encrypted_pdf", "The PDF is encrypted. Save a copy without its password."
        ) from None
    pages, scans, letters, unknown = [], [], 0, 0
    for glyphs, has_picture in _pages(document):
        pages.append(pdf_layout.rows_of(glyphs))
        if has_picture and len(glyphs) < _STAMP_LENGTH:
            scans.append(str(len(pages)))
        letters += sum(not glyph.text.isspace() for glyph in glyphs)
        unknown += sum(glyph.text == _UNKNOWN for glyph in glyphs)
    if not pages:
        raise Refusal("broken_file", "The PDF is damaged: it has no pages.")
    if not letters or len(scans) == len(pages):
        raise Refusal(
            "scanned_pdf", "The PDF is scanned or blank: its pages hold no text. Run OCR on it."
        )
    if unknown > letters / 2:
        raise Refusal("scanned_pdf", "The PDF's fonts do not name their letters. Run OCR on it.")
    text = pdf_layout.to_markdown(pages)
    return f"{text}\n\n(Not read, being pictures: page {', '.join(scans)}.)" if scans else text


def _pages(document: PDFDocument) -> Iterator[tuple[list[Glyph], bool]]:
    resources = PDFResourceManager()
    device = _Device(resources)
    interpreter = PDFPageInterpreter(resources, device)
    for page in PDFPage.create_pages(document):
        interpreter.process_page(page)
        items, links = list(_flattened(device.get_result())), list(_links(page))
        glyphs = [_glyph(item, links) for item in items if isinstance(item, LTChar)]
        yield glyphs, any(isinstance(item, LTImage) for item in items)


def _flattened(container: Any) -> Iterator[object]:
    for item in container:
        yield from _flattened(item) if isinstance(item, LTFigure) else [item]


def _links(page: PDFPage) -> Iterator[tuple[Box, str]]:
    left, bottom, right, top = page.mediabox
    as_shown = {
        90: (0, -1, 1, 0, -bottom, right),
        180: (-1, 0, 0, -1, right, top),
        270: (0, 1, -1, 0, top, -left),
    }.get(page.rotate, (1, 0, 0, 1, -left, -bottom))
    for annotation in map(resolve1, resolve1(page.annots) or []):
        action = resolve1(annotation.get("A")) if isinstance(annotation, dict) else None
        address = resolve1(action.get("URI")) if isinstance(action, dict) else None
        if isinstance(address, bytes) and len(rect := resolve1(annotation.get("Rect", []))) == 4:
            x0, y0 = apply_matrix_pt(as_shown, (resolve1(rect[0]), resolve1(rect[1])))
            x1, y1 = apply_matrix_pt(as_shown, (resolve1(rect[2]), resolve1(rect[3])))
            box = Box(min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1))
            yield box, address.decode(errors="replace")


def _glyph(char: LTChar, links: list[tuple[Box, str]]) -> Glyph:
    x, y = (char.x0 + char.x1) / 2, (char.y0 + char.y1) / 2
    target = next((to for b, to in links if b.left <= x <= b.right and b.bottom <= y <= b.top), "")
    across, up = char.matrix[:2]
    if abs(up) <= abs(across):
        box = Box(char.x0, char.y0, char.x1, char.y1)
    elif up > 0:  # text that runs up or down the page is turned to run across it
        box = Box(char.y0, -char.x1, char.y1, -char.x0)
    else:
        box = Box(-char.y1, char.x0, -char.y0, char.x1)
    return Glyph(char.get_text().translate(_LIGATURES), box, target)
