"""What to paste into each common client, so that it reaches this installation's tools."""

import json
import shlex
from dataclasses import dataclass

PLACEHOLDER = "YOUR_TOKEN"


@dataclass(frozen=True)
class ClientSetup:
    name: str
    where: str
    text: str


def setups(address: str, token: str | None) -> list[ClientSetup]:
    """Each goes in the person's own settings, as a project's file would get the token committed."""
    bearer = f"Bearer {token or PLACEHOLDER}"
    server = {"url": address, "headers": {"Authorization": bearer}}
    claude = "claude mcp add --transport http --scope user darwin"
    return [
        ClientSetup(
            "Claude Code",
            "Run this in a terminal.",
            f'{claude} {shlex.quote(address)} --header "Authorization: {bearer}"',
        ),
        ClientSetup(
            "Codex",
            "Add this to ~/.codex/config.toml.",
            f"[mcp_servers.darwin]\nurl = {json.dumps(address)}\n"
            f'http_headers = {{ Authorization = "{bearer}" }}',
        ),
        ClientSetup(
            "Cursor",
            "Add this to ~/.cursor/mcp.json.",
            json.dumps({"mcpServers": {"darwin": server}}, indent=2),
        ),
        ClientSetup(
            "VS Code",
            "Run “MCP: Open User Configuration” from the command palette, and add this.",
            json.dumps({"servers": {"darwin": {"type": "http", **server}}}, indent=2),
        ),
    ]
