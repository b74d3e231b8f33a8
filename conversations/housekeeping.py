"""Removes what deleting leaves behind: unused files, and old text in the index and the log."""

import asyncio
import logging
import time
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.db import Error as DatabaseError
from django.utils import timezone

from conversations import attachments
from conversations.database import first_line, in_bulk_thread
from conversations.jobs import runner
from conversations.models import Job
from conversations.search import backends

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_SWEEPS = 3_600
# It rests this many times as long as it worked, since a large index is slow to rewrite.
_REST = 20

_deleted = asyncio.Event()


def _scrub_mark() -> Path:
    """It is there while a scrub is owed, so that neither an error nor a restart loses one."""
    return settings.DATA_DIR / "scrub-owed"


async def after_deleting(owner_id: int) -> None:
    await in_bulk_thread(attachments.remove_unused, owner_id)
    await asyncio.to_thread(_scrub_mark().touch)
    _deleted.set()


def _clean_up() -> None:
    abandoned = timezone.now() - attachments.UNSENT_KEPT_FOR
    runner.cancel(Job.objects.filter(state=Job.State.UPLOADING, created_at__lt=abandoned))
    attachments.sweep()
    if (mark := _scrub_mark()).exists():
        owed_since = mark.stat().st_mtime_ns
        backends.scrub()
        # Another worker may have removed it meanwhile.
        with suppress(FileNotFoundError):
            if mark.stat().st_mtime_ns == owed_since:
                mark.unlink()


async def work_forever() -> None:
    while True:
        started = time.monotonic()
        _deleted.clear()
        try:
            await in_bulk_thread(_clean_up)
        except (DatabaseError, OSError) as error:
            logger.error("Could not clean up: %s", first_line(error))
        await asyncio.sleep((time.monotonic() - started) * _REST)
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_BETWEEN_SWEEPS):
                await _deleted.wait()
