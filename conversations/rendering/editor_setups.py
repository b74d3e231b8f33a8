"""What to paste into each editor, or run for it, so that it connects to this site's `/mcp`."""

import json
from dataclasses import dataclass
from typing import Any

from django.utils.safestring import SafeString, mark_safe

from conversations.rendering.code import CodeBlock


@dataclass(frozen=True)
class Setup:
    editor: str
    # The file that the snippet belongs in, or "" if the snippet is a command to run.
    file: str
    snippet: CodeBlock
    # How the editor itself opens that file, where its path differs from one computer to the next.
    menu: str = ""

    def snippet_html(self) -> SafeString:
        # `CodeBlock` escapes the code.
        return mark_safe(self.snippet.html())


def for_each_editor(url: str, token: str) -> list[Setup]:
    """Return the set-ups. Each is for the user, so that no project's repository holds the token."""
    bearer = f"Bearer {token}"
    server = {"url": url, "headers": {"Authorization": bearer}}
    # Double quotes work in every shell, Windows' included.
    command = (
        f'claude mcp add --transport http --scope user chatsite "{url}" '
        f'--header "Authorization: {bearer}"'
    )
    toml = (
        f'[mcp_servers.chatsite]\nurl = "{url}"\nhttp_headers = {{ "Authorization" = "{bearer}" }}'
    )
    return [
        Setup("Claude Code", "", CodeBlock(command, "shell")),
        Setup("Cursor", "~/.cursor/mcp.json", _as_json({"mcpServers": {"chatsite": server}})),
        Setup(
            "VS Code",
            "mcp.json",
            _as_json({"servers": {"chatsite": {"type": "http", **server}}}),
            menu="MCP: Open User Configuration",
        ),
        Setup("Codex", "~/.codex/config.toml", CodeBlock(toml, "toml")),
        Setup(
            "Claude Desktop",
            "claude_desktop_config.json",
            _as_json({"mcpServers": {"chatsite": _through_mcp_remote(url, bearer)}}),
            menu="Settings → Developer → Edit Config",
        ),
    ]


def _through_mcp_remote(url: str, bearer: str) -> dict[str, Any]:
    """Return the entry for a client that can only start programs, which mcp-remote connects."""
    # Some clients split an argument at its spaces, so the header's value goes in a variable.
    arguments = ["-y", "mcp-remote", url, "--header", "Authorization:${CHATSITE_AUTHORIZATION}"]
    if url.startswith("http://"):
        arguments.append("--allow-http")
    return {"command": "npx", "args": arguments, "env": {"CHATSITE_AUTHORIZATION": bearer}}


def _as_json(configuration: dict[str, Any]) -> CodeBlock:
    return CodeBlock(json.dumps(configuration, indent=2), "json")
