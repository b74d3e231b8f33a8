"""One question to a model and its answer, with no history."""

import asyncio
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from django.conf import settings
from pydantic_ai import Agent
from pydantic_ai.toolsets import AbstractToolset

from conversations.providers import clients
from conversations.providers.builtin.model import Caller
from conversations.providers.catalog import ModelSpec
from conversations.providers.failures import Cause, ModelFailure, explain
from conversations.providers.usage import Usage, require_whole
from memory.text import clean_text

logger = logging.getLogger(__name__)

_REASONING = re.compile(
    r"<(think|thinking|reasoning)>.*?(</\1>|\Z)|\A.*</(think|thinking|reasoning)>",
    re.DOTALL | re.IGNORECASE,
)

_agent: Agent[Caller, str] = Agent(name="errand", deps_type=Caller, retries=0)


@dataclass(frozen=True)
class Answer:
    text: str
    usage: Usage
    cut_off: bool


async def ask(
    spec: ModelSpec,
    question: str,
    *,
    instructions: str | None = None,
    output_tokens: int,
    urgent: bool = False,
    toolsets: Sequence[AbstractToolset[Caller]] = (),
    on_progress: Callable[[str], None] = lambda text: None,
    on_usage: Callable[[Usage], None] = lambda usage: None,
) -> Answer:
    """Raises ModelFailure. `output_tokens` binds the built-in model, which cannot be told."""
    options = clients.request_settings(spec)
    # Elsewhere thinking counts against the limit, and could use all of it.
    if spec.is_builtin:
        options["max_tokens"] = output_tokens
    patience = settings.CHATSITE_MODEL_TIMEOUT
    loop = asyncio.get_running_loop()

    def report(text: str) -> None:
        silence.reschedule(loop.time() + patience)
        on_progress(text)

    try:
        async with (
            asyncio.timeout(patience) as silence,
            _agent.run_stream_events(
                question,
                model=await clients.model_for(spec),
                instructions=instructions,
                model_settings=options,
                toolsets=toolsets,
                deps=Caller(report_progress=report, urgent=urgent),
            ) as events,
        ):
            try:
                async for _event in events:
                    silence.reschedule(loop.time() + patience)
            finally:
                on_usage(Usage.of(events.usage))
        assert events.result is not None
        response = events.result.response
        require_whole(response)
    except Exception as error:
        failure = explain(error, spec.endpoint)
        if failure.cause == Cause.INTERNAL:
            logger.exception("A request to %s failed", spec.key)
        raise ModelFailure(failure) from error
    cut_off = response.finish_reason == "length"
    return Answer(clean_text(events.result.output), Usage.of(events.usage), cut_off)


def without_reasoning(text: str) -> str:
    """Some local models put their thinking in the text, between tags."""
    return _REASONING.sub("", text)
