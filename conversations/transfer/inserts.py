"""Inserts the rows of conversation records in bulk.

Call these functions in a transaction, apart from `index_entries`, which is too slow for one.

The search index keeps a conversation's passages on its Shelf, a row that also counts them.
"""

import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from conversations.models import (
    Attachment,
    Conversation,
    Message,
    Passage,
    RecallBlock,
    Shelf,
    Summary,
    Turn,
    bulk,
)
from conversations.search import indexer, keys
from conversations.search.indexer import Entry
from conversations.transfer import serializers
from conversations.transfer.records import ConversationRecord, MessageRecord, TurnRecord
from conversations.values import Kind
from memory.models import Change


@dataclass
class Target:
    """A stored conversation that turns are being added to."""

    id: uuid.UUID
    shelf: Shelf
    # The id of each stored turn, by uid.
    turn_ids: dict[str, int] = field(default_factory=dict)
    # The uids of the turns to insert as part of the current branch.
    on_branch: set[str] = field(default_factory=set)

    def turn_id(self, uid: str | None) -> int | None:
        """Return the id of the stored turn with this uid, or None if there is no such turn."""
        return None if uid is None else self.turn_ids.get(uid)


@dataclass(frozen=True)
class PreparedTurn:
    """A turn whose slow work is done, so that it can be inserted quickly."""

    record: TurnRecord
    # The search index entries of each message, in the order of the messages.
    entries: list[list[Entry]]
    # The files of the user's message.
    attachments: list[Attachment]
    # Set if the entries are left out, to be stored later.
    index_after: datetime | None = None


def create_conversations(owner_id: int, records: Sequence[ConversationRecord]) -> list[Target]:
    """Insert each conversation with its shelf and its indexed title, but without turns."""
    ids = _choose_ids(records)
    owner = {"owner_id": owner_id}
    bulk.insert(
        Conversation,
        [
            serializers.conversation_columns(record) | owner | {"id": conversation_id}
            for record, conversation_id in zip(records, ids, strict=True)
        ],
    )
    shelf_ids = bulk.insert(
        Shelf, [owner | {"conversation_id": conversation_id} for conversation_id in ids]
    )
    titles = [
        indexer.title_entry(owner_id, record.title).row(shelf_id, keys.TITLE_PLACE)
        for record, shelf_id in zip(records, shelf_ids, strict=True)
        if record.title
    ]
    bulk.insert(Passage, titles)
    return [
        Target(conversation_id, Shelf(id=shelf_id))
        for conversation_id, shelf_id in zip(ids, shelf_ids, strict=True)
    ]


def insert_turns(owner_id: int, turns: list[tuple[Target, PreparedTurn]]) -> None:
    """Insert turns with their messages. Each turn must come after its parent."""
    rows = [
        serializers.turn_columns(turn.record)
        | {"conversation_id": target.id, "on_branch": turn.record.uid in target.on_branch}
        | {"index_after": turn.index_after}
        for target, turn in turns
    ]
    # A parent in the same batch has no id until it is inserted, so parents are set afterwards.
    parent_ids = {}
    for (target, turn), turn_id in zip(turns, bulk.insert(Turn, rows), strict=True):
        target.turn_ids[turn.record.uid] = turn_id
        if turn.record.parent:
            parent_ids[turn_id] = target.turn_ids[turn.record.parent]
    bulk.update_column(Turn, "parent_id", parent_ids)
    insert_messages(owner_id, turns)


def index_entries(owner_id: int, messages: Sequence[MessageRecord]) -> list[list[Entry]]:
    """Analyse the messages' words. This is slow, so call it before a transaction."""
    return [
        indexer.entries_of(
            owner_id, message.role, message.kind, message.content, message.created_at
        )
        for message in messages
    ]


def insert_messages(
    owner_id: int, turns: list[tuple[Target, PreparedTurn]], first_position: int = 0
) -> None:
    """Insert and index the turns' messages, after the `first_position` of each that exist."""
    messages = [
        (target, turn, position, message)
        for target, turn in turns
        for position, message in enumerate(turn.record.messages, start=first_position)
    ]
    rows = [
        _message_row(target, turn, position, message)
        for target, turn, position, message in messages
    ]
    message_ids = bulk.insert(Message, rows)
    passages = []
    # The id of the user's message in each turn, which is the source of its changes to notes.
    question_ids: dict[int, int] = {}
    for message_id, (target, turn, position, message) in zip(message_ids, messages, strict=True):
        turn_id = target.turn_ids[turn.record.uid]
        passages += indexer.assign_places(
            target.shelf, turn.entries[position - first_position], message_id
        )
        if position == 0:
            question_ids[turn_id] = message_id
            for attachment in turn.attachments:
                Attachment.objects.filter(id=attachment.id).update(message_id=message_id)
        if message.recall_blocked:
            RecallBlock.objects.create(owner_id=owner_id, message_id=message_id)
        if message.change:
            if turn_id not in question_ids:
                question_ids[turn_id] = Message.objects.get(turn_id=turn_id, position=0).id
            change = Change.objects.create(
                owner_id=owner_id,
                project_id=Conversation.objects.values_list("project", flat=True).get(id=target.id),
                source_id=question_ids[turn_id],
                **serializers.change_columns(message.change),
            )
            Message.objects.filter(id=message_id).update(change_id=change.id)
    bulk.insert(Passage, passages)
    _save_counts([target.shelf for target, _turn in turns])


def add_summaries(
    target: Target, record: ConversationRecord, taken_ids: Collection[int] = ()
) -> bool:
    """Insert the record's summaries, and return whether any was inserted.

    A summary is left out if its last turn is not stored, or is one of `taken_ids`, the turns at
    which a stored summary already ends.
    """
    rows = []
    for summary in record.summaries:
        through_id = target.turn_id(summary.through)
        if through_id is not None and through_id not in taken_ids:
            columns = serializers.summary_columns(summary)
            rows.append(columns | {"conversation_id": target.id, "through_id": through_id})
    return bool(bulk.insert(Summary, rows))


def _choose_ids(records: Sequence[ConversationRecord]) -> list[uuid.UUID]:
    """Return an id for each record: its own if that is free, so that links to it keep working."""
    wanted = [record.id for record in records if record.id]
    taken = set(Conversation.objects.filter(id__in=wanted).values_list("id", flat=True))
    ids = []
    for record in records:
        conversation_id = record.id
        if conversation_id is None or conversation_id in taken:
            conversation_id = uuid.uuid4()
        ids.append(conversation_id)
        taken.add(conversation_id)
    return ids


def _save_counts(shelves: list[Shelf]) -> None:
    """Store the passage and word counts, which `indexer.assign_places` changes only in memory."""
    bulk.update_column(Shelf, "passage_count", {shelf.id: shelf.passage_count for shelf in shelves})
    bulk.update_column(Shelf, "word_count", {shelf.id: shelf.word_count for shelf in shelves})


def _message_row(
    target: Target, turn: PreparedTurn, position: int, message: MessageRecord
) -> dict[str, Any]:
    is_pinned = message.pinned and message.kind == Kind.TEXT
    return serializers.message_columns(message) | {
        "turn_id": target.turn_ids[turn.record.uid],
        "position": position,
        "pinned_in_id": target.id if is_pinned else None,
    }
