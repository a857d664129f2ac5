"""The folders that rows point into."""

import os
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import IO

from django.conf import settings

from darwin_site.backups.manifest import File, Root, is_backup
from darwin_site.errors import Refusal

# In DARWIN_HOME: what the backup holds in another form, and what Darwin makes or fetches again.
LEFT_OUT = (
    *("darwin.sqlite3*", "keys"),
    *("broker", "mirrors", "models", "previews", "twins", "port", "*.lock"),
)
DRAFT = ".draft-"
CHUNK_BYTES = 1 << 20


def roots() -> dict[Root, Path]:
    return {
        "home": Path(settings.DARWIN_HOME),
        "harness": Path(settings.HARNESS_ROOT),
        "documents": Path(settings.DARWIN_ATTACHMENT_FOLDER).resolve(),
    }


class Copier:
    """Each pass adds what is new or changed, and keeps what has since been deleted."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.files: dict[Path, File] = {}
        self.links: set[Path] = set()
        self._roots = set(roots().values())
        self._copied: dict[Path, tuple[int, int]] = {}

    def copy(self) -> None:
        for root, top in roots().items():
            for path in self._walk(top, LEFT_OUT if root == "home" else ()):
                with suppress(FileNotFoundError):  # Darwin is at work meanwhile
                    self._add(root, top, path)

    def _walk(self, folder: Path, left_out: tuple[str, ...] = ()) -> Iterator[Path]:
        with suppress(FileNotFoundError, NotADirectoryError):
            for path in sorted(set(folder.iterdir()) - self._roots):
                if path.is_symlink():
                    self.links.add(path)
                elif not any(fnmatch(path.name, pattern) for pattern in left_out):
                    yield path
                    yield from self._walk(path)

    def _add(self, root: Root, top: Path, path: Path) -> None:
        facts, member = path.stat(), ""
        stamp = (facts.st_mtime_ns, facts.st_size)
        if self._copied.get(path) == stamp or not (path.is_file() or path.is_dir()):
            return
        if path.is_file():
            if path.name.startswith(DRAFT) or is_backup(path):
                return  # or each backup that is kept here would be twice the size of the last
            member = f"files/{len(self.archive.filelist)}"
            with path.open("rb") as source, self.archive.open(member, "w", force_zip64=True) as out:
                shutil.copyfileobj(source, out, CHUNK_BYTES)
        name, mode = path.relative_to(top).as_posix(), stat.S_IMODE(facts.st_mode) & 0o777
        if name != name.encode(errors="replace").decode():
            raise Refusal("bad_file_name", f"The name of {str(path)!a} is not UTF-8. Rename it.")
        self.files[path] = File(root=root, path=name, member=member, mode=mode)
        self._copied[path] = stamp


def require_no_clash(archive: zipfile.ZipFile, files: list[File]) -> None:
    """A file may be there already, as after a move to PostgreSQL, but is never overwritten."""
    places = roots()
    for file in files:
        path = places[file.root] / file.path
        if path.exists() and not _is_same(archive, file, path):
            raise Refusal(
                "file_in_the_way",
                f"{path} is not as the backup has it. Restore into an empty folder.",
            )


def unpack(archive: zipfile.ZipFile, files: list[File]) -> None:
    places = roots()
    for file in files:
        path = places[file.root] / file.path
        if not file.member:
            path.mkdir(file.mode | 0o700, parents=True, exist_ok=True)
        elif not path.exists():
            with archive.open(file.member) as source:
                write(path, source, file.mode)


def write(path: Path, source: IO[bytes], mode: int) -> None:
    """Whole or not at all, so that a restore that was interrupted can be run again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        shutil.copyfileobj(source, draft, CHUNK_BYTES)
        os.fchmod(draft.fileno(), mode)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A private draft beside `path`, which takes its name once it is safely on the disk."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=DRAFT, delete=False) as draft:
        try:
            yield draft
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def _is_same(archive: zipfile.ZipFile, file: File, path: Path) -> bool:
    if not file.member or not path.is_file():
        return not file.member and path.is_dir()
    checksum = 0
    with path.open("rb") as source:
        while chunk := source.read(CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum == archive.getinfo(file.member).CRC
