"""Files sent from the page, which wait on disk for a worker."""

import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from django.conf import settings

from darwin_site.access.actors import Actor
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.jobs.kinds import JobKind
from vault import access, importing
from vault.files import sources
from vault.importing import FileReport
from vault.limits import MAX_ID_LENGTH
from vault.models import Upload
from vault.text import one_line

READING = JobKind("vault.read_upload")
_SECONDS_BETWEEN_NOTES = 0.5


def waiting_room() -> Path:
    folder: Path = settings.DARWIN_HOME / "vault" / "uploads"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def start_upload(
    user: User, domain: str, files: Sequence[tuple[str, Path]], *, confidential: bool
) -> Upload:
    """`files` are names and places. Each is moved from its place."""
    access.require_writer(user, Role.OPERATOR, "upload documents")
    named = [(one_line(name)[: 2 * MAX_ID_LENGTH], place) for name, place in files]
    wanted = sorted((name, place) for name, place in named if sources.is_wanted(name))
    if not wanted:
        raise Refusal("no_files", "Choose some files, a folder or a zip.")
    upload = Upload(
        domain=access.find_domain(user, domain),
        uploader=user,
        confidential=confidential,
        names=[name for name, _ in wanted],
    )
    folder = waiting_room() / upload.public_id
    folder.mkdir()
    try:
        for number, (_, place) in enumerate(wanted):
            shutil.move(place, folder / str(number))
        with audit.atomic():
            upload.job = READING.enqueue(
                user,
                key=f"vault-upload:{upload.public_id}",
                title="Reading documents",
                upload_id=upload.public_id,
            )
            upload.save()
            audit.record(user, "vault.uploaded", upload, domain=upload.domain.slug)
    except BaseException:
        discard(upload.public_id)
        raise
    return upload


def read_upload(actor: Actor, upload_id: str, note: Callable[[str, int], None]) -> Upload:
    """Safe to repeat: what an earlier attempt stored is then unchanged."""
    upload = Upload.objects.select_related("domain").get(public_id=upload_id)
    if not upload.report:
        done, noted_at = 0, 0.0

        def progress(file: FileReport, percent: int) -> None:
            nonlocal done, noted_at
            done += 1
            if time.monotonic() - noted_at > _SECONDS_BETWEEN_NOTES:
                note(f"{done:,} read so far", percent)
                noted_at = time.monotonic()

        folder = waiting_room() / upload_id
        is_folder = all("/" in name for name in upload.names)
        names = sources.without_top_folder(upload.names, upload.names[0].partition("/")[0])
        reports = importing.add_files(
            actor,
            [(name, folder / str(number)) for number, name in enumerate(names)],
            upload.domain.slug,
            is_folder=is_folder,
            confidential=upload.confidential,
            progress=progress,
        )
        upload.report = [report.model_dump() for report in reports]
        upload.save(update_fields=["report"])
    discard(upload_id)
    return upload


def discard(upload_id: str) -> None:
    shutil.rmtree(waiting_room() / upload_id, ignore_errors=True)
