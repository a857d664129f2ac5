"""Opening zips, gzip and Brotli without trusting them. The caller says how much may come out."""

import gzip
import io
import re
import zipfile
import zlib
from typing import IO, Any, cast

from darwin_site.errors import Refusal

GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"
DAMAGE = (
    *(EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile),
    *(NotImplementedError, ValueError),  # of a zip's version, and its members' names
)
"""What reading a damaged archive raises."""

_MAX_LISTING_BYTES = 8 * 2**20
_ENCRYPTED = 0x1
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1f]")


class Zip(zipfile.ZipFile):
    """Read its members a piece at a time, since a declared size may be a lie."""

    def __init__(self, file: IO[bytes], *, max_files: int) -> None:
        too_many = Refusal("too_many_files", f"It holds over {max_files:,} files. Split it.")
        super().__init__(cast(IO[bytes], _ShortReads(file, too_many)))
        self.members = [one for one in self.infolist() if not one.filename.endswith(("/", "\\"))]
        if len(self.members) > max_files:
            raise too_many


class _ShortReads:
    """`zipfile` reads the whole listing at once, so its size is checked here, before that."""

    def __init__(self, file: IO[bytes], refusal: Refusal) -> None:
        self._file, self._refusal = file, refusal

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> bytes:
        if size > _MAX_LISTING_BYTES:
            raise self._refusal
        return self._file.read(size)


def require_readable(member: zipfile.ZipInfo) -> None:
    if not 0 <= member.header_offset < 2**62:
        raise zipfile.BadZipFile  # or seeking there would fail as a disk does
    if member.flag_bits & _ENCRYPTED:
        raise Refusal("encrypted_file", "It is encrypted. Make the zip without a password.")
    # `zipfile` bounds its output for these two only.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Refusal("unsupported_zip", "Its compression is not read. Zip it with Deflate.")


def inflate(packed: bytes, max_bytes: int) -> bytes:
    """Gzip or deflate, up to one byte past `max_bytes`. Raises `zlib.error`."""
    return zlib.decompressobj(wbits=47).decompress(packed, max_bytes + 1)


class Brotli(io.RawIOBase):
    def __init__(self, packed: IO[bytes]) -> None:
        import pyarrow

        self._stream = pyarrow.input_stream(packed, compression="brotli")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._stream.readinto(buffer))
        except OSError as error:
            if error.errno:  # the disk's, and not Arrow's word for damage
                raise
            raise EOFError from error


def is_brotli(head: bytes) -> bool:
    """Brotli has no signature, so this asks whether what is not text unpacks to text."""
    if not _NOT_TEXT.search(head, 0, 4_096):
        return False
    try:
        start = Brotli(io.BytesIO(head)).read(64)
    except EOFError:
        return False
    return bool(start) and not _NOT_TEXT.search(start)
