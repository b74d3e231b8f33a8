"""One-shot requests: a single question to a model and its answer, with no history."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from django.conf import settings
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    UserContent,
    UserPromptPart,
)

from conversations.providers import clients, model_settings, thinking_tags
from conversations.providers.bounds import MAX_ONE_SHOT_CHARACTERS, hanging_up_afterwards
from conversations.providers.builtin.model import CALLER, Caller
from conversations.providers.endings import require_whole_reply
from conversations.providers.failures import Cause, ModelFailure, NoAnswer, explain
from conversations.providers.retries import LONGEST_WAIT_SECONDS, Retries, without_sdk_retries
from conversations.providers.spec import ModelSpec
from conversations.providers.usage import Usage
from memory.text.cleaning import clean_text

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Answer:
    text: str
    usage: Usage
    # True if the model stopped because it reached its output limit.
    cut_off: bool


async def ask(
    spec: ModelSpec,
    question: str | Sequence[UserContent],
    *,
    instructions: str | None = None,
    output_tokens: int,
    urgent: bool = False,
    max_characters: int = MAX_ONE_SHOT_CHARACTERS,
    longest_wait: float = LONGEST_WAIT_SECONDS,
    on_progress: Callable[[str], None] = lambda text: None,
    on_usage: Callable[[Usage], None] = lambda usage: None,
) -> Answer:
    """Ask the model one question and return its answer. Raises ModelFailure.

    `output_tokens` and `urgent` apply only to the built-in model, which is too small to obey a
    length given in the prompt. An answer that runs past `max_characters`, or with its thinking past
    MAX_ONE_SHOT_CHARACTERS, is hung up on, and counts as cut off. A failure that may pass is
    retried, if the provider asks for no more than `longest_wait` seconds. `on_usage` is called for
    each attempt, even one that fails.
    """
    request = ModelRequest([UserPromptPart(question)], instructions=instructions)
    retries = Retries(on_progress, longest_wait)
    usage = Usage()

    def count(attempt: Usage) -> None:
        nonlocal usage
        usage += attempt
        on_usage(attempt)

    while True:
        try:
            response, ran_on = await _send(
                spec, request, output_tokens, urgent, max_characters, on_progress, count
            )
            if ran_on:
                text = (response.text or "")[:max_characters]
                return Answer(clean_text(text), usage, cut_off=True)
            require_whole_reply(response)
            text = thinking_tags.without_thinking(
                clean_text(response.text or ""),
                may_lack_tag=thinking_tags.may_lack_opening_tag(spec),
            )
            if not text.strip():
                raise NoAnswer
        except Exception as error:
            failure = explain(error, spec.endpoint)
            if failure.cause == Cause.INTERNAL:
                logger.exception("A request to %s failed", spec.key)
            if not await retries.wait_to_retry(failure):
                raise ModelFailure(failure) from error
        else:
            return Answer(text, usage, cut_off=response.finish_reason == "length")


async def _send(
    spec: ModelSpec,
    request: ModelRequest,
    output_tokens: int,
    urgent: bool,
    max_characters: int,
    on_progress: Callable[[str], None],
    on_usage: Callable[[Usage], None],
) -> tuple[ModelResponse, bool]:
    """Send the request once. Return the response, however it ended, and whether it ran on."""
    options = without_sdk_retries(model_settings.for_any_request(spec))
    # Other models get no limit, because their thinking counts against it and could use it all.
    if spec.is_builtin:
        options["max_tokens"] = output_tokens
    silence_seconds = settings.CHATSITE_MODEL_TIMEOUT
    loop = asyncio.get_running_loop()

    def report_progress(text: str) -> None:
        timeout.reschedule(loop.time() + silence_seconds)
        on_progress(text)

    if spec.is_builtin:
        cast(dict[str, Any], options)[CALLER] = Caller(
            report_progress=report_progress, urgent=urgent
        )
    text_length = total_length = 0
    ran_on = False
    # The model is called directly, because an agent would cost three times as much CPU.
    async with (
        asyncio.timeout(silence_seconds) as timeout,
        hanging_up_afterwards(),
        model_request_stream(
            await clients.model_for(spec),
            [request],
            model_settings=options,
        ) as stream,
    ):
        try:
            async for event in stream:
                timeout.reschedule(loop.time() + silence_seconds)
                text, other = _written_in(event)
                text_length += len(text)
                total_length += len(text) + len(other)
                ran_on = text_length > max_characters or total_length > MAX_ONE_SHOT_CHARACTERS
                if ran_on:
                    break
        finally:
            response = stream.get()
            on_usage(Usage.of_response(response, spec))
    return response, ran_on


def _written_in(event: object) -> tuple[str, str]:
    """Return the text of the answer that a stream's event adds, and whatever else it adds."""
    match event:
        case ai.PartStartEvent(part=ai.TextPart(content=text)):
            return text, ""
        case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)):
            return text, ""
        case ai.PartStartEvent(part=ai.ThinkingPart(content=thought)):
            return "", thought
        case ai.PartDeltaEvent(delta=ai.ThinkingPartDelta(content_delta=str(thought))):
            return "", thought
        case ai.PartDeltaEvent(delta=ai.ToolCallPartDelta(args_delta=str(arguments))):
            return "", arguments
    return "", ""
