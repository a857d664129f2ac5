"""Reading a zip without trusting it. Nothing is ever unpacked to disk."""

import io
import stat
import zipfile
import zlib
from contextlib import suppress
from typing import IO

from darwin_site.errors import Refusal
from vault.limits import MAX_COMPRESSION, MAX_FILE_BYTES, MAX_FILES, MAX_UPLOAD_BYTES, MB

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, NotImplementedError)
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_MAX_LISTING_BYTES = 8 * MB


class Source(io.BufferedReader):
    """`zipfile` reads the whole listing at once, so its size is checked here, before that."""

    def read(self, size: int | None = -1) -> bytes:
        if size and size > _MAX_LISTING_BYTES:
            raise _too_many()
        return super().read(size)


class Archive:
    def __init__(self, file: IO[bytes]) -> None:
        size = file.seek(0, io.SEEK_END)
        try:
            self._zip = zipfile.ZipFile(file)
        except _DAMAGE:
            raise Refusal(
                "broken_file", "It is cut short or damaged, or not what its name says."
            ) from None
        self.members = [member for member in self._zip.infolist() if not _is_folder(member)]
        if len(self.members) > MAX_FILES:
            raise _too_many()
        self._allowance = min(MAX_UPLOAD_BYTES, 4 * MB + MAX_COMPRESSION * size)

    def read(self, member: zipfile.ZipInfo) -> bytes:
        _check(member)
        if member.file_size > self._allowance:
            raise Refusal(
                "zip_bomb",
                f"The archive unpacks to over {MAX_UPLOAD_BYTES // MB} MB, or {MAX_COMPRESSION} "
                "times its own size, as a zip bomb does. Add its files as a folder.",
            )
        self._allowance -= member.file_size
        try:
            with self._zip.open(member) as file:
                # In steps, since the declared size may be a lie. `zipfile` stops at it.
                return b"".join(iter(lambda: file.read(MB), b""))
        except _DAMAGE:
            raise Refusal("broken_file", "Its data in the archive is damaged.") from None


def name_of(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not member.flag_bits & _UTF8_NAME:
        with suppress(UnicodeError):  # macOS writes UTF-8 without saying so
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def is_link(member: zipfile.ZipInfo) -> bool:
    return stat.S_ISLNK(member.external_attr >> 16)


def too_large() -> Refusal:
    return Refusal("file_too_large", f"It is over the limit of {MAX_FILE_BYTES // MB} MB a file.")


def _is_folder(member: zipfile.ZipInfo) -> bool:
    return member.filename.endswith(("/", "\\"))


def _check(member: zipfile.ZipInfo) -> None:
    if member.flag_bits & _ENCRYPTED:
        raise Refusal("encrypted_file", "It is encrypted. Make the zip without a password.")
    if member.file_size > max(MB, MAX_COMPRESSION * member.compress_size):
        raise Refusal(
            "zip_bomb",
            f"It unpacks to over {MAX_COMPRESSION} times its packed size, as a zip bomb does.",
        )
    if member.file_size > MAX_FILE_BYTES:
        raise too_large()
    # `zipfile` bounds its output for these two only.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Refusal("unsupported_zip", "Its compression is not read. Zip it with Deflate.")


def _too_many() -> Refusal:
    return Refusal("too_many_files", f"It holds over {MAX_FILES:,} files. Split it.")
