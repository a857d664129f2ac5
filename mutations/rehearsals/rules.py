"""What a test's steps come to, and what to mend when one fails."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Stage = Literal["contract", "setup", "validation", "preview", "skills"]
StepStatus = Literal["passed", "warning", "failed", "skipped"]

STAGES: dict[Stage, str] = {
    "contract": "Target file",
    "setup": "Set-up",
    "validation": "Validation",
    "preview": "Preview",
    "skills": "Skills",
}
TONES = {"passed": "good", "warning": "warn", "failed": "bad", "skipped": "neutral"}
MAX_PAGES = 12
NAMED = 3


@dataclass(frozen=True)
class Step:
    stage: Stage
    title: str
    status: StepStatus
    detail: str = ""
    fix: str = ""
    output: str = ""
    seconds: float | None = None
    url: str = ""

    @property
    def tone(self) -> str:
        return TONES[self.status]

    @property
    def heading(self) -> str:
        return STAGES[self.stage]

    @property
    def summary(self) -> str:
        first_line = self.detail.partition("\n")[0]
        return f"{self.heading}, {self.title}: {first_line}"


NO_TABLES = re.compile(
    r"no such table|relation \S+ does not exist|table \S+ do(es not|esn't) exist"
    r"|\d+ unapplied migration|PendingMigrationError|Migrations are pending",
    re.IGNORECASE,
)
MIGRATE = (
    "The database has no tables. Run the migrations, and load any seed data, at the start of "
    "`preview.command`."
)
# What a command printed, and what that usually calls for. The first match wins.
CAUSES = {
    r"DisallowedHost|Invalid HTTP_HOST|Blocked hosts?:|Blocked request\. This host": (
        "The application refuses the preview's host name. Add `localhost` and `127.0.0.1` to the "
        "hosts that it allows, such as Django's `ALLOWED_HOSTS`."
    ),
    r"Missing staticfiles manifest entry": (
        "The static files are not collected. Add `manage.py collectstatic --noinput` to "
        "`setupCommands`."
    ),
    r"Vite manifest not found|Could not find a production build": (
        "The assets are not built. Add the build command to `setupCommands`."
    ),
    r"requires a different Python|Requires-Python|No interpreter found for Python"
    r"|engine \S+ is incompatible|Unsupported environment|Your Ruby version is"
    r"|your php version|pyenv: version|rbenv: version": (
        "The project needs another version of its language. Install that where the worker runs, "
        'and name it in the target file, as in `"languages": {"python": "3.12"}`.'
    ),
    r"lock ?file.{0,80}(needs to be updated|not up to date|out of date)|ERR_PNPM_OUTDATED_LOCKFILE"
    r"|can only install packages when your package\.json|changed significantly since": (
        "The lock file does not match the list of dependencies. Update it, and commit it."
    ),
    r"ERESOLVE|ResolutionImpossible": (
        "The dependencies' versions conflict. Commit a lock file from an install that works."
    ),
    NO_TABLES.pattern: MIGRATE,
    r"unable to open database file|Database file at path .* does not exist": (
        "The database's file or folder is not in a fresh checkout. Create it in `setupCommands`."
    ),
    r"connection to server .{0,120}failed|Can't reach database server|ECONNREFUSED \S*:5432"
    r"|could not translate host name|ConnectionNotEstablished|Can't connect to .{0,20}MySQL": (
        'It found no database. Add `"database": {"engine": "postgresql"}` to the target file, and '
        "Darwin starts a throwaway one at `$DATABASE_URL`. Or point the application at SQLite."
    ),
    r"connecting to \S+:6379|ECONNREFUSED \S*:6379": (
        "It found no Redis. Start one in the same command, or switch that part off there."
    ),
    r"\bE40[13]\b|401 Unauthorized|Authentication failed|could not read Username": (
        "A registry wants a token, and commands do not see your home folder. An admin can add "
        "the token under Setup, Variables."
    ),
    r"ENOTFOUND|EAI_AGAIN|Temporary failure in name resolution|Could not resolve host": (
        "It could not reach a server. Check the worker's network, or leave that download out."
    ),
    r"pg_config executable not found|fatal error: \S+\.h: No such file|gyp ERR!": (
        "A package is built from source, and lacks a compiler or a library. Install that where "
        "the worker runs, or use the package's binary build."
    ),
    r"environment variable.{0,60}(not set|not found|missing|required)|Set the \w+ environment"
    r"|KeyError: '[A-Z_]{4,}'|\b[A-Z_]{4,} (must be set|not found\. Declare)"
    r"|SECRET_KEY setting must not be empty": (
        "It needs a variable. Give a harmless value in the command itself, as `NAME=value`. Set-up "
        "and validation also get those under Setup, Variables, but a preview never does."
    ),
    r"(?m:: (command )?not found$)|Failed to spawn: `|Command not found: ": (
        "A program is missing. Install it in `setupCommands`, or on the worker's `PATH`."
    ),
    r"No module named|Cannot find module|cannot load such file": (
        "A package is missing. Have `setupCommands` install it, with the development dependencies."
    ),
}
OTHERWISE: dict[Stage, str] = {
    "setup": "Correct `setupCommands`. They start from a fresh checkout and an empty home folder.",
    "validation": (
        "It fails with nothing changed, so it would fail every change. Mend it, or take it out of "
        "`validationCommands`."
    ),
    "preview": (
        "Correct `preview.command`. It must make its own database, stay in the foreground, and "
        "serve on `$HOST` and `$PORT`."
    ),
    "skills": (
        "It fails with nothing changed, so it would stop every release. Seed the preview with the "
        "accounts and records that it uses, or learn the skill again."
    ),
}


def advice(stage: Stage, output: str) -> str:
    known = (fix for cause, fix in CAUSES.items() if re.search(cause, output, re.IGNORECASE))
    return next(known, OTHERWISE.get(stage, ""))


@dataclass(frozen=True)
class Answer:
    """What the preview said to one request. `status` is 0 if it said nothing."""

    path: str
    status: int
    text: str = ""
    leads_to: str = ""
    """The address, if it redirects out of the preview."""

    @property
    def is_shown(self) -> bool:
        return 200 <= self.status < 300 or self.status == 401

    @property
    def is_broken(self) -> bool:
        return self.status >= 500 or not self.status

    @property
    def outcome(self) -> str:
        if self.leads_to:
            return f"redirected to {self.leads_to}"
        return f"answered {self.status}" if self.status else "gave no answer"


def pages_to_ask(routes: Sequence[str]) -> list[str]:
    """The first page alone may need no database. Routes with a parameter name no one page."""
    plain = (route for route in routes if re.fullmatch(r"/[\w/.@-]*", route, re.ASCII))
    return list(dict.fromkeys(["/", *sorted(plain, key=lambda route: route.count("/"))]))[
        :MAX_PAGES
    ]


def judge_preview(pages: Sequence[Answer], assets: Sequence[Answer], log: str) -> Step:
    title = "Its pages"
    broken = [page for page in pages if page.is_broken]
    shown = [page for page in pages if page.is_shown]
    if broken or not shown:
        failed = broken or pages
        fix = advice("preview", "\n".join([log, *(page.text for page in failed)]))
        if all(page.leads_to for page in failed):
            fix = "Switch off the redirect to HTTPS, or to another site, in `preview.command`."
        elif all(page.status == 404 for page in failed):
            fix = "List a page that exists under `application.routes`."
        return Step("preview", title, "failed", _listed(failed), fix, log)
    if found := NO_TABLES.search(log):  # a sign-in page hides it, as it reads no table
        detail = f"Its pages answer, but it printed “{found[0]}”."
        return Step("preview", title, "failed", detail, MIGRATE, log)
    if lacking := [asset for asset in assets if asset.status >= 400 or not asset.status]:
        detail = f"Its pages answer, but lack scripts or styles: {_listed(lacking)}"
        fix = "If they are built, add that command to `setupCommands`."
        return Step("preview", title, "warning", detail, fix, log)
    return Step("preview", title, "passed", _listed(pages), output=log)


def _listed(answers: Sequence[Answer]) -> str:
    sentences = []
    for outcome in dict.fromkeys(answer.outcome for answer in answers):
        paths = [answer.path for answer in answers if answer.outcome == outcome]
        more = f" and {len(paths) - NAMED} more" if len(paths) > NAMED else ""
        sentences.append(f"{', '.join(paths[:NAMED])}{more} {outcome}.")
    return " ".join(sentences)
