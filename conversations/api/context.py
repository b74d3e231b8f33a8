"""The routes that compact a conversation, and list or change its summaries."""

from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from ninja import Field, Query, Router, Schema, Status
from pydantic import StringConstraints

from conversations.api.base import Request
from conversations.compaction.compactor import Compaction
from conversations.models import Summary, Weakness
from conversations.models.turn import MAX_MODEL_KEY_LENGTH
from conversations.runtime.threads import in_thread
from conversations.schemas import RowId
from conversations.services import context as context_service
from conversations.services import conversations as conversation_service

router = Router(tags=["Context"])

ModelKey = Annotated[str, StringConstraints(max_length=MAX_MODEL_KEY_LENGTH)]
_WAIT = "If false, the status is 202 at once, and the conversation's events tell the outcome."


class CompactIn(Schema):
    through: RowId | None = Field(None, description="The last turn to compact.")
    wait: bool = Field(True, description=_WAIT)


class RedoIn(Schema):
    model: ModelKey = Field("", description="The model to write it. Blank means the usual one.")
    wait: bool = Field(True, description=_WAIT)


class EstimateIn(Schema):
    through: RowId | None = Field(None, description="The last turn to compact.")
    redo: RowId | None = Field(None, description="The id of the summary to redo.")
    model: ModelKey = Field("", description="The model to redo it with.")


class EstimateOut(Schema):
    turns: int
    input_tokens: int
    output_tokens: int = Field(description="The most that the model would write.")
    cost: float | None = Field(description="In dollars. Null if the model's price is not known.")
    model: str
    local: bool
    is_long: bool = Field(description="It is more than Chatsite summarises without being asked.")


class CompactOut(Schema):
    tokens_before: int
    tokens_after: int
    turns_folded: int = Field(description="Zero if there was nothing to compact.")
    summary_id: int | None
    nothing_to_gain: bool = Field(description="A summary would not make the request smaller.")


class CompactStarted(Schema):
    started: bool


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
    weak: bool
    weakness: Weakness | None
    weakness_text: str = Field(description="Why it is weak, in words. Blank if it is not.")
    shortened: bool = Field(description="It stayed too long, so part of it was cut.")

    @staticmethod
    def resolve_weak(summary: Summary) -> bool:
        return bool(summary.weakness)

    @staticmethod
    def resolve_weakness(summary: Summary) -> str | None:
        return summary.weakness or None


class SummaryList(Schema):
    items: list[SummaryOut]


@router.post("/conversations/{uuid:id}/compact", response={200: CompactOut, 202: CompactStarted})
async def compact(request: Request, id: UUID, up_to: CompactIn | None = None) -> Any:
    """Compact older turns into a summary, and answer once the summary is stored.

    The status is 409 while a turn is running, and 502 if the model gave no summary.
    """
    through = up_to.through if up_to else None
    wait = up_to.wait if up_to else True
    compaction = await context_service.start_compacting(
        request.auth, id, through, unattended=not wait
    )
    return await _answer(compaction, wait)


async def _answer(compaction: Compaction, wait: bool) -> Status[Any]:
    if wait:
        return Status(200, await context_service.result_of(compaction))
    return Status(202, {"started": True})


@router.get("/conversations/{uuid:id}/compact/estimate", response=EstimateOut)
async def estimate_compaction(request: Request, id: UUID, query: Query[EstimateIn]) -> Any:
    """Say what compacting, or redoing a summary, would read and cost. No model is called."""
    return await context_service.estimate(request.auth, id, query.through, query.redo, query.model)


@router.get("/conversations/{uuid:id}/summaries", response=SummaryList)
async def list_summaries(request: Request, id: UUID) -> Any:
    """List the current branch's summaries, newest first. Only the first is sent to the model."""
    summaries = Summary.on_branch_of(await conversation_service.get(request.auth, id))
    return {"items": await in_thread(lambda: list(summaries))}


@router.patch("/conversations/{uuid:id}/summaries/{int:summary_id}", response=SummaryOut)
async def edit_summary(request: Request, id: UUID, summary_id: int, summary: SummaryIn) -> Any:
    """Replace the current summary's text. The edited summary has a new id."""
    return await context_service.edit_summary(request.auth, id, summary_id, summary.text)


@router.post(
    "/conversations/{uuid:id}/summaries/{int:summary_id}/redo",
    response={200: CompactOut, 202: CompactStarted},
)
async def redo_summary(
    request: Request, id: UUID, summary_id: int, redo: RedoIn | None = None
) -> Any:
    """Have the model write the current summary again, for the same turns."""
    model = redo.model if redo else ""
    wait = redo.wait if redo else True
    compaction = await context_service.start_redoing(
        request.auth, id, summary_id, model, unattended=not wait
    )
    return await _answer(compaction, wait)


@router.delete("/conversations/{uuid:id}/summaries/{int:summary_id}", response={204: None})
async def undo_summary(request: Request, id: UUID, summary_id: int) -> Status[None]:
    """Undo a compaction. The previous summary, or the turns themselves, are sent again."""
    await context_service.undo_summary(request.auth, id, summary_id)
    return Status(204, None)
