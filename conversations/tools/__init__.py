"""The agent's tools, and the choice of which ones a conversation is offered.

`clock`, `search`, `memory`, `files` and `web` hold the built-in tools. `quoting`, `note_pages`,
`file_pages` and `web_results` word their results, and `/mcp` uses the first two as well.
`known_addresses` decides what `fetch_url` may open without asking.

`custom` loads the operator's own tools. `mcp_tools` wraps those of MCP servers, with `mcp_schema`
for their parameters and `mcp_client` to call them. `deps` is what a tool knows of its turn.

The model reads a tool's docstring, so every word there costs tokens. Built-in tools are async,
since a sync tool's thread would keep a database connection open.
"""

import json
from collections.abc import Sequence
from typing import NoReturn

from pydantic_ai import Tool, ToolFailed

from conversations.models import Conversation, WebAccess
from conversations.providers.spec import ModelSpec
from conversations.tools import custom, files, mcp_tools, memory, search, web
from conversations.tools.clock import current_time
from conversations.tools.deps import ToolDeps
from conversations.values import Attached, VariantScope

# Under this budget, the search and memory tools are not offered, since their definitions would
# leave next to no room for the conversation.
MIN_BUDGET_FOR_ALL = 1_000
# Under this budget, a page of `read_file` would have next to no room beside its own heading.
MIN_BUDGET_FOR_FILES = 600

# A tool's output is untrusted unless the tool has this as its `metadata`.
TRUSTED = {"trusted_output": True}

_ALWAYS: list[Tool[ToolDeps]] = [Tool(current_time, metadata=TRUSTED)]
# These two set `deps.untrusted` themselves, whenever they quote an untrusted turn.
_SEARCH: list[Tool[ToolDeps]] = [
    Tool(search.search_conversations, metadata=TRUSTED),
    Tool(search.read_conversation, metadata=TRUSTED),
]
_MEMORY: list[Tool[ToolDeps]] = [
    # Writes run one at a time, so that two calls in one step cannot both find a text to be new.
    Tool(memory.save_memory, sequential=True, metadata=TRUSTED),
    Tool(memory.load_memory, metadata=TRUSTED),
    Tool(memory.forget_memory, sequential=True, metadata=TRUSTED),
]
_READ_FILE: Tool[ToolDeps] = Tool(files.read_file)
# A turn fetches one page at a time, so that it cannot take all the threads that users share.
_FETCH_URL: Tool[ToolDeps] = Tool(web.fetch_url, sequential=True)
_SEARCH_WEB: Tool[ToolDeps] = Tool(web.search_web, sequential=True)
WEB_NAMES = {_FETCH_URL.name, _SEARCH_WEB.name}

# A tool file may not use these names. It may replace `read_file`, `fetch_url` and `search_web`.
BUILT_IN_NAMES = {tool.name for tool in (*_ALWAYS, *_SEARCH, *_MEMORY)}


def has_trusted_output(tool: Tool[ToolDeps]) -> bool:
    """Return whether the tool declares that its output need not be treated as untrusted."""
    return (tool.metadata or {}).get("trusted_output") is True


def tools_to_offer(
    conversation: Conversation,
    spec: ModelSpec,
    budget: int,
    *,
    new_files: Sequence[Attached] = (),
    is_first_turn: bool = False,
    variant_scope: VariantScope | None = None,
) -> list[Tool[ToolDeps]]:
    """Return the tools to offer. Queries the database, so call it in a thread.

    `new_files` are those of the new message, which need not be stored yet.
    """
    if not spec.has_tools:
        return []
    tools = list(_ALWAYS)
    if budget >= MIN_BUDGET_FOR_ALL:
        if conversation.search_enabled:
            tools += _SEARCH
        if conversation.memory_enabled:
            tools += _MEMORY
    tools += custom.load(BUILT_IN_NAMES)
    tools += mcp_tools.tools_of(conversation.owner_id, conversation.tool_servers)
    if budget >= MIN_BUDGET_FOR_FILES:
        has_text = any(file.text_tokens for file in new_files)
        if not has_text and conversation.project_id:
            has_text = files.of_project(conversation).filter(file__text_tokens__gt=0).exists()
        if not has_text and not is_first_turn:
            earlier_files = files.in_context(conversation, variant_scope)
            has_text = earlier_files.filter(file__text_tokens__gt=0).exists()
        if has_text:
            tools.append(_READ_FILE)
    if conversation.web_search:
        access = WebAccess.load()
        if access.allow_fetching:
            tools.append(_FETCH_URL)
        if access.search_service and not spec.has_web_search:
            tools.append(_SEARCH_WEB)
    # If two tools have one name, the first is kept.
    by_name: dict[str, Tool[ToolDeps]] = {}
    for tool in tools:
        by_name.setdefault(tool.name, tool)
    return list(by_name.values())


def can_read_files(offered: Sequence[Tool[ToolDeps]]) -> bool:
    """Return whether Chatsite's own `read_file` is among these tools."""
    return any(tool is _READ_FILE for tool in offered)


def own_names() -> set[str]:
    """Return the names of the tools that stay on this machine, unless a tool file replaced one."""
    replaced = {tool.name for tool in custom.load(BUILT_IN_NAMES)}
    return BUILT_IN_NAMES | ({_READ_FILE.name} - replaced)


async def _not_in_a_comparison(**arguments: object) -> NoReturn:
    raise ToolFailed("This tool needs the user's approval, so it is not run in a comparison.")


def without_approvals(tools: Sequence[Tool[ToolDeps]]) -> list[Tool[ToolDeps]]:
    """Replace each tool that needs approval with one that always fails, for a comparison.

    A replacement has the same name, description and schema, so the model is sent the same request.
    """
    replaced: list[Tool[ToolDeps]] = []
    for tool in tools:
        if tool.requires_approval:
            schema = tool.function_schema.json_schema
            strict = tool.strict
            tool = Tool.from_schema(_not_in_a_comparison, tool.name, tool.description, schema)
            tool.strict = strict
        replaced.append(tool)
    return replaced


def searches_web(conversation: Conversation, spec: ModelSpec) -> bool:
    """Return whether to offer the provider's own web search."""
    return conversation.web_search and spec.has_web_search


def definitions(tools: Sequence[Tool[ToolDeps]], *, web_search: bool) -> str:
    """Return the tools' definitions as JSON, roughly as a provider is sent them, or "" for none.

    This text is for counting tokens and for the inspector. Pydantic AI writes what is really sent.
    """
    described: list[dict[str, object]] = [
        {
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.function_schema.json_schema,
        }
        for tool in tools
    ]
    if web_search:
        described.append({"type": "web_search"})
    return json.dumps(described, ensure_ascii=False) if described else ""
