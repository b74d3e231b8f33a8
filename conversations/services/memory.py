"""Carries out a user's decisions on their notes, and on changes that the agent made or proposed."""

from collections.abc import Callable
from typing import Literal
from uuid import UUID

from django.db import transaction

from conversations import events
from conversations.compaction import summaries
from conversations.models import Conversation, Turn
from conversations.runtime import pubsub
from conversations.runtime.threads import in_thread
from conversations.services import consequences
from memory import changes, deleting, notes, topics, waiting
from memory.models import Change, Evidence, Note

NoteDecision = Literal["keep", "discard", "restore", "reject", "delete", "undo"]
_NOTE_DECISIONS: dict[NoteDecision, Callable[[int, int], object]] = {
    "keep": waiting.keep,
    "discard": waiting.discard,
    "restore": topics.restore,
    "reject": deleting.reject,
    "delete": deleting.delete_undoably,
    "undo": deleting.undo,
}


async def decide(owner_id: int, change_id: int, decision: str) -> Change:
    """Keep, discard or undo a change, and refresh the conversation that shows its card."""
    change, conversation_id = await in_thread(_carry_out, owner_id, change_id, decision)
    pubsub.publish(conversation_id, events.Changed())
    return change


@transaction.atomic
def _carry_out(owner_id: int, change_id: int, decision: str) -> tuple[Change, UUID]:
    owned = Change.objects.filter(owner_id=owner_id, id=change_id)
    # The conversation is locked before the notes, as it is when a turn is deleted or excluded.
    if conversation_id := owned.values_list("source__turn__conversation_id", flat=True).first():
        Conversation.objects.lock(conversation_id)
    was_applied = owned.filter(state=Change.State.APPLIED).exists()
    change = changes.decide(owner_id, change_id, decision)
    turn = Turn.objects.only("conversation_id", "excluded").get(messages=change.source_id)
    # A summary may say that a change was made, so undoing the change makes the summary wrong. A
    # summary that only says that a change is waiting can stay.
    outdates_summary = was_applied and change.state == Change.State.UNDONE and not turn.excluded
    # Writing an edited summary again would throw the user's own words away without asking.
    if outdates_summary and not consequences.with_edited_summaries_of([turn.id]):
        summaries.mark_stale(turn.conversation_id, turn.id)
    return change, turn.conversation_id


async def decide_on_note(owner_id: int, number: int, decision: NoteDecision) -> None:
    """Carry out a decision, and refresh the conversations that the note's topic was learned from.

    Repeating a decision does no harm.
    """

    def carry_out() -> set[UUID]:
        conversation_ids: set[UUID] = set()
        if note := notes.in_any_state(owner_id).filter(number=number).first():
            evidence = Evidence.objects.filter(note__in=topics.notes_of(note))
            conversation_ids.update(evidence.values_list("message__turn__conversation", flat=True))
        _NOTE_DECISIONS[decision](owner_id, number)
        return conversation_ids

    for conversation_id in await in_thread(carry_out):
        pubsub.publish(conversation_id, events.Changed())


def get_note(owner_id: int, number: int) -> Note:
    """Return one of the user's notes in any state, or raise NoSuchNote. Queries the database."""
    return notes.get_in_state(owner_id, number, *Note.State)


@transaction.atomic
def edit_note(
    owner_id: int, number: int, text: str, project_id: UUID | None, *, moves: bool
) -> Note:
    """Reword a note. With `moves`, first move it into this project of the user's, or out of any."""
    note = topics.move(owner_id, number, project_id) if moves else notes.get(owner_id, number)
    return notes.reword(note, text)
