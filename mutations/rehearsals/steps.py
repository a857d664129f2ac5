"""A test's work, through the same runner, sandbox and browser as a change's."""

import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from django.conf import settings
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.errors import Refusal
from darwin_site.jobs.models import CANCELLED
from darwin_site.lib import cancellation, outbound
from darwin_site.lib.subprocesses import DeadlinePassed
from darwin_site.lib.wording import count, one_line
from harness.models import Skill
from harness.services import replays
from harness.services.credentials import credentials_for
from mutations.delivery.runner_client import RUN_SECONDS, RunnerProcess, confinement_of
from mutations.delivery.services import previews
from mutations.guards.queries import guards_of
from mutations.rehearsals import rules
from mutations.rehearsals.models import Rehearsal
from mutations.rehearsals.rules import Answer, Stage, Step
from mutations.runner.git import scratch_folder
from mutations.runner.workspace import CommandResult
from mutations.targets.models import Purpose, Target
from mutations.targets.rules.contract import TargetContract
from mutations.targets.services import variables_for

PAGE_SECONDS = 60  # a development server compiles each page when it is first asked for
MAX_REDIRECTS = 5
MAX_ASSETS = 10
MAX_TEXT = 20_000
STAGES: dict[str, Stage] = {"setupCommands": "setup", "validationCommands": "validation"}


