"""Notes that wait on the Memory page until the user keeps or discards them.

They come from learning, and from other programs through `/mcp`. What the assistant proposes in a
conversation waits there instead, as a `Change`.
"""

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from memory import notes, rejections, topics
from memory.models import Note
from memory.notes import NoteError, Outdated

State = Note.State

# Another program may leave at most this many notes waiting.
MAX_PROPOSED = 200


def for_user(owner_id: int) -> QuerySet[Note]:
    return notes.in_any_state(owner_id).filter(state=State.WAITING)


@transaction.atomic
def propose(owner_id: int, text: str, proposed_by: str) -> Note:
    """Store a note from another program, to wait for Keep. Proposing it again adds no second."""
    text = notes.clean_note_text(text)
    notes.lock(owner_id)
    proposed = for_user(owner_id).filter(wait_reason=Note.WaitReason.FROM_TOOL)
    if existing := proposed.filter(fingerprint=notes.fingerprint(text)).first():
        return existing
    if proposed.count() >= MAX_PROPOSED:
        raise NoteError(
            _("%(limit)d notes are waiting on the Memory page. Keep or discard some first.")
            % {"limit": MAX_PROPOSED}
        )
    return notes.create(
        owner_id,
        text,
        state=State.WAITING,
        wait_reason=Note.WaitReason.FROM_TOOL,
        proposed_by=proposed_by,
    )


@transaction.atomic
def keep(owner_id: int, number: int) -> Note:
    """Accept a waiting note, and return it. Keeping it twice does no harm.

    It becomes current, unless it ends a fact or something newer has been said on its topic.
    """
    notes.lock(owner_id)
    note = notes.get_in_state(
        owner_id, number, State.WAITING, State.CURRENT, State.SUPERSEDED, State.ENDED
    )
    if note.state != State.WAITING:
        return note
    if note.topic is None and (
        existing := notes.find_by_text(owner_id, note.text, note.project_id)
    ):
        note.delete()
        if note.is_learned:
            return existing
        # `add` turns a learned note into a written one that is not local, so the editor that
        # proposed the text can load it.
        return notes.add(owner_id, note.text, project_id=note.project_id)
    note.wait_reason = ""
    note.updated_at = timezone.now()
    note.save(update_fields=["wait_reason", "updated_at"])
    topics.refresh(topics.notes_of(note), may_replace_written=True)
    notes.require_room(notes.for_user(owner_id).count())
    note.refresh_from_db()
    return note


@transaction.atomic
def discard(owner_id: int, number: int) -> None:
    """Erase a waiting note, and keep it from being learned again. A repeat does no harm."""
    notes.lock(owner_id)
    note = notes.in_any_state(owner_id).filter(number=number).first()
    if note is None:
        return
    if note.state != State.WAITING:
        raise Outdated(_("That was decided already."))
    rejections.reject(owner_id, [note])
    note.delete()
