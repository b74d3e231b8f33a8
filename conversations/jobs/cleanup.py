"""Removes what deleting leaves behind: unused files, and traces of the deleted text.

SQLite keeps deleted text in its search index and its write-ahead log until they are rewritten. That
rewrite is called a scrub.
"""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from conversations.files import uploads
from conversations.jobs import runner
from conversations.models import Job
from conversations.runtime import tasks
from conversations.runtime.threads import in_bulk_thread
from conversations.search import backends, signatures, vocabulary

_SECONDS_BETWEEN_SWEEPS = 3_600
# A scrub that a backup was in the way of is tried again this often.
_SECONDS_BETWEEN_RETRIES = 20
# After a clean-up, the loop rests this many times as long as it took. A large index is slow to
# rewrite, and a run of deletions must not keep the database busy.
_REST_FACTOR = 20

# Setting this wakes the loop before its next hourly sweep.
_something_deleted = asyncio.Event()


def _scrub_mark() -> Path:
    """Return the path of a file that exists while a scrub is owed.

    The mark is a file so that neither an error nor a restart can lose it.
    """
    return settings.DATA_DIR / "scrub-owed"


async def after_deleting(owner_id: int) -> None:
    """Remove the user's unused files now, and have the background loop scrub the index."""
    try:
        await in_bulk_thread(uploads.remove_unused, owner_id)
    finally:
        # The index is scrubbed even if a file could not be removed.
        await asyncio.to_thread(_scrub_mark().touch)
        _something_deleted.set()


def _clean_up() -> None:
    with tasks.logging_failure("Cancelling abandoned uploads"):
        abandoned = timezone.now() - uploads.UNSENT_KEPT_FOR
        runner.cancel(Job.objects.filter(state=Job.State.UPLOADING, created_at__lt=abandoned))
    with tasks.logging_failure("Removing old uploads"):
        uploads.sweep()
    # The mark is read first. A deletion after this may leave words that only the next clean-up
    # removes, and so is owed another scrub.
    marked_at = _when_marked()
    were_files_removed = False
    with tasks.logging_failure("Removing unused files"):
        were_files_removed = uploads.remove_unused()
    # The words go before the scrub, so that it erases their traces too.
    vocabulary.forget_unused()
    signatures.forget_deleted()
    if marked_at is None:
        # The log may hold text whose deletion sets no mark, such as a note's earlier wording.
        backends.empty_log()
    else:
        was_scrubbed = backends.scrub()
        if were_files_removed and was_scrubbed and _when_marked() == marked_at:
            _scrub_mark().unlink(missing_ok=True)


def _when_marked() -> int | None:
    """Return when a scrub was last asked for, or None if none is owed."""
    try:
        return _scrub_mark().stat().st_mtime_ns
    except FileNotFoundError:
        return None


async def _clean_up_and_wait() -> None:
    started = time.monotonic()
    _something_deleted.clear()
    await in_bulk_thread(_clean_up)
    await asyncio.sleep(tasks.scaled((time.monotonic() - started) * _REST_FACTOR))
    is_owed = await asyncio.to_thread(_when_marked) is not None
    seconds = tasks.scaled(_SECONDS_BETWEEN_RETRIES) if is_owed else _SECONDS_BETWEEN_SWEEPS
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await _something_deleted.wait()


async def work_forever() -> None:
    """Clean up at start-up, after each deletion, and otherwise once an hour."""
    await tasks.repeat(_clean_up_and_wait, "Cleaning up", pause=0, longest_pause=300)
