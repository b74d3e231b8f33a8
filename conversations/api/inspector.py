"""The routes that show what a model is sent."""

from uuid import UUID

from ninja import Router

from conversations.api.base import Request
from conversations.services import inspector as inspector_service
from conversations.services.inspector import Inspection

# The routes name their operation ids, because generated clients depend on the released ones.
router = Router(tags=["Context"])


@router.get(
    "/conversations/{uuid:id}/context",
    response=Inspection,
    operation_id="conversations_api_context_inspect_next_request",
)
async def inspect_next_request(
    request: Request, id: UUID, texts: bool = True, message: str = ""
) -> Inspection:
    """Show what the next request will hold. Give `message` to see what it would recall."""
    inspection = await inspector_service.next_request(request.auth, id, message)
    return inspection if texts else inspection.without_texts()


@router.get(
    "/conversations/{uuid:id}/turns/{int:turn_id}/context",
    response=Inspection,
    operation_id="conversations_api_context_inspect_past_request",
)
async def inspect_past_request(request: Request, id: UUID, turn_id: int) -> Inspection:
    """Show the request that produced a turn's reply. If the turn made several, show the last."""
    return await inspector_service.past_request(request.auth, id, turn_id)
