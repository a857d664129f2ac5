"""Bubblewrap: the machine read-only, Darwin's data out of sight, and one place to write."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

# Other jobs' checkouts, the sockets of local services, and the usual homes of credentials.
ALWAYS_HIDDEN = (
    *("/tmp", "/var/tmp", "/run"),
    *(
        "~/.ssh",
        "~/.gnupg",
        "~/.aws",
        "~/.config/gh",
        "~/.netrc",
        "~/.git-credentials",
        "~/.pgpass",
    ),
)
ISOLATION = ("--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL")
# Root without its capabilities cannot start a sandbox within this one, as Codex does.
NOT_ROOT = ("--unshare-user", "--uid", "1000", "--gid", "1000")
PROBE_SECONDS = 20


def sandbox(room: Path, hide: Sequence[str], readable: Sequence[str] = ()) -> list[str]:
    """The words that confine a command to the folders in `room`. None if bubblewrap fails."""
    program = shutil.which("bwrap")
    if program is None:
        return []
    words = [*ISOLATION, "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    words += [*_mounts(hide, readable), "--ro-bind", str(room), str(room)]
    # The room itself stays read-only, or its checkout could be swapped for a link to hidden files.
    for folder in room.iterdir():
        words += ["--bind", str(folder), str(folder)]
    identities = [NOT_ROOT, ()] if os.getuid() == 0 else [()]
    return next(filter(_works, ([program, *who, *words, "--"] for who in identities)), [])


def _works(words: list[str]) -> bool:
    """Containers and some distributions have the program but forbid what it does."""
    try:
        probe = [*words, "/bin/sh", "-c", ":"]
        subprocess.run(probe, check=True, capture_output=True, timeout=PROBE_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return False
    return True


def _mounts(hide: Sequence[str], readable: Sequence[str]) -> list[str]:
    hidden = _existing([*ALWAYS_HIDDEN, *hide])
    programs = [sys.prefix, sys.base_prefix, *filter(os.path.isabs, os.get_exec_path())]
    needed = _existing([*programs, "/etc/resolv.conf", *readable]) - hidden
    shown = {path for path in needed if not hidden.isdisjoint(path.parents)}
    words: list[str] = []
    for path in sorted(hidden | shown):  # a folder before whatever is inside it
        if path in shown:
            words += ["--ro-bind", str(path), str(path)]
        elif path.is_dir():
            words += ["--tmpfs", str(path)]
        else:
            words += ["--ro-bind", os.devnull, str(path)]
    return words


def _existing(names: Sequence[str]) -> set[Path]:
    paths = (Path(name).expanduser() for name in names)
    return {path.resolve() for path in paths if os.access(path, os.F_OK)}
