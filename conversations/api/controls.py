"""The routes that pin messages, and exclude or delete turns."""

from typing import Any
from uuid import UUID

from ninja import Router, Schema, Status

from conversations.api.base import Request
from conversations.api.messages import MessageOut
from conversations.runtime.threads import in_thread
from conversations.services import consequences
from conversations.services import controls as control_service
from conversations.services import deletion as deletion_service

# Some routes state the `operation_id` that they were released with, for generated clients.
router = Router(tags=["Context"])


class PinIn(Schema):
    pinned: bool
    # Pin or unpin every text of the reply that the message is part of.
    whole_reply: bool = False
    # Answer 413, and pin nothing, if the pinned messages' files would not fit whole.
    whole_files: bool = False


class Exclusion(Schema):
    excluded: bool


class ConsequencesOut(Schema):
    edited_summaries: list[str]
    copies: list[str]
    quotations: int
    learned_notes: int


class ConversationConsequences(Schema):
    learned_notes: int


@router.patch(
    "/conversations/{uuid:id}/messages/{int:message_id}",
    response=MessageOut,
    operation_id="conversations_api_context_pin_message",
)
async def pin_message(request: Request, id: UUID, message_id: int, pin: PinIn) -> Any:
    """Pin or unpin a message. A pinned message is always sent word for word."""
    return await control_service.pin(
        request.auth,
        id,
        message_id,
        pin.pinned,
        whole_reply=pin.whole_reply,
        whole_files=pin.whole_files,
    )


@router.patch(
    "/conversations/{uuid:id}/turns/{int:turn_id}",
    response=Exclusion,
    operation_id="conversations_api_context_exclude_turn",
)
async def exclude_turn(request: Request, id: UUID, turn_id: int, change: Exclusion) -> Any:
    """Exclude or restore a turn. An excluded turn is never sent, or compacted into a summary."""
    await control_service.exclude(request.auth, id, turn_id, change.excluded)
    return change


@router.get(
    "/conversations/{uuid:id}/turns/{int:turn_id}/consequences",
    response=ConsequencesOut,
    operation_id="conversations_api_context_turn_consequences",
)
async def turn_consequences(
    request: Request, id: UUID, turn_id: int, action: consequences.Action = "exclude"
) -> Any:
    """Say what else would change if the turn were excluded, included again or deleted."""
    return await consequences.of_action(request.auth, id, turn_id, action)


@router.get("/conversations/{uuid:id}/consequences", response=ConversationConsequences)
async def conversation_consequences(request: Request, id: UUID) -> Any:
    """Say what else would change if the conversation were deleted or made private."""
    return {"learned_notes": await in_thread(consequences.notes_learned_from, request.auth, id)}


@router.delete(
    "/conversations/{uuid:id}/turns/{int:turn_id}",
    response={204: None},
    operation_id="conversations_api_context_delete_turn",
)
async def delete_turn(
    request: Request, id: UUID, turn_id: int, versions: bool = False
) -> Status[None]:
    """Delete a turn permanently. With `versions`, also delete its edits and regenerations."""
    await deletion_service.delete_turn(request.auth, id, turn_id, versions)
    return Status(204, None)
