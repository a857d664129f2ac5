"""Darwin's bare copy of a hosted repository. Pages read it; only jobs bring it up to date."""

import base64
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from darwin_site.errors import Refusal
from darwin_site.lib import outbound
from darwin_site.lib.outbound import Unreachable
from darwin_site.lib.subprocesses import Deadline, DeadlinePassed, run
from mutations.runner.git import INHERITED, SETTINGS, Git, remove_tree
from mutations.targets.models import FETCHED_MARK, MIRRORS, Connection, Target
from mutations.targets.repository import Repository, as_refusal
from mutations.targets.rules.remotes import Remote

PROXIES = ("http_proxy", "https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY")
# The left-hand names are the ones that the forge's API is reached with.
CERTIFICATES = {"SSL_CERT_FILE": "GIT_SSL_CAINFO", "SSL_CERT_DIR": "GIT_SSL_CAPATH"}
GIT_ERRORS = [
    (
        ("could not read Username", "Authentication failed", "error: 401"),
        "token_refused",
        "{host} wants a valid token for {name}.",
    ),
    (
        ("error: 403",),
        "forge_forbidden",
        "{host} does not let the token do this in {name}. It must read and write contents.",
    ),
    (
        ("' not found", "error: 404"),
        "forge_not_found",
        "{host} has no repository {name} that the token may see. Check the address and the token.",
    ),
    (
        ("error: 30",),
        "repository_moved",
        "{host} says that {name} has moved. Enter its new address under Setup.",
    ),
    (
        ("create or update workflow",),
        "workflows_changed",
        "{host} refused the push, because the workflows in it are on no branch of {name}. "
        "Let the token write Workflows, or give a classic one the workflow scope.",
    ),
    (("[rejected]", "[remote rejected]"), "push_refused", "{host} refused the push: {said}"),
]

FIRST_FETCH_SECONDS = 1_800
SECONDS = 120
MAX_MIRROR_BYTES = 5_000_000_000
MAX_PACKS = 50


@dataclass(frozen=True)
class _Transfer:
    """Runs git over HTTP in `folder`, with `origin` standing for the remote.

    The token goes to that one repository, and is written nowhere.
    """

    folder: Path
    remote: Remote
    token: str = field(repr=False)
    deadline: float
    lock: int
    """git inherits this descriptor, so it keeps the lock even if the worker dies."""

    def run(self, *arguments: str, watch: Callable[[], None] = lambda: None) -> str:
        """`watch` is called while git works, and stops it by raising."""
        _, is_local = outbound.check_address(self.remote.url)
        try:
            done = run(
                ["git", "--git-dir", str(self.folder), *arguments],
                Deadline(self.deadline - time.monotonic(), watch),
                env=self._environment(is_local=is_local),
                pass_fds=[self.lock],
            )
        except DeadlinePassed:
            late = f"git did not finish with {self.remote.host} in time."
            raise outbound.Unreachable("timeout", late) from None
        if done.returncode:
            raise self._explain(done.stderr.decode(errors="replace").replace("\r", "\n"))
        return done.stdout.decode(errors="replace")

    @property
    def _credential(self) -> str:
        return base64.b64encode(f"x-access-token:{self.token}".encode()).decode()

    def _environment(self, *, is_local: bool) -> dict[str, str]:
        # Other users can read a process's arguments, so settings travel in its environment.
        settings = SETTINGS | {
            "remote.origin.url": f"{self.remote.url}.git",
            "http.followRedirects": "false",
            "http.lowSpeedLimit": "1",
            "http.lowSpeedTime": "120",
            "fetch.unpackLimit": "1",
        }
        if self.token:
            header = f"Authorization: Basic {self._credential}"
            settings[f"http.{self.remote.origin}/.extraHeader"] = header
        passed = {name: name for name in INHERITED + (() if is_local else PROXIES)} | CERTIFICATES
        return {
            **{ours: os.environ[name] for name, ours in passed.items() if name in os.environ},
            **{f"GIT_CONFIG_KEY_{number}": key for number, key in enumerate(settings)},
            **{f"GIT_CONFIG_VALUE_{n}": value for n, value in enumerate(settings.values())},
            "GIT_CONFIG_COUNT": str(len(settings)),
            "HOME": str(self.folder),  # so that no credential of the user's is found
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ALLOW_PROTOCOL": "http:https",
            "GIT_TERMINAL_PROMPT": "0",
            "LC_ALL": "C",
        }

    def _explain(self, said: str) -> Refusal:
        if self.token:
            said = said.replace(self._credential, "[token]").replace(self.token, "[token]")
        said = " ".join(said.replace("\0", "").split())
        facts = {"host": self.remote.host, "name": self.remote.full_name, "said": said[:350]}
        for signs, code, message in GIT_ERRORS:
            if any(sign in said for sign in signs):
                return Refusal(code, message.format(**facts))
        message = "git could not finish with {host}: {said}".format(**facts)
        return outbound.Unreachable("forge_unavailable", message)


