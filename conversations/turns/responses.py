"""Checks each of a turn's responses, retries a request that failed, and counts what they used."""

from collections.abc import Callable
from dataclasses import replace

from pydantic_ai import RetryModelRequest, RunContext
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.usage import RunUsage

from conversations.context import history
from conversations.providers import thinking_tags
from conversations.providers.bounds import MAX_TURN_CHARACTERS
from conversations.providers.endings import require_whole_reply
from conversations.providers.failures import BadEnding, StreamDropped, explain
from conversations.providers.retries import Retries
from conversations.providers.spec import ModelSpec
from conversations.providers.usage import Usage, estimate_cost
from conversations.token_count import estimate
from conversations.tools.deps import ToolDeps
from conversations.turns.persistence import Outcome


class ResponseChecks(AbstractCapability[ToolDeps]):
    """Hooks that stand between the model and the agent for one run."""

    def __init__(
        self, spec: ModelSpec, outcome: Outcome, report_progress: Callable[[str], None]
    ) -> None:
        self._spec = spec
        self._outcome = outcome
        self._report_progress = report_progress
        self._retries = Retries(report_progress)
        # The usage of the responses that have ended.
        self._counted = Usage()
        # What the model has written of the response that is under way.
        self._written: list[str] = []
        # How much more the model may write in this run. It is negative once it has gone over.
        self.characters_left = MAX_TURN_CHARACTERS
        self._may_lack_tag = thinking_tags.may_lack_opening_tag(spec)
        # Whether the response that is under way has had its thinking.
        self.has_thought = False

    @property
    def expects_closing_tag(self) -> bool:
        """Whether the text so far could be thinking whose opening tag was in the prompt."""
        return self._may_lack_tag and not self.has_thought

    def note_written(self, text: str) -> None:
        self._written.append(text)
        self.characters_left -= len(text)

    async def on_model_request_error(
        self, ctx: RunContext[ToolDeps], *, request_context: ModelRequestContext, error: Exception
    ) -> ai.ModelResponse:
        """Retry a failure that may pass, unless part of the response has been shown."""
        failure = explain(error, self._spec.endpoint)
        if not self._written and await self._retries.wait_to_retry(failure):
            raise RetryModelRequest
        raise error

    async def after_model_request(
        self,
        ctx: RunContext[ToolDeps],
        *,
        request_context: ModelRequestContext,
        response: ai.ModelResponse,
    ) -> ai.ModelResponse:
        """Retry or raise if the response is not whole. Otherwise return it, cleaned for storing."""
        self._count(Usage.of_response(response, self._spec))
        try:
            require_whole_reply(response)
        except (BadEnding, StreamDropped) as error:
            # A retry would repeat any text or search that the user has seen. Thinking may differ.
            was_shown = (response.text or "").strip() or response.native_tool_calls
            failure = explain(error, self._spec.endpoint)
            if not was_shown and await self._retries.wait_to_retry(failure):
                raise RetryModelRequest from error
            raise
        self._retries = Retries(self._report_progress)
        response = thinking_tags.without_unsendable_thinking(
            response, may_lack_tag=self._may_lack_tag
        )
        cleaned = history.clean_for_storage(response)
        assert isinstance(cleaned, ai.ModelResponse)
        return cleaned

    def count_unfinished(self, run: RunUsage) -> None:
        """Count a response that was stopped or lost: whatever the run used beyond the others."""
        counted = self._counted
        rest = Usage(
            max(run.input_tokens - counted.input_tokens, 0),
            max(run.cache_read_tokens - counted.cached_tokens, 0),
            max(run.output_tokens - counted.output_tokens, 0),
        )
        if rest.input_tokens or rest.output_tokens:
            rest = replace(rest, cost=estimate_cost(rest, self._spec))
        self._count(rest, is_final=False)

    def _count(self, usage: Usage, *, is_final: bool = True) -> None:
        """Add one response's usage to the outcome, with an estimate of what was not reported."""
        self._counted += usage
        self._outcome.usage += usage
        written = "".join(self._written)
        self._written.clear()
        self.has_thought = False
        manifest = self._outcome.manifest
        if not written or manifest is None or (is_final and usage.output_tokens):
            return
        missing = Usage(
            input_tokens=0 if usage.input_tokens else manifest.estimate,
            output_tokens=max(estimate(written) - usage.output_tokens, 0),
        )
        self._outcome.unreported += replace(missing, cost=estimate_cost(missing, self._spec))
