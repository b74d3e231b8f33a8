"""Writes to memory that come from a conversation. Each can be undone, or held until confirmed."""

from django.db import transaction
from django.utils.translation import gettext as _

from memory import deleting, notes
from memory.models import Change, Note
from memory.notes import NoSuchNote, Outdated

State = Change.State
# For each decision, the state that it applies to and the one that it leads to.
_DECISIONS = {
    "keep": (State.PENDING, State.APPLIED),
    "discard": (State.PENDING, State.DISCARDED),
    "undo": (State.APPLIED, State.UNDONE),
}


@transaction.atomic
def make(owner_id: int, source_id: int, note: Note | None, text: str, *, pending: bool) -> Change:
    """Record a change to memory, and apply it unless it is `pending` the user's confirmation.

    With no `note`, the change saves a new note. With no `text`, it forgets the note. With both, it
    rewords the note. `source_id` is the message that led to the change.
    """
    notes.lock(owner_id)
    # If another note has the new text already, forget this note instead. Rewording would merge the
    # two, and Undo could not part them again.
    if note and text and notes.find_by_text(owner_id, text) not in (None, note):
        text = ""
    change = Change(
        owner_id=owner_id,
        source_id=source_id,
        note=note,
        before=note.text if note else "",
        after=text,
        state=State.PENDING if pending else State.APPLIED,
    )
    if not pending:
        _rewrite(change, change.before, change.after)
    change.save()
    return change


@transaction.atomic
def decide(owner_id: int, change_id: int, decision: str) -> Change:
    """Carry out the user's decision on a change: "keep", "discard" or "undo".

    Repeating a decision does nothing. Raises Outdated if the decision cannot apply any more.
    """
    notes.lock(owner_id)
    change = Change.objects.filter(owner_id=owner_id, id=change_id).first()
    if change is None:
        raise NoSuchNote(_("There is no such change to memory."))
    applies_to, leads_to = _DECISIONS[decision]
    if change.state == leads_to:
        return change
    if change.state != applies_to:
        raise Outdated(_("That was decided already."))
    if decision == "keep":
        # If the note was saved separately meanwhile, a later Undo would wrongly delete it.
        if not change.before and notes.find_by_text(owner_id, change.after):
            raise Outdated(_("That is in memory already."))
        _rewrite(change, change.before, change.after)
    elif decision == "undo":
        _rewrite(change, change.after, change.before)
    change.state = leads_to
    change.save()
    return change


def _rewrite(change: Change, old: str, new: str) -> None:
    """Turn the note whose text is `old` into `new`. A blank `old` adds, and a blank `new` deletes.

    This updates the fields of `change`, which the caller must save.
    """
    # The note is looked up by its text, since one that was forgotten and restored has a new id.
    note = notes.find_by_text(change.owner_id, old) if old else None
    # A forked or imported change has no link to its note, so only earlier wordings show an edit.
    reworded = notes.for_user(change.owner_id).filter(earlier__text=old)
    if old and not note and (change.note or reworded.exists()):
        raise Outdated(_("The note has changed since. Edit it on the memory page."))
    if not new:
        if note:
            earlier = list(note.earlier.values_list("text", flat=True))
            change.removed = {"source_id": note.source_id, "earlier": earlier}
            deleting.remove(change.owner_id, [note])
        change.note = None
    elif note:
        change.note = notes.reword(note, new, change.source_id)
    else:
        change.note = notes.add(change.owner_id, new, _source_of(change))
        for text in change.removed.get("earlier", ()):
            change.note.earlier.create(text=text)
        change.removed = {}


def _source_of(change: Change) -> int | None:
    """Return the id of the message to record as the source of a note that this change adds.

    A restored note gets its original source back, unless that message has been deleted since.
    """
    if not change.removed:
        return change.source_id
    # This app cannot import the Message model, so it takes the class from an instance.
    messages = type(change.source)._default_manager
    return messages.filter(id=change.removed["source_id"]).values_list("id", flat=True).first()
