"""Compacts one conversation. The Compact button, turns and bulk compaction all use this."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from uuid import UUID

from django.db import Error as DatabaseError
from django.db import transaction
from django.utils.translation import gettext as _

from conversations import events
from conversations.compaction import plan, steps, summaries
from conversations.compaction.backoff import PATIENCE_OF_A_TURN_SECONDS, Backoff
from conversations.compaction.summary_writer import Asking
from conversations.compaction.work import SummaryWork, size_of
from conversations.context import loader
from conversations.context.config import RequestConfig
from conversations.context.inputs import ContextInputs
from conversations.exceptions import Busy, NotFound, ServiceError
from conversations.models import Conversation, Expense, LearningTask, Summary
from conversations.providers import quota
from conversations.providers.failures import ModelFailure
from conversations.providers.limits import limits_of
from conversations.providers.usage import Usage
from conversations.runtime import pubsub, tasks
from conversations.runtime.threads import first_line, in_page_thread, in_thread

logger = logging.getLogger(__name__)

# A compaction starts again if the conversation changes under it, up to this many attempts in a
# row that get no further.
_ATTEMPTS = 3
_SECONDS_BETWEEN_CLAIMS = 0.25
# For this long after a failure, no compaction starts in the background. A user may still ask for
# one, and so may a turn that needs the room, unless the failure came partway and the
# turn is not a retry.
_SECONDS_OF_REST_AFTER_FAILURE = 300


@dataclass(frozen=True)
class Goal:
    """What a compaction should do, and how it should behave meanwhile."""

    # Given freshly loaded inputs, this returns the id of the last turn to compact, if any.
    choose: Callable[[ContextInputs], int | None]
    # The id of a summary that is being made again, and that the new one replaces.
    instead_of: int | None = None
    # The key of a model that the user chose for this summary. Blank means the usual one.
    model: str = ""
    # The budget of the turn that the compaction is for. None means the conversation's.
    budget: int | None = None
    # Whether somebody is waiting for the result. The built-in model serves such requests first.
    urgent: bool = True
    # Whether to wait if another process is compacting the conversation. If not, Busy is raised.
    waits_for_others: bool = True
    # Whether to publish progress. A turn does not, since it reports that in its numbered events.
    announced: bool = True
    # Whether the user asked for it without waiting, so that only an event can tell of an error.
    unattended: bool = False
    # Whether an administrator asked for it, so that the owner's daily limit plays no part.
    by_admin: bool = False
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
    # There were turns to compact, but a summary of them would not make the request smaller.
    nothing_to_gain: bool = False


@dataclass(frozen=True)
class FailedCompaction:
    """A compaction's failure, which is remembered so that it is not repeated at once."""

    cause: str
    # Whether some of the turns had been read.
    was_partway: bool
    failed_at: float = field(default_factory=time.monotonic)

    @property
    def is_recent(self) -> bool:
        return time.monotonic() - self.failed_at < _SECONDS_OF_REST_AFTER_FAILURE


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
        tasks.end_with_conversation(self.task, conversation_id)
        _under_way[conversation_id] = self
        self.task.add_done_callback(self._on_done)

    @property
    def announced_progress(self) -> str:
        """The progress to show outside a turn. It is blank if a turn reports the progress."""
        return self.progress if self._goal.announced else ""

    def failure_text(self, error: Exception) -> str:
        """Word a failure for a user who is not waiting for a reply."""
        text = _("No summary was made, and nothing was changed. %(cause)s") % {"cause": error}
        if self._share_read:
            text += " " + _("The next try goes on from where this one stopped.")
        return text

    async def result(self) -> Result:
        """Wait for the result. Raise ModelFailure or a ServiceError if the compaction failed.

        Cancelling the caller leaves the compaction running.
        """
        await asyncio.wait([self.task])
        if self.task.cancelled():
            raise Busy(_("The compaction was stopped before its summary was ready."))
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
        # Learning starts now too. The summary need not wait for it, since no message is deleted.
        await in_thread(LearningTask.objects.hurry, self._conversation_id)
        await self._claim()
        renewing = tasks.spawn(self._keep_claim(), "Renewing a compaction's claim")
        try:
            return await self._attempt_until_unchanged()
        except ModelFailure as error:
            cause = error.failure.cause
            logger.warning("Compacting conversation %s failed: %s", self._conversation_id, cause)
            _remember_failure(
                self._conversation_id, FailedCompaction(str(error), self._share_read > 0)
            )
            self._publish(events.CompactionFailed(content=self.failure_text(error)))
            raise
        except ServiceError as error:
            if self._goal.unattended:
                self._publish(events.CompactionFailed(content=self.failure_text(error)))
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

    async def _attempt_until_unchanged(self) -> Result:
        """Start again from the stored steps whenever the conversation changes meanwhile."""
        attempts_left = _ATTEMPTS
        furthest = 0.0
        while attempts_left:
            try:
                return await self._attempt()
            except summaries.Changed:
                attempts_left = _ATTEMPTS if self._share_read > furthest else attempts_left - 1
                furthest = max(furthest, self._share_read)
        raise Busy(_("The conversation kept changing while it was compacted. Try again."))

    async def _attempt(self) -> Result:
        """Write and store a summary. Raise `summaries.Changed` if the conversation changes."""
        goal = self._goal
        conversation = await in_thread(_get_conversation, self._conversation_id)
        config = await _config_with(conversation, goal.budget)
        inputs, work = await prepare(config, goal)
        before = await in_page_thread(size_of, inputs)
        summary = None
        if work is not None and await in_thread(work.may_gain):
            asking = Asking(
                goal.urgent,
                goal.backoff,
                on_wait=self._report_wait,
                before_request=lambda: in_thread(self._require_may_ask, conversation),
            )
            record_usage = partial(self._record_usage, work.spec.key)
            summary = await work.write(asking, self._report_progress, record_usage)
        if not (work and summary):
            if await in_thread(_retire_stale, conversation, inputs, goal.instead_of):
                pubsub.publish(conversation.id, events.Changed())
            return Result(before, before, usage=self.usage, nothing_to_gain=work is not None)
        await in_thread(_store, conversation, summary, goal.instead_of)
        forget_failure(conversation.id)
        self._publish(events.Compacted(tokens_before=before, tokens_after=summary.tokens_after))
        self._publish(events.Changed())
        return Result(before, summary.tokens_after, len(work.turn_ids), summary.id, self.usage)

    def _require_may_ask(self, conversation: Conversation) -> None:
        summaries.require_unchanged(conversation)
        if not self._goal.by_admin:
            quota.require_tokens_left(conversation.owner_id)

    async def _record_usage(self, model: str, usage: Usage) -> None:
        """Add what one piece used to `usage`, and store it as an Expense for the usage pages."""
        self.usage += usage
        if usage.input_tokens or usage.output_tokens:
            await in_thread(
                Expense.record,
                self._conversation_id,
                Expense.Purpose.SUMMARY,
                model,
                usage.as_columns(),
                by_admin=self._goal.by_admin,
            )


