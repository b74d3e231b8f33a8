"""Follows a conversation: a snapshot, then each later event exactly once."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import replace
from uuid import UUID

from conversations import events, transcript
from conversations.compaction import compactor
from conversations.models import UNFINISHED, Conversation, Message, Status, Turn
from conversations.runtime import relay
from conversations.runtime.pubsub import FellBehind, Watcher
from conversations.runtime.threads import in_thread
from conversations.turns.draft import running_snapshot
from conversations.turns.runner import RunningTurn, running_in
from conversations.turns.saver import SECONDS_BETWEEN_CHECKPOINTS


def _local_turn(conversation_id: UUID) -> RunningTurn | None:
    """Return the turn that this process is running in a conversation, ignoring comparisons."""
    turns = [turn for turn in running_in(conversation_id) if not turn.is_variant]
    return turns[0] if turns else None


async def snapshot(owner_id: int, conversation_id: UUID) -> events.Snapshot:
    """Return the current state of the conversation's last turn.

    If this process is running the turn, the state comes from its draft, which is ahead of the
    database.
    """
    while True:
        was_running = _local_turn(conversation_id)
        stored = await in_thread(_stored_snapshot, owner_id, conversation_id)
        turn = _local_turn(conversation_id)
        # If the turn ended during the read, what was read may predate its end. Read it again.
        if turn or not was_running:
            break
    if not turn and stored.status == Status.RUNNING and relay.is_enabled():
        # Another worker runs the turn. Wait for its next checkpoint, which covers the events that
        # were published before the caller began to watch.
        await asyncio.sleep(SECONDS_BETWEEN_CHECKPOINTS + 0.1)
        stored = await in_thread(_stored_snapshot, owner_id, conversation_id)
    compaction = compactor.under_way(conversation_id)
    return replace(
        turn.draft.snapshot() if turn else stored,
        title=stored.title,
        comparison=stored.comparison,
        compacting=compaction.announced_progress if compaction else "",
    )


def _stored_snapshot(owner_id: int, conversation_id: UUID) -> events.Snapshot:
    """Return the snapshot as the database has it, with messages only for an unfinished turn."""
    conversation = Conversation.objects.get_owned(owner_id, conversation_id)
    if conversation.head_id is None:
        return events.Snapshot(title=conversation.title)
    # One query reads the messages and the turn, so that they agree with its event number.
    messages = Message.objects.filter(turn_id=conversation.head_id).order_by("position")
    stored = list(messages.select_related("turn").defer("turn__replay", "turn__manifest"))
    if not stored:
        return events.Snapshot(title=conversation.title)
    head = stored[0].turn
    parts = []
    if head.status in UNFINISHED:
        attached = transcript.attachments_of([stored[0].id])
        parts = [message.as_part(attached.get(message.id, ())) for message in stored]
    # All the running turns belong to the same comparison, or to none, so any one of them will do.
    comparison_ids = list(conversation.turns.running().values_list("comparison", flat=True)[:1])
    return replace(
        running_snapshot(head.id, head.parent_id, head.seq, parts),
        status=head.status,
        shortfalls=events.published_shortfalls(head.shortfalls),
        title=conversation.title,
        comparison=comparison_ids[0] if comparison_ids else None,
    )


async def follow_conversation(
    owner_id: int, conversation_id: UUID
) -> AsyncGenerator[list[events.Event]]:
    """Yield a snapshot, and then batches of events as they arrive, for ever.

    After a gap in the events, or a `Changed` event, the next batch is a new snapshot.
    """
    # Subscribing first means that nothing is missed while the snapshot is read.
    watcher = Watcher(conversation_id)
    while True:
        state = await snapshot(owner_id, conversation_id)
        yield [state]
        cursor = _Cursor(state)
        try:
            while True:
                new_events = [event for event in await watcher.take() if cursor.advance(event)]
                yield new_events
                if any(isinstance(event, events.Changed) for event in new_events):
                    break
        except FellBehind:
            continue


async def resume(owner_id: int, conversation_id: UUID) -> AsyncGenerator[events.Event]:
    """Yield a snapshot, and then the rest of the running turn's events if there is such a turn."""
    async for batch in follow_conversation(owner_id, conversation_id):
        for event in batch:
            yield event
            nothing_is_running = (
                isinstance(event, events.Snapshot) and event.status != Status.RUNNING
            )
            if nothing_is_running or isinstance(event, events.Done):
                return


async def follow_turn(
    watcher: Watcher, owner_id: int, conversation_id: UUID, turn_id: int
) -> AsyncGenerator[events.Event]:
    """Yield one turn's events, ending with `done`. After a gap, yield a snapshot and go on.

    Create the watcher before starting the turn, or the first events are missed.
    """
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
            if state.turn_id != turn_id or state.status != Status.RUNNING:
                # The turn ended during the gap, so its own `done` may have been lost.
                turn = await in_thread(Turn.objects.owned_by(owner_id).get, id=turn_id)
                yield done_event_of(turn)
                return


def done_event_of(turn: Turn) -> events.Done:
    """Return the last event of a turn that has ended, from its stored row."""
    return events.Done(
        turn_id=turn.id,
        seq=turn.seq,
        status=turn.status,
        cut_off=turn.cut_off,
        shortfalls=events.published_shortfalls(turn.shortfalls),
    )


class _Cursor:
    """Remembers the last numbered event that a watcher has seen, to spot repeats and gaps."""

    def __init__(self, state: events.Snapshot) -> None:
        self._turn_id = state.turn_id
        self._seq = state.seq

    def advance(self, event: events.Event) -> bool:
        """Move past an event, and return whether it is new. Raise FellBehind after a gap."""
        if not isinstance(event, events.TurnEvent):
            return True
        # A later turn has a higher id, so these pairs sort in the order of the events.
        if self._turn_id is not None and (event.turn_id, event.seq) <= (self._turn_id, self._seq):
            return False
        expected_seq = self._seq + 1 if event.turn_id == self._turn_id else 1
        # TurnResumed carries all of the turn's messages, so a gap before it loses nothing.
        if event.seq != expected_seq and not isinstance(event, events.TurnResumed):
            raise FellBehind
        self._turn_id = event.turn_id
        self._seq = event.seq
        return True
