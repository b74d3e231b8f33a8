"""Starts a server process's background work, and ends that work when the process stops."""

import asyncio
from uuid import UUID

from conversations import auth, events
from conversations.compaction import compactor
from conversations.files import older_pdfs
from conversations.jobs import cleanup
from conversations.jobs import runner as job_runner
from conversations.learning import background as learning
from conversations.models import Turn
from conversations.providers import embeddings
from conversations.runtime import pubsub, relay, tasks
from conversations.runtime.threads import in_bulk_thread, in_thread
from conversations.search import catching_up, embedder, note_vectors
from conversations.services import recovery
from conversations.services import streams as stream_service
from conversations.turns import persistence, warming
from conversations.turns import runner as turn_runner

_SECONDS_BETWEEN_SWEEPS = 3
_SECONDS_BETWEEN_INDEXINGS = 1

# The task that closes abandoned turns. It also shows whether `start` has run.
_sweeper: asyncio.Task[None] | None = None


def start() -> None:
    """Start the background loops. Calling this again does nothing."""
    global _sweeper
    if _sweeper is not None:
        return
    _sweeper = tasks.spawn(_sweep_forever(), "Looking for abandoned turns")
    tasks.spawn(warming.warm_up(), "Loading the models' SDKs")
    tasks.spawn(_index_forever(), "Indexing turns")
    tasks.spawn(_delete_copies_forever(), "Deleting abandoned copies")
    tasks.spawn(job_runner.work_forever(), "Running jobs")
    tasks.spawn(learning.work_forever(), "Learning")
    tasks.spawn(embeddings.keep_ready_forever(), "Search by meaning")
    tasks.spawn(embedder.work_forever(), "Embedding")
    tasks.spawn(note_vectors.work_forever(), "Embedding notes")
    tasks.spawn(cleanup.work_forever(), "Housekeeping")
    tasks.spawn(older_pdfs.check_all(), "Checking older PDFs")
    tasks.spawn(auth.check_forever(), "Checking sockets' logins")
    if relay.is_enabled():
        tasks.spawn(relay.listen_forever(_on_relayed, pubsub.refresh_all_watchers), "Listening")
        tasks.spawn(relay.pulse_forever(), "Checking Redis")


def _on_relayed(message: relay.Message) -> None:
    """Act on a message from another worker."""
    match message:
        case ["event", conversation_id, class_name, text]:
            pubsub.deliver_relayed(UUID(conversation_id), class_name, text)
        case ["stop", conversation_id]:
            tasks.spawn(_stop_as_requested(UUID(conversation_id)), "Stopping")
        case ["stop compacting", conversation_id]:
            if compaction := compactor.under_way(UUID(conversation_id)):
                compaction.task.cancel()


async def _stop_as_requested(conversation_id: UUID) -> None:
    """Stop this process's turns in a conversation, if another worker has marked them to stop.

    The database says which turns were meant. The relayed message may arrive late, when a newer
    turn is running.
    """
    running = turn_runner.running_in(conversation_id)
    if not running:
        return
    requested = Turn.objects.filter(
        id__in=[turn.draft.turn_id for turn in running], stop_requested=True
    )
    ids = await in_thread(lambda: set(requested.values_list("id", flat=True)))
    await asyncio.gather(*(turn.stop() for turn in running if turn.draft.turn_id in ids))


async def _sweep_forever() -> None:
    await tasks.repeat(_sweep, "Looking for abandoned turns", pause=_SECONDS_BETWEEN_SWEEPS)


async def _sweep() -> None:
    """Close the turns whose worker has died, and tell their watchers."""
    stale = persistence.stale_turns(turn_runner.running_turn_ids())
    for turn in await in_thread(persistence.close_abandoned, stale):
        if not turn.comparison:
            pubsub.publish(turn.conversation_id, stream_service.done_event_of(turn))
        # A watcher may have seen more of the turn than was stored.
        pubsub.publish(turn.conversation_id, events.Changed())


async def _index_forever() -> None:
    await tasks.repeat(
        lambda: catching_up.index_the_rest(turn_runner.running_turn_ids()),
        "Indexing turns",
        pause=_SECONDS_BETWEEN_INDEXINGS,
        longest_pause=60,
    )


async def _delete_copies_forever() -> None:
    await tasks.repeat(
        lambda: in_bulk_thread(recovery.delete_abandoned_copies),
        "Deleting abandoned copies",
        pause=_SECONDS_BETWEEN_SWEEPS,
        longest_pause=60,
    )


async def shut_down() -> None:
    """Store the running turns as interrupted, relay their last events, and end all other tasks."""
    await turn_runner.shut_down()
    await relay.drain()
    await tasks.cancel_all()
