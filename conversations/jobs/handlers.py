"""The work of each kind of job.

A handler updates `done`, `total`, `report`, `result` and, if it fails, `state` on the Job instance
that it is given. It saves nothing itself: `jobs.runner` writes those fields to the database.
"""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from django.conf import settings

from conversations.compaction import bulk, report
from conversations.files import storage
from conversations.models import Conversation, Job
from conversations.runtime.threads import in_thread

_IDS_PER_QUERY = 500
# The import command's last line of output holds its whole report.
_LONGEST_LINE_BYTES = 2**22


async def compact(job: Job) -> None:
    """Compact the conversations that were selected in the admin."""

    async def selected() -> AsyncIterator[Conversation]:
        ids = job.arguments["conversation_ids"]
        for start in range(0, len(ids), _IDS_PER_QUERY):
            batch = Conversation.objects.filter(id__in=ids[start : start + _IDS_PER_QUERY])
            async for conversation in bulk.iterate_in_batches(batch):
                yield conversation

    def record_progress(done: int) -> None:
        job.done = done

    work = bulk.BulkCompaction(min_tokens=0, concurrency=2, on_progress=record_progress)
    try:
        await work.run(selected())
    finally:
        job.report = report.as_text(work.tally)
    if work.tally.failed:
        job.state = Job.State.FAILED


def upload_path(job: Job) -> Path:
    """Return where the uploaded file of an import job is kept until the job ends."""
    return storage.scratch_dir() / f"import-{job.id}"


async def import_upload(job: Job) -> None:
    """Import an uploaded export by running the `import_conversations` command.

    The command runs in a process of its own, so that parsing a large file does not slow down
    replies. It prints its progress as lines of JSON, the last of which has the report.
    """
    username = await in_thread(lambda: job.owner.username)
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        "-m",
        "django",
        "import_conversations",
        upload_path(job),
        "--json",
        f"--user={username}",
        f"--name={job.arguments['name']}",
        f"--language={job.arguments['language']}",
        cwd=settings.CODE_DIR,
        stdout=asyncio.subprocess.PIPE,
        limit=_LONGEST_LINE_BYTES,
    )
    assert process.stdout
    update: dict[str, Any] = {}
    try:
        async for line in process.stdout:
            update = json.loads(line)
            job.done = update.get("done", job.total)
            job.total = update.get("total", job.total)
            job.report = update["text"]
        await process.wait()
    finally:
        if process.returncode is None:
            process.kill()
            await asyncio.shield(process.wait())
    if "report" not in update:
        raise RuntimeError(f"The import stopped unexpectedly, with status {process.returncode}.")
    job.result = update["report"]
    job.report = f"{update['error']}\n{update['text']}".strip()
    if update["error"]:
        job.state = Job.State.FAILED
