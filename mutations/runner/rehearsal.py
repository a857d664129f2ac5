"""A contract's set-up and validation on one commit, with no change and so no manifest."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .errors import RunnerError
from .git import Store, scratch_folder
from .job import COMMAND_SECONDS
from .policy import Needs
from .workspace import Workspace


def rehearse(
    request: dict[str, Any],
    emit: Callable[[dict[str, Any]], None],
    interrupted: Callable[[], bool],
) -> bool:
    """As in a real run, set-up ends at its first failure, and every validation command is run."""
    plan = request["rehearsal"]
    try:
        with scratch_folder(request["folder"]) as scratch:
            store = Store(Path(request["repository"]), scratch)
            place = (scratch / "validate", store, plan["sha"], plan["folder"])
            with Workspace(*place, Needs.read(plan), request, interrupted) as workspace:
                for stage in ("setupCommands", "validationCommands"):
                    for command in plan[stage]:
                        emit({"running": command})
                        variables = request["validationVariables"]
                        check = workspace.run(command, variables, COMMAND_SECONDS)
                        emit({"check": asdict(check), "stage": stage})
                        if interrupted() or (stage == "setupCommands" and not check.passed):
                            return False
    except RunnerError as failure:
        emit({"code": failure.code, "message": failure.message})
        return False
    emit({"finished": True})
    return True
