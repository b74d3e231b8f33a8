"""How much a model may write, and its server may send, before Chatsite hangs up.

Providers' own limits cannot be relied on. A local model that repeats itself may never stop.
"""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar

import httpx2
from django.utils.translation import gettext as _

from conversations.providers.failures import Cause, Failure, ModelFailure

# A turn's text, thinking and tool calls together. This is several times any model's own limit.
MAX_TURN_CHARACTERS = 3_000_000
# The text and thinking of a one-shot request, such as one for a summary.
MAX_ONE_SHOT_CHARACTERS = 300_000
# An SDK holds each event of a stream in memory whole, and any other response too.
MAX_BYTES_AT_ONCE = 16 * 2**20
# A stream wraps each few characters in a few hundred bytes.
MAX_STREAM_BYTES = 256 * 2**20

_closers: ContextVar[AsyncExitStack | None] = ContextVar("closers", default=None)


def turn_too_long() -> ModelFailure:
    text = _(
        "The reply was stopped at %(limit)s characters, which is the most for one turn. "
        "What arrived is kept."
    )
    return ModelFailure(Failure(Cause.TOO_LONG, text % {"limit": f"{MAX_TURN_CHARACTERS:,}"}))


def _too_many_bytes(limit: int) -> ModelFailure:
    text = _("The model's server sent over %(size)d MB in one answer, so Chatsite hung up.")
    return ModelFailure(Failure(Cause.TOO_LONG, text % {"size": limit >> 20}))


async def bounded(chunks: AsyncIterable[bytes], *, is_stream: bool) -> AsyncGenerator[bytes]:
    """Pass a response's body on, and raise ModelFailure once it is too large."""
    total = 0
    # The bytes of the event that is under way, or of the whole body if it is not a stream.
    held = 0
    async for data in chunks:
        total += len(data)
        held += len(data)
        if held > MAX_BYTES_AT_ONCE:
            raise _too_many_bytes(MAX_BYTES_AT_ONCE)
        if total > MAX_STREAM_BYTES:
            raise _too_many_bytes(MAX_STREAM_BYTES)
        if is_stream and (b"\n\n" in data or b"\n\r\n" in data):
            held = 0
        yield data


class _BoundedBody(httpx2.AsyncByteStream):
    def __init__(self, body: httpx2.AsyncByteStream, *, is_stream: bool) -> None:
        self._body = body
        self._is_stream = is_stream

    def __aiter__(self) -> AsyncIterator[bytes]:
        return bounded(self._body, is_stream=self._is_stream)

    async def aclose(self) -> None:
        await self._body.aclose()


async def bound_response(response: httpx2.Response) -> None:
    """A response hook for httpx's own transport. `FastTransport` calls `bounded` itself."""
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    is_stream = response.headers.get("content-type", "").startswith("text/event-stream")
    response.stream = _BoundedBody(response.stream, is_stream=is_stream)


@asynccontextmanager
async def hanging_up_afterwards() -> AsyncIterator[None]:
    """Close every provider's response that was opened during the block.

    Gemini's SDK leaves a stream that is not read to its end open, and the model would go on.
    """
    async with AsyncExitStack() as closers:
        token = _closers.set(closers)
        try:
            yield
        finally:
            _closers.reset(token)


async def close_afterwards(response: httpx2.Response) -> None:
    """The response hook that `hanging_up_afterwards` relies on."""
    if closers := _closers.get():
        closers.push_async_callback(response.aclose)
