import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from textwrap import fill, indent
from typing import Any

from django.core.management.base import CommandParser

from darwin_site.core.management.base import DarwinCommand, add_json_flag
from mutations.onboarding.services import Preparation, prepare_repository
from mutations.onboarding.stacks import tag_lines
from mutations.targets.rules.remotes import is_remote

KEPT = " (it has your edits; for Darwin's version, delete it and run this again)"
MAX_LISTED = 200


class Command(DarwinCommand):
    help = "Prepare a repository to be a target."
    prepares_installation = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "path",
            nargs="?",
            type=Path,
            default=Path(),
            help="the repository, or the application's folder in a monorepo (default: here)",
        )
        choice = parser.add_mutually_exclusive_group()
        choice.add_argument(
            "--actions",
            action="store_const",
            const=True,
            help="write the runner and workflows for GitHub Actions, even if it is not on GitHub",
        )
        choice.add_argument(
            "--no-actions", dest="actions", action="store_const", const=False, help="leave them out"
        )
        add_json_flag(parser)

    def handle(self, *, path: Path, **options: Any) -> None:
        prepared = prepare_repository(path, actions=options["actions"])
        if options["json"]:
            self.print_json(
                {
                    "framework": prepared.framework,
                    "folder": prepared.project.folder,
                    "files": prepared.files,
                    "protection": {
                        kind: asdict(cover) for kind, cover in prepared.coverage.items()
                    },
                    "warnings": prepared.warnings,
                }
            )
        else:
            self.stdout.write("\n".join([*_summary(prepared), "", *_next_steps(prepared)]))


def _summary(prepared: Preparation) -> Iterator[str]:
    contract = prepared.contract
    yield f"Found {prepared.framework or 'no known framework'} in {prepared.project.path}.\n"
    for path, status in prepared.files.items():
        yield f"  {status:<12}{path}{KEPT if status == 'kept' else ''}"
    if len(prepared.files) > 1:
        yield f"  {'':<12}Only GitHub Actions needs those after the first. See --no-actions."
    yield ""
    if versions := [f"{name} {version}" for name, version in contract.languages.items()]:
        yield f"  {'languages':<12}{', '.join(versions)}"
    if contract.database:
        yield f"  {'database':<12}a throwaway PostgreSQL, at ${contract.database.variable}"
    yield f"  {'set-up':<12}{'; '.join(contract.setup_commands) or 'none'}"
    yield f"  {'preview':<12}{contract.preview.command if contract.preview else 'none'}"
    yield f"  {'may change':<12}{', '.join(contract.mutable_paths)}"
    yield f"  {'checks':<12}{'; '.join(contract.validation_commands) or 'none'}"
    yield "\nWhat no change may touch, judged by names and code. Add whatever it misses.\n"
    for kind, cover in prepared.coverage.items():
        if cover.protected:
            yield _row(kind, cover.protected)
        if cover.open:
            yield _row("" if cover.protected else kind, cover.open, lead="NOT PROTECTED: ")
        if not (cover.protected or cover.open):
            yield _row(kind, ["none found"])
    yield _row("also", prepared.other_patterns)


def _row(label: str, paths: Sequence[str], lead: str = "") -> str:
    more = len(paths) - MAX_LISTED
    listed = [*paths[:MAX_LISTED], *[f"and {more:,} more, which --json lists"] * (more > 0)]
    head = f"  {label:<21}"
    return fill(
        lead + ", ".join(listed),
        width=100,
        initial_indent=head,
        subsequent_indent=" " * len(head),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _next_steps(prepared: Preparation) -> Iterator[str]:
    contract, folder = prepared.contract, prepared.project.folder
    add = ["darwin", "target", "add", contract.target_id, "--repo", prepared.repository]
    add += ["--token-stdin"] if is_remote(prepared.repository) else []
    add += ["--folder", folder] if folder else []
    yield f"1. Read {next(iter(prepared.files))}. It alone decides what a coding agent may touch."
    yield from (f"   - {warning}" for warning in prepared.warnings)
    yield "\n2. Have production say which commit it runs."
    yield indent(tag_lines(prepared.framework), "   ")
    yield f"\n3. Commit all this, and get it onto {contract.default_branch}."
    yield "\n4. Add the target, and test its setup, which says what to mend."
    yield f"       {shlex.join(add)} --production-url https://..."
    yield f"       darwin target test {contract.target_id}"
