"""Runs the agent for one turn, writing what it does into the draft."""

import json
import logging
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from django.utils.translation import gettext as _
from pydantic import ValidationError
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    Tool,
    ToolDenied,
    ToolFailed,
    UsageLimits,
)
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import AbstractCapability, WebSearch
from pydantic_ai.toolsets import FunctionToolset

from conversations import i18n, prompts, tools
from conversations.context import history, loader, meaning
from conversations.context.config import RequestConfig
from conversations.context.inputs import ContextInputs
from conversations.exceptions import Invalid
from conversations.models import Status
from conversations.providers import abilities, bounds, clients, model_settings
from conversations.providers.limits import limits_of
from conversations.providers.retries import without_sdk_retries
from conversations.providers.spec import ModelSpec
from conversations.runtime.threads import in_thread
from conversations.tools import files
from conversations.tools.deps import Card, ToolDeps
from conversations.turns import citations
from conversations.turns.budget import ContextBudget
from conversations.turns.draft import Draft
from conversations.turns.persistence import Outcome
from conversations.turns.responses import ResponseChecks
from conversations.turns.start import StartedTurn
from conversations.values import DENIED_RESULT, Approval, Kind, open_calls
from memory.text.cleaning import clean_json

logger = logging.getLogger(__name__)

# These limits end a turn whose model keeps calling tools. They start again after an approval.
MAX_MODEL_REQUESTS = 20
MAX_TOOL_CALLS = 60


class _SurviveFailingTools(AbstractCapability[ToolDeps]):
    """A hook that keeps a failing tool from ending the turn."""

    async def on_tool_execute_error(
        self, ctx: RunContext[ToolDeps], *, call: ai.ToolCallPart, error: Exception, **rest: Any
    ) -> Any:
        """Turn a tool's exception into a failed result, so that the turn can go on."""
        # The log leaves out the error's own text, which may quote the conversation.
        stack = "".join(traceback.format_tb(error.__traceback__))
        logger.error(
            "Turn %s: the tool %s raised %s\n%s",
            ctx.deps.turn_id,
            call.tool_name,
            type(error).__name__,
            stack,
        )
        raise ToolFailed(f"The tool failed ({type(error).__name__}).") from error


_agent: Agent[ToolDeps, str | DeferredToolRequests] = Agent(
    name="chat",
    output_type=[str, DeferredToolRequests],
    deps_type=ToolDeps,
    retries={"tools": 3, "output": 1},
    capabilities=[_SurviveFailingTools()],
)


