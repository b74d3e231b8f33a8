"""Installs and loads the model, and stores its progress and failures for the pages to show."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from datetime import timedelta

from django.conf import settings
from django.utils import timezone
from filelock import AsyncFileLock

from conversations.models import SearchByMeaning
from conversations.providers.encoder import client, files, installer
from conversations.providers.encoder.processes import EncoderError, Problem
from conversations.runtime.threads import in_thread

logger = logging.getLogger(__name__)

_PAUSE_AFTER_FAILED_DOWNLOAD = timedelta(minutes=10)
_STARTED_AT = timezone.now()

# The last worker that was seen to answer.
_checked_worker: client.Worker | None = None


async def install(*, is_wanted: Callable[[], Awaitable[bool]], only_if_due: bool) -> None:
    """Download and convert the model, or stop once it is no longer wanted. Raises EncoderError.

    With `only_if_due`, do nothing if an earlier try has failed and it is too soon for another.
    """
    # With this lock, the site's other workers wait, and then see how this try ended.
    lock = AsyncFileLock(settings.DATA_DIR / "embedding-model.lock", thread_local=False)
    async with await lock.acquire(poll_interval=0.5):
        if files.is_installed() or not await is_wanted():
            return
        if only_if_due and not _is_due(await in_thread(SearchByMeaning.load)):
            return
        logger.info("Downloading and preparing the model for search by meaning")
        try:
            await _follow_installer(is_wanted)
        except EncoderError as error:
            await _record(error)
            raise


def _is_due(stored: SearchByMeaning) -> bool:
    """Whether to try installing again unasked.

    A network may come back. Any other failure is costly to repeat, so it waits for an
    administrator's Retry, or for the server's next start.
    """
    if stored.failed_at is None or stored.failed_at < _STARTED_AT:
        return True
    has_waited = timezone.now() - stored.failed_at > _PAUSE_AFTER_FAILED_DOWNLOAD
    return stored.problem == Problem.DOWNLOAD and has_waited


async def _follow_installer(is_wanted: Callable[[], Awaitable[bool]]) -> None:
    stored_bytes = None
    async with aclosing(installer.install()) as progress:
        async for downloaded_bytes in progress:
            if not await is_wanted():
                return
            if downloaded_bytes != stored_bytes:
                stored_bytes = downloaded_bytes
                await in_thread(SearchByMeaning.store, downloaded_bytes=downloaded_bytes)
                # An earlier failure stays on the page until the weights begin to arrive.
                if downloaded_bytes > files.TOKENIZER.size:
                    await in_thread(SearchByMeaning.clear_failure)
    logger.info("The model for search by meaning is ready")


async def load() -> None:
    """Return when this process's worker has loaded the model. Raises EncoderError."""
    global _checked_worker
    worker = client.worker()
    if worker is _checked_worker:
        return
    try:
        await worker.embed([], [], "query", None)
    except EncoderError as error:
        await _record(error)
        raise
    await in_thread(SearchByMeaning.clear_failure)
    _checked_worker = worker


async def _record(error: EncoderError) -> None:
    await in_thread(SearchByMeaning.record_failure, files.KEY, error.problem, error.detail)
