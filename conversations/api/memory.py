"""The routes for a user's memory: single notes, `memory.md`, and the agent's changes."""

from datetime import date, datetime
from typing import Any, Literal
from uuid import UUID

from django.http import HttpResponse
from django.utils.translation import gettext as _
from ninja import Field, Router, Schema, Status

from conversations.api.base import Request, error_response
from conversations.jobs import cleanup
from conversations.models import Project
from conversations.runtime.threads import in_bulk_thread, in_page_thread, in_thread
from conversations.services import memory as memory_service
from conversations.services import memory_news
from memory import deleting, memory_file, notes, topics
from memory.models import Note

router = Router(tags=["Memory"])

_MARKDOWN_CONTENT = {"content": {"text/markdown": {"schema": {"type": "string"}}}}


NoteState = Literal["current", "waiting", "superseded", "ended", "deleted"]


class NoteIn(Schema):
    text: str
    project: UUID | None = Field(
        None, description="Its project. Null is none. An edit that sends it moves the note."
    )


class EvidenceOut(Schema):
    message_id: int
    conversation_id: UUID
    quote: str
    said_at: datetime


class NoteOut(Schema):
    id: int = Field(validation_alias="number")
    text: str
    source_id: int | None
    updated_at: datetime
    origin: Literal["written", "learned"]
    said_at: datetime = Field(description="When it was written, or last said in a conversation.")
    lapses_on: date | None = Field(description="The last day on which it holds, if it has one.")
    local: bool = Field(description="Whether hosted models get it only with `share_local`.")
    evidence: list[EvidenceOut] = Field(validation_alias="quotations")
    project: UUID | None = Field(validation_alias="project_id")
    state: NoteState
    topic: int | None = Field(description="It is the same for notes that replace one another.")
    ends: bool = Field(description="Whether it only says that the fact before it is over.")
    wait_reason: str = Field(description="Why it waits for Keep. Empty if it does not.")
    proposed_by: str = Field(description="The name of the token that proposed it, if one did.")


class NoteList(Schema):
    items: list[NoteOut]


class WordingOut(Schema):
    text: str
    replaced_at: datetime


class NoteHistory(Schema):
    items: list[NoteOut] = Field(description="The notes on the same topic, oldest first.")
    wordings: list[WordingOut] = Field(description="The note's earlier texts, oldest first.")


class NoteDecisionIn(Schema):
    decision: memory_service.NoteDecision


class PendingChange(Schema):
    id: int
    before: str = Field(description="Empty for a new note.")
    after: str = Field(description="Empty for a note that would be forgotten.")
    conversation_id: UUID
    message_id: int = Field(validation_alias="source_id")


class PendingChangeList(Schema):
    items: list[PendingChange]


class Decision(Schema):
    decision: Literal["keep", "discard", "undo"]


class ChangeOut(Schema):
    id: int
    state: str


def _file_response(text: str) -> HttpResponse:
    headers = {"ETag": memory_file.etag_of(text), "Cache-Control": "no-store"}
    return HttpResponse(text, "text/markdown; charset=utf-8", headers=headers)


@router.get(
    "/memory.md", openapi_extra={"responses": {200: {"description": "OK", **_MARKDOWN_CONTENT}}}
)
async def read_memory(request: Request) -> HttpResponse:
    """Return your general notes as Markdown, one to a line, with an ETag."""
    return _file_response(await in_thread(memory_file.read, request.auth))


@router.put("/memory.md", openapi_extra={"requestBody": _MARKDOWN_CONTENT})
async def write_memory(request: Request) -> HttpResponse:
    """Make your notes match this file.

    With `If-Match`, the status is 412 if the notes have changed since that ETag was read.
    If the file is not Unicode, the `X-Read-As` header names the code page that it was read as.
    """
    expected_etag = request.headers.get("If-Match")
    uploaded, code_page = await in_page_thread(memory_file.decode_upload, request.body)
    try:
        text = await in_bulk_thread(memory_file.overwrite, request.auth, uploaded, expected_etag)
    except memory_file.Stale:
        return error_response(_("The notes have changed since you read them."), 412)
    await cleanup.after_deleting(request.auth)
    response = _file_response(text)
    if code_page:
        response["X-Read-As"] = code_page
    return response


