"""Work that outlives the request or socket that started it."""

import asyncio
import contextvars
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

from django.utils import translation

from conversations.refusals import Explained

logger = logging.getLogger(__name__)

R = TypeVar("R")

_SECONDS_TO_TIDY_UP = 4

# The event loop itself keeps only weak references to tasks.
_tasks: set[asyncio.Task[Any]] = set()


def spawn(work: Coroutine[Any, Any, R], name: str) -> asyncio.Task[R]:
    # A request's context holds an executor that is shut down when the request ends.
    context = contextvars.Context()
    context.run(translation.activate, translation.get_language())
    task = asyncio.get_running_loop().create_task(work, name=name, context=context)
    _tasks.add(task)
    task.add_done_callback(_forget)
    return task


def _forget(task: asyncio.Task[Any]) -> None:
    _tasks.discard(task)
    if not task.cancelled() and (error := task.exception()) and not isinstance(error, Explained):
        logger.error("%s failed", task.get_name(), exc_info=error)


async def cancel_all() -> None:
    """Again if need be: a library that is just connecting may swallow a cancellation."""
    while _tasks:
        for task in _tasks:
            task.cancel()
        await asyncio.wait(_tasks, timeout=_SECONDS_TO_TIDY_UP)
