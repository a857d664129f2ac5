"""Anthropic's Claude Code as the implementer."""

import json
import shlex
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from .errors import RunnerError
from .workspace import CommandResult, Workspace

KEY, ADDRESS, MODEL = "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "ANTHROPIC_MODEL"
VERSION = "2.1.358"
INSTALL = f"npm install --global @anthropic-ai/claude-code@{VERSION}"
# Leaving out the repository's settings leaves out its CLAUDE.md too.
GUIDANCE = (
    "First read CLAUDE.md and AGENTS.md, where the repository has them, and follow them. "
    "Commands have no network, and nobody can answer a question."
)
OPTIONS = (
    *("--print", "--no-session-persistence", "--append-system-prompt", GUIDANCE),
    # No login, hook, plugin, server or setting that the machine or the repository holds.
    *("--bare", "--restricted", "--strict-mcp-config", "--disable-slash-commands"),
    *("--tools", "Bash,Read,Edit,Write,Glob,Grep", "--allowedTools", "Bash"),
    *("--permission-mode", "acceptEdits", "--permission-prompts", "none"),
)
ENVIRONMENT = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",  # updates, telemetry and error reports
}
LOG_ON_FAILURE = '2>"$CLAUDE_CONFIG_DIR/log" || { set $?; cat "$CLAUDE_CONFIG_DIR/log"; exit $1; }'
NESTED_SANDBOX = "bwrap --unshare-all --ro-bind / / true && command -v socat"


def implement(workspace: Workspace, variables: Mapping[str, str], seconds: float) -> CommandResult:
    """The output is Claude's last message, or why it did not finish."""
    # Without its sandbox Claude Code would still call the model, and every command would fail.
    if sys.platform == "linux" and not (probe := workspace.run(NESTED_SANDBOX, {}, seconds)).passed:
        raise RunnerError(
            "claude_sandbox_failed",
            "Claude Code's own sandbox does not start. On Linux it needs bubblewrap, socat and "
            f"unprivileged user namespaces. {probe.output[-500:].strip()}".strip(),
        )
    # A new folder, so that nothing which set-up left behind is followed or obeyed.
    home = tempfile.mkdtemp(prefix="claude-", dir=workspace.folder / "agent")
    # It would stop to ask for a login, though a server of one's own may want no key.
    variables = {KEY: "none", **variables, **ENVIRONMENT, "CLAUDE_CONFIG_DIR": home}
    settings = json.dumps(_settings(workspace.folder))
    words = ["claude", *OPTIONS, "--settings", settings, "--add-dir", str(workspace.checkout)]
    work = workspace.run(
        f"{shlex.join(words)} {LOG_ON_FAILURE}", variables, seconds, stdin=workspace.brief
    )
    return replace(work, command="claude --print", output=work.output.strip())


def _settings(folder: Path) -> dict[str, object]:
    return {
        "sandbox": {
            "enabled": True,
            "failIfUnavailable": True,
            "allowUnsandboxedCommands": False,
            # No /proc can be mounted within Darwin's sandbox, whose own shows only this run.
            "enableWeakerNestedSandbox": True,
            # A project's tools keep their caches there.
            "filesystem": {"allowWrite": [str(folder / "home"), str(folder / "tmp")]},
            "network": {"allowedDomains": [], "deniedDomains": ["*"]},
            "credentials": {"envVars": [{"name": KEY, "mode": "deny"}]},
        },
    }
