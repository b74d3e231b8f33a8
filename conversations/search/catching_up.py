"""Indexes the turns that were stored without their passages.

A long turn is stored like that, and so is one that was interrupted or denied, because analysing
words is too slow for the transaction that ends it. That transaction sets `Turn.index_after`,
so no crash can leave a turn out of search.
"""

import asyncio
from collections.abc import Collection
from datetime import datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from conversations.models import Conversation, Passage, Turn
from conversations.runtime import tasks
from conversations.runtime.threads import in_bulk_thread, in_thread
from conversations.search import indexer
from conversations.values import Kind
from memory.long_writes import in_steps

# A passage that starts this far into its message is in a long one.
_START_IN_LONG_MESSAGE = 10_000
# A process that means to index a turn itself has this long. Then any process indexes it.
_TIME_LEFT_TO_ONE_PROCESS = timedelta(minutes=5)
_TIME_TO_RETRY = timedelta(seconds=15)
_SECONDS_TO_WAIT = 5


def in_a_while() -> datetime:
    """Return an `index_after` for a turn that the caller will index, unless it crashes."""
    return timezone.now() + _TIME_LEFT_TO_ONE_PROCESS


def unindex_long_messages(turns: QuerySet[Turn]) -> None:
    """Remove most passages of the long messages in these turns, which are about to be deleted.

    Deleting them with their turn would take one long transaction. If a turn is not deleted after
    all, it gets them back.
    """
    later = Passage.objects.filter(message__turn__in=turns, start__gt=_START_IN_LONG_MESSAGE)
    if turn_ids := set(later.values_list("message__turn_id", flat=True)):
        _mark(turn_ids)
        indexer.remove(later)
        # The first marks were in case of a crash. `index_now` may have cleared them since.
        _mark(turn_ids)


def _mark(turn_ids: Collection[int]) -> None:
    for step in in_steps(turn_ids, smallest=100):
        Turn.objects.filter(id__in=step).update(index_after=in_a_while())


def _unindexed() -> QuerySet[Turn]:
    marked = Turn.objects.filter(index_after__isnull=False).order_by("index_after")
    return marked.select_related("conversation").defer("replay", "manifest")


async def index_turns_in(conversation_id: UUID) -> None:
    """Start indexing a conversation's unindexed turns, and wait a little for that to end.

    A search straight afterwards then usually finds them, and a busy pool holds nothing up for long.
    """

    async def index() -> None:
        with tasks.logging_failure("Indexing a turn"):
            await in_bulk_thread(index_now, [conversation_id])

    await asyncio.wait([tasks.spawn(index(), "Indexing a turn")], timeout=_SECONDS_TO_WAIT)


async def index_the_rest(running_ids: Collection[int]) -> None:
    """Index every unindexed turn, except those that this process is still seeing to."""
    due = _unindexed().filter(index_after__lte=timezone.now()).exclude(id__in=running_ids)
    if await in_thread(due.exists):
        await in_bulk_thread(_index_all, due)


def index_now(conversation_ids: Collection[UUID]) -> None:
    """Index these conversations' unindexed turns. Queries the database, so call it in a thread."""
    _index_all(_unindexed().filter(conversation_id__in=conversation_ids))


def _index_all(turns: QuerySet[Turn]) -> None:
    for turn in turns:
        is_indexed = False
        with tasks.logging_failure(f"Indexing turn {turn.id}"):
            _index(turn)
            is_indexed = True
        if not is_indexed:
            Turn.objects.filter(id=turn.id).update(index_after=timezone.now() + _TIME_TO_RETRY)


def _index(turn: Turn) -> None:
    """Store the turn's missing passages in short steps. Two workers may do this side by side."""
    conversation = turn.conversation
    # A later mark means that the reply was written again, so these entries are out of date.
    unchanged = Turn.objects.filter(id=turn.id, index_after=turn.index_after)
    entries = (
        (message.id, entry)
        for message in turn.messages.filter(kind=Kind.TEXT).order_by("position")
        for entry in indexer.entries_of_message(conversation.owner_id, message)
    )
    for step in in_steps(entries, smallest=indexer.FEWEST_PASSAGES_A_STEP):
        with transaction.atomic():
            Conversation.objects.lock(conversation.id)
            if not unchanged.exists():
                return
            passages = Passage.objects.filter(message__turn=turn)
            stored = set(passages.values_list("message_id", "start"))
            missing = [
                (message_id, entry)
                for message_id, entry in step
                if (message_id, entry.start) not in stored
            ]
            indexer.add_entries(conversation, missing)
    unchanged.update(index_after=None)
