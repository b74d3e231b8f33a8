"""Compacts one conversation. The Compact button, turns and bulk compaction all use this."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from uuid import UUID

from django.db import Error as DatabaseError
from django.utils.translation import gettext as _

from conversations import events
from conversations.compaction import plan, summaries
from conversations.compaction.summary_writer import Backoff, SummaryWriter
from conversations.context import builder, history_loader, loader
from conversations.context.config import RequestConfig
from conversations.context.inputs import ContextInputs, SummaryText
from conversations.exceptions import Busy, NotFound, ServiceError
from conversations.models import Conversation, Expense, Summary
from conversations.providers import abilities
from conversations.providers.failures import ModelFailure
from conversations.providers.limits import limits_of
from conversations.providers.usage import Usage
from conversations.runtime import pubsub, tasks
from conversations.runtime.threads import first_line, in_thread

logger = logging.getLogger(__name__)

# A compaction starts again if the conversation changes under it, up to this many attempts in all.
_ATTEMPTS = 3
_SECONDS_BETWEEN_CLAIMS = 0.25
# For this long after a failure, no compaction starts in the background. A user may still ask for
# one, and so may a turn that needs the room, unless the failure was costly.
_SECONDS_OF_REST_AFTER_FAILURE = 300


@dataclass(frozen=True)
class Goal:
    """What a compaction should do, and how it should behave meanwhile."""

    # Given freshly loaded inputs, this returns how many of the oldest turns to compact.
    choose: Callable[[ContextInputs], int]
    # The id of a summary that is being made again, and that the new one replaces.
    instead_of: int | None = None
    # Whether somebody is waiting for the result. The built-in model serves such requests first.
    urgent: bool = True
    # Whether to wait if another process is compacting the conversation. If not, Busy is raised.
    waits_for_others: bool = True
    # Whether to publish progress. A turn does not, since it reports that in its numbered events.
    announced: bool = True
    backoff: Backoff = field(default_factory=Backoff)


@dataclass(frozen=True)
class Result:
    """What a compaction did. The token counts are the size of the conversation's next request."""

    tokens_before: int
    tokens_after: int
    # How many turns were compacted. The API publishes the field under this name.
    turns_folded: int = 0
    summary_id: int | None = None
    usage: Usage = field(default_factory=Usage)


@dataclass(frozen=True)
class FailedCompaction:
    """A compaction's failure, which is remembered so that it is not repeated at once."""

    text: str
    # Whether earlier pieces of the summary had been paid for. A retry would pay for them again.
    was_costly: bool
    failed_at: float = field(default_factory=time.monotonic)


