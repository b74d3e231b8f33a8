"""The routes that list messages, start and stop turns, and stream a turn's events."""

from collections.abc import AsyncGenerator, Awaitable
from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import StreamingHttpResponse
from ninja import Field, Query, Router, Schema

from conversations import events, transcript
from conversations.api.attachments import AttachmentOut
from conversations.api.base import Request
from conversations.api.conversations import MAX_LIMIT
from conversations.models import Message, Status
from conversations.models.turn import MAX_MODEL_KEY_LENGTH
from conversations.rendering.comparison import with_html
from conversations.rendering.ndjson import NDJSON, ndjson_response
from conversations.runtime.pubsub import Watcher
from conversations.runtime.threads import in_thread
from conversations.schemas import ApprovalIn, MessageIn, RowId, TimeZoneName, TurnBudget
from conversations.services import conversations as conversation_service
from conversations.services import messages as message_service
from conversations.services import streams as stream_service
from conversations.turns.start import Variant
from conversations.values import Attached, Kind, Role, Source

router = Router(tags=["Messages"])

# The `openapi_extra` of a route that answers with a stream of events.
_STREAMS_EVENTS = {
    "responses": {
        200: {
            "description": "One JSON event a line, each with `type`. A turn's last is `done`.",
            "content": {NDJSON: {"schema": {"type": "object"}}},
        }
    }
}


class MessageOut(Schema):
    id: int
    turn_id: int
    role: Role
    kind: Kind
    content: str
    tool_name: str
    tool_args: str
    failed: bool = Field(description="Whether this is a tool result that reports a failure.")
    sources: list[Source]
    change_id: int | None = Field(description="The change to memory that this result reports.")
    call_id: str
    approval: str = Field(description="For a call that needs approval: asked, allowed or denied.")
    attachments: list[AttachmentOut]
    pinned: bool
    created_at: datetime
    excluded: bool = Field(validation_alias="turn.excluded")
    status: Status = Field(validation_alias="turn.status")
    model: str = Field(validation_alias="turn.model")
    error: str = Field(validation_alias="turn.error", description="Why the turn failed.")
    shortfalls: list[events.ShortfallOut] = Field(
        description="What the reply lacked. Every message of a reply has them, and a user's none."
    )

    @staticmethod
    def resolve_shortfalls(message: Message) -> list[events.ShortfallOut]:
        if message.role == Role.USER:
            return []
        return list(events.published_shortfalls(message.turn.shortfalls))

    @staticmethod
    def resolve_attachments(message: Message) -> list[Attached]:
        return [attachment.as_value() for attachment in message.attachments.all()]


class VariantIn(Schema):
    """One way to run the turn. A field that is left out follows the conversation's setting."""

    model: str = Field("", max_length=MAX_MODEL_KEY_LENGTH)
    tool_history: bool | None = None
    memory: bool | None = None
    summary: bool = Field(True, description="False sends the turns themselves, as far as they fit.")
    recall: bool = True


class ComparisonIn(Schema):
    variants: list[VariantIn] = Field(min_length=2, max_length=4)
    time_zone: TimeZoneName = ""


class MessagePage(Schema):
    limit: int = Field(100, ge=1, le=MAX_LIMIT)
    before: RowId | None = Field(None, description="Only messages before the one with this id.")


class MessageList(Schema):
    items: list[MessageOut]


class Stopped(Schema):
    status: str = Field(description="The newest turn's status, or `idle` if there is none.")


@router.get("/conversations/{uuid:id}/messages", response=MessageList)
async def list_messages(request: Request, id: UUID, query: Query[MessagePage]) -> Any:
    """List the newest messages of the current branch, oldest first."""
    conversation = await conversation_service.get(request.auth, id)
    items = await in_thread(transcript.newest_messages, conversation, query.limit, query.before)
    return {"items": items}