@dataclass(frozen=True)
class Rehearser:
    rehearsal: Rehearsal
    contract: TargetContract
    progress: Callable[[str, int], None]

    @property
    def target(self) -> Target:
        return self.rehearsal.target

    def steps(self) -> Generator[Step, None, None]:
        yield self._paths()
        is_set_up = yield from self._commands()
        if not is_set_up:
            yield Step("preview", "Its pages", "skipped", "Not tried, since set-up failed.")
            return
        if not self.contract.validation_commands:
            detail, fix = "Nothing would test a change.", "Add some to `validationCommands`."
            yield Step("validation", "No commands", "warning", detail, fix)
        yield from self._preview()

    def _paths(self) -> Step:
        files = self.target.open_repository().files(self.rehearsal.commit)
        if number := sum(map(self.contract.path_rules.allows, files)):
            detail = f"A change may touch {number:,} of {count(len(files), 'file')}."
            return Step("contract", "Its paths", "passed", detail)
        fix = "List the application's source folders in `mutablePaths`."
        return Step("contract", "Its paths", "failed", "A change may touch no file.", fix)

    def _commands(self) -> Generator[Step, None, bool]:
        """Whether set-up passed."""
        contract, done = self.contract, 0
        total = len(contract.setup_commands) + len(contract.validation_commands)
        plan = {"sha": self.rehearsal.commit, "validationCommands": contract.validation_commands}
        self.progress("Making a fresh checkout", 2)
        with scratch_folder() as folder:
            runner = RunnerProcess(
                {
                    "repository": str(self.target.open_repository().path),
                    "folder": str(folder),
                    **confinement_of(self.target).as_json(),
                    "validationVariables": variables_for(self.target, Purpose.VALIDATION),
                    "rehearsal": {**contract.workspace, **plan},
                }
            )
            try:
                for event in runner.events(RUN_SECONDS, cancellation.check):
                    match event:
                        case {"running": command}:
                            self.progress(f"Running {command}", 5 + 55 * done // total)
                            done += 1
                        case {"check": check, "stage": stage}:
                            yield (step := _command_step(STAGES[stage], CommandResult(**check)))
                            if (step.stage, step.status) == ("setup", "failed"):
                                return False
                        case {"message": message}:
                            yield Step("setup", "The checkout", "failed", message)
                            return False
                        case {"finished": True}:
                            return True
                problem = f"The runner ended unexpectedly. {runner.stray_output}"
            except DeadlinePassed:
                problem = f"The commands took over {RUN_SECONDS // 60} minutes in all."
            finally:
                runner.stop()
        yield Step("setup", "The runner", "failed", problem)
        return False

    def _preview(self) -> Iterator[Step]:
        skills = [guard.skill for guard in guards_of(self.target) if guard.may_visit_previews]
        if not self.contract.preview:
            detail = "There is no preview command, so reviews show only your host's preview."
            yield Step("preview", "No command", "skipped", detail)
            yield from self._without_preview(skills)
            return
        self.progress("Setting up the preview, and starting it", 60)
        folder = settings.DARWIN_HOME / "previews" / self.rehearsal.public_id
        with tempfile.NamedTemporaryFile() as log:
            try:
                url = previews.serve_commit(
                    self.target,
                    self.rehearsal.commit,
                    self.contract,
                    folder=folder,
                    seconds=RUN_SECONDS,
                    log=Path(log.name),
                )
                pages, assets = self._visit(url)
                works = rules.judge_preview(pages, assets, "").status != "failed"
                replayed = [self._replay(skill, url) for skill in skills] if works else []
            except Refusal as refusal:
                if refusal.code == CANCELLED:
                    raise
                detail, _, output = refusal.message.partition("\n")
                fix = rules.advice("preview", output)
                yield Step("preview", "Starting it", "failed", detail, fix, output)
                return
            finally:
                previews.stop(folder)
            output = log.read().decode(errors="replace")
        for skill in skills:  # a server may log the password that a skill has typed
            with suppress(Refusal):
                output = credentials_for(skill.contract.terms).redactor.text(output)
        yield rules.judge_preview(pages, assets, output)
        yield from replayed
        if not skills:
            detail = "No skill is approved for this target's previews."
            yield Step("skills", "None to replay", "skipped", detail)

    def _without_preview(self, skills: list[Skill]) -> Iterator[Step]:
        hosted = {guard.skill for guard in guards_of(self.target) if guard.may_visit_a_host}
        for skill in skills:
            if skill not in hosted:
                detail = "It has no preview to replay on, so it would stop every release."
                yield Step("skills", str(skill), "failed", detail, "Add `preview.command`.")

    def _visit(self, url: str) -> tuple[list[Answer], list[Answer]]:
        """Some of its pages, and the scripts and styles of the first that it shows."""
        pages, wanted = [], None
        for path in rules.pages_to_ask(self.contract.application.routes):
            self.progress(f"Asking the preview for {path}", 80)
            answer, address, body = _ask(url, path)
            pages.append(answer)
            if wanted is None and answer.is_shown:
                wanted = [urljoin(address, each) for each in _assets_in(body)]
        own = [each.removeprefix(url) for each in wanted or () if each.startswith(f"{url}/")]
        return pages, [_ask(url, path)[0] for path in own[:MAX_ASSETS]]

    def _replay(self, skill: Skill, url: str) -> Step:
        def progress(_: str = "") -> None:
            self.progress(f"Replaying {skill}", 90)

        progress()
        step = Step("skills", str(skill), "failed")
        try:
            replay = replays.create_replay(
                System.DARWIN, skill, now=timezone.now(), base_url=url, target=self.target
            )
        except Refusal as refusal:
            return replace(step, detail=refusal.message)
        replay = replays.carry_out(replay, progress)
        replays.dismiss_heals(System.DARWIN, replay, now=timezone.now())  # production raises them
        step = replace(step, url=replay.get_absolute_url())
        if replay.passed:
            return replace(step, status="passed", detail="It does its task on the preview.")
        fix = "" if replay.lacked_a_browser else rules.OTHERWISE["skills"]
        return replace(step, detail=replay.reason or "It did not do its task.", fix=fix)


def _command_step(stage: Stage, check: CommandResult) -> Step:
    step = Step(stage, f"`{check.command}`", "passed", output=check.output, seconds=check.seconds)
    if check.passed:
        return step
    detail = f"It {check.summary.removeprefix(step.title).strip()}"
    return replace(step, status="failed", detail=detail, fix=rules.advice(stage, check.output))


def _ask(origin: str, path: str) -> tuple[Answer, str, bytes]:
    """Also the address that answered, and its body. No redirect is followed off the preview."""
    address = origin + path
    for _ in range(MAX_REDIRECTS + 1):
        try:
            reply = outbound.send(
                "GET",
                address,
                seconds=PAGE_SECONDS,
                headers={"Accept": "text/html,*/*"},
                max_bytes=50_000_000,
                loopback_only=True,
            )
        except outbound.Unreachable as failure:
            return Answer(path, 0, failure.message), address, b""
        if not (300 <= reply.status < 400 and "Location" in reply.headers):
            break
        with suppress(ValueError):
            address = urljoin(address, reply.headers["Location"])
        if not f"{address}/".startswith(f"{origin}/"):
            elsewhere = one_line(urlsplit(address)._replace(query="").geturl(), 200)
            return Answer(path, reply.status, leads_to=elsewhere), address, b""
    text = reply.body[:MAX_TEXT].decode(errors="replace")
    return Answer(one_line(path, 200), reply.status, text), address, reply.body


def _assets_in(page: bytes) -> list[str]:
    from bs4 import BeautifulSoup

    tags = BeautifulSoup(page, "lxml").select("script[src], link[rel~=stylesheet][href]")
    named = (str(tag.get("src") or tag.get("href")) for tag in tags)
    return [address for address in named if "[" not in address]  # which `urljoin` may refuse