class Compaction:
    """One compaction, running as a background task. Creating an instance starts it."""

    def __init__(self, conversation_id: UUID, goal: Goal) -> None:
        self._conversation_id = conversation_id
        self._goal = goal
        self.progress = ""
        self._share_read = 0.0
        # This includes the usage of failed attempts, which are paid for too.
        self.usage = Usage()
        self.task = tasks.spawn(self._run(), "Compacting")
        _under_way[conversation_id] = self
        self.task.add_done_callback(self._on_done)

    @property
    def announced_progress(self) -> str:
        """The progress to show outside a turn. It is blank if a turn reports the progress."""
        return self.progress if self._goal.announced else ""

    async def result(self) -> Result:
        """Wait for the result. Raise ModelFailure or a ServiceError if the compaction failed.

        Cancelling the caller leaves the compaction running.
        """
        await asyncio.wait([self.task])
        if self.task.cancelled():
            raise Busy(_("The compaction was stopped. Nothing was changed."))
        return self.task.result()

    def _on_done(self, task: asyncio.Task[Result]) -> None:
        if _under_way.get(self._conversation_id) is self:
            del _under_way[self._conversation_id]
        if self.progress:
            self._publish(events.Compacting(content=""))

    def _publish(self, event: events.Event) -> None:
        if self._goal.announced:
            pubsub.publish(self._conversation_id, event)

    def _report_progress(self, share: float) -> None:
        self._share_read = share
        self.progress = _("Compacting earlier turns…")
        if share:
            self.progress += f" {share:.0%}"
        self._publish(events.Compacting(content=self.progress))

    def _report_wait(self, text: str) -> None:
        """Show why the summary is waiting. Blank text brings back the usual progress."""
        if not text:
            self._report_progress(self._share_read)
        elif text != self.progress:
            self.progress = text
            self._publish(events.Compacting(content=text))

    async def _claim(self) -> None:
        """Claim the conversation, waiting for another process to release it if the goal allows."""
        while not await in_thread(summaries.claim, self._conversation_id):
            # A claim also fails if the conversation has been deleted. Raise NotFound for that.
            await in_thread(_get_conversation, self._conversation_id)
            if not self._goal.waits_for_others:
                raise Busy(_("It is being compacted already."))
            await asyncio.sleep(_SECONDS_BETWEEN_CLAIMS)

    async def _run(self) -> Result:
        await self._claim()
        renewing = tasks.spawn(self._keep_claim(), "Renewing a compaction's claim")
        try:
            for _attempt in range(_ATTEMPTS):
                if result := await self._attempt():
                    return result
            raise Busy(_("The conversation kept changing while it was compacted. Try again."))
        except ModelFailure as error:
            cause = error.failure.cause
            logger.warning("Compacting conversation %s failed: %s", self._conversation_id, cause)
            _failures[self._conversation_id] = FailedCompaction(
                failure_text(error), was_costly=self._share_read > 0
            )
            self._publish(events.CompactionFailed(content=failure_text(error)))
            raise
        finally:
            renewing.cancel()
            await asyncio.shield(in_thread(summaries.release, self._conversation_id))

    async def _keep_claim(self) -> None:
        while True:
            await asyncio.sleep(summaries.LEASE.total_seconds() / 4)
            try:
                await in_thread(summaries.renew, self._conversation_id)
            except DatabaseError as error:
                logger.error("Could not renew a compaction's claim: %s", first_line(error))

    async def _attempt(self) -> Result | None:
        """Write and store a summary. Return None if the conversation changed meanwhile."""
        goal = self._goal
        conversation = await in_thread(_get_conversation, self._conversation_id)
        config = await RequestConfig.of(conversation)
        inputs = await in_thread(loader.load_inputs, config, without_summary=goal.instead_of)
        count = goal.choose(inputs)
        before = builder.assemble(inputs, "").tokens_before_cuts
        if not count:
            if inputs.stale_summary_through or goal.instead_of:
                # The summary to be made again has no turns left to cover, so it is just retired.
                await in_thread(summaries.save, conversation, None, goal.instead_of)
                pubsub.publish(conversation.id, events.Changed())
            return Result(before, before)
        writer = await summary_writer_for(config, inputs, count)
        try:
            text = await writer.write(
                urgent=goal.urgent,
                backoff=goal.backoff,
                on_progress=self._report_progress,
                on_wait=self._report_wait,
                before_request=lambda: in_thread(summaries.require_unchanged, conversation),
            )
        except summaries.Changed:
            return None
        finally:
            await asyncio.shield(self._record_usage(writer))
        compacted_earlier = inputs.summary.tokens_compacted if inputs.summary else 0
        compacted_now = sum(turn.estimate for turn in inputs.ready_turns[:count])
        summary = Summary(
            conversation=conversation,
            through_id=inputs.turns[count - 1].id,
            text=text,
            model=writer.spec.key,
            tokens_before=before,
            tokens_folded=compacted_earlier + compacted_now,
            tokens_after=await asyncio.to_thread(tokens_after, inputs, count, text),
        )
        if not await in_thread(summaries.save, conversation, summary, goal.instead_of):
            return None
        _failures.pop(conversation.id, None)
        self._publish(events.Compacted(tokens_before=before, tokens_after=summary.tokens_after))
        self._publish(events.Changed())
        return Result(before, summary.tokens_after, count, summary.id, self.usage)

    async def _record_usage(self, writer: SummaryWriter) -> None:
        """Add what the writer used to `usage`, and store it as an Expense for the usage pages."""
        usage = writer.usage
        self.usage += usage
        if usage.input_tokens or usage.output_tokens:
            await in_thread(
                Expense.record,
                self._conversation_id,
                Expense.Purpose.SUMMARY,
                writer.spec.key,
                usage.as_columns(),
            )


