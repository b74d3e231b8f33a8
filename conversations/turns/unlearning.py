"""Takes back what was learned from turns that the user has deleted, excluded or made private.

Call these in a transaction that has locked the conversation.
"""

from django.db.models import QuerySet
from django.utils import timezone

from conversations.models import Conversation, LearningTask, Turn
from memory import learned
from memory.models import Evidence


def withdraw_quotations(owner_id: int, turns: QuerySet[Turn]) -> None:
    """Remove these turns' quotations from memory, with the notes that cannot stay without them."""
    message_ids = learned.withdraw(owner_id, Evidence.objects.filter(message__turn__in=turns))
    if not message_ids:
        return
    # A removed note also rested on these other turns, so learning reads them again.
    others = Turn.objects.filter(messages__in=message_ids)
    others.update(learning=Turn.Learning.QUEUED)
    for conversation_id in set(others.values_list("conversation_id", flat=True)):
        LearningTask.objects.update_or_create(
            {"due_at": timezone.now()}, conversation_id=conversation_id, owner_id=owner_id
        )


def forget_turns(conversation: Conversation, turns: QuerySet[Turn]) -> None:
    """Take back what was learned from turns that are hidden, and may come back."""
    withdraw_quotations(conversation.owner_id, turns)
    # Learning passes over them while they are hidden, and reads them again if they come back.
    turns.filter(learning=Turn.Learning.READ).update(learning=Turn.Learning.QUEUED)


def read_again(conversation: Conversation) -> None:
    """Have learning look at a conversation whose turns are no longer hidden."""
    if conversation.turns.filter(learning=Turn.Learning.QUEUED).exists():
        LearningTask.objects.put_off_until_idle(conversation)
