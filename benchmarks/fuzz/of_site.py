"""What every app shares: models' replies, backups, audit exports and the log's masking."""

import json
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from benchmarks.fuzz.engine import Parser
from benchmarks.fuzz.inputs import as_file, as_text, encoded
from darwin_site import logs, strict_json
from darwin_site.audit.exports import verify_lines
from darwin_site.backups import manifest
from darwin_site.errors import Refusal
from darwin_site.gateway.failures import read_retry_after
from darwin_site.hashing import digest
from tests.vault.files import zipped

NOW = datetime(2026, 3, 2, tzinfo=UTC)
MANIFEST = {
    "format_version": 1,
    "darwin_version": "1.0",
    "created_at": NOW.isoformat(),
    "keys": {},
    "migrations": [["vault", "0001_initial"]],
    "tables": {"vault.domain": {"member": "tables/1", "columns": ["id"], "rows": 1}},
    "files": [{"root": "home", "path": "a/b", "mode": 0o700}],
}
ENTRY = {"number": 2, "previous": "0" * 64, "details": {"events": 3}}


def parsers(scratch: Path) -> list[Parser]:
    backup = zipped({manifest.NAME: json.dumps(MANIFEST), "tables/1": "[1]\n"})
    return [
        Parser("strict JSON", strict_json.parse, encoded(MANIFEST, [1.5, "é"]), (ValueError,)),
        Parser(
            "Retry-After",
            as_text(partial(read_retry_after, now=NOW)),
            [b"1.5", b"Mon, 02 Mar 2026 09:00:00 GMT"],
            (),
        ),
        Parser("backups", as_file(scratch / "backup.zip", _backup), [backup], (Refusal, OSError)),
        Parser(
            "audit exports",
            lambda content: verify_lines(content.splitlines()),
            encoded({"entry": ENTRY, "hash": digest(ENTRY)}),
        ),
        Parser(
            "log lines",
            as_text(logs.mask),
            [b"GET https://user:pass@example.com/?token=abcdef Authorization: Bearer abcdef"],
            (),
        ),
    ]


def _backup(path: Path) -> None:
    with manifest.open_backup(path) as archive:
        manifest.read(archive)
