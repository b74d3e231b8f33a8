"""Stores learned facts with their evidence, and removes them when that evidence goes.

Storing never deletes or rewords a note. A newer fact becomes a new note on the same topic, and
`topics` then decides which one is current.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from uuid import UUID

from django.db.models import Q, QuerySet

from memory import notes, rejections, relevance, topics
from memory.models import QUOTE, Evidence, Note
from memory.text.cleaning import one_line

State = Note.State
WaitReason = Note.WaitReason


@dataclass(frozen=True)
class Quotation:
    """A sentence of one of the user's messages."""

    message_id: int
    start: int
    text: str
    said_at: datetime

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass(frozen=True)
class Statement:
    """Something that the user said about themselves, which has passed learning's checks."""

    text: str
    # The sentences that say it, in order. All are in one message.
    quotations: tuple[Quotation, ...]
    # The note that it repeats, changes or ends, if there is one.
    about: Note | None = None
    # It only says that a fact is over, with nothing to take its place.
    ends: bool = False
    lapses_on: date | None = None
    is_sensitive: bool = False
    # Whether hosted models must not be sent it.
    is_local: bool = False
    project_id: UUID | None = None

    @property
    def moment(self) -> topics.Moment:
        last = self.quotations[-1]
        return last.said_at, last.message_id, last.start


class Outcome(StrEnum):
    ADDED = "added"
    REPEATED = "repeated"
    # It superseded or ended the note that was current.
    REPLACED = "replaced"
    # It went into a note's history, since something newer is known.
    OUTDATED = "outdated"
    WAITING = "waiting"
    REJECTED = "rejected"


def record(owner_id: int, statement: Statement, *, may_replace: bool = True) -> Outcome:
    """Store a statement. The caller holds the lock. Raises NoteError if memory is full.

    Without `may_replace`, a statement that would replace a current note waits for Keep.
    """
    fact = None if statement.ends else statement.text
    if rejections.is_rejected(owner_id, fact, [one.text for one in statement.quotations]):
        return Outcome.REJECTED
    about = _note_meant(owner_id, statement)
    on_topic = list(topics.notes_of(about)) if about else []
    current = next((note for note in on_topic if note.state == State.CURRENT), None)
    twin = _twin_among(on_topic, statement)
    is_repeat = twin is not None and twin == current
    replaces = bool(current and not is_repeat and statement.moment > topics.moment_of(current))

    wait_reason = ""
    if current and replaces and not current.is_learned:
        wait_reason = WaitReason.CHANGES_WRITTEN
    elif replaces and not may_replace:
        wait_reason = WaitReason.RETIRES_SEVERAL
    elif statement.is_sensitive and twin is None:
        wait_reason = WaitReason.SENSITIVE

    note = twin
    if twin is None:
        note = _create(owner_id, statement, about, wait_reason)
    elif twin.state != State.WAITING and not is_repeat and (wait_reason or not twin.is_learned):
        # Evidence on this twin would either skip the wait, or leave a written note's date behind.
        note = _create(owner_id, statement, about, wait_reason)
    assert note is not None
    _add_evidence(note, statement)
    if current and not note.wait_reason:
        _join_duplicate(note, current)
    topics.refresh(topics.notes_of(note))
    if current is None:
        notes.require_room(notes.for_user(owner_id).count())

    note.refresh_from_db()
    if note.state == State.WAITING:
        return Outcome.WAITING
    if is_repeat:
        return Outcome.REPEATED
    if replaces:
        return Outcome.REPLACED
    return Outcome.ADDED if note.state == State.CURRENT else Outcome.OUTDATED


