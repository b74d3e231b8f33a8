"""Runs queued jobs inside the server, a few at a time in each worker and one for each user.

The `Job` table is the queue. This is hand-written because a task queue such as Celery needs a
broker and a process of its own, and Chatsite has to run from one command with only SQLite.

A worker claims a job with a conditional UPDATE, and then writes a heartbeat every second. A job
that is cut short starts again from the beginning, so every handler must be safe to run twice.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone, translation
from django.utils.translation import gettext as _

from conversations.jobs import handlers
from conversations.models import Job
from conversations.runtime import tasks
from conversations.runtime.threads import in_thread

logger = logging.getLogger(__name__)

# This is how often an idle worker looks for a job, and how often a busy one writes a heartbeat.
_SECONDS_BETWEEN_POLLS = 1
# A running job with no heartbeat for this long is presumed to have lost its worker.
STALE_AFTER = timedelta(seconds=10)
MAX_INTERRUPTIONS = 3
# An import takes a process, and a few hundred megabytes.
_JOBS_AT_ONCE = 3

# The tasks of the jobs that this process is running.
_running: set[asyncio.Task[None]] = set()


_HANDLERS: dict[str, Callable[[Job], Coroutine[Any, Any, None]]] = {
    Job.Kind.COMPACT: handlers.compact,
    Job.Kind.IMPORT: handlers.import_upload,
}


def _claim() -> Job | None:
    """Requeue the jobs whose worker has died, then claim and return the next job that may run."""
    # This is called every second, and nearly always there is nothing to do.
    if not Job.objects.filter(state__in=[Job.State.QUEUED, Job.State.RUNNING]).exists():
        return None
    now = timezone.now()
    abandoned = Job.objects.filter(state=Job.State.RUNNING, heartbeat__lt=now - STALE_AFTER)
    for interrupted in abandoned:
        _requeue_or_fail(interrupted)
    queued = Job.objects.filter(state=Job.State.QUEUED)
    busy_owners = Job.objects.filter(state=Job.State.RUNNING).values("owner_id")
    job = queued.exclude(owner_id__in=busy_owners).order_by("id").first()
    if job and queued.filter(id=job.id).update(state=Job.State.RUNNING, heartbeat=now):
        job.state = Job.State.RUNNING
        job.heartbeat = now
        return job
    return None


def requeue_all_running() -> None:
    """Treat every running job as interrupted, when no worker can be running it."""
    for interrupted in Job.objects.filter(state=Job.State.RUNNING):
        _requeue_or_fail(interrupted)


def _requeue_or_fail(job: Job) -> None:
    """Queue a job again after its worker died, or fail it if that has happened too often.

    The job itself may be what kills its workers, for example by using up their memory.
    """
    running = _row_if_unchanged(job).filter(state=Job.State.RUNNING)
    count = job.interruptions + 1
    if count < MAX_INTERRUPTIONS:
        running.update(state=Job.State.QUEUED, heartbeat=None, interruptions=count)
        return
    with translation.override(job.arguments.get("language")):
        report = _(
            "The server stopped unexpectedly %(count)d times while running this, perhaps for lack "
            "of memory, so it was given up. What was finished is kept."
        ) % {"count": count}
    if running.update(state=Job.State.FAILED, heartbeat=None, interruptions=count, report=report):
        logger.error("Job %s was given up after %d interruptions", job.id, count)
        _remove_upload(job)


def _put_back(job: Job) -> None:
    """Queue a job again because the server is shutting down, which is not the job's fault."""
    running = _row_if_unchanged(job).filter(state=Job.State.RUNNING)
    running.update(state=Job.State.QUEUED, heartbeat=None)


def _remove_upload(job: Job) -> None:
    # If this fails, `uploads.sweep` removes the file later, with the other old scratch files.
    with tasks.logging_failure(f"Removing the upload of job {job.id}"):
        handlers.upload_path(job).unlink(missing_ok=True)


def _row_if_unchanged(job: Job) -> QuerySet[Job]:
    """Return a QuerySet of the job's row, which is empty if another worker has taken it over.

    The heartbeat serves as the token: only a takeover makes the row's differ from the instance's.
    """
    return Job.objects.filter(id=job.id, heartbeat=job.heartbeat)


def _write_heartbeat(job: Job) -> bool:
    """Store a heartbeat and the progress. Return False if the job was cancelled or taken over."""
    now = timezone.now()
    running = _row_if_unchanged(job).filter(state=Job.State.RUNNING)
    if not running.update(heartbeat=now, done=job.done, total=job.total):
        return False
    job.heartbeat = now
    return True


def _finish(job: Job) -> None:
    """Store how the job ended. A cancelled job keeps that state, but still gets its report."""
    _row_if_unchanged(job).filter(state=Job.State.RUNNING).update(state=job.state)
    _row_if_unchanged(job).update(
        heartbeat=None, done=job.done, total=job.total, report=job.report, result=job.result
    )
    # If another worker has taken the job over, it still needs the upload.
    if not Job.objects.filter(id=job.id, state__in=Job.UNFINISHED).exists():
        _remove_upload(job)


def cancel(jobs: QuerySet[Job]) -> int:
    """Cancel the unfinished ones among these jobs, and return how many there were.

    A running job stops at its next heartbeat.
    """
    unfinished = list(jobs.filter(state__in=Job.UNFINISHED))
    for job in unfinished:
        Job.objects.filter(id=job.id, state__in=Job.UNFINISHED).update(state=Job.State.CANCELLED)
        if job.state != Job.State.RUNNING:
            _remove_upload(job)
    return len(unfinished)


async def _run(job: Job) -> None:
    """Run a claimed job's handler, writing heartbeats until it ends, and store the result."""
    work = asyncio.create_task(_HANDLERS[job.kind](job))
    try:
        while True:
            done, _pending = await asyncio.wait(
                [work], timeout=tasks.scaled(_SECONDS_BETWEEN_POLLS)
            )
            if done:
                break
            # A heartbeat that cannot be written is no reason to throw the work away. If another
            # worker takes the job over meanwhile, the next heartbeat finds that out.
            with tasks.logging_failure(f"The heartbeat of job {job.id}"):
                if not await in_thread(_write_heartbeat, job):
                    work.cancel()
    except asyncio.CancelledError:
        work.cancel()
        await asyncio.wait([work])
        await in_thread(_put_back, job)
        raise
    finally:
        work.cancel()
    if not work.cancelled() and (error := work.exception()):
        logger.error("Job %s failed", job.id, exc_info=error)
        job.state = Job.State.FAILED
        job.report = f"{job.report}\n{error}".strip()
    if job.state == Job.State.RUNNING:
        job.state = Job.State.DONE
    await in_thread(_finish, job)


async def _start_queued() -> None:
    while len(_running) < _JOBS_AT_ONCE and (job := await in_thread(_claim)):
        task = tasks.spawn(_run(job), f"Job {job.id}")
        _running.add(task)
        task.add_done_callback(_running.discard)


async def work_forever() -> None:
    """Run jobs as they are queued, until the server stops."""
    await tasks.repeat(_start_queued, "Running jobs", pause=_SECONDS_BETWEEN_POLLS)
