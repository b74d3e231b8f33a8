"""The routes that keep messages out of automatic recall."""

from typing import Any

from ninja import Router, Schema, Status

from conversations.api.base import Request
from conversations.runtime.threads import in_thread
from conversations.services import recall as recall_service
from conversations.services.recall import BlockedMessage

router = Router(tags=["Context"])


class BlockedMessageList(Schema):
    items: list[BlockedMessage]


@router.get("/recall-blocks", response=BlockedMessageList)
async def list_blocks(request: Request) -> Any:
    """List the messages that you have told recall not to use again."""
    return {"items": await in_thread(recall_service.blocked, request.auth)}


@router.put("/recall-blocks/{int:message_id}", response={204: None})
async def block(request: Request, message_id: int) -> Status[None]:
    """Keep a message and its files out of automatic recall. Search still finds them."""
    await in_thread(recall_service.set_blocked, request.auth, message_id, True)
    return Status(204, None)


@router.delete("/recall-blocks/{int:message_id}", response={204: None})
async def unblock(request: Request, message_id: int) -> Status[None]:
    """Let a message be recalled again."""
    await in_thread(recall_service.set_blocked, request.auth, message_id, False)
    return Status(204, None)
