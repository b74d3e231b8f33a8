"""Runs queued jobs inside the server. One cut short starts again, so each is repeatable."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from datetime import timedelta
from typing import Any

from django.db import Error as DatabaseError
from django.db.models import Q, QuerySet
from django.utils import timezone

from conversations.database import first_line, in_thread
from conversations.jobs import kinds
from conversations.models import Job

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 1
STALE_AFTER = timedelta(seconds=10)


_WORK: dict[str, Callable[[Job], Coroutine[Any, Any, None]]] = {
    Job.Kind.COMPACT: kinds.compact,
    Job.Kind.IMPORT: kinds.import_upload,
}


def _claim() -> Job | None:
    now = timezone.now()
    abandoned = Q(state=Job.State.RUNNING, heartbeat__lt=now - STALE_AFTER)
    waiting = Job.objects.filter(Q(state=Job.State.QUEUED) | abandoned)
    job = waiting.order_by("id").first()
    if job and waiting.filter(id=job.id).update(state=Job.State.RUNNING, heartbeat=now):
        job.state, job.heartbeat = Job.State.DONE, now
        return job
    return None


def _while_ours(job: Job) -> QuerySet[Job]:
    """Its heartbeat differs from the one that we wrote last once another worker has taken over."""
    return Job.objects.filter(id=job.id, heartbeat=job.heartbeat)


def _beat(job: Job) -> bool:
    """False once the job has been cancelled or taken over."""
    now, running = timezone.now(), _while_ours(job).filter(state=Job.State.RUNNING)
    if running.update(heartbeat=now, done=job.done, total=job.total):
        job.heartbeat = now
    return job.heartbeat == now


def _finish(job: Job) -> None:
    _while_ours(job).filter(state=Job.State.RUNNING).update(state=job.state)
    _while_ours(job).update(
        heartbeat=None, done=job.done, total=job.total, report=job.report, result=job.result
    )
    if not Job.objects.filter(id=job.id, state=Job.State.RUNNING).exists():
        kinds.upload_of(job).unlink(missing_ok=True)


def cancel(jobs: QuerySet[Job]) -> int:
    """Returns how many were unfinished. One that is running ends at its next heartbeat."""
    unfinished = list(jobs.filter(state__in=Job.UNFINISHED))
    for job in unfinished:
        Job.objects.filter(id=job.id, state__in=Job.UNFINISHED).update(state=Job.State.CANCELLED)
        if job.state != Job.State.RUNNING:
            kinds.upload_of(job).unlink(missing_ok=True)
    return len(unfinished)


async def _run(job: Job) -> None:
    work = asyncio.create_task(_WORK[job.kind](job))
    try:
        while not (await asyncio.wait([work], timeout=_SECONDS_BETWEEN_LOOKS))[0]:
            if not await in_thread(_beat, job):
                work.cancel()
    finally:
        work.cancel()
    if not work.cancelled() and (error := work.exception()):
        logger.error("Job %s failed", job.id, exc_info=error)
        job.state, job.report = Job.State.FAILED, f"{job.report}\n{error}".strip()
    await in_thread(_finish, job)


async def work_forever() -> None:
    while True:
        try:
            while job := await in_thread(_claim):
                await _run(job)
        except DatabaseError as error:
            logger.error("Could not look for jobs: %s", first_line(error))
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
