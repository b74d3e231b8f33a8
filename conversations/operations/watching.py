"""Follows a conversation: a snapshot, then each later event exactly once."""

from collections.abc import AsyncGenerator
from dataclasses import replace
from uuid import UUID

from conversations import events
from conversations.compaction import compactor
from conversations.database import in_thread
from conversations.models import Message, Status, Turn
from conversations.turns.draft import running_snapshot
from conversations.turns.running import running
from conversations.turns.store import owned_conversation
from conversations.watchers import FellBehind, Watcher


async def snapshot(owner_id: int, conversation_id: UUID) -> events.Snapshot:
    while True:
        was_running = conversation_id in running
        stored = await in_thread(_stored_snapshot, owner_id, conversation_id)
        # A draft is ahead of its last checkpoint. If it ended meanwhile, so may the database be.
        turn = running.get(conversation_id)
        if turn or not was_running:
            break
    compaction = compactor.under_way.get(conversation_id)
    return replace(
        turn.draft.snapshot() if turn else stored,
        title=stored.title,
        compacting=compaction.announced_progress if compaction else "",
    )


def _stored_snapshot(owner_id: int, conversation_id: UUID) -> events.Snapshot:
    conversation = owned_conversation(owner_id, conversation_id)
    # One query, so that the messages and the event number are of the same moment.
    messages = Message.objects.filter(turn_id=conversation.head_id or 0).order_by("position")
    stored = list(messages.select_related("turn").defer("turn__replay"))
    if not stored:
        return events.Snapshot(title=conversation.title)
    head = stored[0].turn
    if head.status == Status.RUNNING:
        parts = [message.as_part() for message in stored]
        state = running_snapshot(head.id, head.parent_id, head.seq, parts)
    else:
        state = events.Snapshot(
            turn_id=head.id, parent_id=head.parent_id, seq=head.seq, status=head.status
        )
    return replace(state, title=conversation.title)


async def follow_conversation(
    owner_id: int, conversation_id: UUID
) -> AsyncGenerator[list[events.Event]]:
    """Yields what has arrived since it last did. A gap or a change brings a new snapshot."""
    # Subscribing first means that nothing is missed while the snapshot is read.
    watcher = Watcher(conversation_id)
    while True:
        state = await snapshot(owner_id, conversation_id)
        yield [state]
        cursor = _Cursor(state)
        try:
            while True:
                news = list(filter(cursor.advance, await watcher.take()))
                yield news
                if any(isinstance(event, events.Changed) for event in news):
                    break
        except FellBehind:
            continue


async def resume(owner_id: int, conversation_id: UUID) -> AsyncGenerator[events.Event]:
    """A snapshot, and the rest of the running turn if there is one."""
    async for batch in follow_conversation(owner_id, conversation_id):
        for event in batch:
            yield event
            at_rest = isinstance(event, events.Snapshot) and event.status != Status.RUNNING
            if at_rest or isinstance(event, events.Done):
                return


async def follow_turn(
    watcher: Watcher, owner_id: int, conversation_id: UUID, turn_id: int
) -> AsyncGenerator[events.Event]:
    """One turn's events, ending with `done`. The watcher must be older than the turn."""
    cursor = _Cursor(events.Snapshot(turn_id=turn_id))
    while True:
        try:
            for event in filter(cursor.advance, await watcher.take()):
                if isinstance(event, events.TurnEvent):
                    yield event
                if isinstance(event, events.Done):
                    return
        except FellBehind:
            state = await snapshot(owner_id, conversation_id)
            yield state
            cursor = _Cursor(state)
            if (state.turn_id, state.status) != (turn_id, Status.RUNNING):
                turn = await in_thread(Turn.objects.get, id=turn_id)
                yield events.Done(turn_id=turn_id, seq=turn.seq, status=turn.status)
                return


class _Cursor:
    """The last numbered event that a watcher knows of."""

    def __init__(self, state: events.Snapshot) -> None:
        self._at = (state.turn_id or 0, state.seq)

    def advance(self, event: events.Event) -> bool:
        """Whether the event is news. Raises FellBehind if one before it is missing."""
        if not isinstance(event, events.TurnEvent):
            return True
        turn_id, seq = self._at
        if (event.turn_id, event.seq) <= self._at:
            return False
        if event.seq != (seq + 1 if event.turn_id == turn_id else 1):
            raise FellBehind
        self._at = (event.turn_id, event.seq)
        return True
