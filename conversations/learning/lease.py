"""Keeps each user to one step of learning at a time, across workers and commands.

Two steps side by side would each miss the other's notes, and both be paid for. A lease runs out by
itself if its process dies.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from conversations.models import LearningStatus
from conversations.runtime import tasks
from conversations.runtime.threads import in_thread

LENGTH = timedelta(seconds=10)
_SECONDS_BETWEEN_CLAIMS = 0.2


def _claim(owner_id: int) -> bool:
    now = timezone.now()
    LearningStatus.objects.get_or_create(owner_id=owner_id)
    is_free = Q(claimed_until=None) | Q(claimed_until__lt=now)
    free = LearningStatus.objects.filter(is_free, owner_id=owner_id)
    # Reading first spares a waiting claim the database's write lock.
    return free.exists() and bool(free.update(claimed_until=now + LENGTH))


async def _keep(owner_id: int) -> None:
    held = LearningStatus.objects.filter(owner_id=owner_id).exclude(claimed_until=None)
    while True:
        await asyncio.sleep(LENGTH.total_seconds() / 4)
        with tasks.logging_failure("Renewing learning's lease"):
            await in_thread(held.update, claimed_until=timezone.now() + LENGTH)


@asynccontextmanager
async def held_for(owner_id: int) -> AsyncIterator[None]:
    """Wait for the user's lease, and hold it during the block."""
    while not await in_thread(_claim, owner_id):  # noqa: ASYNC110 - another process may hold it
        await asyncio.sleep(_SECONDS_BETWEEN_CLAIMS)
    renewing = tasks.spawn(_keep(owner_id), "Renewing learning's lease")
    try:
        yield
    finally:
        renewing.cancel()
        status = LearningStatus.objects.filter(owner_id=owner_id)
        await asyncio.shield(in_thread(status.update, claimed_until=None))
