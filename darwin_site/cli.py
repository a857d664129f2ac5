"""The `darwin` command, which is Django's own command line with a shorter help."""

import gc
import json
import os
import sys

import django
from django.core.exceptions import ImproperlyConfigured

from darwin_site.core import supervisor
from darwin_site.errors import Refusal
from darwin_site.lib.subprocesses import end_with_parent


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "darwin_site.settings"
    arguments = sys.argv[1:]
    if arguments == ["--version"]:
        from importlib.metadata import version

        sys.stdout.write(f"{version('darwin-dashboard')}\n")
        return
    end_with_parent()
    # httpx does without its own command line if it must, which spares each process 5 MB.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    if supervisor.PREPARED in os.environ:
        supervisor.run_prepared(arguments)
    else:
        _run_django(arguments)


def set_up_django() -> None:
    """Nearly all that is loaded stays, and searching it for garbage takes a third of a command."""
    gc.disable()
    django.setup()
    gc.freeze()
    gc.enable()


def _run_django(arguments: list[str]) -> None:
    from django.core.management import execute_from_command_line

    try:
        _require_text(arguments)
        set_up_django()
    except ImproperlyConfigured as error:
        if "--json" in arguments:
            sys.stdout.write(json.dumps(Refusal("cannot_start", str(error)).as_json()) + "\n")
        sys.exit(str(error))
    if arguments in ([], ["help"], ["--help"], ["-h"]):
        sys.stdout.write(_overview())
    else:
        execute_from_command_line(["darwin", *arguments])


def _require_text(arguments: list[str]) -> None:
    for argument in arguments:
        if argument != argument.encode(errors="replace").decode():
            raise ImproperlyConfigured(f"The argument {argument!a} is not UTF-8 text.")


def _overview() -> str:
    from django.core.management import get_commands, load_command_class

    from darwin_site.core.management.base import DarwinCommand

    lines = ["Usage: darwin COMMAND [--help]", ""]
    for name, app in sorted(get_commands().items()):
        command = load_command_class(app, name)
        if isinstance(command, DarwinCommand):
            lines.append(f"  {name:<11}{command.help}")
    return "\n".join([*lines, "", "`darwin help --commands` lists Django's commands too.", ""])
