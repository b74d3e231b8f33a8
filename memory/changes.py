"""Writes to memory that come from a conversation. Each can be undone, or held until confirmed."""

from django.db import transaction
from django.utils.translation import gettext as _

from memory import notes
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
    """With no note it saves one, and with no text it forgets one."""
    notes.lock(owner_id)
    # Merging the two would leave Undo no way to part them.
    if note and text and notes.with_text(owner_id, text) not in (None, note):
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
        # Undo would delete a note that this change never made.
        if not change.before and notes.with_text(owner_id, change.after):
            raise Outdated(_("That is in memory already."))
        _rewrite(change, change.before, change.after)
    elif decision == "undo":
        _rewrite(change, change.after, change.before)
    change.state = leads_to
    change.save()
    return change


def _rewrite(change: Change, old: str, new: str) -> None:
    # By its text, a note is found again after it was forgotten and brought back.
    note = notes.with_text(change.owner_id, old) if old else None
    # A change that was forked or imported has no note of its own.
    reworded = notes.of(change.owner_id).filter(earlier__text=old)
    if old and not note and (change.note or reworded.exists()):
        raise Outdated(_("The note has changed since. Edit it on the memory page."))
    if not new:
        if note:
            earlier = list(note.earlier.values_list("text", flat=True))
            change.removed = {"source_id": note.source_id, "earlier": earlier}
            note.delete()
        change.note = None
    elif note:
        change.note = notes.reword(note, new, change.source_id)
    else:
        change.note = notes.add(change.owner_id, new, _source_of(change))
        for text in change.removed.get("earlier", ()):
            change.note.earlier.create(text=text)
        change.removed = {}


def _source_of(change: Change) -> int | None:
    """A note that is brought back has its first source again, unless that was deleted since."""
    if not change.removed:
        return change.source_id
    messages = type(change.source)._default_manager
    return messages.filter(id=change.removed["source_id"]).values_list("id", flat=True).first()
