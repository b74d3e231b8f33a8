"""Stores conversations for a benchmark, and indexes them for search as the product does."""

import random
from itertools import accumulate, pairwise

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from benchmarks.recall_data import Line
from conversations.models import Conversation, Message, Turn, bulk
from tests.support.clients import Api, Chat, index_messages


@transaction.atomic
def load_conversation(owner: User, lines: list[Line]) -> tuple[Conversation, dict[int, str]]:
    """Store the lines as one conversation, in which each user message starts a turn.

    Returns the conversation, and the label of each message by the message's id.
    """
    conversation = Conversation.objects.create(
        owner=owner, created_at=lines[0].created_at, updated_at=lines[-1].created_at
    )
    starts = [line for line in lines if line.role == "user" or line is lines[0]]
    turns = Turn.objects.bulk_create(Turn(conversation=conversation, status="done") for _ in starts)
    bulk.update_column(Turn, "parent_id", {turn.id: parent.id for parent, turn in pairwise(turns)})
    messages = []
    turn_index = -1
    position = 0
    for line in lines:
        if line.role == "user" or turn_index < 0:
            turn_index += 1
            position = 0
        else:
            position += 1
        messages.append(
            Message(
                turn=turns[turn_index],
                position=position,
                role=line.role,
                kind="text",
                content=line.text,
                created_at=line.created_at,
            )
        )
    Message.objects.bulk_create(messages)
    conversation.head = turns[-1]
    conversation.save(update_fields=["head"])
    index_messages(conversation, messages)
    labels = {message.id: line.label for message, line in zip(messages, lines, strict=True)}
    return conversation, labels


def compact(chat: Chat) -> None:
    """Compact a conversation. A benchmark that got no summary would measure something else."""
    result = chat.post("/compact").raise_for_status().json()
    if not result["turns_folded"]:
        raise SystemExit(f"No summary was stored, so there is nothing to measure: {result}")


def load_long(api: Api, messages: int, *, compacted: bool = False) -> Chat:
    """Store a conversation of this many generated messages, with 100 words in each turn.

    If `compacted` is true, a summary covers all but the last ten turns.
    """
    rng = random.Random(1)
    vocabulary = [f"word{number}" for number in range(5_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
    lines = []
    for index in range(messages):
        role = "assistant" if index % 2 else "user"
        length = 80 if role == "assistant" else 20
        text = " ".join(rng.choices(vocabulary, cum_weights=weights, k=length))
        lines.append(Line(label="", role=role, text=text, created_at=timezone.now()))
    conversation, _labels = load_conversation(api.user, lines)
    if compacted:
        conversation.summaries.create(
            through=conversation.turns.order_by("-id")[10], text="A summary."
        )
    chat = Chat(api, conversation.id)
    chat.change(title=f"{messages} messages")
    return chat