def _note_meant(owner_id: int, statement: Statement) -> Note | None:
    """Return the note that the statement is about: the one named, or else one with its words."""
    stored = notes.in_any_state(owner_id)
    if statement.about:
        # An earlier statement of the same answer may have given it a topic since it was read.
        return stored.get(id=statement.about.id)
    same_text = stored.filter(
        project=statement.project_id, fingerprint=notes.fingerprint(statement.text)
    )
    usable = same_text.exclude(Q(state=State.DELETED) | Q(wait_reason=WaitReason.FROM_TOOL))
    return usable.filter(state=State.CURRENT).first() or usable.last()


def _twin_among(on_topic: list[Note], statement: Statement) -> Note | None:
    """Return the note that says the same as the statement, preferring a current or waiting one."""
    fingerprint = notes.fingerprint(statement.text)
    same = [one for one in on_topic if (one.fingerprint, one.ends) == (fingerprint, statement.ends)]
    for state in (State.CURRENT, State.WAITING):
        if twin := next((note for note in same if note.state == state), None):
            return twin
    return same[-1] if same else None


def _create(owner_id: int, statement: Statement, about: Note | None, wait_reason: str) -> Note:
    # The note starts outside the current ones, and `topics.refresh` gives it its real state.
    return notes.create(
        owner_id,
        statement.text,
        project_id=statement.project_id,
        origin=Note.Origin.LEARNED,
        state=State.WAITING,
        topic=topics.topic_of(about) if about else None,
        ends=statement.ends,
        local=statement.is_local,
        wait_reason=wait_reason,
    )


def _add_evidence(note: Note, statement: Statement) -> None:
    rows = [
        Evidence(
            note=note,
            message_id=quotation.message_id,
            start=quotation.start,
            end=quotation.end,
            said_at=quotation.said_at,
            lapses_on=statement.lapses_on,
        )
        for quotation in statement.quotations
    ]
    Evidence.objects.bulk_create(rows, ignore_conflicts=True)
    # The same words have now been learned from a conversation that is not local.
    if note.local and not statement.is_local:
        note.local = False
        note.save(update_fields=["local"])


def _join_duplicate(note: Note, current: Note) -> None:
    """If another topic's current note says the same as `note`, bring it onto this topic."""
    duplicate = None if note.ends else notes.find_by_text(note.owner_id, note.text, note.project_id)
    # Two written notes are not joined, since only one of them could stay current.
    if duplicate and duplicate != current and current.is_learned:
        topics.notes_of(duplicate).update(topic=topics.topic_of(note))


def withdraw(owner_id: int, evidence: QuerySet[Evidence]) -> set[int]:
    """Delete this evidence, and each learned note that cannot stay without it.

    That is a note with no other evidence, or whose text is one of these quotations and says more
    than its other ones do. Return the ids of the latter's other messages, to be read again.

    A note that a deleted note had superseded becomes current again. Call it in the transaction
    that deletes, excludes or hides the messages, before doing so.
    """
    # The lock comes first, so that evidence which an Undo is putting back is not missed.
    notes.lock(owner_id)
    withdrawn = defaultdict(list)
    for note_id, quote in evidence.values_list("note_id", QUOTE):
        withdrawn[note_id].append(quote)
    if not withdrawn:
        return set()
    evidence.delete()
    affected = notes.with_quotations(notes.in_any_state(owner_id).filter(id__in=withdrawn))
    to_erase = [note for note in affected if not _can_stay(note, withdrawn[note.id])]
    Note.in_any_state.filter(id__in=[note.id for note in to_erase]).delete()
    one_of_each_topic = {note.topic or note.number: note for note in affected}
    for note in one_of_each_topic.values():
        topics.refresh(topics.notes_of(note))
    return {one.message_id for note in to_erase for one in note.quotations}


def _can_stay(note: Note, withdrawn: list[str]) -> bool:
    if not note.is_learned:
        return True
    if not note.quotations:
        return False
    if not any(one_line(quote) in note.text for quote in withdrawn):
        return True
    remaining = " ".join(note.evidence.values_list(QUOTE, flat=True))
    return relevance.has_only_words_of(note.text, remaining)
