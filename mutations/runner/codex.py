"""OpenAI's Codex as the implementer."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from .errors import RunnerError
from .workspace import CommandResult, Workspace

KEY, ADDRESS, MODEL = "OPENAI_API_KEY", "OPENAI_BASE_URL", "CODEX_MODEL"
OPENAI = "https://api.openai.com/v1"
VERSION = "0.177.3"
INSTALL = f"npm install --global @openai/codex@{VERSION}"
# HOME is writable, since a project's tools keep their caches there.
COMMAND = (
    'codex exec --ephemeral --sandbox workspace-write --add-dir "$HOME" -o "$CODEX_HOME/report" -'
)


def implement(workspace: Workspace, variables: Mapping[str, str], seconds: float) -> CommandResult:
    """The output is Codex's last message, or its whole log if it did not finish."""
    # A new folder, so that nothing which set-up left behind is followed or obeyed.
    home = Path(tempfile.mkdtemp(prefix="codex-", dir=workspace.folder / "agent"))
    (home / "config.toml").write_text(_settings(variables))
    variables = {**variables, "CODEX_HOME": str(home)}
    # Without its sandbox Codex would still call the model, and every edit would fail.
    if not (probe := workspace.run("codex sandbox -- true", variables, seconds)).passed:
        raise RunnerError(
            "codex_sandbox_failed",
            "Codex's own sandbox does not start. On Linux it needs unprivileged user namespaces. "
            f"It said: {probe.output[-500:].strip()}",
        )
    work = replace(
        workspace.run(COMMAND, variables, seconds, stdin=workspace.brief), command="codex exec"
    )
    if not work.passed:
        return work
    # Read from inside the sandbox, where a link in the file's place leads to nothing hidden.
    report = workspace.run('cat "$CODEX_HOME/report"', variables, seconds)
    return replace(work, output=report.output) if report.passed else work


def _settings(variables: Mapping[str, str]) -> str:
    settings = {
        "model": variables.get(MODEL),
        "model_provider": "darwin",
        "model_providers.darwin.name": "Darwin",
        "model_providers.darwin.base_url": variables.get(ADDRESS) or OPENAI,
        "model_providers.darwin.env_key": KEY if variables.get(KEY) else None,
        "model_providers.darwin.wire_api": "responses",
        "approval_policy": "never",
        "web_search": "disabled",
        "check_for_update_on_startup": False,
        "analytics.enabled": False,
        "features.apps": False,
        "features.plugins": False,
        "features.shell_snapshot": False,
        # A login shell would lose PATH, and with it the project's tools.
        "allow_login_shell": False,
        "shell_environment_policy.exclude": [KEY],
    }
    return "".join(
        f"{name} = {json.dumps(value, ensure_ascii=False)}\n"
        for name, value in settings.items()
        if value not in (None, "")
    )
