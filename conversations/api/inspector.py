"""The routes that show what a model is sent."""

from dataclasses import dataclass, fields
from typing import Literal
from uuid import UUID

from ninja import Field, Router, Schema

from conversations.api.base import Request
from conversations.api.conversations import ConversationIn
from conversations.files.uploads import MAX_FILES_PER_MESSAGE
from conversations.rendering.inspection import forecast_html, next_request_html
from conversations.runtime.threads import in_page_thread
from conversations.schemas import RowId, TimeZoneName, TurnBudget
from conversations.services import inspector as inspector_service
from conversations.services.inspector import Inspection, NextRequest, Unsent

# Some routes state the `operation_id` that they were released with, for generated clients.
router = Router(tags=["Context"])

# The part of the chat page whose HTML to add to an answer.
_Html = Literal["", "inspector", "composer"]


class DraftIn(Schema):
    """A message as it would be sent."""

    content: str = ""
    attachments: list[RowId] = Field([], max_length=MAX_FILES_PER_MESSAGE)
    context_tokens: TurnBudget | None = None
    time_zone: TimeZoneName = ""

    def as_unsent(self, html: _Html) -> Unsent:
        return Unsent(
            self.content,
            self.attachments,
            self.context_tokens,
            self.time_zone,
            is_being_typed=html == "composer",
        )


class FirstDraftIn(DraftIn):
    conversation: ConversationIn | None = Field(
        None, description="The fields that the conversation would be created with."
    )


@dataclass(frozen=True)
class DraftInspection(Inspection):
    # The chat page's own HTML, if it asked for any. It may change in any release.
    html: str


@router.get(
    "/conversations/{uuid:id}/context",
    response=Inspection,
    operation_id="conversations_api_context_inspect_next_request",
)
async def inspect_next_request(
    request: Request, id: UUID, texts: bool = True, message: str = "", time_zone: TimeZoneName = ""
) -> Inspection:
    """Show what the next request will hold. Give `message` to see what it would recall."""
    draft = Unsent(message, time_zone=time_zone)
    upcoming = await inspector_service.next_request(request.auth, id, draft)
    return upcoming.inspection if texts else upcoming.inspection.without_texts()


@router.post("/conversations/{uuid:id}/context", response=DraftInspection)
async def inspect_draft(
    request: Request, id: UUID, draft: DraftIn, texts: bool = True, html: _Html = ""
) -> DraftInspection:
    """Show the request that this message and its files would make. Nothing is stored or sent."""
    upcoming = await inspector_service.next_request(request.auth, id, draft.as_unsent(html))
    return await _answer(upcoming, texts, html)


@router.post("/context", response=DraftInspection)
async def inspect_first_draft(
    request: Request, draft: FirstDraftIn, texts: bool = True, html: _Html = ""
) -> DraftInspection:
    """Show the request that this message would make as the first of a new conversation."""
    options = draft.conversation.dict(exclude_unset=True) if draft.conversation else {}
    upcoming = await inspector_service.first_request(request.auth, options, draft.as_unsent(html))
    return await _answer(upcoming, texts, html)


async def _answer(upcoming: NextRequest, texts: bool, html: _Html) -> DraftInspection:
    rendered = ""
    if html:
        render = next_request_html if html == "inspector" else forecast_html
        rendered = await in_page_thread(render, upcoming)
    inspection = upcoming.inspection if texts else upcoming.inspection.without_texts()
    values = {field.name: getattr(inspection, field.name) for field in fields(Inspection)}
    return DraftInspection(**values, html=rendered)


@router.get(
    "/conversations/{uuid:id}/turns/{int:turn_id}/context",
    response=Inspection,
    operation_id="conversations_api_context_inspect_past_request",
)
async def inspect_past_request(request: Request, id: UUID, turn_id: int) -> Inspection:
    """Show the request that produced a turn's reply. If the turn made several, show the last."""
    return await inspector_service.past_request(request.auth, id, turn_id)
