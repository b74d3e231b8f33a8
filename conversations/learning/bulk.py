"""Learns from whole histories for the `learn_all` command, and words its report."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from uuid import UUID

from conversations.exceptions import NotFound, OverLimit, ServiceError
from conversations.learning import learner, queue
from conversations.learning.asking import GaveWay
from conversations.learning.forecast import Forecast
from conversations.learning.reader_model import NoModel, NotWanted
from conversations.providers.catalog import Catalog
from conversations.providers.failures import ModelFailure
from conversations.providers.usage import Usage, dollars
from conversations.runtime import tasks
from conversations.runtime.threads import in_thread
from memory.learned import Outcome
from memory.notes import NoteError

_SECONDS_TO_GIVE_WAY = 2
# After this many conversations in a row have failed, the rest of that user's are left.
_MAX_FAILURES_IN_A_ROW = 5


@dataclass
class BulkLearning:
    """One run. Users are taken side by side, and each user's conversations oldest first."""

    concurrency: int = 1
    dry_run: bool = False
    on_progress: Callable[[], None] = lambda: None
    on_failure: Callable[[str], None] = lambda line: None
    read: int = 0
    failed: int = 0
    # How many conversations were passed over, by the reason.
    skipped: Counter[str] = field(default_factory=Counter)
    tally: learner.Tally = field(default_factory=learner.Tally)
    forecasts: list[Forecast] = field(default_factory=list)

    async def run(self, conversations_by_owner: dict[int, list[UUID]]) -> None:
        slots = asyncio.Semaphore(self.concurrency)

        async def run_for(owner_id: int, conversation_ids: list[UUID]) -> None:
            async with slots:
                await self._run_for(owner_id, conversation_ids)

        async with asyncio.TaskGroup() as group:
            for owner_id, conversation_ids in conversations_by_owner.items():
                group.create_task(run_for(owner_id, conversation_ids))

    async def _run_for(self, owner_id: int, conversation_ids: list[UUID]) -> None:
        catalog = await in_thread(Catalog.load, owner_id)
        forecast = Forecast()
        self.forecasts.append(forecast)
        failures_in_a_row = 0
        for conversation_id in conversation_ids:
            try:
                if failures_in_a_row >= _MAX_FAILURES_IN_A_ROW:
                    self.skipped["Left for another run, after the failures above."] += 1
                    continue
                if self.dry_run:
                    await forecast.add(conversation_id, catalog)
                else:
                    await self._read(owner_id, conversation_id)
            except (NotWanted, NoModel, NotFound) as reason:
                self.skipped[str(reason)] += 1
            except (ModelFailure, ServiceError, NoteError) as error:
                self.failed += 1
                self.on_failure(f"{conversation_id}: {error}")
                if isinstance(error, OverLimit | NoteError):
                    # The user's other conversations would meet the same limit.
                    failures_in_a_row = _MAX_FAILURES_IN_A_ROW
                else:
                    failures_in_a_row += 1
            else:
                self.read += 1
                failures_in_a_row = 0
            finally:
                self.on_progress()

    async def _read(self, owner_id: int, conversation_id: UUID) -> None:
        await in_thread(queue.retry_failed_turns, [conversation_id])
        has_more = True
        while has_more:
            try:
                has_more = await learner.step(
                    owner_id, conversation_id, self.tally, whole_history=True
                )
            except GaveWay:
                await asyncio.sleep(tasks.scaled(_SECONDS_TO_GIVE_WAY))
        if not await in_thread(queue.finish, conversation_id, read_whole_history=True):
            raise ServiceError(queue.unreadable_error())

    def report(self) -> list[str]:
        """Return the lines that say what the run did, or would do."""
        lines = self._forecast_lines() if self.dry_run else self._result_lines()
        lines += [f"Skipped {count:,}: {reason}" for reason, count in self.skipped.items()]
        return lines

    def _forecast_lines(self) -> list[str]:
        forecasts = self.forecasts
        usage = sum((forecast.usage for forecast in forecasts), Usage())
        turns = sum(forecast.turns for forecast in forecasts)
        requests = sum(forecast.requests for forecast in forecasts)
        lines = [f"Would read {turns:,} messages in {self.read:,} conversations."]
        if requests:
            models = ", ".join(sorted({name for one in forecasts for name in one.models}))
            if usage.cost is None or any(one.lacks_a_price for one in forecasts):
                cost = "unknown"
            else:
                cost = f"about {dollars(usage.cost)}"
            lines.append(
                f"That is about {requests:,} requests to {models}, reading {usage.input_tokens:,} "
                f"tokens and writing {usage.output_tokens:,}. Cost: {cost}."
            )
        return lines

    def _result_lines(self) -> list[str]:
        tally = self.tally
        counts = tally.outcomes
        usage = tally.usage
        cost = "unknown" if usage.cost is None else dollars(usage.cost)
        return [
            f"Read {tally.turns_read:,} messages in {self.read:,} conversations.",
            f"Notes: {counts[Outcome.ADDED]:,} added, {counts[Outcome.REPLACED]:,} replaced or "
            f"ended, {counts[Outcome.REPEATED]:,} confirmed, {counts[Outcome.OUTDATED]:,} kept as "
            f"history, {counts[Outcome.WAITING]:,} waiting for Keep.",
            f"Left out: {counts[Outcome.REJECTED]:,} that the user had rejected, and "
            f"{tally.unsupported:,} that the user's words did not bear out.",
            f"The model read {usage.input_tokens:,} tokens and wrote {usage.output_tokens:,}. "
            f"Cost: {cost}.",
        ]
