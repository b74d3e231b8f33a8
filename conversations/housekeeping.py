"""Removes what deleting leaves behind: unused files, and old text in the index and the log."""

import asyncio
import logging
import time
from contextlib import suppress

from django.db import Error as DatabaseError

from conversations import attachments
from conversations.database import first_line, in_page_thread
from conversations.search import backends

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_SWEEPS = 3_600
# It rests this many times as long as it worked, since a large index is slow to rewrite.
_REST = 20

_deleted = asyncio.Event()


async def after_deleting(owner_id: int) -> None:
    await in_page_thread(attachments.remove_unused, owner_id)
    _deleted.set()


async def work_forever() -> None:
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(_deleted.wait(), _SECONDS_BETWEEN_SWEEPS)
        needs_scrubbing, started = _deleted.is_set(), time.monotonic()
        _deleted.clear()
        try:
            await in_page_thread(attachments.sweep)
            if needs_scrubbing:
                await in_page_thread(backends.scrub)
        except (DatabaseError, OSError) as error:
            logger.error("Could not clean up: %s", first_line(error))
        await asyncio.sleep((time.monotonic() - started) * _REST)
