"""Carries messages between the processes of one site, over the Redis channel layer.

Every process hears every message. They are sent in numbered batches, so a listener knows when it
has missed some.

This is hand-written because Channels' groups alone lose messages silently, and would send even a
process's own events through Redis. Here, watchers in the same process are served directly by
`pubsub`, and a site with one process needs no Redis.
"""

import asyncio
import logging
import uuid
from collections.abc import Callable
from typing import Any

from channels.layers import get_channel_layer
from django.conf import settings

from conversations.runtime import tasks

logger = logging.getLogger(__name__)

# The first item names the kind of message. `lifespan._on_relayed` acts on each kind.
Message = list[str]

_GROUP = "processes"
_SECONDS_TO_SEND = 2
# If more messages than this are waiting for Redis, the oldest are dropped.
_MAX_WAITING = 10_000
_SECONDS_BETWEEN_PULSES = 1

_process_id = uuid.uuid4().hex
_outbox: list[Message] = []
_batch_number = 0
_sending: asyncio.Task[None] | None = None
# This is set whenever a batch that this process sent comes back from Redis.
_echo = asyncio.Event()
_is_failing = False


def is_enabled() -> bool:
    """Return whether the site has Redis. Without it there is one process, and nothing to relay."""
    return bool(settings.REDIS_URL)


async def is_up() -> bool:
    """Return whether a message that is sent now comes back from Redis in time."""
    _echo.clear()
    send("pulse")
    try:
        await asyncio.wait_for(_echo.wait(), _SECONDS_TO_SEND)
    except TimeoutError:
        return False
    return True


def send(*message: str) -> None:
    """Queue a message for the other processes, without waiting. It is lost if Redis is down."""
    global _sending
    _outbox.append(list(message))
    if _sending is None or _sending.done():
        _sending = tasks.spawn(_send_all(), "Relaying")


async def drain() -> None:
    """Wait until the queued messages have been sent, or have failed."""
    if _sending and not _sending.done():
        await asyncio.wait([_sending])


async def _send_all() -> None:
    global _batch_number, _is_failing
    layer: Any = get_channel_layer()
    while _outbox:
        _batch_number += 1
        if len(_outbox) > _MAX_WAITING:
            # Skip a number, so that listeners see a gap for the dropped messages.
            _batch_number += 1
        batch = {"from": _process_id, "number": _batch_number, "messages": _outbox[-_MAX_WAITING:]}
        _outbox.clear()
        try:
            async with asyncio.timeout(_SECONDS_TO_SEND):
                await layer.group_send(_GROUP, batch)
        except _redis_errors() as error:
            _log_outage(error)
        else:
            _is_failing = False


def _log_outage(error: Exception) -> None:
    """Log that Redis is down, once for each outage."""
    global _is_failing
    if not _is_failing:
        logger.error("Redis does not answer at REDIS_URL, so other workers are not told: %r", error)
    _is_failing = True


def _redis_errors() -> tuple[type[Exception], ...]:
    """Return the errors of an outage. A site without Redis is spared the import."""
    from redis.exceptions import RedisError

    return RedisError, OSError


async def pulse_forever() -> None:
    """Send a message every second, so that listeners notice a gap even when the site is quiet."""

    async def pulse() -> None:
        send("pulse")

    await tasks.repeat(pulse, "Checking Redis", pause=_SECONDS_BETWEEN_PULSES)


async def listen_forever(on_message: Callable[[Message], None], on_gap: Callable[[], None]) -> None:
    """Pass other processes' messages to `on_message`, and call `on_gap` when some were lost."""
    layer: Any = get_channel_layer()
    channel = await _join(layer)
    last_heard: dict[str, int] = {}

    async def take_batch() -> None:
        batch = await layer.receive(channel)
        sender = batch["from"]
        number = batch["number"]
        if number != last_heard.get(sender, 0) + 1:
            on_gap()
        last_heard[sender] = number
        if sender == _process_id:
            _echo.set()
            return
        for message in batch["messages"]:
            with tasks.logging_failure(f"Handling a relayed {message[0]}"):
                on_message(message)

    await tasks.repeat(take_batch, "Listening to other workers", pause=0)


async def _join(layer: Any) -> str:
    """Subscribe to the processes' group and return the channel, retrying until Redis is up."""
    while True:
        try:
            channel: str = await layer.new_channel()
            await layer.group_add(_GROUP, channel)
            return channel
        except _redis_errors() as error:
            _log_outage(error)
            await asyncio.sleep(_SECONDS_BETWEEN_PULSES)
