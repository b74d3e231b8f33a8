"""Compacts many conversations, holding only a few of them in memory at a time."""

import asyncio
import heapq
import logging
from collections import Counter
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from enum import StrEnum
from uuid import UUID

from django.db.models import QuerySet, Sum
from django.db.models.functions import Length

from conversations.compaction import compactor, plan
from conversations.compaction.backoff import Backoff
from conversations.compaction.work import size_of
from conversations.context.config import RequestConfig
from conversations.context.inputs import ContextInputs
from conversations.exceptions import Busy, Invalid, NotFound
from conversations.models import Conversation, Message, Summary
from conversations.providers.catalog import Catalog
from conversations.providers.failures import ModelFailure
from conversations.providers.limits import DEFAULT_BUDGET
from conversations.providers.usage import Usage
from conversations.runtime.threads import in_thread

logger = logging.getLogger(__name__)

# The report lists at most this many conversations, and this many failures.
ROWS_KEPT = 50
_CONVERSATIONS_PER_QUERY = 100


class Skip(StrEnum):
    """Why a conversation was skipped. Each value completes "Skipped 3 …" in the report."""

    SMALL = "under the threshold, or with nothing to compact"
    NOTHING_TO_GAIN = "that a summary would not make smaller"
    RUNNING = "with a running turn"
    BUSY = "being compacted or changed by someone else"


@dataclass(frozen=True, order=True)
class Row:
    """One compacted conversation in the report. Rows sort by the tokens saved."""

    saved: int
    conversation_id: UUID
    title: str = field(compare=False)
    owner: str = field(compare=False)
    result: compactor.Result = field(compare=False)


@dataclass
class Tally:
    """The running totals of a bulk compaction, from which its report is made."""

    # How many conversations have been dealt with: compacted, skipped or failed.
    done: int = 0
    compacted: int = 0
    tokens_before: int = 0
    tokens_after: int = 0
    usage: Usage = field(default_factory=Usage)
    skipped: Counter[Skip] = field(default_factory=Counter)
    failed: int = 0
    # A line about each of the first few failures.
    failures: list[str] = field(default_factory=list)
    # A heap of the conversations that shrank most.
    rows: list[Row] = field(default_factory=list)

    def add(self, conversation: Conversation, result: compactor.Result) -> None:
        self.compacted += 1
        self.tokens_before += result.tokens_before
        self.tokens_after += result.tokens_after
        saved = result.tokens_before - result.tokens_after
        row = Row(saved, conversation.id, str(conversation), conversation.owner.username, result)
        if len(self.rows) < ROWS_KEPT:
            heapq.heappush(self.rows, row)
        else:
            heapq.heappushpop(self.rows, row)


@dataclass
class BulkCompaction:
    """One run over many conversations. A failure is counted in `tally`, and the run goes on."""

    # Smaller conversations are skipped. None means half of each conversation's budget.
    min_tokens: int | None = None
    concurrency: int = 1
    dry_run: bool = False
    on_failure: Callable[[str], None] = lambda line: None
    on_progress: Callable[[int], None] = lambda done: None
    tally: Tally = field(default_factory=Tally)
    _backoff: Backoff = field(default_factory=Backoff)

    async def run(self, conversations: AsyncIterator[Conversation]) -> None:
        """Compact the conversations, `concurrency` of them at a time."""
        catalog = await in_thread(Catalog.load)
        slots = asyncio.Semaphore(self.concurrency)
        async with asyncio.TaskGroup() as group:
            async for conversation in conversations:
                await slots.acquire()
                visit = group.create_task(self._visit(conversation, catalog))
                visit.add_done_callback(lambda task: slots.release())

    async def _visit(self, conversation: Conversation, catalog: Catalog) -> None:
        """Compact one conversation, and add what happened to the tally."""
        tally = self.tally
        try:
            outcome = await self._compact(conversation, catalog)
        except (Busy, NotFound):
            tally.skipped[Skip.BUSY] += 1
        except Exception as error:
            if not isinstance(error, ModelFailure | Invalid):
                logger.exception("Compacting conversation %s failed", conversation.id)
            tally.failed += 1
            line = f"{conversation.id} “{conversation}” of {conversation.owner.username}: {error}"
            if len(tally.failures) < ROWS_KEPT:
                tally.failures.append(line)
            self.on_failure(line)
        else:
            if isinstance(outcome, Skip):
                tally.skipped[outcome] += 1
            else:
                tally.add(conversation, outcome)
        tally.done += 1
        self.on_progress(tally.done)

    def _choose(self, inputs: ContextInputs) -> int | None:
        threshold = inputs.limits.budget // 2 if self.min_tokens is None else self.min_tokens
        return plan.through_on_request(inputs) if size_of(inputs) >= threshold else None

    async def _compact(
        self, conversation: Conversation, catalog: Catalog
    ) -> compactor.Result | Skip:
        if await in_thread(conversation.turns.running().exists):
            return Skip.RUNNING
        try:
            config = await RequestConfig.of(conversation, catalog)
        except Invalid:
            # The conversation's model is not available. Report that only if the conversation may
            # be large enough to compact, or small ones would fail on every run.
            threshold = DEFAULT_BUDGET // 2 if self.min_tokens is None else self.min_tokens
            if await in_thread(_uncompacted_characters, conversation) < threshold:
                return Skip.SMALL
            raise
        goal = compactor.Goal(
            self._choose, urgent=False, waits_for_others=False, by_admin=True, backoff=self._backoff
        )
        inputs, work = await compactor.prepare(config, goal)
        if work is None:
            return Skip.SMALL
        if not await in_thread(work.may_gain):
            return Skip.NOTHING_TO_GAIN
        if self.dry_run:
            forecast = await work.forecast()
            self.tally.usage += forecast.usage
            return compactor.Result(
                size_of(inputs), forecast.tokens_after, len(work.turn_ids), usage=forecast.usage
            )
        compaction = await compactor.start(conversation.id, goal)
        try:
            result = await compaction.result()
        finally:
            compaction.task.cancel()
            await asyncio.wait([compaction.task])
            self.tally.usage += compaction.usage
        if result.nothing_to_gain:
            return Skip.NOTHING_TO_GAIN
        return result if result.turns_folded else Skip.BUSY


async def iterate_in_batches(conversations: QuerySet[Conversation]) -> AsyncIterator[Conversation]:
    """Yield the conversations in order of id, loading one batch at a time."""
    ordered = conversations.select_related("owner").order_by("id")
    remaining = ordered
    while batch := await in_thread(_first_batch, remaining):
        for conversation in batch:
            yield conversation
        remaining = ordered.filter(id__gt=batch[-1].id)


def _first_batch(conversations: QuerySet[Conversation]) -> list[Conversation]:
    return list(conversations[:_CONVERSATIONS_PER_QUERY])


def _uncompacted_characters(conversation: Conversation) -> int:
    """Return the length of the current branch's messages that no summary covers."""
    messages = Message.objects.on_current_branch().filter(turn__conversation=conversation)
    if summary := Summary.on_branch_of(conversation).first():
        messages = messages.filter(turn_id__gt=summary.through_id)
    return messages.aggregate(total=Sum(Length("content")))["total"] or 0