@router.post("/conversations/{uuid:id}/messages", openapi_extra=_STREAMS_EVENTS)
async def send_message(request: Request, id: UUID, message: MessageIn) -> StreamingHttpResponse:
    """Start a turn and stream its events.

    Disconnecting does not stop the turn. The status is 409 while another turn is running.
    The message `/compact` starts no turn: it compacts the conversation.
    """
    new_message = message.as_message()
    if message_service.is_compact_command(new_message):
        done = await message_service.compact_on_command(request.auth, id)
        return ndjson_response(_compaction_lines(done))
    return await _stream_turn(request, id, message_service.send(request.auth, id, new_message))


async def _compaction_lines(done: events.CompactCommandDone) -> AsyncGenerator[str]:
    if done.turns_folded:
        compacted = events.Compacted(
            tokens_before=done.tokens_before, tokens_after=done.tokens_after
        )
        yield compacted.to_json()
    yield done.to_json()


@router.post("/conversations/{uuid:id}/retry", openapi_extra=_STREAMS_EVENTS)
async def retry(
    request: Request,
    id: UUID,
    time_zone: TimeZoneName = "",
    context_tokens: TurnBudget | None = None,
) -> StreamingHttpResponse:
    """Ask the last question again, on a new branch."""
    start = message_service.retry(request.auth, id, time_zone, context_tokens)
    return await _stream_turn(request, id, start)


@router.post("/conversations/{uuid:id}/continue", openapi_extra=_STREAMS_EVENTS)
async def continue_reply(
    request: Request, id: UUID, time_zone: TimeZoneName = ""
) -> StreamingHttpResponse:
    """Have the model go on with a reply that was cut off."""
    return await _stream_turn(
        request, id, message_service.continue_reply(request.auth, id, time_zone)
    )


@router.post("/conversations/{uuid:id}/approvals", openapi_extra=_STREAMS_EVENTS)
async def approve(request: Request, id: UUID, answer: ApprovalIn) -> StreamingHttpResponse:
    """Allow or deny a tool call. If no other call is waiting, stream the rest of the turn."""
    start = message_service.approve(request.auth, id, answer.as_answer(), answer.time_zone)
    return await _stream_turn(request, id, start)


@router.post("/conversations/{uuid:id}/turns/{int:turn_id}/compare", openapi_extra=_STREAMS_EVENTS)
async def compare(
    request: Request, id: UUID, turn_id: int, comparison: ComparisonIn, html: bool = False
) -> StreamingHttpResponse:
    """Run this turn again in several variants, side by side. Pick one with `PUT …/head`."""
    variants = [Variant(**variant.dict()) for variant in comparison.variants]
    stream = await message_service.compare(
        request.auth, id, turn_id, variants, comparison.time_zone
    )
    if html:
        return ndjson_response(with_html(id, stream))
    return ndjson_response(event.to_json() async for event in stream)


@router.post("/conversations/{uuid:id}/stop", response=Stopped)
async def stop(request: Request, id: UUID) -> Any:
    """Stop the running turn, and answer once it is stored."""
    await message_service.stop(request.auth, id)
    return await stream_service.snapshot(request.auth, id)


@router.get("/conversations/{uuid:id}/events", openapi_extra=_STREAMS_EVENTS)
async def watch(request: Request, id: UUID) -> StreamingHttpResponse:
    """Stream a snapshot and then, if a turn is running, the rest of its events."""
    await conversation_service.get(request.auth, id)
    return ndjson_response(
        event.to_json() async for event in stream_service.resume(request.auth, id)
    )


async def _stream_turn(
    request: Request, id: UUID, start: Awaitable[int | None]
) -> StreamingHttpResponse:
    """Await `start`, and stream the events of the turn whose id it returns.

    If `start` returns None, there is no turn to follow, and the response is one snapshot.
    """
    # Start watching before the turn starts, so that its first events are not missed.
    watcher = Watcher(id)
    turn_id = await start

    async def lines() -> AsyncGenerator[str]:
        if turn_id is None:
            yield (await stream_service.snapshot(request.auth, id)).to_json()
            return
        async for event in stream_service.follow_turn(watcher, request.auth, id, turn_id):
            yield event.to_json()

    return ndjson_response(lines())
