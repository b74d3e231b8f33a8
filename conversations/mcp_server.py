"""The MCP server behind `/mcp`: the tools that an editor is offered, run by the official SDK.

The SDK takes a second to import, so `views/mcp.py` imports this module at the first request.
An editor's model reads the tools' docstrings and the descriptions of their parameters.
"""

import asyncio
import inspect
import logging
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from typing import Annotated, Any
from uuid import UUID

from django.core.handlers.asgi import ASGIRequest
from django.db import Error as DatabaseError
from django.http import HttpResponse
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import ToolAnnotations
from pydantic import Field

from conversations import schemas
from conversations.exceptions import ServiceError
from conversations.services import editors
from conversations.services.editors import Editor
from conversations.services.search import MAX_QUERY_CHARACTERS
from memory.notes import NoteError

logger = logging.getLogger(__name__)

_INSTRUCTIONS = (
    "Chatsite holds the user's past chats with AI models, and notes about the user. Search it when "
    "they refer to something that they discussed or decided before, and load the notes to learn "
    "their preferences. Private conversations and excluded turns are never shown."
)

Query = Annotated[str, Field(max_length=MAX_QUERY_CHARACTERS)]
Day = Annotated[str, Field(description="YYYY-MM-DD")]
Skip = Annotated[int, Field(ge=0, le=1_000_000, description="As the last page's end says.")]


async def search_conversations(
    context: Context, query: Query, since: Day = "", until: Day = "", skip: Skip = 0
) -> str:
    """Search the user's past conversations in Chatsite, and the files attached to them.

    Gives excerpts, best first, each with its date and link. Put a phrase in double quotes to find
    it exactly. Use read_conversation to see the whole of a message and what surrounds it.
    """
    with _calling_editor(context) as editor:
        return await editors.search(editor, query, since, until, skip)


async def read_conversation(
    context: Context,
    conversation_id: UUID,
    message_id: Annotated[int, Field(ge=0, description="Leave out to read from the start.")] = 0,
    offset: Annotated[int, Field(description="As the last page's end says.")] = -1,
) -> str:
    """Read a page of a Chatsite conversation, around a message or from its start.

    The page's last line says how to read on. The ids come from search_conversations, or from a
    link of the form /c/CONVERSATION_ID?message=MESSAGE_ID.
    """
    with _calling_editor(context) as editor:
        return await editors.read(editor, conversation_id, message_id, offset)


async def load_memory(context: Context, query: Query = "", skip: Skip = 0) -> str:
    """List the user's notes in Chatsite: lasting facts, preferences and decisions.

    Those about the query come first. A note that is no longer true says so.
    """
    with _calling_editor(context) as editor:
        return await editors.load_notes(editor, query, skip)


async def save_memory(context: Context, text: str) -> str:
    """Propose a note for Chatsite: one lasting fact that the user told you, in their language.

    It takes effect only once the user keeps it on Chatsite's Memory page.
    """
    with _calling_editor(context) as editor:
        return await editors.propose_note(editor, text)


@contextmanager
def _calling_editor(context: Context) -> Iterator[Editor]:
    """Give the editor that called a tool, and turn the block's errors into the tool's errors."""
    request: Any = context.request_context.request
    try:
        yield request.state.editor
    except (ServiceError, NoteError) as error:
        raise ToolError(str(error)) from error
    except DatabaseError as error:
        raise ToolError(schemas.report_database_error(error)) from error
    except Exception as error:
        # The SDK would log this too, but the settings turn its log off.
        logger.exception("A tool at /mcp failed")
        text = "Chatsite ran into an error of its own. The server's log has the details."
        raise ToolError(text) from error


def _make_server() -> MCPServer:
    server = MCPServer("Chatsite", instructions=_INSTRUCTIONS, log_level=None, subscriptions=False)
    tools: list[Any] = [search_conversations, read_conversation, load_memory, save_memory]
    for tool in tools:
        hints = ToolAnnotations(
            read_only_hint=tool is not save_memory,
            destructive_hint=False,
            idempotent_hint=True,
            open_world_hint=False,
        )
        # Structured output would only repeat the text, and so double the tokens that it costs.
        server.add_tool(
            tool, description=inspect.getdoc(tool), annotations=hints, structured_output=False
        )
    return server


_server = _make_server()


async def answer(request: ASGIRequest, body: bytes, editor: Editor) -> HttpResponse:
    """Pass a request to the SDK, which is an ASGI application, and return what it sends."""
    # This call makes the session manager. One can run only once, so each request has its own.
    _server.streamable_http_app(
        stateless_http=True,
        json_response=True,
        # Django has checked the Host header, and the view has checked Origin.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    manager = _server.session_manager

    incoming: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": body})
    response = HttpResponse()

    async def send(message: MutableMapping[str, Any]) -> None:
        if message["type"] == "http.response.start":
            response.status_code = message["status"]
            for name, value in message["headers"]:
                response[name.decode("latin-1")] = value.decode("latin-1")
        else:
            response.write(message.get("body", b""))

    scope = {**request.scope, "state": {"editor": editor}}
    async with manager.run():
        await manager.handle_request(scope, incoming.get, send)
    return response
