"""Runs background tasks and loops: work that outlives the request or socket that started it."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from uuid import UUID

from django.conf import settings
from django.db import Error as DatabaseError
from django.utils import translation

from conversations.exceptions import UserFacingError
from conversations.runtime.threads import first_line, working_for

logger = logging.getLogger(__name__)

R = TypeVar("R")

# At shutdown, a cancelled task gets this long to end before it is cancelled again.
_SECONDS_TO_TIDY_UP = 4

# This keeps running tasks alive, since the event loop holds only weak references to them.
_tasks: set[asyncio.Task[Any]] = set()
# The tasks that end if a conversation is deleted, each with that conversation's id.
_conversation_ids: dict[asyncio.Task[Any], UUID] = {}


def scaled(seconds: float) -> float:
    """Return the length of a fixed wait, which the tests shorten with the TIME_SCALE setting.

    Do not use it for a time after which other work is presumed dead, such as a heartbeat's
    limit. A busy machine would miss the shorter one.
    """
    return seconds * settings.TIME_SCALE


def spawn(work: Coroutine[Any, Any, R], name: str) -> asyncio.Task[R]:
    """Start a background task in the caller's language, and for the caller's user.

    The task is cancelled at shutdown. If it raises anything but a UserFacingError, that is logged
    under `name`.
    """
    # The task gets an empty context, because a request's context holds an executor that is shut
    # down when the request ends.
    context = contextvars.Context()
    context.run(translation.activate, translation.get_language())
    context.run(working_for.set, working_for.get())
    task = asyncio.get_running_loop().create_task(work, name=name, context=context)
    _tasks.add(task)
    task.add_done_callback(_on_task_done)
    return task


def end_with_conversation(task: asyncio.Task[Any], conversation_id: UUID) -> None:
    """Cancel the task if the conversation is deleted, so that no model goes on writing for it."""
    _conversation_ids[task] = conversation_id
    task.add_done_callback(_conversation_ids.pop)


def cancel_those_of(conversation_id: UUID) -> None:
    for task, its_id in _conversation_ids.items():
        if its_id == conversation_id:
            task.cancel()


def _on_task_done(task: asyncio.Task[Any]) -> None:
    _tasks.discard(task)
    if task.cancelled():
        return
    error = task.exception()
    if error and not isinstance(error, UserFacingError):
        logger.error("%s failed", task.get_name(), exc_info=error)


def _log_failure(name: str, error: Exception) -> None:
    if isinstance(error, DatabaseError | OSError | UserFacingError):
        # Such errors are not bugs, and recur on every try, so they get no traceback.
        logger.error("%s failed: %s", name, first_line(error))
    else:
        logger.error("%s failed", name, exc_info=error)


@contextmanager
def logging_failure(name: str) -> Iterator[None]:
    """Log an exception and go on. Use it for one item of background work among many."""
    try:
        yield
    except Exception as error:
        _log_failure(name, error)


async def repeat(
    step: Callable[[], Awaitable[object]], name: str, *, pause: float, longest_pause: float = 1
) -> None:
    """Run `step` for ever, with `pause` seconds between runs. Every background loop uses this.

    A failure is logged and never ends the loop. After each failure in a row the pause doubles,
    up to `longest_pause`.
    """
    seconds = pause
    while True:
        try:
            await step()
        except Exception as error:
            _log_failure(name, error)
            doubled = max(seconds * 2, 1)
            seconds = max(min(doubled, longest_pause), pause)
        else:
            seconds = pause
        await asyncio.sleep(scaled(seconds))


async def cancel_all() -> None:
    """Cancel every background task, and wait until all have ended.

    Tasks are cancelled repeatedly, because a library that is connecting may swallow a cancellation.
    """
    while _tasks:
        for task in _tasks:
            task.cancel()
        await asyncio.wait(_tasks, timeout=_SECONDS_TO_TIDY_UP)
