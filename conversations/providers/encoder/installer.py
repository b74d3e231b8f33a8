"""Runs the process that downloads and converts the model, and follows its progress."""

import asyncio
import json
import subprocess
import threading
from collections.abc import AsyncGenerator
from typing import Any

from conversations.providers.encoder import files, processes
from conversations.providers.encoder.processes import EncoderError, Problem
from conversations.runtime import tasks

_SECONDS_BETWEEN_REPORTS = 0.5


async def install() -> AsyncGenerator[int]:
    """Download and convert the model, yielding the bytes downloaded twice a second.

    Raises EncoderError. Closing the generator stops the work.
    """
    process = await asyncio.to_thread(processes.start, "convert")
    latest: dict[str, Any] = {"stage": "downloading", "done": 0}
    reader = threading.Thread(target=_read_reports, args=[process, latest], daemon=True)
    reader.start()
    try:
        while reader.is_alive():
            yield latest["done"]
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
