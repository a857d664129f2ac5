"""Opening a file of events and the archives inside it, within the limits of an import."""

import gzip
import hashlib
import io
import re
import shutil
import tempfile
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, filterfalse
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from darwin_site.errors import Refusal
from darwin_site.lib.files import tables
from darwin_site.lib.files.archives import (
    DAMAGE,
    GZIP,
    ZIP,
    Brotli,
    Zip,
    is_brotli,
    require_readable,
)
from darwin_site.lib.files.json_records import read_json
from darwin_site.lib.files.text import ADVICE, FileRow, encoding_of
from darwin_site.lib.hashing import sha256
from mutations.observations.rules.properties import key_of

HEAD_BYTES = 2**20
MAX_EXPANSION = 300
ANY_FILE_MAY_UNPACK_TO = 32 * 2**20
MAX_LAYERS = 3
MAX_MEMBERS = 20_000
MAX_WORKBOOK_PART = 256 * 2**20
"""Sheets are streamed, but a workbook's other parts are read whole."""

_DENSER_THAN_ZIP = 10
"""As JSON, each row spells out the names and values that Parquet stores once."""
_ZIP_CODES = {
    "too_many_files": "archive_too_large",
    "encrypted_file": "unreadable_file",
    "unsupported_zip": "unreadable_file",
}
_OTHER_FILES = {
    b"\xd0\xcf\x11\xe0": "an old or locked Excel workbook",
    b"%PDF": "a PDF",
    b"SQLite format": "a database",
    b"<?xml": "XML",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard",
}
_LISTS = frozenset({"events", "batch", "results", "data", "rows", "records", "items", "logs"})
_EVENT_KEYS = frozenset({"event", "event_name", "event_type", "eventType", "timestamp"})
# Snowplow's enriched events have 131 cells and no header.
_SNOWPLOW_ROW = re.compile(r"(?:[^\t\n]*\t){6}[0-9a-f-]{36}(?:\t[^\t\n]*){124}$", re.MULTILINE)
_SNOWPLOW_COLUMNS = {
    3: "collector_tstamp",
    5: "event",
    6: "event_id",
    12: "user_id",
    15: "domain_userid",
    17: "network_userid",
    29: "page_url",
    52: "contexts",
    54: "se_action",
    58: "unstruct_event",
    77: "useragent",
    81: "br_type",
    95: "br_viewwidth",
    101: "dvce_type",
    122: "derived_contexts",
    123: "domain_sessionid",
    124: "derived_tstamp",
    126: "event_name",
}


class Member(NamedTuple):
    name: str
    """Its place in an archive, or nothing for the file itself."""
    content: IO[bytes]
    head: bytes
    sample: bytes = b""
    """Its first piece that is not all ASCII, which is what can show a text's encoding."""

    @property
    def is_workbook(self) -> bool:
        return self.head.startswith(ZIP)

    @property
    def is_parquet(self) -> bool:
        return self.head.startswith(b"PAR1")


class ExportFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.percent_read = 0
        self._size = self._unpacked = 0
        self._is_ascii = False
        """If `digest` has seen that it is, which spares looking for other bytes."""

    def members(self) -> Iterator[Member]:
        """Each is readable until the next is asked for."""
        for member, twin in zip(self._members(), ExportFile(self.path)._members(), strict=True):
            pieces = () if self._is_ascii else iter(partial(twin.content.read, HEAD_BYTES), b"")
            sample = next(filterfalse(bytes.isascii, pieces), b"")
            sample = sample + twin.content.readline(HEAD_BYTES) if sample else twin.head
            yield member._replace(sample=sample)

    def _members(self) -> Iterator[Member]:
        try:
            file = self.path.open("rb")
        except OSError as error:
            raise Refusal(
                "unreadable_file", f"Cannot read {self.path.name}: {error.strerror}."
            ) from None
        with file, _refusing_damage():
            self._size, self._unpacked = self.path.stat().st_size, 0
            self._file = file
            yield from self._open("", file, 0)

    def digest(self) -> str:
        """Of what the file holds, so that packing or naming it differently changes nothing."""
        digests, is_ascii = [], True
        for member in self._members():
            if member.is_workbook:
                member.content.seek(0)
            digests.append(digest := hashlib.sha256())
            while piece := member.content.read(2**16):
                digest.update(piece)
                is_ascii = is_ascii and piece.isascii()
        self._is_ascii = is_ascii
        return sha256(" ".join(sorted(digest.hexdigest() for digest in digests)))

    def count(self, unpacked: int) -> None:
        self._unpacked += unpacked
        if self._unpacked > max(ANY_FILE_MAY_UNPACK_TO, MAX_EXPANSION * self._size):
            raise Refusal(
                "archive_too_large",
                f"The file unpacks to over {MAX_EXPANSION} times its size. "
                "If that is right, unpack it and import what it holds.",
            )
        if self._size:
            self.percent_read = min(100, 100 * self._file.tell() // self._size)

    def parquet_records(self, member: Member) -> Iterator[FileRow]:
        with _on_disk(member.content) as path:
            yield from tables.read_parquet(path, lambda size: self.count(size // _DENSER_THAN_ZIP))

    def _open(self, name: str, stream: Any, layer: int) -> Iterator[Member]:
        content = io.BufferedReader(_Metered(stream, self, packed=layer > 0), HEAD_BYTES)
        head = content.peek()
        if not (head.startswith((GZIP, ZIP)) or is_brotli(head)):
            yield Member(name, content, head)
        elif layer >= MAX_LAYERS:
            raise Refusal("archive_too_deep", f"Archives may nest {MAX_LAYERS} deep. Unpack it.")
        elif head.startswith(GZIP):
            yield from self._open(name, gzip.GzipFile(fileobj=content), layer + 1)
        elif not head.startswith(ZIP):
            yield from self._open(name, Brotli(content), layer + 1)
        elif layer == 0:
            yield from self._unzip(name, stream, layer)
        else:
            with tempfile.TemporaryFile() as copy:  # A zip's index is at its end.
                shutil.copyfileobj(content, copy)
                yield from self._unzip(name, copy, layer)

    def _unzip(self, name: str, stream: IO[bytes], layer: int) -> Iterator[Member]:
        with _checked_zip(stream) as archive:
            entries = sorted(archive.members, key=lambda entry: entry.filename)
            if "xl/workbook.xml" in archive.namelist():
                self.count(sum(entry.file_size for entry in entries))
                _check_workbook(entries)
                yield Member(name, stream, ZIP)
                return
            for entry in entries:
                place = PurePosixPath(entry.filename)
                if not place.name.startswith("."):
                    with archive.open(entry) as member:
                        yield from self._open(printable(str(place)), member, layer + 1)


@contextmanager
def rereadable(path: Path) -> Iterator[Path]:
    """A file is read more than once, so what comes through a pipe is first kept."""
    if not path.is_fifo():
        yield path
        return
    with path.open("rb") as pipe, _on_disk(pipe) as copy:
        yield copy


@contextmanager
def _on_disk(content: IO[bytes]) -> Iterator[Path]:
    with tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(content, copy)
        copy.flush()
        yield Path(copy.name)


def printable(name: str) -> str:
    return "".join(filter(str.isprintable, name))[-120:]


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except DAMAGE:
        raise Refusal(
            "damaged_file", "The file is damaged or cut off. Export or download it again."
        ) from None


class _Metered(io.RawIOBase):
    def __init__(self, stream: io.BufferedIOBase, file: ExportFile, *, packed: bool) -> None:
        self._stream, self._file, self._packed = stream, file, packed

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _refusing_damage():
            size: int = self._stream.readinto(buffer)
        self._file.count(size if self._packed else 0)
        return size


def _checked_zip(stream: IO[bytes]) -> Zip:
    try:
        archive = Zip(stream, max_files=MAX_MEMBERS)
        for member in archive.members:
            require_readable(member)
    except Refusal as refusal:
        raise Refusal(_ZIP_CODES[refusal.code], refusal.message) from None
    return archive


def _check_workbook(entries: list[zipfile.ZipInfo]) -> None:
    for entry in entries:
        if entry.file_size > MAX_WORKBOOK_PART and "/worksheets/" not in entry.filename:
            raise Refusal(
                "archive_too_large",
                f"The workbook holds over {MAX_WORKBOOK_PART // 2**20} MiB of text. "
                "Save it as CSV.",
            )


class NotEvents(Refusal):
    """`columns` may be a person's data, so they stay out of the message, which is stored."""

    def __init__(self, code: str, message: str, columns: tuple[str, ...] = ()) -> None:
        super().__init__(code, message)
        self.columns = columns


@contextmanager
def open_text(member: Member, encoding: str | None) -> Iterator[tuple[str, io.TextIOWrapper]]:
    """The start of the text, and all of it. A byte that does not decode costs only its row."""
    for mark, kind in _OTHER_FILES.items():
        if member.head.startswith(mark):
            fix = "Export CSV, xlsx, JSON or Parquet instead."
            raise NotEvents("unknown_format", f"This is {kind}. {fix}")
    try:
        encoding = encoding or encoding_of(member.sample)
    except Refusal as refusal:
        raise NotEvents("unknown_format", refusal.message) from None
    text = io.TextIOWrapper(member.content, encoding, "surrogateescape")
    with refusing_undecodable(encoding):
        yield member.head.decode(encoding, "replace"), text


@contextmanager
def refusing_undecodable(encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise Refusal("damaged_file", f"The file is cut off, or not {encoding}. {ADVICE}") from None


def text_records(
    start: str, text: io.TextIOWrapper, likeness: tables.Likeness
) -> Iterable[FileRow]:
    if records := read_json(start, text, _wraps_events):
        return records
    if _SNOWPLOW_ROW.match(start):
        header = FileRow(0, [_SNOWPLOW_COLUMNS.get(i, f"column {i + 1}") for i in range(131)])
        return tables.name_cells(chain([header], tables.split_rows(text, "\t")), likeness)
    return tables.read_delimited(start, text, likeness)


def _wraps_events(key: str, fields: dict[str, Any]) -> bool:
    return key.lower() in _LISTS and not _EVENT_KEYS & fields.keys()


def header_likeness(known: Collection[str], cells: Sequence[Any]) -> tuple[int, int]:
    """How much a row looks like the header. Data may hold a known word too, so it takes two."""
    keys = {key_of(cell) for cell in cells if type(cell) is str}
    matches = sum(key in known for key in keys)
    return matches if matches > 1 else 0, sum(key[:1].isalpha() for key in keys)
