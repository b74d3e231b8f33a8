"""Decides which of the notes on one topic is current: the one that the user said last.

The result depends on when things were said, and not on when they were learned. So an old
conversation that is imported late adds to a note's history, and never overwrites newer news.

Callers hold `notes.lock`, except where a function takes it itself.
"""

from collections.abc import Iterable
from datetime import date, datetime
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from memory import notes
from memory.models import Change, Evidence, Note
from memory.notes import NoteError

State = Note.State

# When something was said, then the message and the place in it, which settle ties.
Moment = tuple[datetime, int, int]


def notes_of(note: Note) -> QuerySet[Note]:
    """Return the notes on this note's topic, itself included, in any state."""
    same_topic = Q(id=note.id) if note.topic is None else Q(topic=note.topic)
    return notes.in_any_state(note.owner_id).filter(same_topic)


def topic_of(note: Note) -> int:
    """Return the topic for another note to share with this one, starting one if need be."""
    if note.topic is None:
        note.topic = note.number
        note.save(update_fields=["topic"])
    return note.topic


def moment_of(note: Note) -> Moment:
    """Return when the note was last said."""
    evidence = list(note.evidence.all()) if note.is_learned else []
    if not evidence:
        return note.said_at, 0, 0
    return evidence[-1].said_at, evidence[-1].message_id, evidence[-1].start


def refresh(topic: Iterable[Note], *, may_replace_written: bool = False) -> None:
    """Bring the dates and states of one topic's notes up to date, after any change to them.

    A current note that the user wrote stays current, unless the user has agreed to replace it.
    """
    ids = [note.id for note in topic]
    stored = list(Note.in_any_state.filter(id__in=ids).prefetch_related("evidence"))
    accepted = [note for note in stored if not (note.wait_reason or note.deleted_at)]
    last_word = max(accepted, key=moment_of, default=None)
    if not may_replace_written:
        written = (note for note in accepted if note.state == State.CURRENT and not note.is_learned)
        last_word = next(written, last_word)
    # The last word is saved last, since another of the notes may be current with the same text.
    for note in sorted(stored, key=lambda note: note == last_word):
        before = (note.state, note.said_at, note.lapses_on, note.source_id)
        if note.is_learned:
            _copy_from_evidence(note, list(note.evidence.all()))
        note.state = _state_of(note, is_last_word=note == last_word)
        if (note.state, note.said_at, note.lapses_on, note.source_id) != before:
            note.save(update_fields=["state", "said_at", "lapses_on", "source"])


def _copy_from_evidence(note: Note, evidence: list[Evidence]) -> None:
    if not evidence:
        return
    note.said_at = evidence[-1].said_at
    note.source_id = evidence[-1].message_id
    # Saying a fact again before its last day keeps that day. Saying it afterwards renews it.
    last_days = [one.lapses_on for one in evidence if one.lapses_on]
    is_renewed = not last_days or last_days[-1] < note.said_at.date()
    note.lapses_on = None if is_renewed else last_days[-1]


def _state_of(note: Note, *, is_last_word: bool) -> State:
    if note.deleted_at:
        return State.DELETED
    if note.wait_reason:
        return State.WAITING
    if not is_last_word:
        return State.SUPERSEDED
    if note.ends or (note.lapses_on and note.lapses_on < _today()):
        return State.ENDED
    # A note on another topic may have come to say the same.
    same_text = notes.in_project(note.owner_id, note.project_id).filter(
        fingerprint=note.fingerprint
    )
    return State.SUPERSEDED if same_text.exclude(id=note.id).exists() else State.CURRENT


def _today() -> date:
    return timezone.now().date()


def end_lapsed() -> None:
    """End every user's current notes whose last day has passed."""
    for note in Note.objects.filter(lapses_on__lt=_today()):
        with transaction.atomic():
            notes.lock(note.owner_id)
            refresh(notes_of(note))


@transaction.atomic
def restore(owner_id: int, number: int) -> Note:
    """Make a note from the history current again, as if the user had just written it."""
    notes.lock(owner_id)
    note = notes.get_in_state(owner_id, number, State.CURRENT, State.SUPERSEDED, State.ENDED)
    if note.state == State.CURRENT:
        return note
    if note.ends:
        raise NoteError(_("That only marks the end of a fact, so it cannot be restored."))
    if existing := notes.find_by_text(owner_id, note.text, note.project_id):
        return existing
    notes.mark_as_written(note)
    note.save()
    refresh(notes_of(note), may_replace_written=True)
    notes.require_room(notes.for_user(owner_id).count())
    return notes.get(owner_id, number)


@transaction.atomic
def move(owner_id: int, number: int, project_id: UUID | None) -> Note:
    """Move a current note and its history into one of the user's projects, or out of any."""
    notes.lock(owner_id)
    note = notes.get(owner_id, number)
    if notes.find_by_text(owner_id, note.text, project_id) not in (None, note):
        raise NoteError(_("There is such a note there already."))
    moved = notes_of(note)
    # A card finds its note by the project, so its Undo has to follow.
    Change.objects.filter(note__in=moved).update(project=project_id)
    moved.update(project=project_id)
    return notes.get(owner_id, number)
