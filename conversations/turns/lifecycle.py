"""What becomes of turns when the server starts, stops, or has died."""

import asyncio
import logging
from datetime import timedelta

from django.db import DatabaseError

from conversations import background, events, jobs, watchers
from conversations.database import in_thread
from conversations.models import Status
from conversations.search import embedding
from conversations.turns import store
from conversations.turns.running import running, starting

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_SWEEPS = 3

shutting_down = False
_sweeper: asyncio.Task[None] | None = None


def close_all_left_running() -> None:
    """For a server that knows it is the only one, and so need not wait for heartbeats to stop."""
    store.close_abandoned(alive=(), stale_after=timedelta(0))


def start() -> None:
    """Begin the work that goes on in the background. Safe to call again."""
    global _sweeper
    if _sweeper is None:
        _sweeper = background.spawn(_sweep_forever(), "Looking for abandoned turns")
        background.spawn(jobs.work_forever(), "Running jobs")
        background.spawn(embedding.work_forever(), "Embedding")


async def _sweep_forever() -> None:
    while True:
        alive = [turn.draft.turn_id for turn in running.values()]
        try:
            for turn in await in_thread(store.close_abandoned, alive):
                done = events.Done(turn_id=turn.id, seq=turn.seq, status=turn.status)
                watchers.publish(turn.conversation_id, done)
                # A watcher may have seen more of the turn than was stored.
                watchers.publish(turn.conversation_id, events.Changed())
        except DatabaseError as error:
            logger.error("Could not look for abandoned turns: %s", error)
        await asyncio.sleep(_SECONDS_BETWEEN_SWEEPS)


async def shut_down() -> None:
    """Store all that has been shown of every running turn."""
    global shutting_down
    shutting_down = True
    await asyncio.gather(*starting, return_exceptions=True)
    while running:
        await asyncio.gather(*(turn.stop(Status.INTERRUPTED) for turn in running.values()))
    await background.cancel_all()
