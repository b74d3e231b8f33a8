"""Reads and writes one user's notes, keeping them distinct and within their limits."""

import hashlib

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from memory.models import Counter, Note, NoteVector
from memory.text import words
from memory.text.cleaning import is_blank, one_line

MAX_CHARACTERS = 2_000
MAX_NOTES = 5_000


class NoteError(Exception):
    """A request about notes failed, and nothing was changed.

    The text is written for the user or the model to read. `status` is the API's HTTP status.
    """

    status = 422


class NoSuchNote(NoteError):
    status = 404


class Outdated(NoteError):
    """A decision on a change came too late, since the note or the change has moved on."""

    status = 409


def clean_note_text(text: str) -> str:
    """Return the text cleaned up as one line. Raises NoteError if it is blank or too long."""
    line = one_line(text)
    if is_blank(line):
        raise NoteError(_("The note is empty."))
    if len(line) > MAX_CHARACTERS:
        raise NoteError(
            _("A note may have %(limit)s characters, and this one has %(length)s.")
            % {"limit": f"{MAX_CHARACTERS:,}", "length": f"{len(line):,}"}
        )
    return line


def fingerprint(text: str) -> str:
    """Return a hash of the text that ignores case, accents, spacing and a closing "." or "!"."""
    plain = " ".join(words.fold(text).split()).rstrip(".!")
    return hashlib.sha256(plain.encode()).hexdigest()[:32]


def for_user(owner_id: int) -> QuerySet[Note]:
    """Return the user's notes, in a fixed order so that providers' prompt caches hit."""
    return Note.objects.filter(owner_id=owner_id).order_by("number")


def get(owner_id: int, number: int) -> Note:
    """Return the user's note with this number, or raise NoSuchNote."""
    if note := for_user(owner_id).filter(number=number).first():
        return note
    raise NoSuchNote(_("There is no note %(id)s.") % {"id": number})


def lock(owner_id: int) -> Counter:
    """Make other writers of this user's notes wait until the current transaction ends."""
    counter, _created = Counter.objects.select_for_update().get_or_create(owner_id=owner_id)
    return counter


def take_numbers(owner_id: int, count: int, least: int = 0) -> range:
    """Reserve `count` consecutive numbers for new notes, starting no lower than `least`.

    A number is never used twice, since old tool results still refer to deleted notes.
    """
    counter = lock(owner_id)
    first = max(counter.last + 1, least)
    counter.last = first + count - 1
    counter.save(update_fields=["last"])
    return range(first, first + count)


def find_by_text(owner_id: int, text: str) -> Note | None:
    """Return the user's note that has this text, in any spelling, or None."""
    return for_user(owner_id).filter(fingerprint=fingerprint(text)).first()


def require_room(count: int) -> None:
    """Raise NoteError if `count` notes in all would be more than a user may have."""
    if count > MAX_NOTES:
        raise NoteError(
            _("Memory holds at most %(limit)s notes. Delete some first.")
            % {"limit": f"{MAX_NOTES:,}"}
        )


@transaction.atomic
def add(owner_id: int, text: str, source_id: int | None = None) -> Note:
    """Save a new note and return it. If a note has this text already, return that note instead."""
    text = clean_note_text(text)
    lock(owner_id)
    if existing := find_by_text(owner_id, text):
        return existing
    require_room(for_user(owner_id).count() + 1)
    return Note.objects.create(
        owner_id=owner_id,
        number=take_numbers(owner_id, 1)[0],
        text=text,
        fingerprint=fingerprint(text),
        source_id=source_id,
    )


@transaction.atomic
def reword(note: Note, text: str, source_id: int | None = None) -> Note:
    """Change a note's text, keep its earlier wording, and return the updated note.

    If another note has the new text already, that note is merged into this one.
    """
    text = clean_note_text(text)
    lock(note.owner_id)
    # Read the note again, since it may have been changed or deleted before the lock was taken.
    note = get(note.owner_id, note.number)
    if text == note.text:
        return note
    duplicate = find_by_text(note.owner_id, text)
    if duplicate and duplicate != note:
        duplicate.earlier.update(note=note)
        duplicate.delete()
    note.earlier.create(text=note.text)
    note.text = text
    note.fingerprint = fingerprint(text)
    note.updated_at = timezone.now()
    if source_id is not None:
        note.source_id = source_id
    note.save()
    # The new text is embedded in the background.
    NoteVector.objects.filter(note=note).delete()
    return note


@transaction.atomic
def delete(owner_id: int, number: int) -> None:
    lock(owner_id)
    get(owner_id, number).delete()
