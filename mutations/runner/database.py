"""An empty PostgreSQL for one checkout. It runs in the same sandbox, and goes when that does."""

import os
import secrets
import shlex
import shutil
import socket
from dataclasses import dataclass, field
from pathlib import Path

from .errors import RunnerError

START_SECONDS = 120
HOST, USER, NAME = "127.0.0.1", "app", "app"
OFF_PATH = (
    "usr/lib/postgresql/*/bin/initdb",
    "usr/pgsql-*/bin/initdb",
    "opt/homebrew/opt/postgresql*/bin/initdb",
)
SETTINGS = ("unix_socket_directories=", "fsync=off", "dynamic_shared_memory_type=mmap")


def free_port(host: str) -> int:
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.bind((host, 0))
        return int(probe.getsockname()[1])


def find_postgres(path: str) -> Path:
    """The folder of its programs. Debian and Homebrew keep them off PATH."""
    others = (file for pattern in OFF_PATH for file in sorted(Path("/").glob(pattern))[::-1])
    if initdb := shutil.which("initdb", path=path) or next(others, None):
        return Path(initdb).resolve().parent
    raise RunnerError(
        "database_missing",
        "The target file asks for a throwaway PostgreSQL, and this machine has no `initdb`. "
        "Install PostgreSQL's server, or take `database` out of the target file.",
    )


@dataclass(frozen=True)
class Postgres:
    """Other sandboxes share the loopback address, so it has a password."""

    programs: Path
    folder: Path
    port: int = field(default_factory=lambda: free_port(HOST))
    password: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)

    @property
    def command(self) -> str:
        settings = " ".join(f"-c {setting}" for setting in SETTINGS)
        return (
            f"cd {shlex.quote(str(self.folder))} && exec >log 2>&1 && "
            f'export PATH={shlex.quote(str(self.programs))}{os.pathsep}"$PATH" && '
            'echo "$PGPASSWORD" >password && '
            f"initdb -D data -U {USER} -A scram-sha-256 --pwfile password -E UTF8 --locale C -N && "
            f"echo 'CREATE DATABASE {NAME}' | postgres --single -D data {settings} postgres && "
            f"exec postgres -D data -h {HOST} -p {self.port} {settings}"
        )

    def variables(self, name: str) -> dict[str, str]:
        """Its address under `name`, and the variables that PostgreSQL's own clients read."""
        return {
            name: f"postgresql://{USER}:{self.password}@{HOST}:{self.port}/{NAME}",
            "PGHOST": HOST,
            "PGPORT": str(self.port),
            "PGUSER": USER,
            "PGPASSWORD": self.password,
            "PGDATABASE": NAME,
        }

    @property
    def log(self) -> str:
        try:
            # The sandbox may write here, so a link is not followed.
            log = os.open(self.folder / "log", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError:
            return ""
        with os.fdopen(log, errors="replace") as file:
            return file.read(100_000)

    def is_ready(self) -> bool:
        return "ready to accept connections" in self.log
