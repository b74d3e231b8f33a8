"""Stores a data set's conversations, and indexes them as the product does."""

from itertools import pairwise

from django.contrib.auth.models import User
from django.db import transaction

from benchmarks.recall_data import Said
from conversations.models import Conversation, Message, Turn
from conversations.search import indexing


@transaction.atomic
def load_conversation(owner: User, said: list[Said]) -> tuple[Conversation, dict[int, str]]:
    """Each user's message starts a turn. Also returns the label of each message, by its id."""
    conversation = Conversation.objects.create(owner=owner)
    starts = [line for line in said if line.role == "user" or line is said[0]]
    turns = Turn.objects.bulk_create(Turn(conversation=conversation, status="done") for _ in starts)
    for parent, turn in pairwise(turns):
        turn.parent = parent
    Turn.objects.bulk_update(turns, ["parent"], 200)
    messages, at, position = [], -1, 0
    for line in said:
        at, position = (at + 1, 0) if line.role == "user" or at < 0 else (at, position + 1)
        fields = {"role": line.role, "kind": "text", "content": line.text, "created_at": line.at}
        messages.append(Message(turn=turns[at], position=position, **fields))
    Message.objects.bulk_create(messages)
    conversation.head = turns[-1]
    conversation.save(update_fields=["head"])
    indexing.add_messages(conversation.id, messages)
    return conversation, {
        message.id: line.label for message, line in zip(messages, said, strict=True)
    }
