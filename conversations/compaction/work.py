"""The work of one summary: which turns it reads, what that would cost, and writing it in steps."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from django.db.models import QuerySet

from conversations import token_count, token_rates
from conversations.compaction import plan, quality, steps, summaries
from conversations.compaction.reader import TurnReader
from conversations.compaction.summary_writer import Asking, SummaryWriter, script_for
from conversations.context import backlog, builder
from conversations.context.config import RequestConfig
from conversations.context.inputs import ContextInputs, SummaryText
from conversations.models import Message, Summary, SummaryStep, Turn
from conversations.providers import abilities
from conversations.providers.limits import limits_of
from conversations.providers.spec import ModelSpec
from conversations.providers.usage import Usage, estimate_cost
from conversations.runtime.threads import in_bulk_thread, in_page_thread, in_thread
from conversations.token_count import Calibration
from conversations.values import Kind

R = TypeVar("R")

_QUESTIONS_PER_QUERY = 200


@dataclass(frozen=True)
class Forecast:
    """What a summary would take, if each step were as long as it may be."""

    usage: Usage
    tokens_after: int
    # Whether there is more to read than Chatsite summarises without being asked.
    is_long: bool = False


def size_of(inputs: ContextInputs) -> int:
    """Return the tokens that the next request would take if it held all of the history."""
    return builder.assemble(inputs, "").tokens_before_cuts + _tokens_in_backlog(inputs)


@dataclass(frozen=True)
class SummaryWork:
    """One summary to be written, from the summary in `inputs` and the turns after it."""

    config: RequestConfig
    inputs: ContextInputs
    # The turns to read, oldest first. There is at least one.
    turn_ids: list[int]
    # The model that writes the summary, and the most tokens in one request to it.
    spec: ModelSpec
    budget: int
    # The id of a summary that this one replaces.
    instead_of: int | None

    @classmethod
    async def through(
        cls,
        through_id: int | None,
        config: RequestConfig,
        inputs: ContextInputs,
        *,
        instead_of: int | None = None,
        model: str = "",
    ) -> "SummaryWork | None":
        """Return the work of compacting up to this turn, or None if there is nothing to compact.

        `model` is the key of a model that the user chose in place of the usual summary model.
        """
        if through_id is None:
            return None
        turns = _sendable_turns(config).filter(id__lte=through_id)
        if inputs.summary:
            turns = turns.filter(id__gt=inputs.summary.through_id)
        turn_ids = await in_thread(lambda: list(turns.order_by("id").values_list("id", flat=True)))
        if not turn_ids:
            return None
        catalog = config.catalog
        spec = catalog.require(model) if model else catalog.summary_model_for(config.spec)
        if spec.key == config.spec.key:
            spec = config.spec
            # The summary has to suit later turns, which lack any larger budget that this one has.
            limits = await limits_of(spec, config.conversation.context_tokens)
        else:
            spec = await abilities.up_to_date(spec, about_to_ask=True)
            limits = await limits_of(spec)
        budget = min(limits.budget, config.limits.budget)
        budget = min(budget, config.conversation.context_tokens or budget)
        if limits.window:
            # The summary itself has to fit in the window too.
            budget = min(budget, limits.window - 2 * plan.summary_limit(budget))
        return cls(config, inputs, turn_ids, spec, budget, instead_of)

    @property
    def through_id(self) -> int:
        return self.turn_ids[-1]

    @property
    def _based_on(self) -> int | None:
        return self.inputs.summary.id if self.inputs.summary else None

    def _inputs_with(self, summary: str) -> ContextInputs:
        """Return the inputs of the next request if this summary were stored."""
        inputs = self.inputs
        unloaded = inputs.backlog
        if unloaded and self.through_id < unloaded.through_id:
            count = max(unloaded.turn_count - len(self.turn_ids), 1)
            tokens = unloaded.tokens * count // unloaded.turn_count
            unloaded = replace(unloaded, turn_count=count, tokens=tokens)
        else:
            unloaded = None
        return replace(
            inputs,
            # The summary is not stored yet, and its id plays no part in measuring it.
            summary=SummaryText(id=None, through_id=self.through_id, text=summary),
            turns=inputs.turns[plan.turns_through(inputs, self.through_id) :],
            backlog=unloaded,
            calibration=inputs.calibration.for_other_text(),
        )

    def tokens_after(self, summary: str) -> int:
        return size_of(self._inputs_with(summary))

    def gains_with(self, summary: str) -> bool:
        """Return whether this summary would make the request smaller, counting both alike."""
        before = self.inputs.with_calibration(self.inputs.calibration.for_other_text())
        return self.tokens_after(summary) < size_of(before)

    def _usable_steps(self) -> QuerySet[SummaryStep]:
        conversation = self.config.conversation
        return steps.usable(
            conversation, self._based_on, self.through_id, self.spec.key, self.instead_of
        )

    def may_gain(self) -> bool:
        """Return False if there is known to be nothing to gain. This queries the database."""
        written_before = self._usable_steps().filter(gained_nothing=True).first()
        return self.gains_with(written_before.text if written_before else "…")

    def _new_writer(self, previous: str) -> SummaryWriter:
        inputs = self.inputs
        is_same_model = self.spec.key == inputs.model
        return SummaryWriter(
            self.spec,
            budget=self.budget,
            calibration=inputs.calibration if is_same_model else Calibration(),
            previous=previous,
            script=script_for(previous, self._questions()),
        )

    def _questions(self) -> Iterator[str]:
        """Yield the user's messages that the summary stands for, newest first."""
        turn_ids = _sendable_turns(self.config).order_by("-id").values_list("id", flat=True)
        last_id = self.through_id
        while batch := list(turn_ids.filter(id__lte=last_id)[:_QUESTIONS_PER_QUERY]):
            messages = Message.objects.filter(turn_id__in=batch, position=0).order_by("-turn_id")
            yield from messages.values_list("content", flat=True)
            last_id = batch[-1] - 1

    def _resume(self) -> tuple[TurnReader, SummaryWriter]:
        """Return a reader and a writer that go on from the furthest stored step, if any."""
        reader = TurnReader(self.config, self.turn_ids)
        usable = self._usable_steps()
        while step := usable.first():
            if reader.skip_to(step):
                writer = self._new_writer(step.text)
                writer.shortened = step.shortened
                return reader, writer
            step.delete()
        return reader, self._new_writer(self.inputs.summary.text if self.inputs.summary else "")

    async def _in_thread(self, function: Callable[..., R], *arguments: object) -> R:
        """Run a function that reads all of the turns. A huge history must not hold up others."""
        if self.inputs.backlog:
            return await in_bulk_thread(function, *arguments)
        return await in_thread(function, *arguments)

    async def forecast(self) -> Forecast:
        """Return what is left to pay for. This calls no model, but reads all of the turns."""
        return await self._in_thread(self._forecast)

    def _forecast(self) -> Forecast:
        step = self._usable_steps().filter(characters_read=None).first()
        unread = _sendable_turns(self.config).filter(id__range=(self.turn_ids[0], self.through_id))
        previous = self.inputs.summary.text if self.inputs.summary else ""
        if step:
            unread = unread.filter(id__gt=step.through_id)
            previous = step.text
        budget = self.config.limits.budget
        tokens = sum(size for _turn_id, size in backlog.sizes_of(unread, budget))
        usage = self._new_writer(previous).forecast(tokens)
        longest = min(plan.summary_limit(self.budget), tokens + token_count.estimate(previous))
        return Forecast(
            replace(usage, cost=estimate_cost(usage, self.spec)),
            tokens_after=min(self.tokens_after("…") + longest, size_of(self.inputs)),
            is_long=tokens > backlog.most_tokens_unasked(budget),
        )

    async def write(
        self,
        asking: Asking,
        on_progress: Callable[[float], None],
        on_usage: Callable[[Usage], Awaitable[None]],
    ) -> Summary | None:
        """Return the summary, unsaved, or None if it would not make the request smaller.

        The summary so far is stored after each piece but the last. `on_progress` gets the share of
        the turns that has been read. Raises ModelFailure, or `summaries.Changed`.
        """
        conversation = self.config.conversation
        reader, writer = await in_thread(self._resume)
        share = reader.share_passed
        while reader.has_more or writer.has_unread:
            on_progress(share)
            await in_thread(self._top_up, reader, writer)
            await in_thread(summaries.require_unchanged, conversation)
            read_before = writer.characters_read
            try:
                await writer.read_piece(asking)
            finally:
                await asyncio.shield(on_usage(writer.take_usage()))
            if writer.characters_read > read_before and (reader.has_more or writer.has_unread):
                place = reader.advance_to(writer.characters_read)
                share = place.share
                step = self._step(writer, place.through_id)
                step.characters_read = place.characters_read
                step.digest = place.digest
                await in_thread(steps.save, conversation, step)
        if await in_page_thread(self.gains_with, writer.summary):
            return await self._in_thread(self._as_summary, writer)
        step = self._step(writer, self.through_id)
        step.gained_nothing = True
        await in_thread(steps.save, conversation, step)
        return None

    def _top_up(self, reader: TurnReader, writer: SummaryWriter) -> None:
        """Give the writer enough text for its next piece."""
        texts = reader.next_texts(writer.characters_wanted)
        # Any one turn may fill a request, so the turn with the costliest scripts sets the rate.
        rates = [self.spec.known.rates.rate_for(token_rates.mix_of(text)) for text in texts]
        writer.add(texts, rate=max(rates, default=1))

    def _step(self, writer: SummaryWriter, through_id: int) -> SummaryStep:
        return SummaryStep(
            conversation=self.config.conversation,
            based_on_id=self._based_on,
            through_id=through_id,
            text=writer.summary,
            model=self.spec.key,
            shortened=writer.shortened,
        )

    def _as_summary(self, writer: SummaryWriter) -> Summary:
        inputs = self.inputs
        after = self._inputs_with(writer.summary)
        replies = Message.objects.filter(turn_id=self.through_id, kind=Kind.TEXT, position__gt=0)
        last_reply = "\n".join(replies.order_by("position").values_list("content", flat=True))
        verdict = quality.judge(writer.summary, self._questions(), last_reply, writer.last_piece)
        compacted_earlier = inputs.summary.tokens_compacted if inputs.summary else 0
        return Summary(
            conversation=self.config.conversation,
            through_id=self.through_id,
            text=writer.summary,
            model=self.spec.key,
            tokens_before=size_of(inputs),
            tokens_after=size_of(after),
            tokens_folded=compacted_earlier + _tokens_in_turns(inputs) - _tokens_in_turns(after),
            longest_whole_file=self.config.limits.budget,
            shortened=writer.shortened,
            weakness=verdict.weakness,
            details_kept=verdict.details_kept,
            details_total=verdict.details_total,
        )


def _sendable_turns(config: RequestConfig) -> QuerySet[Turn]:
    return config.conversation.turns.on_current_branch().finished().filter(excluded=False)


def _tokens_in_backlog(inputs: ContextInputs) -> int:
    return inputs.backlog.tokens if inputs.backlog else 0


def _tokens_in_turns(inputs: ContextInputs) -> int:
    return sum(turn.estimate for turn in inputs.ready_turns) + _tokens_in_backlog(inputs)
