"""Turns an edit of `memory.md` into changes to single notes, and writes those in short steps.

An edit of up to 20 notes is one step, and so is stored whole or not at all. If a larger one is cut
short, no note is lost, because notes are removed last.
"""

from dataclasses import dataclass

from django.db import transaction

from memory import deleting, notes, rejections, relevance
from memory.long_writes import in_steps
from memory.models import Note

# An edit with more pairs of added and removed notes than this is not searched for rewordings.
_MAX_COMPARISONS = 50_000
_FEWEST_CHANGES_A_STEP = 20


@dataclass(frozen=True)
class _Change:
    """With no `note` this adds one, with no `text` it removes one, and with both it rewords."""

    note: Note | None
    text: str = ""
    fingerprint: str = ""


def apply(owner_id: int, original: list[str], edited: list[str]) -> int:
    """Apply the difference between two lists of note texts to the user's general notes.

    Notes that were saved after `original` was read are left alone. An added text that resembles a
    removed note is treated as a rewording, so that the note keeps its number and history. Return
    how many of the lines that were changed or removed had been changed or removed elsewhere first.
    """
    changes, clash_count = _plan(owner_id, original, edited)
    for step in in_steps(changes, smallest=_FEWEST_CHANGES_A_STEP):
        # The rejection keys need the notes' words analysed, so they are made before the lock.
        to_remove = [change.note for change in step if change.note and not change.text]
        _write(owner_id, step, rejections.keys_of(to_remove) if to_remove else set())
    return clash_count


def _plan(owner_id: int, original: list[str], edited: list[str]) -> tuple[list[_Change], int]:
    """Return the changes, and `apply`'s count of clashes. Raises NoteError if memory is full."""
    # All three are keyed by fingerprint.
    stored = {note.fingerprint: note for note in notes.in_project(owner_id, None)}
    before = {notes.fingerprint(text): text for text in original}
    after = {notes.fingerprint(text): text for text in edited}
    removed = [stored[key] for key in before if key not in after and key in stored]
    added = [key for key in after if key not in before and key not in stored]
    notes.require_room(notes.for_user(owner_id).count() - len(removed) + len(added))

    # A change of case or accents leaves the fingerprint as it was.
    changes = [
        _Change(stored[key], text, key)
        for key, text in after.items()
        if key in stored and key in before and text not in (before[key], stored[key].text)
    ]
    can_compare = len(added) * len(removed) <= _MAX_COMPARISONS
    for key in added:
        similar = relevance.similar_to(after[key], removed) if can_compare else []
        if similar:
            removed.remove(similar[0])
        changes.append(_Change(similar[0] if similar else None, after[key], key))
    clashes = before.keys() - after.keys() - stored.keys()
    return [*changes, *map(_Change, removed)], len(clashes) if added else 0


@transaction.atomic
def _write(owner_id: int, changes: list[_Change], rejection_keys: set[tuple[int, str]]) -> None:
    notes.lock(owner_id)
    general = notes.in_project(owner_id, None).order_by()
    # A tool or learning may have changed the notes since the plan was made. What they wrote stays.
    current = general.in_bulk([change.note.id for change in changes if change.note])
    with_same_text = general.filter(fingerprint__in=[change.fingerprint for change in changes])
    holder_ids = dict(with_same_text.values_list("fingerprint", "id"))

    new_texts = {}
    removed = []
    added = []
    for change in changes:
        note = current.get(change.note.id) if change.note else None
        if note and change.note and note.text != change.note.text:
            note = None
        holder_id = holder_ids.get(change.fingerprint)
        if note and change.text and holder_id in (None, note.id):
            new_texts[note] = change.text
        elif note:
            removed.append(note)
        elif change.text and holder_id is None:
            added.append(Note(owner_id=owner_id, text=change.text, fingerprint=change.fingerprint))

    if new_texts:
        notes.set_texts(new_texts)
    if removed:
        numbers = {note.number for note in removed}
        rejections.store(owner_id, [key for key in rejection_keys if key[0] in numbers])
        deleting.remove_rejected(owner_id, removed)
    if added:
        for note, number in zip(added, notes.take_numbers(owner_id, len(added)), strict=True):
            note.number = number
        Note.objects.bulk_create(added)
