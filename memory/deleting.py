"""Deletes notes, with or without their history. What is deleted is not learned again."""

from collections.abc import Collection
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from memory import notes, rejections, topics
from memory.long_writes import in_steps
from memory.models import Note, Rejection
from memory.notes import Outdated

State = Note.State
_ACCEPTED = (State.CURRENT, State.SUPERSEDED, State.ENDED)

# A note that is deleted on the Memory page is erased after this long. Until then it is sent
# nowhere, and Undo can bring it back.
TIME_TO_UNDO = timedelta(minutes=10)


@transaction.atomic
def delete(owner_id: int, number: int) -> None:
    """Erase a note and its history at once."""
    notes.lock(owner_id)
    note = notes.get_in_state(owner_id, number, *_ACCEPTED)
    delete_undoably(owner_id, number)
    erase_now(note)


@transaction.atomic
def delete_undoably(owner_id: int, number: int) -> None:
    """Delete a note and its history in a way that `undo` can reverse. A repeat does no harm."""
    notes.lock(owner_id)
    note = notes.get_in_state(owner_id, number, *_ACCEPTED, State.DELETED)
    if note.state != State.DELETED:
        _mark_as_deleted(owner_id, list(topics.notes_of(note).filter(deleted_at=None)))


@transaction.atomic
def reject(owner_id: int, number: int) -> None:
    """Delete one note undoably, but not its history, so that what it replaced is current again."""
    notes.lock(owner_id)
    note = notes.get_in_state(owner_id, number, *State)
    if note.state != State.DELETED:
        _mark_as_deleted(owner_id, [note])
        topics.refresh(topics.notes_of(note))


def _mark_as_deleted(owner_id: int, deleted: list[Note]) -> None:
    rejections.reject(owner_id, deleted)
    stored = Note.in_any_state.filter(id__in=[note.id for note in deleted])
    stored.update(state=State.DELETED, deleted_at=timezone.now())


@transaction.atomic
def undo(owner_id: int, number: int) -> None:
    """Reverse `delete_undoably` or `reject`. Doing so twice does no harm."""
    notes.lock(owner_id)
    note = notes.in_any_state(owner_id).filter(number=number).first()
    if note is None:
        raise Outdated(_("The note has been erased, so it cannot be brought back."))
    if note.state != State.DELETED:
        return
    topic = topics.notes_of(note)
    # Another note of the topic may have been rejected at another time, and must stay so.
    deleted_together = topic.filter(deleted_at=note.deleted_at)
    rejections.take_back(owner_id, [one.number for one in deleted_together])
    deleted_together.update(deleted_at=None)
    # The user may have kept the note in place of a written one, which rejecting it brought back.
    topics.refresh(topic, may_replace_written=not note.wait_reason)
    notes.require_room(notes.for_user(owner_id).count())


def erase_expired() -> set[int]:
    """Erase the notes whose deletion can no longer be undone, and return their owners' ids."""
    expired = Note.in_any_state.filter(
        state=State.DELETED, deleted_at__lt=timezone.now() - TIME_TO_UNDO
    )
    owner_ids = set(expired.values_list("owner_id", flat=True))
    for owner_id in owner_ids:
        with transaction.atomic():
            notes.lock(owner_id)
            expired.filter(owner_id=owner_id).delete()
    return owner_ids


@transaction.atomic
def erase_now(note: Note) -> None:
    """Erase a deleted note and its history, without waiting for the time to undo to pass."""
    notes.lock(note.owner_id)
    topics.notes_of(note).filter(state=State.DELETED).delete()


def remove(owner_id: int, removed: Collection[Note]) -> None:
    """Erase these current notes alone, and leave their history. The caller holds the lock."""
    rejections.reject(owner_id, removed)
    remove_rejected(owner_id, removed)


def remove_rejected(owner_id: int, removed: Collection[Note]) -> None:
    """Do the rest of `remove`, for a caller that has stored the notes' rejections."""
    Note.objects.filter(id__in=[note.id for note in removed]).delete()
    for note in removed:
        if note.topic is not None and topics.notes_of(note).exists():
            # Without this mark, the note that it had superseded would become current again.
            notes.create(
                owner_id,
                "",
                project_id=note.project_id,
                topic=note.topic,
                ends=True,
                state=State.ENDED,
            )


def erase_in_steps(owner_id: int, to_erase: QuerySet[Note]) -> None:
    """Erase any number of notes in short transactions, when a project or all memory is to go."""
    for step in in_steps(list(to_erase.values_list("id", flat=True)), smallest=100):
        with transaction.atomic():
            notes.lock(owner_id)
            to_erase.filter(id__in=step).delete()


def delete_all(owner_id: int) -> None:
    """Erase all that memory holds of a user. Call it in a transaction."""
    notes.lock(owner_id)
    notes.in_any_state(owner_id).delete()
    Rejection.objects.filter(owner_id=owner_id).delete()
