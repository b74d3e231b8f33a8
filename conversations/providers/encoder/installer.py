"""Runs the process that downloads and converts the model, and follows its progress."""

import asyncio
import json
import subprocess
import threading
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any

from conversations.providers.encoder import files, processes
from conversations.providers.encoder.processes import EncoderError, Problem
from conversations.runtime import tasks

_SECONDS_BETWEEN_REPORTS = 0.5


@dataclass(frozen=True)
class Progress:
    # "downloading", "preparing", or "" until the process has begun. It may be waiting for another.
    stage: str
    downloaded_bytes: int


async def install() -> AsyncGenerator[Progress]:
    """Download and convert the model, yielding the progress twice a second. Raises EncoderError.

    Closing the generator stops the work.
    """
    process = await asyncio.to_thread(processes.start, "convert")
    latest: dict[str, Any] = {"stage": "", "done": 0}
    reader = threading.Thread(target=_read_reports, args=[process, latest], daemon=True)
    reader.start()
    try:
        while reader.is_alive():
            yield Progress(latest["stage"], latest["done"])
            await asyncio.sleep(tasks.scaled(_SECONDS_BETWEEN_REPORTS))
    finally:
        process.kill()
    if not files.is_installed():
        problems = {"damaged": Problem.DAMAGED, "preparing": Problem.CONVERT}
        raise EncoderError(
            problems.get(latest["stage"], Problem.DOWNLOAD),
            latest.get("error", f"exit status {process.returncode}"),
        )


def _read_reports(process: subprocess.Popen[bytes], latest: dict[str, Any]) -> None:
    assert process.stdout
    with process:
        for line in process.stdout:
            latest.update(json.loads(line))
