"""Carries out a user's decision on a change that the agent made, or proposed, to their memory."""

from uuid import UUID

from django.db import transaction

from conversations import events
from conversations.compaction import summaries
from conversations.models import Conversation, Turn
from conversations.runtime import pubsub
from conversations.runtime.threads import in_thread
from memory import changes
from memory.models import Change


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
    # A summary may say that the change was made. One that says that it waits misleads nobody.
    if was_applied and change.state == Change.State.UNDONE and not turn.excluded:
        summaries.mark_stale(turn.conversation_id, turn.id)
    return change, turn.conversation_id
