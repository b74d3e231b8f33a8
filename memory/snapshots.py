"""Erases a note in a way that a card's Undo can reverse, however much later that comes.

A snapshot is JSON, which is stored in `Change.removed`. Callers hold `notes.lock`.
"""

import json
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from memory import deleting, notes, rejections, topics
from memory.models import Evidence, Note

Snapshot = dict[str, Any]

_NOTE_FIELDS = ["origin", "local", "said_at", "lapses_on", "created_at", "updated_at"]
_EVIDENCE_FIELDS = ["message_id", "start", "end", "said_at", "lapses_on"]


def messages() -> QuerySet[Any]:
    """Return all messages. This app cannot import their model, so it is taken from a field."""
    model: Any = Evidence._meta.get_field("message").related_model
    found: QuerySet[Any] = model._default_manager.all()
    return found


def erase(note: Note) -> Snapshot:
    """Erase a current note, and return what `bring_back` needs."""
    snapshot = {
        "number": note.number,
        "text": note.text,
        "topic": note.topic,
        "source_id": note.source_id,
        "fields": {name: getattr(note, name) for name in _NOTE_FIELDS},
        "earlier": list(note.earlier.values("text", "replaced_at")),
        "evidence": list(note.evidence.values(*_EVIDENCE_FIELDS)),
    }
    deleting.remove(note.owner_id, [note])
    end_mark = topics.notes_of(note).filter(ends=True, text="").last()
    snapshot["end_mark"] = end_mark.number if end_mark else None
    # Django's own encoder would cut the times to milliseconds.
    stored: Snapshot = json.loads(json.dumps(snapshot, default=str))
    return stored


def bring_back(owner_id: int, snapshot: Snapshot, project_id: UUID | None) -> Note | None:
    """Store the note again, under a new number, and return it.

    Return None if it was learned, and its messages have been deleted, excluded or made private.
    """
    quoted = messages().filter(
        id__in=[one["message_id"] for one in snapshot["evidence"]],
        turn__excluded=False,
        turn__conversation__private=False,
    )
    allowed_ids = set(quoted.values_list("id", flat=True))
    evidence = [one for one in snapshot["evidence"] if one["message_id"] in allowed_ids]
    if snapshot["fields"]["origin"] == Note.Origin.LEARNED and not evidence:
        return None
    rejections.take_back(owner_id, [snapshot["number"]])
    if existing := notes.find_by_text(owner_id, snapshot["text"], project_id):
        return existing

    topic = snapshot["topic"]
    if end_mark := notes.in_any_state(owner_id).filter(number=snapshot["end_mark"]).first():
        # The topic may have been joined to another since.
        topic = end_mark.topic
        end_mark.delete()
    source = messages().filter(id=snapshot["source_id"]).values_list("id", flat=True)
    note = notes.create(
        owner_id,
        snapshot["text"],
        # `topics.refresh` gives the note its real state.
        state=Note.State.WAITING,
        project_id=project_id,
        topic=topic,
        source_id=source.first(),
        **snapshot["fields"],
    )
    for wording in snapshot["earlier"]:
        note.earlier.create(**wording)
    Evidence.objects.bulk_create(Evidence(note=note, **one) for one in evidence)
    topics.refresh(topics.notes_of(note))
    notes.require_room(notes.for_user(owner_id).count())
    note.refresh_from_db()
    return note
