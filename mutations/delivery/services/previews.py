"""A round's previews: the one that Darwin serves, and the one that the host builds."""

import fcntl
import re
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.core.validators import URLValidator
from django.db import transaction
from django.db.models import Q

from darwin_site.access.actors import Actor, System, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.lib import cancellation, outbound
from darwin_site.lib.addresses import dashboard_url, preview_host, remote_preview_id
from darwin_site.lib.encryption import decrypt, encrypt
from darwin_site.lib.subprocesses import DeadlinePassed
from mutations.delivery.forges import hosts
from mutations.delivery.forges.base import HostPreview
from mutations.delivery.forges.commits import merge_commit
from mutations.delivery.models import Execution, PreviewBypass, Round
from mutations.delivery.runner_client import (
    GRACE_SECONDS,
    Confinement,
    RunnerProcess,
    confinement_of,
)
from mutations.delivery.states import IN_REVIEW, State
from mutations.runner.git import remove_tree
from mutations.runner.preview import LEASE
from mutations.runner.relay import SOCKET
from mutations.targets.models import Purpose, Target
from mutations.targets.repository import Repository, read_contract
from mutations.targets.rules.contract import TargetContract
from mutations.targets.rules.metadata import read_metadata
from mutations.targets.services import variables_for

START_SECONDS = 180  # it migrates and seeds first
READY_SECONDS = 1_800
PREVIEW_SECONDS = 2 * 60 * 60
LOOPBACK = ("localhost", "127.0.0.1")
HOST_SECONDS = 10
MAX_ADDRESS_LENGTH = 500
BUILDING = "The host is building its preview."


def preview_key(round_: Round) -> str:
    return f"preview:{round_.public_id}"


def queue_preview(actor: Actor, round_: Round) -> None:
    from mutations.delivery import tasks

    tasks.start_preview.enqueue(
        actor,
        on=round_.execution.target,
        key=preview_key(round_),
        title="Starting the preview",
        round_id=round_.public_id,
    )


def start_preview(round_: Round) -> None:
    if not _is_in_review(round_):
        return
    url = serve(round_, as_merged(round_), folder=round_.preview_folder, seconds=PREVIEW_SECONDS)
    if not _mark_ready(round_, preview_url=f"{url}/"):
        stop(round_.preview_folder)


def end_previews(execution: Execution) -> None:
    for round_ in execution.rounds.exclude(preview_url="").only("public_id", "execution"):
        transaction.on_commit(partial(stop, round_.preview_folder))


def is_preview(target: Target, origin: str) -> bool:
    """Whether a page at `origin` is in a preview of one of the target's changes."""
    if not origin.isprintable():
        return False
    if change := remote_preview_id(origin.partition("://")[2]):
        return target.executions.filter(public_id=change).exists()
    at = Q(preview_url=f"{origin}/") | Q(host_preview_url__in=[origin, f"{origin}/"])
    return Round.objects.filter(at, execution__target=target).exists()


def as_merged(round_: Round) -> str:
    """The commit to preview: what a release would merge, which a head behind its base is not."""
    repository = round_.execution.target.open_repository()
    return merge_commit(repository, round_.head_sha, round_.base_sha)


def serve(round_: Round, sha: str, *, folder: Path, seconds: float, log: Path | None = None) -> str:
    """Start a commit by the contract at the round's base, and give its origin."""
    target = round_.execution.target
    contract = read_contract(target.open_repository(), round_.base_sha)
    return serve_commit(target, sha, contract, folder=folder, seconds=seconds, log=log)


def serve_commit(
    target: Target,
    sha: str,
    contract: TargetContract,
    *,
    folder: Path,
    seconds: float,
    log: Path | None = None,
) -> str:
    host = preview_host()
    port = start(
        target.open_repository(),
        sha,
        contract,
        folder=folder,
        host=host,
        confinement=confinement_of(target),
        seconds=seconds,
        variables=variables_for(target, Purpose.VALIDATION),
        log=log,
    )
    return f"http://{host}:{port}"


