"""Keeps each user to one step of learning at a time, across workers and commands.

Two steps side by side would each miss the other's notes, and both be paid for. A lease runs out by
itself if its process dies.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from conversations.models import LearningStatus
from conversations.runtime import tasks
from conversations.runtime.threads import in_thread

LENGTH = timedelta(seconds=10)
_SECONDS_BETWEEN_CLAIMS = 0.2


class _Lease:
    def __init__(self, owner_id: int) -> None:
        self._owner_id = owner_id
        # The end that this holder last stored. Another value there means that it was taken over.
        self._until: datetime | None = None

    def claim(self) -> bool:
        LearningStatus.objects.get_or_create(owner_id=self._owner_id)
        is_free = Q(claimed_until=None) | Q(claimed_until__lt=timezone.now())
        free = LearningStatus.objects.filter(is_free, owner_id=self._owner_id)
        # Reading first spares a waiting claim the database's write lock.
        return free.exists() and self._extend(free)

    def renew(self) -> None:
        self._extend(self._row_if_held())

    def release(self) -> None:
        self._row_if_held().update(claimed_until=None)

    def _row_if_held(self) -> QuerySet[LearningStatus]:
        return LearningStatus.objects.filter(owner_id=self._owner_id, claimed_until=self._until)

    def _extend(self, row: QuerySet[LearningStatus]) -> bool:
        until = timezone.now() + LENGTH
        if not row.update(claimed_until=until):
            return False
        self._until = until
        return True


async def _keep(lease: _Lease) -> None:
    while True:
        await asyncio.sleep(LENGTH.total_seconds() / 4)
        with tasks.logging_failure("Renewing learning's lease"):
            await in_thread(lease.renew)


@asynccontextmanager
async def held_for(owner_id: int) -> AsyncIterator[None]:
    """Wait for the user's lease, and hold it during the block."""
    lease = _Lease(owner_id)
    while not await in_thread(lease.claim):  # noqa: ASYNC110 - another process may hold it
        await asyncio.sleep(_SECONDS_BETWEEN_CLAIMS)
    renewing = tasks.spawn(_keep(lease), "Renewing learning's lease")
    try:
        yield
    finally:
        renewing.cancel()
        await asyncio.shield(in_thread(lease.release))