def _with_quotations(note: Note) -> Note:
    return notes.with_quotations([note])[0]


@router.get("/notes", response=NoteList)
async def list_notes(request: Request, project: UUID | None = None) -> Any:
    """List your general notes, or those of one project."""
    await _require_own(request.auth, project)
    return {
        "items": await in_thread(notes.with_quotations, notes.in_project(request.auth, project))
    }


async def _require_own(owner_id: int, project_id: UUID | None) -> None:
    if project_id:
        await in_thread(Project.objects.get_owned, owner_id, project_id)


@router.get("/notes/all", response=NoteList)
async def list_all_notes(request: Request, state: NoteState | None = None) -> Any:
    """List the notes of all your projects and none, in every state or in one."""
    every = notes.in_any_state(request.auth)
    wanted = every.filter(state=state) if state else every
    return {"items": await in_thread(notes.with_quotations, wanted)}


@router.get("/notes/news", response=memory_news.MemoryNews)
async def count_news(request: Request) -> Any:
    """Count what is new since you opened the Memory page, and what waits for Keep."""
    return await in_thread(memory_news.count, request.auth)


@router.post("/notes", response=NoteOut)
async def add_note(request: Request, note: NoteIn) -> Note:
    """Add a note. Adding the same text again does not make a second note."""
    await _require_own(request.auth, note.project)
    added = await in_thread(notes.add, request.auth, note.text, project_id=note.project)
    return await in_thread(_with_quotations, added)


@router.patch("/notes/{int:note_id}", response=NoteOut)
async def edit_note(request: Request, note_id: int, note: NoteIn) -> Note:
    await _require_own(request.auth, note.project)
    moves = "project" in note.model_fields_set
    edited = await in_thread(
        memory_service.edit_note, request.auth, note_id, note.text, note.project, moves=moves
    )
    return await in_thread(_with_quotations, edited)


@router.delete("/notes/{int:note_id}", response={204: None})
async def delete_note(request: Request, note_id: int) -> Status[None]:
    await in_thread(deleting.delete, request.auth, note_id)
    await cleanup.after_deleting(request.auth)
    return Status(204, None)


@router.get("/notes/{int:note_id}/history", response=NoteHistory)
async def note_history(request: Request, note_id: int) -> Any:
    def load() -> dict[str, object]:
        note = memory_service.get_note(request.auth, note_id)
        topic = topics.notes_of(note).order_by("said_at", "number")
        return {"items": notes.with_quotations(topic), "wordings": list(note.earlier.all())}

    return await in_thread(load)


@router.post("/notes/{int:note_id}/decision", response={204: None})
async def decide_on_note(request: Request, note_id: int, body: NoteDecisionIn) -> Status[None]:
    """Keep or discard a waiting note, restore an old one, delete one undoably, or undo that."""
    await in_thread(memory_service.get_note, request.auth, note_id)
    await memory_service.decide_on_note(request.auth, note_id, body.decision)
    return Status(204, None)


@router.get("/memory-changes", response=PendingChangeList)
async def list_pending_changes(request: Request) -> Any:
    """List the changes that the assistant has proposed, and that wait for Keep."""
    return {"items": await in_thread(lambda: list(memory_news.pending_changes(request.auth)))}


@router.post("/memory-changes/{int:change_id}", response=ChangeOut)
async def decide(request: Request, change_id: int, body: Decision) -> Any:
    """Keep or discard a pending change to memory, or undo a change that was made."""
    return await memory_service.decide(request.auth, change_id, body.decision)
