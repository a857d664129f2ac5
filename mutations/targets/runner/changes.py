"""What differs between two trees, as a list and as a patch."""

import re
from dataclasses import dataclass

from .failure import Failure
from .store import Store

MAX_PATCH_BYTES = 5_000_000
SYMLINK, SUBMODULE = "120000", "160000"
STATUSES = {"A": "added", "D": "deleted"}


@dataclass(frozen=True)
class Change:
    """A rename is two changes, so that each of its paths is checked and counted."""

    path: str
    status: str
    added: int
    removed: int
    modes: tuple[str, str] = ("100644", "100644")


def list_changes(store: Store, old: str, new: str) -> list[Change]:
    raw = store.git.records(*_diff(store, old, new), "-z", "--raw")
    # Lines are counted in binary files too. Otherwise one NUL would lift the limit from a file.
    counts = store.git.records(*_diff(store, old, new, attribute="diff"), "-z", "--numstat")
    changes = []
    for facts, count in zip(raw[::2], counts, strict=True):
        old_mode, new_mode, _, _, letter = facts.removeprefix(":").split()
        added, removed, path = count.split("\t", 2)
        status = STATUSES.get(letter, "modified")
        changes.append(Change(path, status, int(added), int(removed), (old_mode, new_mode)))
    return changes


def make_patch(store: Store, old: str, new: str) -> str:
    """A patch that is exact, yet plain text: a file that is not UTF-8 is given as a binary."""
    parts = _file_patches(store, old, new)
    if not all(map(_is_text, parts)):
        encoded = _file_patches(store, old, new, attribute="-diff")
        parts = [
            part if _is_text(part) else other for part, other in zip(parts, encoded, strict=True)
        ]
    return b"".join(parts).decode()


def _file_patches(store: Store, old: str, new: str, attribute: str = "") -> list[bytes]:
    file = store.path / "patch"
    command = _diff(store, old, new, attribute)
    store.git.run("-c", "core.quotePath=true", *command, "--binary", f"--output={file}")
    if (size := file.stat().st_size) > MAX_PATCH_BYTES:
        raise Failure(
            "patch_too_large", f"The patch has {size:,} bytes; the limit is {MAX_PATCH_BYTES:,}."
        )
    return re.split(rb"(?m)^(?=diff --git )", file.read_bytes())


def _diff(store: Store, old: str, new: str, attribute: str = "") -> list[str]:
    attributes = store.path / "diff-attributes"
    attributes.write_text(f"* {attribute}\n")
    return ["-c", f"core.attributesFile={attributes}", "diff-tree", "-r", "--no-renames", old, new]


def _is_text(part: bytes) -> bool:
    try:
        return "\0" not in part.decode()
    except UnicodeDecodeError:
        return False
