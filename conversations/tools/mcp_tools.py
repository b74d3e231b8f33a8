"""Stores the tools that MCP servers list, and wraps them as tools for the agent."""

import hashlib
import json
import re
from collections.abc import Collection
from typing import Any

from django.db import transaction
from pydantic_ai import RunContext, Tool, ToolFailed

from conversations.models import ServerTool, ToolServer
from conversations.tools import mcp_client, mcp_schema
from conversations.tools.deps import ToolDeps
from memory.text.cleaning import clean_text, one_line

# The strictest limit that any provider puts on a tool's name.
_LONGEST_NAME = 64
# The most characters of a result that are kept.
LONGEST_RESULT = 1_000_000


def tools_of(owner_id: int, server_names: Collection[str]) -> list[Tool[ToolDeps]]:
    """Return the enabled tools of these servers, as stored. No server is contacted."""
    if not server_names:
        return []
    listed = ServerTool.objects.filter(
        server__in=ToolServer.open_to(owner_id).filter(name__in=server_names)
    )
    return [_as_tool(tool) for tool in listed.filter(enabled=True).select_related("server")]


@transaction.atomic
def store_tools(server: ToolServer, listed: list[Any]) -> None:
    """Make the server's stored tools match the list that it gave.

    A tool that is still listed keeps the administrator's choices, such as `enabled` and `safe`.
    """
    names = [one_line(tool.name)[:200] for tool in listed]
    server.tools.exclude(name__in=names).delete()
    for name, tool in zip(names, listed, strict=True):
        schema = json.dumps(tool.input_schema)
        fields = {"description": clean_text(tool.description or tool.title or ""), "schema": schema}
        server.tools.update_or_create(defaults=fields, name=name)


def _name_for_model(tool: ServerTool) -> str:
    """Return a name that every provider accepts. An altered name gets a hash to keep it unique."""
    name = f"{tool.server.name}_{tool.name}"
    allowed = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if allowed == name and len(name) <= _LONGEST_NAME:
        return name
    return f"{allowed[: _LONGEST_NAME - 7]}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _as_tool(stored: ServerTool) -> Tool[ToolDeps]:
    parameters = mcp_schema.for_model(json.loads(stored.schema))

    async def call(context: RunContext[ToolDeps], /, **given: Any) -> str:
        arguments = {parameters.server_names.get(name, name): given[name] for name in given}
        try:
            result = await mcp_client.call(
                stored.server, context.deps.conversation.owner_id, stored.name, arguments
            )
        except mcp_client.ServerFailed as error:
            raise ToolFailed(str(error)) from error
        text = _text_of(result)
        if len(text) > LONGEST_RESULT:
            cut = len(text) - LONGEST_RESULT
            text = f"{text[:LONGEST_RESULT]}\n[{cut} more characters were cut]"
        if result.is_error:
            raise ToolFailed(text)
        return text

    description = f"{stored.description}\n\n{parameters.rules}".strip()
    tool: Tool[ToolDeps] = Tool.from_schema(
        call, _name_for_model(stored), description, parameters.schema, takes_ctx=True
    )
    # Otherwise pydantic-ai closes every object to keys that it does not list, for OpenAI's sake.
    tool.strict = False
    tool.requires_approval = not stored.safe
    return tool


def _text_of(result: Any) -> str:
    """Return an MCP result as text, with its structured content unless the text repeats that."""
    texts = [_text_of_block(block) for block in result.content]
    data = result.structured_content
    if data is not None and not _repeats(texts, data):
        texts.append(json.dumps(data, ensure_ascii=False))
    return clean_text("\n".join(texts)).strip() or "(nothing)"


def _repeats(texts: list[str], data: Any) -> bool:
    """Return whether the texts hold the same data, as the protocol advises servers to arrange."""
    values = [_parsed(text) for text in texts]
    if data in values:
        return True
    # Servers wrap a value that is not an object under one of these keys, and send a list's items
    # as a block each.
    if isinstance(data, dict) and list(data) in (["result"], ["content"]):
        (inner,) = data.values()
        return inner in texts or inner in values or (bool(texts) and inner in (texts, values))
    return False


def _parsed(text: str) -> Any:
    """Return the value of a text that is JSON, and any other text as it is."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _text_of_block(block: Any) -> str:
    """Return a content block's text or link, or a placeholder for an image or other media."""
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return " ".join(filter(None, [f"{block.name}:", str(block.uri), block.description]))
    if block.type == "resource":
        return getattr(block.resource, "text", None) or f"[{block.resource.uri} left out]"
    return f"[{block.type} left out]"
