"""Decides when a running turn is saved: its checkpoints in batches, and its end with retries.

`persistence.py` does the writing.
"""

import asyncio
import logging
import time
from dataclasses import replace

from django.db import Error as DatabaseError

from conversations import events
from conversations.context.manifest import Manifest
from conversations.models import Status, Turn
from conversations.runtime import pubsub, tasks
from conversations.runtime.threads import first_line, in_thread, in_turn_thread, working_for
from conversations.search import catching_up, indexer
from conversations.search.indexer import Entry
from conversations.turns import persistence
from conversations.turns.draft import Draft
from conversations.turns.persistence import Checkpoint, CheckpointResults, Outcome, SavedCheckpoint
from conversations.values import Kind, Part

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_CHECKPOINTS = 0.5
# A turn with nothing new is still written this often, to show that its worker is alive.
_SECONDS_BETWEEN_HEARTBEATS = 2
# The first checkpoint of a batch waits this long for those of other turns.
_SECONDS_TO_GATHER = 0.005
# A longer turn would hold the write lock for too long, so it is indexed afterwards, in steps.
_MOST_CHARACTERS_INDEXED_AT_ONCE = 10_000
# The pauses, in seconds, between attempts at a turn's final write while watchers wait for it.
_RETRY_PAUSES = (0.2, 1, 3)
# After those, attempts go on in the background for about an hour. That is long enough for a
# database to restart, or for someone to make room on a disk.
_BACKGROUND_RETRY_PAUSES = (2,) * 30 + (30,) * 120

# The checkpoints that are waiting to be written together, and the task that will write them.
_open_batch: tuple[list[Checkpoint], asyncio.Task[CheckpointResults]] | None = None


def seconds_to_next_checkpoint() -> float:
    """Return the time to the next tick. All turns share the ticks, so they can share a write."""
    return SECONDS_BETWEEN_CHECKPOINTS - time.monotonic() % SECONDS_BETWEEN_CHECKPOINTS


async def _write_batch(checkpoints: list[Checkpoint]) -> CheckpointResults:
    global _open_batch
    await asyncio.sleep(_SECONDS_TO_GATHER)
    _open_batch = None
    # The batch is everyone's, so it must not wait in the queue of the user who opened it.
    working_for.set(None)
    return await in_turn_thread(persistence.write_checkpoints, checkpoints)


async def _write_in_batch(checkpoint: Checkpoint) -> SavedCheckpoint | None:
    """Add a checkpoint to the open batch, opening one if need be, and wait until it is written."""
    global _open_batch
    if _open_batch is None:
        checkpoints: list[Checkpoint] = []
        _open_batch = checkpoints, asyncio.create_task(_write_batch(checkpoints))
    checkpoints, writing = _open_batch
    checkpoints.append(checkpoint)
    # The shield keeps one cancelled turn from cancelling the write for the others.
    results = await asyncio.shield(writing)
    result = results[checkpoint.turn_id]
    if isinstance(result, Exception):
        raise result
    return result


class Saver:
    """Writes one running turn's draft to the database, and remembers what it has written."""

    def __init__(self, turn: Turn, draft: Draft, outcome: Outcome) -> None:
        self._turn = turn
        self._draft = draft
        self._outcome = outcome
        self._stored: list[Part] = draft.parts.copy()
        self._first_new = len(draft.parts)
        self._stored_seq = draft.seq
        self._stored_manifest: Manifest | None = None
        self._stored_shortfalls = outcome.shortfalls
        self._stored_at = time.monotonic()

    async def checkpoint(self) -> Status | None:
        """Save what has changed, or just a heartbeat if one is due.

        Return None if the turn may go on. If another worker has asked it to stop, or it has been
        closed or deleted, return the status that it must end with.
        """
        draft = self._draft
        heartbeat_is_due = time.monotonic() - self._stored_at >= _SECONDS_BETWEEN_HEARTBEATS
        if draft.seq == self._stored_seq and not heartbeat_is_due:
            return None
        # The draft goes on changing during the write, so remember what is being written.
        parts = draft.parts.copy()
        seq = draft.seq
        manifest = self._outcome.manifest
        changed = [part for index, part in enumerate(parts) if self._has_changed(index, part)]
        new_manifest = manifest if manifest is not self._stored_manifest else None
        # Shortfalls say what a reply was written from, so none is stored until there is a reply.
        shortfalls = self._outcome.shortfalls if len(parts) > 1 else ()
        saved = await _write_in_batch(
            Checkpoint(
                draft.turn_id,
                seq,
                self._outcome.untrusted,
                changed,
                new_manifest,
                self._outcome.local,
                shortfalls if shortfalls != self._stored_shortfalls else None,
            )
        )
        if saved is None:
            return Status.INTERRUPTED
        for position, message_id in saved.ids.items():
            draft.parts[position] = replace(draft.parts[position], id=message_id)
        self._stored = parts
        self._stored_seq = seq
        self._stored_manifest = manifest
        self._stored_shortfalls = shortfalls
        self._stored_at = time.monotonic()
        return Status.STOPPED if saved.stop_requested else None

    def _has_changed(self, index: int, part: Part) -> bool:
        """Return whether a message is new, or differs from the saved one in more than its id."""
        if index >= len(self._stored):
            return True
        stored = self._stored[index]
        return replace(part, id=stored.id) != stored

    async def finish(self) -> Status:
        """Store the ended turn, and return the status that it is stored with.

        If the database keeps failing, raise its error, but go on trying in the background.
        """
        outcome = replace(self._outcome)
        manifest, stored = outcome.manifest, self._stored_manifest
        if manifest and stored and manifest.wordings == stored.wordings:
            # A checkpoint has stored these texts already.
            outcome.manifest = replace(manifest, wordings=[])
        try:
            return await self._finish_with_retries(outcome, _RETRY_PAUSES)
        except DatabaseError:
            tasks.spawn(self._finish_in_background(outcome), f"Storing turn {self._turn.id} late")
            raise

    async def _finish_in_background(self, outcome: Outcome) -> None:
        await self._finish_with_retries(outcome, _BACKGROUND_RETRY_PAUSES)
        pubsub.publish(self._turn.conversation_id, events.Changed())

    async def _finish_with_retries(self, outcome: Outcome, pauses: tuple[float, ...]) -> Status:
        for pause in pauses:
            try:
                return await self._store_and_index(outcome)
            except DatabaseError as error:
                logger.error("Turn %s could not be stored: %s", self._turn.id, first_line(error))
                await asyncio.sleep(tasks.scaled(pause))
        return await self._store_and_index(outcome)

    async def _store_and_index(self, outcome: Outcome) -> Status:
        """Store a short turn with its passages in one write, and a long one before its passages."""
        draft = self._draft
        # The stored event number counts the events still to come: each approval, and `done`.
        seq = draft.seq + len(draft.calls_awaiting_approval) + 1
        length = sum(len(part.content) for part in draft.parts if part.kind == Kind.TEXT)
        is_long = length > _MOST_CHARACTERS_INDEXED_AT_ONCE
        entries = None
        if not is_long and outcome.status != Status.WAITING:
            entries = await in_thread(self._analyse)
        status = await in_turn_thread(
            persistence.finish, self._turn, seq, draft.parts, self._first_new, outcome, entries
        )
        if is_long and status != Status.WAITING:
            await catching_up.index_turns_in(self._turn.conversation_id)
        return status

    def _analyse(self) -> list[list[Entry]]:
        owner_id = self._turn.conversation.owner_id
        return [indexer.entries_of_message(owner_id, part) for part in self._draft.parts]