def _is_in_review(round_: Round) -> bool:
    return round_.execution.round_number == round_.number and round_.execution.state in IN_REVIEW


def _mark_ready(round_: Round, **address: str) -> bool:
    """False if the round's review is over."""
    execution = round_.execution
    with audit.atomic():
        execution.lock()
        if not _is_in_review(round_):
            return False
        execution.amend(state=State.PREVIEW_READY.value)
        round_.amend(**address)
        audit.record(System.DARWIN, "execution.preview_ready", execution)
    return True


# A watchdog process owns each of Darwin's previews and keeps a lock on a lease file in its folder.
# Any process can test that lock, or remove the file to end the preview, so no process id is stored.


def start(
    repository: Repository,
    sha: str,
    contract: TargetContract,
    *,
    folder: Path,
    host: str,
    confinement: Confinement,
    seconds: float,
    variables: Mapping[str, str] | None = None,
    log: Path | None = None,
    start_seconds: float = START_SECONDS,
) -> int:
    """Replace any preview in `folder`, and return the port once the new one answers.

    It then lives for `seconds`, or until this process dies. Only set-up is given `variables`.
    The end of what it has printed is then written to `log`, a file that exists.
    """
    if contract.preview is None:
        raise Refusal("no_preview", "The target file has no preview command.")
    preview = {
        "sha": repository.resolve(sha),
        **contract.workspace,
        "command": contract.preview.command,
        "host": host,
        "seconds": seconds,
        "startSeconds": start_seconds,
        "log": log and str(log),
    }
    stop(folder)
    with _take_lease(folder) as lease:
        request = {
            "repository": str(repository.path),
            "folder": str(folder.resolve()),
            **confinement.as_json(),
            "validationVariables": dict(variables or {}),
            "preview": {**preview, "lease": lease.fileno()},
        }
        watchdog = RunnerProcess(request, pass_fds=[lease.fileno()])

    answer: dict[str, Any] = {}
    try:
        answer = next(watchdog.events(READY_SECONDS, cancellation.check), {})
    except DeadlinePassed:
        raise Refusal("preview_failed", f"The preview took over {READY_SECONDS} s.") from None
    finally:
        if "port" not in answer:
            watchdog.stop()
    if "port" not in answer:
        crash = f"The preview's watchdog ended unexpectedly. {watchdog.stray_output}"
        raise Refusal(answer.get("code", "preview_failed"), answer.get("message", crash))
    threading.Thread(target=watchdog.reap, daemon=True).start()
    return int(answer["port"])


def is_running(folder: Path) -> bool:
    """True from the start of set-up until the preview has ended."""
    try:
        with (folder / LEASE).open("rb") as lease:
            return _is_held(lease)
    except FileNotFoundError:
        return False


def stop(folder: Path) -> None:
    """Return once the preview and its checkout are gone. Harmless if there is none."""
    with suppress(FileNotFoundError), (folder / LEASE).open("rb") as lease:
        (folder / LEASE).unlink(missing_ok=True)
        deadline = time.monotonic() + GRACE_SECONDS
        while _is_held(lease) and time.monotonic() < deadline:
            time.sleep(0.02)
        for leftover in folder.glob("darwin-*"):  # from a watchdog that was killed outright
            remove_tree(leftover)
        (folder / SOCKET).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def _take_lease(folder: Path) -> IO[bytes]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lease = (folder / LEASE).open("xb")
    except FileExistsError:
        raise Refusal("preview_busy", "This preview is already being started.") from None
    fcntl.flock(lease, fcntl.LOCK_EX)
    return lease