def fetch(target: Target) -> Repository:
    """The target's repository as it is now. This may use the network."""
    if target.is_hosted:
        connection = Connection.objects.filter(target=target)
        try:
            _update(target)
        except Refusal as refusal:
            connection.update(fetch_problem=refusal.message[:500])
            raise
        connection.update(fetch_problem="", fetched_at=timezone.now())
    return target.open_repository()


def push(target: Target, branch: str, commit: str, *, replacing: str) -> None:
    """Move `branch` on the forge, only if it is at `replacing`. For either, "" is no branch."""
    ref = f"refs/heads/{branch}"
    with _transfer(target, SECONDS) as transfer:
        transfer.run("push", f"--force-with-lease={ref}:{replacing}", "origin", f"{commit}:{ref}")
        with as_refusal():
            Git(transfer.folder).run("update-ref", *([ref, commit] if commit else ["-d", ref]))


def try_push(target: Target, branch: str, commit: str) -> None:
    """Refuses if the token may not push. Nothing is sent either way."""
    with _transfer(target, SECONDS) as transfer:
        transfer.run("push", "--dry-run", "origin", f"+{commit}:refs/heads/{branch}")


def discard_unused() -> None:
    """Remove the copies of deleted targets, and of repositories that a target has left."""
    present = set(Path(settings.DARWIN_HOME, MIRRORS).glob("*.git"))  # first, to spare a new one
    for folder in present - {target.mirror_path for target in Target.objects.all()}:
        remove_tree(folder)


@as_refusal()
def _update(target: Target) -> None:
    with _transfer(target, SECONDS if target.is_fetched else FIRST_FETCH_SECONDS) as transfer:
        folder, git = transfer.folder, Git(transfer.folder)
        if not (folder / "HEAD").exists():
            Git(folder.parent).run("init", "--bare", "--template=", str(folder))
        listed = transfer.run("ls-remote", "--symref", "origin", "HEAD", "refs/heads/*")
        theirs = {line for line in listed.split("\n") if "\trefs/heads/" in line}
        if not theirs:
            raise Refusal("empty_repository", f"{target.remote.url} has no branch. Push one.")
        ours = git.text("for-each-ref", "--format=%(objectname)%09%(refname)", "refs/heads")
        if theirs != set(ours.split("\n")):
            _download(transfer)
        if listed.startswith("ref: refs/heads/"):
            git.run("symbolic-ref", "HEAD", listed.split()[1])
        _require_small(folder)
        (folder / FETCHED_MARK).touch()


def _download(transfer: _Transfer) -> None:
    folder = transfer.folder
    for leftover in [
        *folder.glob("refs/**/*.lock"),
        *folder.glob("*.lock"),
        *_packs(folder, "tmp_*"),
    ]:
        leftover.unlink()  # from a fetch that was stopped
    _require_small(folder)
    branches = ("--quiet", "--prune", "--no-tags", "origin", "+refs/heads/*:refs/heads/*")
    transfer.run("fetch", *branches, watch=partial(_require_small, folder))
    if len(_packs(folder, "*.pack")) > MAX_PACKS:
        # Reviews refer to commits that a force-push or a deleted branch has left behind.
        Git(folder).attempt("repack", "-a", "-d", "--keep-unreachable", "--quiet")


def _packs(folder: Path, pattern: str) -> list[Path]:
    return list((folder / "objects/pack").glob(pattern))


def _require_small(folder: Path) -> None:
    size = 0
    for file in _packs(folder, "*"):
        with suppress(FileNotFoundError):  # git renames a pack when it is whole
            size += file.stat().st_size
    if size > MAX_MIRROR_BYTES:
        raise Refusal(
            "repository_too_large",
            f"The repository's history is over the limit of {MAX_MIRROR_BYTES:,} bytes.",
        )


@contextmanager
def _transfer(target: Target, seconds: float) -> Iterator[_Transfer]:
    """One worker at a time writes to a mirror. Readers never wait."""
    folder, deadline = target.mirror_path, time.monotonic() + seconds
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "darwin-turn").open("w") as lock:
        while not _try_lock(lock.fileno()):
            if time.monotonic() > deadline:
                raise Unreachable("timeout", f"Another fetch of {target.remote.url} is running.")
            time.sleep(0.05)
        yield _Transfer(folder, target.remote, target.token, deadline, lock.fileno())


def _try_lock(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
