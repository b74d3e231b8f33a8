"""Puts the history in front of each request of a turn, and keeps every request in the budget."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from django.utils.translation import gettext as _
from pydantic_ai import RetryModelRequest, RunContext
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import ModelRequestContext, ModelRequestParameters

from conversations import events, shortfall_text, token_count
from conversations.context import builder, counting, file_loader, loader, meaning, recorded
from conversations.context.builder import Request
from conversations.context.config import RequestConfig
from conversations.context.inputs import ContextInputs
from conversations.providers import quota
from conversations.providers.failures import Cause, Failure, ModelFailure, explain
from conversations.providers.limits import limits_of
from conversations.providers.spec import ModelSpec
from conversations.runtime.threads import in_page_thread, in_thread
from conversations.shortfalls import Reason, Shortfall, ShortfallKind
from conversations.token_count import Calibration
from conversations.tools import web_results
from conversations.tools.deps import ToolDeps
from conversations.turns import observing
from conversations.turns.compacting import TurnCompactor, with_calibration_of
from conversations.turns.draft import Draft
from conversations.turns.persistence import Outcome

MAX_OVERFLOW_RETRIES = 2
# After a provider rejects a request as too long, the retry is limited to this share of its size.
_SHARE_AFTER_OVERFLOW = 0.6


class ContextBudget(AbstractCapability[ToolDeps]):
    """A pydantic-ai hook that builds each request, compacting first if the history does not fit.

    The agent's own message list holds only the new turn. The history is added here, per request, so
    it is never stored in the turn's replay.
    """

    def __init__(
        self,
        config: RequestConfig,
        inputs: ContextInputs,
        draft: Draft,
        outcome: Outcome,
        deps: ToolDeps,
    ) -> None:
        self._config = config
        self._inputs = inputs
        self._draft = draft
        self._outcome = outcome
        self._deps = deps
        self._compactor = TurnCompactor(draft, deps.report_progress)
        self._question = draft.parts[0].content
        self._limit = self._full_limit()
        self._overflows = 0
        # A turn that goes on after an approval keeps a cut from before it.
        cuts = [
            shortfall
            for shortfall in outcome.shortfalls
            if shortfall.reason == Reason.CUT_BY_SERVER
        ]
        self._cut = cuts[0] if cuts else None
        self._last_request: Request | None = None
        # The provider's error, between an overflow and the retry that follows it.
        self._overflow_error: Exception | None = None
        # Set if the server refused tools in this run, which the agent goes on offering.
        self._tool_refusal: observing.ToolRefusal | None = None

    def require_room_for_message(self) -> None:
        """Raise ModelFailure if the pins or the message are too large for compaction to help."""
        inputs = self._inputs
        budget = inputs.limits.budget
        fixed_tokens = builder.minimum_tokens(inputs, "")
        if fixed_tokens >= budget and inputs.pins:
            text = _(
                "With the instructions, the pins take about %(needed)s tokens, and the context "
                "limit is %(budget)s. Unpin some, raise it or pick a larger model, then retry."
            ) % {"needed": f"{fixed_tokens:,}", "budget": f"{budget:,}"}
            raise ModelFailure(Failure(Cause.OVERFLOW, text))
        window = inputs.limits.window
        needed = builder.minimum_tokens(inputs, self._question)
        if not window or needed == inputs.limits.within_window(needed):
            return
        if needed > window:
            text = _(
                "This message needs about %(needed)s tokens with the instructions and pins, which "
                "is %(excess)s more than the model's window of %(window)s. Shorten it, or pick a "
                "model with a larger window and retry."
            ) % {"needed": f"{needed:,}", "excess": f"{needed - window:,}", "window": f"{window:,}"}
        else:
            text = _(
                "This message needs about %(needed)s tokens with the instructions and pins, which "
                "leaves no room for a reply in the model's window of %(window)s. Shorten it, or "
                "pick a model with a larger window and retry."
            ) % {"needed": f"{needed:,}", "window": f"{window:,}"}
        if inputs.limits.window_is_assumed:
            text += " " + _("That window is only assumed. Set the real one in the admin.")
        # Exclude this turn, or the next one would have to compact a message too large to send.
        self._outcome.excluded = True
        raise ModelFailure(Failure(Cause.OVERFLOW, text))

    async def prepare_model_request(
        self, ctx: RunContext[ToolDeps], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Replace the agent's messages with the full request, and record what went into it."""
        # The first message is the placeholder prompt. The rest are this turn's steps so far.
        steps = request_context.messages[1:]
        if steps:
            await self._require_tokens_left()
            self._apply_rates(steps)
        assembled = await self._assemble(steps, ctx.deps)
        if not self._config.variant_scope and self._compactor.is_needed(self._inputs, assembled):
            await self._compactor.compact(
                self._config, self._inputs, limit=self._limit, reserved=assembled.reserved
            )
            await self._reload_inputs()
            self._apply_rates(steps)
            assembled = await self._assemble(steps, ctx.deps)
        self._require_sendable(assembled)
        self._last_request = assembled
        self._overflow_error = None
        backlog = self._inputs.backlog
        ctx.deps.backlog_through = backlog.through_id if backlog else None
        ctx.deps.untrusted |= any(passage.untrusted for passage in assembled.recalled)
        ctx.deps.untrusted |= any(passage.untrusted for passage in assembled.elsewhere)
        self._outcome.manifest = recorded.manifest_of(
            self._inputs, assembled, self._config.conversation.id, len(self._draft.parts)
        )
        self._record_shortfalls(assembled)
        self._count_savings()
        messages = assembled.messages
        if self._inputs.has_native_files:
            owner_id = self._config.conversation.owner_id
            messages = await in_page_thread(file_loader.with_bytes, owner_id, messages)
        parameters = self._parameters(request_context.model_request_parameters)
        return replace(request_context, messages=messages, model_request_parameters=parameters)

    async def _require_tokens_left(self) -> None:
        used = self._outcome.usage + self._outcome.unreported
        await in_thread(
            quota.require_tokens_to_go_on,
            self._config.conversation.owner_id,
            used.input_tokens + used.output_tokens,
            self._limit,
        )

    def _parameters(self, offered: ModelRequestParameters) -> ModelRequestParameters:
        """Return the agent's parameters, without tools or talk of them if they were refused."""
        if self._tool_refusal is None:
            return offered
        instructions = [ai.InstructionPart(self._inputs.instructions)]
        return replace(offered, function_tools=[], native_tools=[], instruction_parts=instructions)

    def _record_shortfalls(self, assembled: Request) -> None:
        """Put this request's shortfalls in place of those of the turn's earlier requests."""
        if self._config.variant_scope:
            cause = _("A comparison never compacts.")
        else:
            cause = self._compactor.failure
        shortfalls = [
            replace(shortfall, cause=cause)
            if shortfall.reason in (Reason.DROPPED_TURNS, Reason.LONG_HISTORY)
            else shortfall
            for shortfall in assembled.shortfalls
        ]
        shortfalls += web_results.shortfalls_in(self._draft.parts)
        if self._cut:
            shortfalls.append(self._cut)
        self._outcome.shortfalls = tuple(shortfalls)
        # Programs that predate shortfalls learn of these kinds from the `notice` event.
        notice = " ".join(
            shortfall_text.describe(shortfall)
            for shortfall in shortfalls
            if shortfall.kind not in (ShortfallKind.FILE, ShortfallKind.TOOL_RESULT)
        )
        if notice != self._outcome.notice:
            self._outcome.notice = notice
            self._draft.emit(events.Notice(content=notice))

    def _count_savings(self) -> None:
        """Add up the tokens saved by the summary and by leaving out the tool history."""
        inputs = self._inputs
        if summary := inputs.summary:
            saved = summary.tokens_compacted - token_count.estimate(summary.text)
            self._outcome.saved_by_compaction += max(saved, 0)
        if not inputs.with_tool_history:
            self._outcome.saved_by_tool_filter += inputs.tool_history_estimate

    async def after_model_request(
        self,
        ctx: RunContext[ToolDeps],
        *,
        request_context: ModelRequestContext,
        response: ai.ModelResponse,
    ) -> ai.ModelResponse:
        """Learn from the provider's count of the request's tokens, which may give away a cut."""
        manifest = self._outcome.manifest
        request = self._last_request
        reported = response.usage.input_tokens
        searched = any(isinstance(part, ai.NativeToolCallPart) for part in response.parts)
        ctx.deps.untrusted |= searched
        ctx.deps.called_untrusted_tool |= searched
        # Only an answer to the request without tools proves that the tools were at fault.
        if self._tool_refusal:
            self._use_spec(observing.learn_from_refusal(self._config.spec, self._tool_refusal))
        # After a web search the count is no use: it includes pages that Chatsite never sent.
        if not (manifest and request and reported) or searched:
            return response
        calibration = Calibration(request.estimate, reported, self._inputs.calibration.script_rate)
        if calibration.is_inflated:
            return response
        cut = observing.find_cut(self._config.spec, self._inputs, request, reported)
        self._outcome.manifest = replace(
            manifest, reported=reported, cut_from=cut.sent if cut else None
        )
        if cut:
            calibration = replace(calibration, reported=cut.sent)
            self._cut = Shortfall(Reason.CUT_BY_SERVER, sent=reported, total=cut.sent)
            self._record_shortfalls(request)
            await self._adapt_to_cut(request, cut)
        else:
            self._use_spec(
                observing.learn_rates(self._config.spec, self._inputs, request, reported)
            )
        self._use_calibration(calibration)
        return response

    async def _adapt_to_cut(self, request: Request, cut: counting.Cut) -> None:
        """Learn from a cut, and hold the rest of the turn to any window that it shows."""
        self._use_spec(observing.learn_from_cut(self._config.spec, self._inputs, request, cut))
        if cut.window:
            budget = self._outcome.context_tokens or self._config.conversation.context_tokens
            limits = await limits_of(self._config.spec, budget)
            self._config = replace(self._config, limits=limits)
            await self._reload_inputs()

    def _use_spec(self, spec: ModelSpec) -> None:
        self._config = replace(self._config, spec=spec)

    async def on_model_request_error(
        self, ctx: RunContext[ToolDeps], *, request_context: ModelRequestContext, error: Exception
    ) -> ai.ModelResponse:
        """Retry with less if the request was too long, or without tools if they were refused."""
        manifest = self._outcome.manifest
        has_written = manifest is not None and len(self._draft.parts) > manifest.own_messages
        # Once part of the response has been shown, a retry would repeat it.
        if self._last_request is None or has_written:
            raise error
        spec = self._config.spec
        cause = explain(error, spec.endpoint).cause
        # A model has tools if it has just called one, or if an administrator has said so.
        may_lack_tools = spec.tools_allowed is None and len(self._draft.parts) == 1
        if cause == Cause.NO_TOOLS and spec.has_tools and may_lack_tools:
            offered_search = bool(request_context.model_request_parameters.native_tools)
            self._tool_refusal = observing.ToolRefusal(offered_search)
            self._use_spec(observing.without_tools(spec))
            await self._reload_inputs()
            self._use_calibration(Calibration(script_rate=self._inputs.calibration.script_rate))
        elif cause == Cause.OVERFLOW and self._overflows < MAX_OVERFLOW_RETRIES:
            self._lower_limit(self._last_request, error)
        else:
            raise error
        raise RetryModelRequest

    def _lower_limit(self, refused: Request, error: Exception) -> None:
        """Prepare a smaller retry, using the provider's count if its refusal gives one."""
        counted = counting.count_in_refusal(str(error)) or 0
        if counted > refused.tokens and Calibration(refused.estimate, counted).is_believable:
            self._use_spec(observing.learn_rates(self._config.spec, self._inputs, refused, counted))
            self._use_calibration(Calibration(script_rate=counted / refused.estimate))
            self._apply_rates()
            if len(self._draft.parts) == 1:
                self.require_room_for_message()
        self._overflows += 1
        tokens = self._inputs.calibration.count(refused.estimate)
        self._limit = min(int(tokens * _SHARE_AFTER_OVERFLOW), self._full_limit())
        self._overflow_error = error

    def _full_limit(self) -> int:
        """Return the most tokens that a request may take before any overflow."""
        return self._inputs.limits.within_window(builder.limit_for(self._inputs, self._question))

    def _use_calibration(self, calibration: Calibration) -> None:
        self._inputs = self._inputs.with_calibration(calibration)
        # A limit that was lowered after an overflow stays lowered.
        if self._overflows:
            self._limit = min(self._limit, self._full_limit())
        else:
            self._limit = self._full_limit()

    def _apply_rates(self, steps: Sequence[ai.ModelMessage] = ()) -> None:
        """Count the request's unmeasured text at the model's rates for its scripts."""
        rates = self._config.spec.known.rates
        calibration = counting.with_rates(self._inputs, rates, self._question, steps).calibration
        # A rate that this turn has had to raise is never lowered by a prediction.
        script_rate = max(calibration.script_rate, self._inputs.calibration.script_rate)
        self._use_calibration(replace(calibration, script_rate=script_rate))

    async def _assemble(self, steps: list[ai.ModelMessage], deps: ToolDeps) -> Request:
        inputs = self._inputs
        assemble = partial(
            builder.assemble, inputs, self._question, steps, self._limit, deps.pages_read
        )
        # Fitting files to the room takes long enough to hold up other users' replies.
        if inputs.has_files:
            return await in_page_thread(assemble)
        return assemble()

    def _require_sendable(self, assembled: Request) -> None:
        """Raise if the request is over its limit, or no smaller than one that just overflowed."""
        # After an overflow the limit is a guess, so any request that is smaller is worth trying.
        rejected = self._last_request
        if self._overflow_error and rejected and assembled.estimate >= rejected.estimate:
            raise self._overflow_error
        limit = self._full_limit()
        if assembled.tokens > limit:
            text = _(
                "This turn's own messages and tool calls need about %(needed)s tokens, and its "
                "limit is %(limit)s. Raise the context limit, or ask for less at once."
            ) % {"needed": f"{assembled.tokens:,}", "limit": f"{limit:,}"}
            raise ModelFailure(Failure(Cause.OVERFLOW, text))

    async def _reload_inputs(self) -> None:
        stored = await in_thread(loader.read_stored, self._config, self._question)
        # A first compaction may have given the turn something to recall from.
        with self._deps.waiting_for_meaning() as seconds:
            self._config = await meaning.with_meaning(self._config, stored, seconds=seconds)
        fresh = await in_thread(loader.load_inputs, self._config, self._question, stored=stored)
        self._inputs = with_calibration_of(self._inputs, fresh)
        self._use_calibration(self._inputs.calibration)
