"""Reads and writes one user's notes, keeping them distinct and within their limits."""

import hashlib
from collections.abc import Iterable
from uuid import UUID

from django.db import transaction
from django.db.models import Prefetch, Q, QuerySet, prefetch_related_objects
from django.utils import timezone
from django.utils.translation import gettext as _

from memory.models import Counter, EarlierWording, Evidence, Note, NoteVector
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
    """Return the current notes of all projects and none, in a fixed order so that caches hit."""
    return Note.objects.filter(owner_id=owner_id).order_by("number")


def in_project(owner_id: int, project_id: UUID | None) -> QuerySet[Note]:
    """Return the current notes of exactly this project, or with None, the general ones."""
    return for_user(owner_id).filter(project=project_id)


def seen_from(project_id: UUID | None) -> Q:
    """Return a filter for the notes that a model may see inside this project, or outside any."""
    return Q(project=None) | Q(project=project_id)


def for_model(owner_id: int, project_id: UUID | None, *, with_local: bool) -> QuerySet[Note]:
    """Return the current notes that a model may be shown inside this project, or outside any.

    Pass `with_local` if the model is a local one, or the user has set `share_local`.
    """
    seen = for_user(owner_id).filter(seen_from(project_id))
    return seen if with_local else seen.filter(local=False)


def in_any_state(owner_id: int) -> QuerySet[Note]:
    """Return the user's notes together with their history, and those that wait or were deleted."""
    return Note.in_any_state.filter(owner_id=owner_id).order_by("number")


def with_quotations(notes: Iterable[Note]) -> list[Note]:
    """Return the notes, each with its evidence in `quotations`, oldest first."""
    listed = list(notes)
    quoted = Prefetch("evidence", Evidence.objects.with_quotes(), to_attr="quotations")
    prefetch_related_objects(listed, quoted)
    return listed


def get(owner_id: int, number: int) -> Note:
    """Return the user's current note with this number, or raise NoSuchNote."""
    return get_in_state(owner_id, number, Note.State.CURRENT)


def get_in_state(owner_id: int, number: int, *states: Note.State) -> Note:
    if note := in_any_state(owner_id).filter(number=number, state__in=states).first():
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


def create(owner_id: int, text: str, **fields: object) -> Note:
    """Store a note under the next number. The caller holds the lock, and has cleaned the text."""
    number = take_numbers(owner_id, 1)[0]
    return Note.in_any_state.create(
        owner_id=owner_id, number=number, text=text, fingerprint=fingerprint(text), **fields
    )


def find_by_text(owner_id: int, text: str, project_id: UUID | None) -> Note | None:
    """Return the project's current note that has this text, in any spelling, or None."""
    return in_project(owner_id, project_id).filter(fingerprint=fingerprint(text)).first()


def require_room(count: int) -> None:
    """Raise NoteError if `count` notes in all would be more than a user may have."""
    if count > MAX_NOTES:
        raise NoteError(
            _("Memory holds at most %(limit)s notes. Delete some first.")
            % {"limit": f"{MAX_NOTES:,}"}
        )


@transaction.atomic
def add(
    owner_id: int, text: str, source_id: int | None = None, project_id: UUID | None = None
) -> Note:
    """Save a new note and return it. If a note has this text already, return that note instead.

    A learned note with this text becomes a written one, which no longer depends on its evidence.
    """
    text = clean_note_text(text)
    lock(owner_id)
    if existing := find_by_text(owner_id, text, project_id):
        if existing.is_learned:
            mark_as_written(existing)
            existing.local = False
            existing.save()
        return existing
    require_room(for_user(owner_id).count() + 1)
    return create(owner_id, text, source_id=source_id, project_id=project_id)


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
    duplicate = find_by_text(note.owner_id, text, note.project_id)
    if duplicate and duplicate != note:
        duplicate.earlier.update(note=note)
        if duplicate.topic is not None:
            note.topic = note.topic or note.number
            in_any_state(note.owner_id).filter(topic=duplicate.topic).update(topic=note.topic)
        duplicate.delete()
    if source_id is not None:
        note.source_id = source_id
    set_texts({note: text})
    return note


def set_texts(new_texts: dict[Note, str]) -> None:
    """Reword notes, keeping their earlier wordings.

    The caller holds the lock, and has made sure that each text is clean and in no other note.
    """
    EarlierWording.objects.bulk_create(
        EarlierWording(note=note, text=note.text) for note in new_texts
    )
    for note, text in new_texts.items():
        note.text = text
        note.fingerprint = fingerprint(text)
        mark_as_written(note)
        note.save()
    # The new texts are embedded in the background.
    NoteVector.objects.filter(note__in=list(new_texts)).delete()


def mark_as_written(note: Note) -> None:
    """Make a note the user's own as of now, so that learning leaves it alone. Does not save it."""
    note.origin = Note.Origin.WRITTEN
    note.lapses_on = None
    note.said_at = note.updated_at = timezone.now()
