"""Puts one question to the model, records what it cost, and gives way to replies."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from django.utils.translation import gettext as _

from conversations import prompts
from conversations.compaction import cuts
from conversations.exceptions import Busy, NotFound
from conversations.learning import answer
from conversations.learning.answer import Fact, Unreadable
from conversations.learning.question import Question
from conversations.learning.reader_model import Reading
from conversations.models import Expense, Turn
from conversations.providers import oneshot
from conversations.providers.failures import Cause, ModelFailure
from conversations.providers.spec import ModelSpec
from conversations.providers.usage import Usage, estimate_cost
from conversations.runtime import tasks
from conversations.runtime.threads import in_thread
from conversations.token_count import estimate

_SECONDS_BETWEEN_LOOKS = 0.1
_OUTPUT_TOKENS = 1_000
# Asking the same again would end in the same way.
_LASTING_CAUSES = (Cause.EMPTY, Cause.BLOCKED, Cause.FILTERED, Cause.OVERFLOW)


class GaveWay(Busy):
    """A reply needs the local model, so learning will try again afterwards."""


async def require_model_free(spec: ModelSpec) -> None:
    """Raise GaveWay if this is a local model, and any user's reply is running on its server."""
    prefix = spec.key.partition(":")[0]
    replies = Turn.objects.running().filter(model__startswith=f"{prefix}:")
    if spec.is_local and await in_thread(replies.exists):
        raise GaveWay(_("The model is busy with a reply."))


async def ask(
    reading: Reading, question: Question, *, gives_way: bool, on_usage: Callable[[Usage], None]
) -> list[Fact]:
    """Return the facts that the model finds. Raises Unreadable, ModelFailure or GaveWay.

    A local server may answer one request at a time. So with `gives_way`, the request is dropped as
    soon as a reply needs that server.
    """
    spec = reading.spec
    text = question.as_text(reading.zone)
    attempts: list[Usage] = []
    asking = asyncio.create_task(
        oneshot.ask(
            spec,
            text,
            instructions=prompts.LEARNING,
            output_tokens=_OUTPUT_TOKENS,
            max_characters=answer.MAX_CHARACTERS,
            on_usage=attempts.append,
        )
    )
    tasks.end_with_conversation(asking, reading.conversation.id)
    try:
        while gives_way and spec.is_local and not asking.done():
            await require_model_free(spec)
            await asyncio.wait([asking], timeout=_SECONDS_BETWEEN_LOOKS)
        await asyncio.wait([asking])
        if asking.cancelled():
            raise NotFound(_("There is no such conversation."))
        reply = asking.result()
        if reply.cut_off and not reply.usage.output_tokens:
            # A server that is hung up on never reports its count, but may still charge for it.
            guess = Usage(estimate(prompts.LEARNING + text), output_tokens=estimate(reply.text))
            attempts = [replace(guess, cost=estimate_cost(guess, spec))]
    except ModelFailure as error:
        if error.failure.cause in _LASTING_CAUSES:
            raise Unreadable(error.failure.cause) from error
        raise
    finally:
        asking.cancel()
        await asyncio.gather(asking, return_exceptions=True)
        usage = sum(attempts, Usage())
        on_usage(usage)
        await _record(reading, usage)
    if reply.cut_off or cuts.was_cut(spec, text, attempts[-1].input_tokens):
        raise Unreadable("cut")
    return answer.facts_in(reply.text)


async def _record(reading: Reading, usage: Usage) -> None:
    if usage.input_tokens or usage.output_tokens:
        purpose = Expense.Purpose.LEARNING
        conversation_id = reading.conversation.id
        await in_thread(
            Expense.record, conversation_id, purpose, reading.spec.key, usage.as_columns()
        )
