"""The agent's tools. They are async, since a sync tool would keep a database connection."""

import json
from collections.abc import Sequence

from pydantic_ai import Tool

from conversations.models import Conversation
from conversations.providers.catalog import ModelSpec
from conversations.tools import notes, past
from conversations.tools.clock import current_time
from conversations.tools.facts import TurnFacts

# Under this, the definitions would leave next to no room for the conversation.
LEAST_BUDGET_FOR_ALL = 1_000

_ALWAYS: list[Tool[TurnFacts]] = [Tool(current_time)]
_SEARCH: list[Tool[TurnFacts]] = [Tool(past.search_conversations), Tool(past.read_conversation)]
_MEMORY: list[Tool[TurnFacts]] = [
    # One at a time, so that two calls in one step cannot both find a text to be new.
    Tool(notes.save_memory, sequential=True),
    Tool(notes.load_memory),
    Tool(notes.forget_memory, sequential=True),
]


def offered(conversation: Conversation, spec: ModelSpec, budget: int) -> list[Tool[TurnFacts]]:
    if not spec.has_tools:
        return []
    if budget < LEAST_BUDGET_FOR_ALL:
        return _ALWAYS
    return _ALWAYS + _SEARCH * conversation.searches + _MEMORY * conversation.remembers


def searches_web(conversation: Conversation, spec: ModelSpec) -> bool:
    return conversation.web_search and spec.has_web_search


def definitions(tools: Sequence[Tool[TurnFacts]], *, web_search: bool) -> str:
    """As JSON, much as a provider is sent them."""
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