def _is_held(lease: IO[bytes]) -> bool:
    try:
        fcntl.flock(lease, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


# Previews that the application's own host builds, as Vercel and Netlify do.


def record_host_preview(round_: Round, preview: HostPreview | None) -> None:
    """Offer a preview once it answers. Until then, say what is known."""
    if preview is None:
        round_.amend(host_preview_note="")
    elif preview.state == "building":
        _note_host_preview(round_, BUILDING)
    elif preview.state == "failed":
        _note_host_preview(
            round_, f"The host failed to build its preview. {preview.reason}".strip()
        )
    elif preview.state == "skipped":
        _note_host_preview(round_, f"The host skipped its preview. {preview.reason}".strip())
    elif preview.state == "unknown":
        _note_host_preview(round_, preview.reason)
    else:
        try:
            note = _visit(round_, preview.url)
        except Refusal as refusal:
            _note_host_preview(round_, f"The host's preview is not ready. {refusal.message}")
        else:
            with audit.atomic():
                if _mark_ready(round_, host_preview_url=preview.url, host_preview_note=note):
                    _announce(round_)


def _note_host_preview(round_: Round, note: str) -> None:
    if note != round_.host_preview_note:
        with audit.atomic():
            round_.execution.lock()
            round_.amend(host_preview_note=note)
            if _is_in_review(round_):
                _announce(round_)


def _announce(round_: Round) -> None:
    from mutations import lifecycle

    lifecycle.after_host_preview(round_.execution)


def _visit(round_: Round, url: str) -> str:
    _require_safe_link(url)
    headers = bypass_headers(round_.execution.target, url)
    reply = outbound.send("GET", url, seconds=HOST_SECONDS, headers=headers)
    if hosts.asks_for_sign_in(reply):
        if headers:
            return "It refused the bypass header. An admin can replace that under Setup."
        return "It asks for a sign-in. To let Darwin check it, add a bypass header under Setup."
    if reply.status >= 400:
        raise Refusal("preview_unavailable", f"It answered with status {reply.status}.")
    commit = None
    with suppress(Refusal):
        commit = read_metadata(reply.body).commit_sha
    if commit and commit != round_.head_sha:
        raise Refusal("preview_stale", f"It serves commit {commit[:12]}, not the one in review.")
    return "It reports the commit in review." if commit else "It does not say which commit it is."


def _require_safe_link(url: str) -> None:
    try:
        URLValidator(["http", "https"])(url)
    except ValidationError:
        raise Refusal("bad_preview_address", "Its address is not a web address.") from None
    if len(url) > MAX_ADDRESS_LENGTH or "\\" in url or urlsplit(url).username is not None:
        raise Refusal("bad_preview_address", "Its address is too long, or holds a sign-in.")
    if urlsplit(url).hostname == urlsplit(dashboard_url()).hostname:
        raise Refusal("bad_preview_address", "It has Darwin's host name, so it would get cookies.")


# The header that lets Darwin past a host's sign-in, and the only addresses that are sent it.


def set_bypass(actor: Actor, target: Target, *, host: str, header: str, value: str) -> None:
    require(actor, Role.ADMIN, "set a preview's bypass header")
    fields = {"host": host.lower(), "header": header, "encrypted_value": encrypt(value)}
    with audit.atomic():
        bypass, _ = PreviewBypass.objects.update_or_create(target=target, defaults=fields)
        audit.record(actor, "preview_bypass.set", bypass, target=target.slug)


def remove_bypass(actor: Actor, target: Target) -> None:
    require(actor, Role.ADMIN, "remove a preview's bypass header")
    with audit.atomic():
        for bypass in PreviewBypass.objects.filter(target=target):
            audit.record(actor, "preview_bypass.removed", bypass, target=target.slug)
            bypass.delete()


def may_receive_bypass(pattern: str, url: str) -> bool:
    """A `*` stands for part of one label of the host's name. Only loopback may lack TLS."""
    address = urlsplit(url)
    host = address.hostname or ""
    matches = re.fullmatch(re.escape(pattern).replace(r"\*", "[a-z0-9-]+"), host)
    return bool(matches) and (address.scheme == "https" or host in LOOPBACK)


def bypass_headers(target: Target, url: str) -> dict[str, str]:
    bypass = PreviewBypass.objects.filter(target=target).first()
    if bypass and may_receive_bypass(bypass.host, url):
        return {bypass.header: decrypt(bypass.encrypted_value)}
    return {}
