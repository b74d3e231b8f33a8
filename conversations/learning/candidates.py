"""Picks the notes that the model is shown, so that it can say which one a sentence changes."""

from datetime import datetime
from itertools import chain
from uuid import UUID

from django.db.models import Q

from conversations import prompts
from conversations.runtime.threads import in_page_thread
from conversations.search import note_vectors
from conversations.token_count import estimate
from memory import notes, relevance
from memory.models import Note
from memory.relevance import Closeness


def load(
    owner_id: int, said_since: datetime, *, with_local: bool, project_id: UUID | None = None
) -> list[Note]:
    """Return the notes that sentences said since then may be about. Queries the database.

    Those are the current notes, and topics that ended later. Without the latter, an old
    conversation would bring back a fact that is known to be over. They are of the same project
    alone, so that nothing said in one changes a note outside it.
    """
    ended_later = Q(said_at__gt=said_since) | Q(lapses_on__gte=said_since.date())
    is_relevant = Q(state=Note.State.CURRENT) | (Q(state=Note.State.ENDED) & ended_later)
    stored = notes.in_any_state(owner_id).filter(is_relevant, project=project_id).exclude(text="")
    return list(stored if with_local else stored.filter(local=False))


def line_of(note: Note) -> str:
    if note.state == Note.State.CURRENT:
        return f"[{note.number}] {note.text}"
    return f"[{note.number}] {prompts.LEARNING_ENDED.format(text=note.text)}"


def size_of(note: Note) -> int:
    return estimate(line_of(note)) + 1


async def choose(owner_id: int, stored: list[Note], sentences: list[str], room: int) -> list[Note]:
    """Return all the notes if they fit in `room` tokens, or else the nearest to each sentence."""
    if await in_page_thread(sum, map(size_of, stored)) <= room:
        return stored
    closeness = await note_vectors.closeness_to_each(owner_id, stored, sentences)
    return await in_page_thread(_nearest, stored, sentences, closeness, room)


def _nearest(
    stored: list[Note], sentences: list[str], closeness: list[Closeness], room: int
) -> list[Note]:
    rankings = [relevance.ranked(stored, *pair) for pair in zip(sentences, closeness, strict=True)]
    # Every sentence gets its nearest note before any gets its second nearest.
    in_turn = dict.fromkeys(chain.from_iterable(zip(*rankings, strict=True)))
    chosen = []
    for note in in_turn:
        if size_of(note) <= room:
            room -= size_of(note)
            chosen.append(note)
    return sorted(chosen, key=lambda note: note.number)
