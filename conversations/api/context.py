"""The routes that compact a conversation, and list or change its summaries."""

from datetime import datetime
from typing import Any
from uuid import UUID

from ninja import Field, Router, Schema, Status

from conversations.api.base import Request
from conversations.models import Summary
from conversations.runtime.threads import in_thread
from conversations.schemas import RowId
from conversations.services import context as context_service
from conversations.services import conversations as conversation_service

router = Router(tags=["Context"])


class CompactIn(Schema):
    through: RowId | None = Field(None, description="The last turn to compact.")


class CompactOut(Schema):
    tokens_before: int
    tokens_after: int
    turns_folded: int = Field(description="Zero if there was nothing to compact.")
    summary_id: int | None


class SummaryIn(Schema):
    text: str


class SummaryOut(Schema):
    id: int
    through_id: int = Field(description="The last turn that it covers.")
    text: str
    model: str
    edited: bool
    stale: bool = Field(description="A stale summary is not sent, and will be made again.")
    tokens_before: int
    tokens_after: int
    created_at: datetime


class SummaryList(Schema):
    items: list[SummaryOut]


@router.post("/conversations/{uuid:id}/compact", response=CompactOut)
async def compact(request: Request, id: UUID, up_to: CompactIn | None = None) -> Any:
    """Compact older turns into a summary, and answer once the summary is stored.

    The status is 409 while a turn is running, and 502 if the model gave no summary.
    """
    return await context_service.compact(request.auth, id, up_to.through if up_to else None)


@router.get("/conversations/{uuid:id}/summaries", response=SummaryList)
async def list_summaries(request: Request, id: UUID) -> Any:
    """List the current branch's summaries, newest first. Only the first is sent to the model."""
    summaries = Summary.on_branch_of(await conversation_service.get(request.auth, id))
    return {"items": await in_thread(lambda: list(summaries))}


@router.patch("/conversations/{uuid:id}/summaries/{int:summary_id}", response=SummaryOut)
async def edit_summary(request: Request, id: UUID, summary_id: int, summary: SummaryIn) -> Any:
    """Replace the current summary's text. The edited summary has a new id."""
    return await context_service.edit_summary(request.auth, id, summary_id, summary.text)


@router.post("/conversations/{uuid:id}/summaries/{int:summary_id}/redo", response=CompactOut)
async def redo_summary(request: Request, id: UUID, summary_id: int) -> Any:
    """Have the model write the current summary again, for the same turns."""
    return await context_service.redo_summary(request.auth, id, summary_id)


@router.delete("/conversations/{uuid:id}/summaries/{int:summary_id}", response={204: None})
async def undo_summary(request: Request, id: UUID, summary_id: int) -> Status[None]:
    """Undo a compaction. The previous summary, or the turns themselves, are sent again."""
    await context_service.undo_summary(request.auth, id, summary_id)
    return Status(204, None)
