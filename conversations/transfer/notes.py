"""Exports a user's memory as a record: notes, their evidence, and what learning has read."""

from collections import defaultdict

from django.db.models import Prefetch

from conversations.models import Conversation, Preferences, SavedPrompt, Turn
from conversations.transfer import projects
from conversations.transfer.records import (
    EvidenceRecord,
    MemoryRecord,
    NoteRecord,
    PromptRecord,
    WordingRecord,
    origin_of,
)
from memory import notes
from memory.models import QUOTE, Evidence, Note, Rejection


def record_of(owner_id: int) -> MemoryRecord:
    """Return the user's memory and personal instructions in the export format."""
    owned = Conversation.objects.owned_by(owner_id).only("origin")
    origins = {conversation.id: origin_of(conversation) for conversation in owned}
    read_turns = defaultdict(list)
    read = Turn.objects.owned_by(owner_id).filter(learning=Turn.Learning.READ).order_by("id")
    # These are listed before the notes, so that no turn counts as read without its notes.
    for conversation_id, uid in read.values_list("conversation_id", "uid"):
        if conversation_id in origins:
            read_turns[origins[conversation_id]].append(uid)
    evidence = (
        Evidence.objects.annotate(quote=QUOTE)
        .select_related("message__turn__conversation")
        .defer("message__content", "message__turn__replay", "message__turn__manifest")
    )
    stored = (
        notes.in_any_state(owner_id)
        .exclude(state=Note.State.DELETED)
        .select_related("source__turn__conversation")
        .defer("source__content", "source__turn__replay", "source__turn__manifest")
        .prefetch_related("earlier", "project", Prefetch("evidence", evidence))
    )
    every_record = [_note_record(note) for note in stored]
    records = [record for record in every_record if record.project is None]
    rejections = Rejection.objects.filter(owner_id=owner_id).values_list("key", flat=True)
    return MemoryRecord(
        instructions=Preferences.of(owner_id).instructions,
        prompts=[
            PromptRecord(name=prompt.name, text=prompt.text)
            for prompt in SavedPrompt.objects.owned_by(owner_id)
        ],
        notes=[record for record in records if record.state == Note.State.CURRENT],
        other_notes=[record for record in records if record.state != Note.State.CURRENT],
        project_notes=[record for record in every_record if record.project],
        rejections=sorted(set(rejections)),
        read_turns=read_turns,
    )


def _place_of(turn: Turn) -> tuple[str, str]:
    return origin_of(turn.conversation), turn.uid


def _note_record(note: Note) -> NoteRecord:
    return NoteRecord(
        number=note.number,
        project=projects.mention_of(note.project),
        text=note.text,
        earlier=[
            WordingRecord(text=wording.text, replaced_at=wording.replaced_at)
            for wording in note.earlier.all()
        ],
        source=_place_of(note.source.turn) if note.source else None,
        created_at=note.created_at,
        updated_at=note.updated_at,
        origin=Note.Origin(note.origin),
        state=Note.State(note.state),
        topic=note.topic,
        ends=note.ends,
        said_at=note.said_at,
        lapses_on=note.lapses_on,
        local=note.local,
        wait_reason=Note.WaitReason(note.wait_reason) if note.wait_reason else None,
        proposed_by=note.proposed_by,
        evidence=[_evidence_record(evidence) for evidence in note.evidence.all()],
    )


def _evidence_record(evidence: Evidence) -> EvidenceRecord:
    return EvidenceRecord(
        source=_place_of(evidence.message.turn),
        start=evidence.start,
        end=evidence.end,
        quote=evidence.quote,  # type: ignore[attr-defined]
        said_at=evidence.said_at,
        lapses_on=evidence.lapses_on,
    )
