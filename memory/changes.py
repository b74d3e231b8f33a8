"""Writes to memory that come from a conversation. Each can be undone, or held until confirmed."""

from uuid import UUID

from django.db import transaction
from django.utils.translation import gettext as _

from memory import deleting, notes, rejections, snapshots, topics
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
def make(
    owner_id: int,
    source_id: int,
    note: Note | None,
    text: str,
    *,
    pending: bool,
    with_local: bool,
    project_id: UUID | None,
) -> Change:
    """Record a change to memory, and apply it unless it is `pending` the user's confirmation.

    With no `note`, the change saves a new note. With no `text`, it forgets the note. With both, it
    rewords the note. `source_id` is the message that led to the change. Without `with_local`, the
    change comes out as it would if the user had no local notes. A new note goes in `project_id`.
    """
    notes.lock(owner_id)
    if note:
        project_id = note.project_id
    # If another note has the new text already, forget this note instead. Rewording would merge the
    # two, and Undo could not part them again.
    twin = (
        notes.for_model(owner_id, project_id, with_local=with_local)
        .filter(project=project_id, fingerprint=notes.fingerprint(text))
        .first()
    )
    if note and text and twin not in (None, note):
        text = ""
    change = Change(
        owner_id=owner_id,
        source_id=source_id,
        note=note,
        project_id=project_id,
        before=note.text if note else "",
        after=text,
        state=State.PENDING if pending else State.APPLIED,
    )
    if not pending:
        _apply(change, with_local=with_local)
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
        twin = (
            None if change.before else notes.find_by_text(owner_id, change.after, change.project_id)
        )
        if twin and not (twin.is_learned or twin.local):
            raise Outdated(_("That is in memory already."))
        _apply(change, with_local=False)
    elif decision == "undo":
        _undo(change)
    is_refused = decision != "keep" and change.after
    if is_refused and not notes.find_by_text(owner_id, change.after, change.project_id):
        rejections.reject_fact(owner_id, change.after)
    change.state = leads_to
    change.save()
    return change


def _note_with(change: Change, text: str) -> Note | None:
    """Return the current note with this text, or None. Raise Outdated if it has been edited."""
    # The note is looked up by its text, since one that was forgotten and restored has a new id.
    note = notes.find_by_text(change.owner_id, text, change.project_id)
    # A forked or imported change has no link to its note, so only earlier wordings show an edit.
    reworded = notes.in_project(change.owner_id, change.project_id).filter(earlier__text=text)
    if not note and (change.note or reworded.exists()):
        raise Outdated(_("The note has changed since. Edit it on the memory page."))
    return note


def _apply(change: Change, *, with_local: bool) -> None:
    """Carry out a change, and fill in `note` and `removed`. The caller must save the change."""
    owner_id = change.owner_id
    note = _note_with(change, change.before) if change.before else None
    if not change.after:
        change.removed = {"forgotten": snapshots.erase(note)} if note else {}
        change.note = None
        return
    twin = notes.find_by_text(owner_id, change.after, change.project_id)
    if twin and twin != note and twin.local and not with_local:
        # Its number and spelling would tell a hosted model that the note was there before.
        change.removed["displaced"] = snapshots.erase(twin)
        twin = None
    rewritten = note or twin
    if rewritten and rewritten.is_learned:
        change.removed["was_learned"] = {"local": rewritten.local}
    if note:
        change.note = notes.reword(note, change.after, change.source_id)
    else:
        change.note = notes.add(owner_id, change.after, change.source_id, change.project_id)


def _undo(change: Change) -> None:
    """Reverse a change, and update `note` and `removed`. The caller must save the change."""
    owner_id = change.owner_id
    note = _note_with(change, change.after) if change.after else None
    was_learned = change.removed.get("was_learned")
    if change.before and note:
        change.note = notes.reword(note, change.before, change.source_id)
    elif change.before:
        change.note = _restore(change)
    elif note and was_learned and note.evidence.exists():
        change.note = note
    else:
        change.note = None
        if note:
            deleting.remove(owner_id, [note])

    if change.note and was_learned and change.note.evidence.exists():
        change.note.origin = Note.Origin.LEARNED
        change.note.local = was_learned["local"]
        change.note.save(update_fields=["origin", "local"])
        topics.refresh(topics.notes_of(change.note))
    displaced = change.removed.get("displaced")
    if displaced and snapshots.bring_back(owner_id, displaced, change.project_id) and note:
        rejections.take_back(owner_id, [note.number])
    change.removed = {}


def _restore(change: Change) -> Note:
    """Bring back the note that a change forgot, or reworded before it was deleted."""
    removed = change.removed
    if "forgotten" in removed:
        if note := snapshots.bring_back(change.owner_id, removed["forgotten"], change.project_id):
            return note
    elif "was_learned" not in removed:
        # Earlier releases stored no snapshot, only `source_id` and `earlier`. A forked or imported
        # change has neither of those.
        source = snapshots.messages().filter(id=removed.get("source_id", change.source_id))
        note = notes.add(
            change.owner_id,
            change.before,
            source.values_list("id", flat=True).first(),
            change.project_id,
        )
        for text in removed.get("earlier", ()):
            note.earlier.create(text=text)
        return note
    raise Outdated(
        _("The note cannot be brought back, because what it was learned from is gone or hidden.")
    )
