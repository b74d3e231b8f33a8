"""Runs queued jobs inside the server. One cut short starts again, so each is repeatable."""

import asyncio
import json
import logging
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.db import Error as DatabaseError
from django.db.models import Q
from django.utils import timezone

from conversations.compaction import bulk, report
from conversations.database import first_line, in_thread
from conversations.files import disk
from conversations.models import Conversation, Job

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 1
STALE_AFTER = timedelta(seconds=10)
_IDS_A_QUERY = 500


async def _compact(job: Job) -> None:
    async def selected() -> AsyncIterator[Conversation]:
        ids = job.arguments["conversation_ids"]
        for at in range(0, len(ids), _IDS_A_QUERY):
            some = Conversation.objects.filter(id__in=ids[at : at + _IDS_A_QUERY])
            async for conversation in bulk.each_of(some):
                yield conversation

    def note_progress(done: int) -> None:
        job.done = done

    work = bulk.BulkCompaction(min_tokens=0, concurrency=2, on_progress=note_progress)
    try:
        await work.run(selected())
    finally:
        job.report = report.as_text(work.tally)
    if work.tally.failed:
        job.state = Job.State.FAILED


def upload_of(job: Job) -> Path:
    return disk.scratch() / f"import-{job.id}"


async def _import(job: Job) -> None:
    """In a process of its own, so that it takes no time from the chats."""
    username = await in_thread(lambda: job.owner.username)
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "django", "import_conversations", upload_of(job), "--json"),
        *(f"--user={username}", f"--name={job.arguments['name']}"),
        f"--language={job.arguments['language']}",
        cwd=Path(__file__).parent.parent,
        stdout=asyncio.subprocess.PIPE,
        limit=2**22,
    )
    assert process.stdout
    news: dict[str, Any] = {}
    try:
        async for line in process.stdout:
            news = json.loads(line)
            job.done, job.total = news.get("done", job.total), news.get("total", job.total)
            job.report = news["text"]
        await process.wait()
    finally:
        if process.returncode is None:
            process.kill()
            await asyncio.shield(process.wait())
    if "report" not in news:
        raise RuntimeError(f"The import stopped unexpectedly, with status {process.returncode}.")
    job.result, job.report = news["report"], f"{news['error']}\n{news['text']}".strip()
    if news["error"]:
        job.state = Job.State.FAILED


# Each keeps `done` and `report` up to date on the job that it is given.
_WORK: dict[str, Callable[[Job], Coroutine[Any, Any, None]]] = {
    Job.Kind.COMPACT: _compact,
    Job.Kind.IMPORT: _import,
}


def _claim() -> Job | None:
    now = timezone.now()
    abandoned = Q(state=Job.State.RUNNING, heartbeat__lt=now - STALE_AFTER)
    waiting = Job.objects.filter(Q(state=Job.State.QUEUED) | abandoned)
    job = waiting.order_by("id").first()
    if job and waiting.filter(id=job.id).update(state=Job.State.RUNNING, heartbeat=now):
        job.state = Job.State.DONE
        return job
    return None


def _beat(job: Job) -> bool:
    """False once the job has been cancelled."""
    running = Job.objects.filter(id=job.id, state=Job.State.RUNNING)
    return bool(running.update(heartbeat=timezone.now(), done=job.done, total=job.total))


def _finish(job: Job) -> None:
    stored = Job.objects.filter(id=job.id)
    stored.update(
        heartbeat=None, done=job.done, total=job.total, report=job.report, result=job.result
    )
    stored.filter(state=Job.State.RUNNING).update(state=job.state)
    upload_of(job).unlink(missing_ok=True)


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
