"""The two workflows, from one template. A rollback's has no coding agent and no key for one."""

import re
from collections.abc import Collection
from pathlib import Path
from textwrap import indent

from mutations.runner import claude, codex

FOLDER = ".github/workflows"
EVOLVE, ROLLBACK = "darwin-evolve.yml", "darwin-rollback.yml"
RUN_NAME = "Darwin ${{ inputs.execution_id }} round ${{ inputs.round }}"
UNTRUSTED_JOBS = ("implement", "validate")
MAX_CHARACTERS = 100_000

RUNNER_ONLY = """\
- uses: actions/checkout@v6
  with:
    persist-credentials: false
    sparse-checkout: .darwin
"""
WORKBENCH = """\
- uses: actions/checkout@v6
  with:
    persist-credentials: false
    fetch-depth: 0
- name: Install the sandbox
  if: ${{ runner.environment == 'github-hosted' }}
  run: |
    sudo apt-get update -q
    sudo apt-get install -qy bubblewrap
    sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
# Install here whatever else the contract's commands need on PATH.
%{tools}
- uses: actions/download-artifact@v7
  with:
    name: darwin-assignment
    path: ${{ runner.temp }}/darwin-assignment
"""
AGENT = f"""\
- name: Install Codex
  if: ${{{{ needs.fetch.outputs.agent == 'codex' }}}}
  run: command -v codex || {codex.INSTALL}
- name: Install Claude Code
  if: ${{{{ needs.fetch.outputs.agent == 'claude' }}}}
  run: |
    command -v socat || {{ sudo apt-get update && sudo apt-get install --yes socat; }}
    command -v claude || {claude.INSTALL}
"""
AGENT_VARIABLES = """\
DARWIN_IMPLEMENTER_VARIABLES: ${{ secrets.DARWIN_IMPLEMENTER_VARIABLES }}
OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
OPENAI_BASE_URL: ${{ vars.OPENAI_BASE_URL }}
CODEX_MODEL: ${{ vars.CODEX_MODEL }}
ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
ANTHROPIC_BASE_URL: ${{ vars.ANTHROPIC_BASE_URL }}
ANTHROPIC_MODEL: ${{ vars.ANTHROPIC_MODEL }}
"""
# What GitHub's machines lack, by the name that a stack gives it.
TOOLS = {
    "corepack": "- run: npm install --global --force corepack && corepack enable\n",
    "bun": "- run: npm install --global bun\n",
    "uv": "- run: pipx install uv\n",
    "poetry": "- run: pipx install poetry\n",
    "pipenv": "- run: pipx install pipenv\n",
    "ruby": "- uses: ruby/setup-ruby@v1\n  with:\n    ruby-version: ruby\n",
    "ruby-version": "- uses: ruby/setup-ruby@v1\n",
    "hugo": "- run: sudo apt-get install -qy hugo\n",
}


def workflows(tools: Collection[str]) -> dict[str, str]:
    """Each workflow's text, by its path."""
    template = Path(__file__).with_name("workflow.yml.in").read_text()
    installs = "".join(step for name, step in TOOLS.items() if name in tools)
    shared = {"runner_only": RUNNER_ONLY, "workbench": _fill(WORKBENCH, tools=installs)}
    evolve = {"name": "evolve", "purpose": "make an approved change and validate it"}
    rollback = {"name": "rollback", "purpose": "undo a released change and validate that"}
    return {
        f"{FOLDER}/{EVOLVE}": _fill(
            template, **shared, **evolve, agent=AGENT, agent_variables=AGENT_VARIABLES
        ),
        f"{FOLDER}/{ROLLBACK}": _fill(template, **shared, **rollback, agent="", agent_variables=""),
    }


def problem_with(text: str) -> str:
    """How a person's edit has broken a workflow's promises, if it has."""
    import yaml

    if len(text) > MAX_CHARACTERS:
        return f"there are over {MAX_CHARACTERS:,} characters"
    try:
        workflow = yaml.load(text, yaml.BaseLoader)  # plain strings, lists and mappings
        if workflow["run-name"] != RUN_NAME:
            return "run-name has changed, so Darwin could not find its run"
        for name in UNTRUSTED_JOBS:
            job = workflow["jobs"][name]
            if _mentions([workflow.get("env"), job], "DARWIN_CALLBACK_SECRET", seen=set()):
                return f"the job {name} runs generated code and can read the callback secret"
            permissions = job.get("permissions", workflow.get("permissions", "write-all"))
            granted = permissions.values() if isinstance(permissions, dict) else [permissions]
            if {"write", "write-all"} & set(granted):
                return f"the job {name} runs generated code and may have a token that can write"
    except (yaml.YAMLError, RecursionError, KeyError, TypeError, AttributeError):
        return "the YAML is broken, or lacks Darwin's run-name or jobs"
    return ""


def _mentions(node: object, word: str, seen: set[int]) -> bool:
    """`seen` keeps YAML's aliases from multiplying the work."""
    if id(node) in seen:
        return False
    seen.add(id(node))
    if isinstance(node, dict | list):
        children = node.values() if isinstance(node, dict) else node
        return any(_mentions(child, word, seen) for child in children)
    return word in str(node).upper()


def _fill(template: str, **parts: str) -> str:
    """A name that stands alone on its line is a block, and takes that line's indentation."""
    text = re.sub(r"(?m)^( *)%\{(\w+)\}\n", lambda at: indent(parts[at[2]], at[1]), template)
    return re.sub(r"%\{(\w+)\}", lambda at: parts[at[1]], text)