class AgentRun:
    """One run of the agent, which lasts until the turn ends or has to wait for approval.

    The run updates `outcome` as it goes, so the outcome is right even if the run fails or is
    cancelled.
    """

    def __init__(
        self,
        started: StartedTurn,
        draft: Draft,
        outcome: Outcome,
        on_activity: Callable[[], None],
        time_zone: str,
    ) -> None:
        self._started = started
        self._draft = draft
        self._outcome = outcome
        self._on_activity = on_activity
        assert started.question.id is not None, "A message is stored before its turn runs."
        self.deps = ToolDeps(
            conversation=started.conversation,
            turn_id=started.turn.id,
            message_id=started.question.id,
            report_progress=self._report_progress,
            time_zone=time_zone,
            variant_scope=started.variant_scope,
            parts=draft.parts,
        )
        self._started_at = time.monotonic()
        self._last_chunk_at: float | None = None
        self._writing_seconds = (outcome.writing_ms or 0) / 1000

    async def answer(self, spec: ModelSpec) -> None:
        """Have this model answer the user's message, and write its reply into the draft."""
        started = self._started
        spec = spec.in_conversation(started.conversation)
        spec = await abilities.up_to_date(spec, about_to_ask=True)
        model = await clients.model_for(spec)
        # Restart the clock, so that importing the provider's SDK is not counted against the model.
        self._started_at = time.monotonic()
        conversation = started.conversation
        # The connection may have been changed during a wait for approval.
        self._outcome.local = spec.is_local and self._outcome.local is not False
        limits = await limits_of(spec, started.turn.context_tokens or conversation.context_tokens)
        config = RequestConfig(
            conversation,
            started.catalog,
            spec,
            limits,
            started.question.attachments,
            started.variant_scope,
            is_first_turn=started.turn.parent_id is None,
            has_own_budget=started.turn.context_tokens is not None,
        )
        stored = await in_thread(
            loader.read_stored, config, started.question.content, preferences=started.preferences
        )
        zone = i18n.zone_for(stored.preferences, self.deps.time_zone)
        # The tools give their dates in the same zone as the request.
        self.deps.time_zone = str(zone)
        config = replace(config, now=started.turn.created_at.astimezone(zone))
        with self.deps.waiting_for_meaning() as seconds:
            config = await meaning.with_meaning(config, stored, seconds=seconds)
        inputs, offered = await in_thread(self.load_inputs, config, stored)
        self.deps.trusted_tools = {tool.name for tool in offered if tools.has_trusted_output(tool)}
        self.deps.longest_result = inputs.longest_result
        self.deps.untrusted = started.turn.outside or bool(stored.project_files)
        self.deps.local_only = started.catalog.local_only
        self.deps.with_local_notes = stored.preferences.allows_local_text(
            model_is_local=spec.is_local
        )
        if len(started.parts) > 1 and tools.can_read_files(offered):
            self.deps.pages_read = await in_thread(files.pages_among, self.deps, started.parts)
        budget = ContextBudget(config, inputs, self._draft, self._outcome, self.deps)
        budget.require_room_for_message()
        checks = ResponseChecks(spec, self._outcome, self._report_progress)
        capabilities: list[AbstractCapability[ToolDeps]] = [checks, budget]
        if tools.searches_web(conversation, spec):
            capabilities.append(WebSearch())

        run = _agent.run_stream_events(
            **self._run_arguments(),
            model=model,
            model_settings=without_sdk_retries(model_settings.for_reply(spec, conversation)),
            instructions=inputs.instructions,
            deps=self.deps,
            toolsets=[FunctionToolset(offered)],
            capabilities=capabilities,
            usage_limits=UsageLimits(
                request_limit=MAX_MODEL_REQUESTS, tool_calls_limit=MAX_TOOL_CALLS
            ),
        )
        async with bounds.hanging_up_afterwards(), run as events:
            try:
                async for event in events:
                    self._on_activity()
                    self._record(event, checks)
                    self._outcome.untrusted |= self.deps.untrusted
                    if checks.characters_left < 0:
                        self._outcome.cut_off = True
                        raise bounds.turn_too_long()
            finally:
                self._outcome.untrusted |= self.deps.untrusted
                checks.count_unfinished(events.usage)
                self._outcome.writing_ms = round(self._writing_seconds * 1000) or None
        assert events.result is not None
        self._outcome.cut_off = events.result.response.finish_reason == "length"
        output = events.result.output
        if isinstance(output, DeferredToolRequests):
            self._draft.hold_for_approval([call.tool_call_id for call in output.approvals])
            self._outcome.status = Status.WAITING
        else:
            self._draft.cite(citations.pages_from_tools(self._draft.parts))
        paused = isinstance(output, DeferredToolRequests)
        self._outcome.replay = history.replay_of(events.all_messages(), paused=paused)

    def load_inputs(
        self, config: RequestConfig, stored: loader.Stored
    ) -> tuple[ContextInputs, list[Tool[ToolDeps]]]:
        """Return the request's inputs and tools. Queries the database, so call it in a thread."""
        offered = loader.tools_for(config)
        inputs = loader.load_inputs(
            config, self._started.question.content, offered=offered, stored=stored
        )
        if config.variant_scope:
            # A comparison cannot stop to wait for the user.
            offered = tools.without_approvals(offered)
        return inputs, offered

    def _run_arguments(self) -> dict[str, Any]:
        """Return the arguments that start a new run, or resume one that waited for approval.

        The prompt is a placeholder. `ContextBudget` replaces it with the history and the real
        message, files included.
        """
        started = self._started
        prompt = started.question.content or prompts.NO_QUESTION
        if len(started.parts) == 1:
            return {"user_prompt": prompt}
        try:
            reply_so_far = ai.ModelMessagesTypeAdapter.validate_json(started.turn.replay)
        except ValidationError as error:
            raise Invalid(_("This turn cannot be taken up again. Retry it.")) from error
        answers: dict[str, Any] = {
            call.call_id: True if call.approval == Approval.ALLOWED else ToolDenied(DENIED_RESULT)
            for call in open_calls(started.parts)
            if call.approval
        }
        return {
            "message_history": [ai.ModelRequest([ai.UserPromptPart(prompt)]), *reply_so_far],
            "deferred_tool_results": DeferredToolResults(approvals=answers),
        }

    def _report_progress(self, text: str) -> None:
        self._on_activity()
        self._draft.report_progress(text)

    def _record(self, event: object, checks: ResponseChecks) -> None:
        """Apply one of pydantic-ai's stream events to the draft. Other events are ignored."""
        draft = self._draft
        match event:
            case ai.PartDeltaEvent(delta=ai.TextPartDelta() as delta):
                self._write(checks, Kind.TEXT, delta.content_delta, delta.citations_delta)
            case ai.PartStartEvent(part=ai.TextPart() as part):
                self._write(checks, Kind.TEXT, part.content, part.citations)
            case ai.PartDeltaEvent(delta=ai.ThinkingPartDelta(content_delta=str(text))):
                self._write(checks, Kind.THINKING, text)
            case ai.PartStartEvent(part=ai.ThinkingPart(content=text), previous_part_kind=before):
                self._write(checks, Kind.THINKING, f"\n\n{text}" if before == "thinking" else text)
            case ai.PartStartEvent(part=ai.ToolCallPart(tool_name=name, args=arguments)):
                checks.note_written(f"{name}{arguments or ''}")
            case ai.PartDeltaEvent(delta=ai.ToolCallPartDelta(args_delta=arguments)):
                checks.note_written(str(arguments or ""))
                self._count_writing_time()
            # A tool call is added at one of the next two events, when its arguments are complete.
            case ai.FunctionToolCallEvent(part=call):
                draft.add_call(call.tool_name, _arguments_as_json(call), call.tool_call_id)
                self._last_chunk_at = None
                # The turn becomes untrusted at the call, not at its result, so that a write to
                # memory in the same step also waits for the user.
                if call.tool_name not in self.deps.trusted_tools:
                    self.deps.untrusted = self.deps.called_untrusted_tool = True
            case ai.PartEndEvent(part=ai.NativeToolCallPart() as native):
                self.deps.untrusted = self.deps.called_untrusted_tool = True
                draft.add_call(
                    native.tool_name,
                    _arguments_as_json(native),
                    native.tool_call_id,
                    by_provider=True,
                )
            case ai.FunctionToolResultEvent(part=ai.ToolReturnPart() as result):
                card = result.metadata if isinstance(result.metadata, Card) else Card()
                draft.add_result(
                    result.tool_name,
                    result.model_response_str(wrap_if_error=False),
                    result.tool_call_id,
                    failed=result.outcome != "success",
                    sources=card.sources,
                    change_id=card.change_id,
                )
            case ai.PartStartEvent(part=ai.NativeToolReturnPart() as search_result):
                pages = citations.pages_found(search_result.content)
                draft.add_result(
                    search_result.tool_name,
                    citations.describe(pages, search_result.content),
                    search_result.tool_call_id,
                    failed=search_result.outcome != "success",
                    by_provider=True,
                    sources=pages,
                )

    def _write(
        self, checks: ResponseChecks, kind: Kind, text: str, cited: list[ai.Citation] | None = None
    ) -> None:
        if text:
            self._count_writing_time()
            self._draft.write(kind, text[: checks.characters_left])
            checks.note_written(text)
        if kind == Kind.THINKING:
            checks.has_thought = True
        elif (">" in text or "\n" in text) and checks.expects_closing_tag:
            checks.has_thought = self._draft.split_off_thinking()
        if kind == Kind.TEXT and self._outcome.first_text_ms is None and text.strip():
            self._outcome.first_text_ms = round((time.monotonic() - self._started_at) * 1000)
        if cited:
            self._draft.cite(citations.pages_cited(cited))

    def _count_writing_time(self) -> None:
        """Add the time since the last chunk. A tool call resets it, so tools are not counted."""
        now = time.monotonic()
        if self._last_chunk_at is not None:
            self._writing_seconds += now - self._last_chunk_at
        self._last_chunk_at = now


def _arguments_as_json(call: ai.BaseToolCallPart[Any]) -> str:
    return json.dumps(clean_json(call.args_as_dict()), ensure_ascii=False)
