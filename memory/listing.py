"""Lists notes for a model that asks for them. This is the only way that it sees their history."""

from datetime import date
from uuid import UUID

from memory import notes, relevance
from memory.models import Note
from memory.relevance import Closeness

State = Note.State


def date_of(note: Note) -> date | None:
    """Return the date that a model is sent with a note: the day on which a learned one was said."""
    return note.said_at.date() if note.is_learned else None


def line_of(note: Note) -> str:
    if note.state == State.CURRENT:
        day = date_of(note)
        return f"[{note.number}] {note.text}" + (f" ({day})" if day else "")
    if note.ends:
        return f"Said on {note.said_at.date()}, which ended an earlier fact: {note.text}"
    return f"No longer true, though it was said on {note.said_at.date()}: {note.text}"


def lines(
    owner_id: int,
    query: str,
    closeness: Closeness,
    *,
    with_local: bool,
    project_id: UUID | None = None,
) -> list[str]:
    """Return a line for each current or past note, with those about the query first."""
    stored = notes.in_any_state(owner_id).filter(notes.seen_from(project_id))
    # The user deleted these topics' last note, so what led up to it is not offered either.
    forgotten = stored.filter(state=State.ENDED, text="").values("topic")
    past = stored.filter(state__in=[State.SUPERSEDED, State.ENDED]).exclude(text="")
    past = past.exclude(topic__in=forgotten)
    if not with_local:
        past = past.filter(local=False)
    current = notes.for_model(owner_id, project_id, with_local=with_local)
    # A fact that was superseded by the same words is still true.
    past = past.exclude(ends=False, fingerprint__in=current.values("fingerprint"))
    ranked = relevance.ranked([*current, *past], query, closeness)
    if not query.strip():
        ranked.sort(key=lambda note: note.state != State.CURRENT)
    return [line_of(note) for note in ranked]