# This process's running compactions and latest failures, by conversation id.
_under_way: dict[UUID, Compaction] = {}
_failures: dict[UUID, FailedCompaction] = {}


def under_way(conversation_id: UUID) -> Compaction | None:
    """Return the compaction that this process is running in a conversation, if any."""
    return _under_way.get(conversation_id)


def recent_failure(conversation_id: UUID) -> FailedCompaction | None:
    """Return the conversation's last failure in this process, if it was in the last few minutes."""
    failure = _failures.get(conversation_id)
    if failure and time.monotonic() - failure.failed_at < _SECONDS_OF_REST_AFTER_FAILURE:
        return failure
    return None


def _get_conversation(conversation_id: UUID) -> Conversation:
    if conversation := Conversation.objects.filter(id=conversation_id).first():
        return conversation
    raise NotFound(_("There is no such conversation."))


def failure_text(error: Exception) -> str:
    return _("No summary was made, and nothing was changed. %(cause)s") % {"cause": error}


async def summary_writer_for(
    config: RequestConfig, inputs: ContextInputs, count: int
) -> SummaryWriter:
    """Return a writer for a summary of the oldest `count` turns.

    The summary model may differ from the conversation's, so the smaller of their budgets applies.
    """
    spec = config.catalog.summary_model_for(config.spec)
    if spec.key == config.spec.key:
        spec = config.spec
        limits = config.limits
    else:
        spec = await abilities.up_to_date(spec, about_to_ask=True)
        limits = await limits_of(spec)
    calibration = await asyncio.to_thread(
        history_loader.calibration_for_summary, spec, inputs, count
    )
    budget = min(limits.budget, config.limits.budget)
    if limits.window:
        # The summary itself has to fit in the window too.
        budget = min(budget, limits.window - 2 * plan.summary_limit(budget))
    return await asyncio.to_thread(
        SummaryWriter,
        spec,
        budget=budget,
        calibration=calibration,
        previous=inputs.summary.text if inputs.summary else "",
        turns=list(inputs.turns[:count]),
        # The summary model reads as much of a tool result as the conversation's model did.
        longest_result=inputs.longest_result,
    )


def tokens_after(inputs: ContextInputs, count: int, summary: str) -> int:
    """Return the size of the next request if this summary replaced the oldest `count` turns."""
    compacted = replace(
        inputs,
        # The summary is not stored yet, and its id plays no part in measuring it.
        summary=SummaryText(id=None, through_id=inputs.turns[count - 1].id, text=summary),
        turns=inputs.turns[count:],
        calibration=inputs.calibration.for_other_text(),
    )
    return builder.assemble(compacted, "").tokens_before_cuts


async def start(conversation_id: UUID, goal: Goal) -> Compaction:
    """Start a compaction, once any that this process is running in the conversation has ended.

    The result or error of that earlier compaction is left to whoever started it.
    """
    while (other := _under_way.get(conversation_id)) and not other.task.done():
        await asyncio.wait([other.task])
    return Compaction(conversation_id, goal)


async def compact_if_due(conversation_id: UUID) -> None:
    """Start a background compaction if one is due.

    This is called after a turn, so that the next turn need not wait for a summary.
    """
    if recent_failure(conversation_id):
        return
    try:
        config = await RequestConfig.of(await in_thread(_get_conversation, conversation_id))
    except ServiceError as error:
        logger.debug("Conversation %s is not compacted: %s", conversation_id, error)
        return

    def choose(inputs: ContextInputs) -> int:
        return plan.turns_to_compact(inputs) if plan.is_due(inputs) else 0

    count = await in_thread(lambda: choose(loader.load_inputs(config)))
    if count and conversation_id not in _under_way:
        Compaction(conversation_id, Goal(choose, urgent=False, waits_for_others=False))
