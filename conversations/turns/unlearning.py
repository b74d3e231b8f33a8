"""Takes back what was learned from turns that the user has excluded or made private.

Call these in a transaction that has locked the conversation.
"""

from django.db.models import QuerySet

from conversations.models import Conversation, LearningTask, Turn
from memory import learned
from memory.models import Evidence


def forget_turns(conversation: Conversation, turns: QuerySet[Turn]) -> None:
    """Remove these turns' quotations from memory, with the notes that rest on them alone."""
    learned.withdraw(conversation.owner_id, Evidence.objects.filter(message__turn__in=turns))
    # Learning passes over them while they are hidden, and reads them again if they come back.
    turns.filter(learning=Turn.Learning.READ).update(learning=Turn.Learning.QUEUED)


def read_again(conversation: Conversation) -> None:
    """Have learning look at a conversation whose turns are no longer hidden."""
    if conversation.turns.filter(learning=Turn.Learning.QUEUED).exists():
        LearningTask.objects.put_off_until_idle(conversation)