async def prepare(config: RequestConfig, goal: Goal) -> tuple[ContextInputs, SummaryWork | None]:
    """Load the conversation's inputs, and return them with the work that this goal asks for."""
    inputs = await in_thread(loader.load_inputs, config, without_summary=goal.instead_of)
    through_id = await in_page_thread(goal.choose, inputs)
    work = await SummaryWork.through(
        through_id, config, inputs, instead_of=goal.instead_of, model=goal.model
    )
    return inputs, work


async def _config_with(conversation: Conversation, budget: int | None) -> RequestConfig:
    config = await RequestConfig.of(conversation)
    return replace(config, limits=await limits_of(config.spec, budget)) if budget else config


@transaction.atomic
def _store(conversation: Conversation, summary: Summary, instead_of: int | None) -> None:
    if not summaries.save(conversation, summary, instead_of):
        raise summaries.Changed
    if instead_of is None:
        return
    if replaced := conversation.summaries.filter(id=instead_of, stale=False).first():
        steps.forget_those_of(replaced, made_before_it=True)


def _retire_stale(conversation: Conversation, inputs: ContextInputs, redone: int | None) -> bool:
    """Retire a stale summary that was due to be made again, and return whether there was one.

    Its turns are gone, or are no longer than a summary. A summary that is not stale stays in use.
    """
    is_due = bool(inputs.stale_summary_through)
    if redone:
        is_due = conversation.summaries.filter(id=redone, stale=True).exists()
    return is_due and summaries.save(conversation, None, None)


# This process's running compactions and latest failures, by conversation id.
_under_way: dict[UUID, Compaction] = {}
_failures: dict[UUID, FailedCompaction] = {}


def under_way(conversation_id: UUID) -> Compaction | None:
    """Return the compaction that this process is running in a conversation, if any."""
    return _under_way.get(conversation_id)


def recent_failure(conversation_id: UUID) -> FailedCompaction | None:
    """Return the conversation's last failure in this process, if it was in the last few minutes."""
    failure = _failures.get(conversation_id)
    return failure if failure and failure.is_recent else None


def forget_failure(conversation_id: UUID) -> None:
    """End the rest that follows a failure, so that the next turn may compact at once."""
    _failures.pop(conversation_id, None)


def _remember_failure(conversation_id: UUID, failure: FailedCompaction) -> None:
    """Remember this failure, and forget all those that are not recent."""
    for other_id in [key for key, other in _failures.items() if not other.is_recent]:
        del _failures[other_id]
    _failures[conversation_id] = failure


def _get_conversation(conversation_id: UUID) -> Conversation:
    if conversation := Conversation.objects.filter(id=conversation_id).first():
        return conversation
    raise NotFound(_("There is no such conversation."))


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
        conversation = await in_thread(_get_conversation, conversation_id)
        # A turn with a larger budget of its own is compacted against that budget, if at all.
        head = conversation.turns.on_current_branch().order_by("-id")
        budget = await in_thread(head.values_list("context_tokens", flat=True).first)
        config = await _config_with(conversation, budget)
    except ServiceError as error:
        logger.debug("Conversation %s is not compacted: %s", conversation_id, error)
        return
    is_due = await in_thread(lambda: plan.through_in_background(loader.load_inputs(config)))
    if is_due and conversation_id not in _under_way:
        goal = Goal(
            plan.through_in_background,
            budget=budget,
            urgent=False,
            waits_for_others=False,
            # The next turn may have to wait for this compaction.
            backoff=Backoff(PATIENCE_OF_A_TURN_SECONDS),
        )
        Compaction(conversation_id, goal)
