"""Starts the worker process that runs a built-in model, and exchanges JSON lines with it."""

import asyncio
import itertools
import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from memory.text.cleaning import one_line

logger = logging.getLogger(__name__)

# One line of JSON from the worker: its loading stage, or the start, text, end or error of a reply.
Report = dict[str, Any]

_WORKER = Path(__file__).with_name("worker.py")
_WORKER_ENVIRONMENT = {
    "RUST_LOG": "error",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
}
_PROGRESS_INTERVAL_SECONDS = 0.5


class BuiltinError(Exception):
    """The built-in model failed. The message tells the user what to do."""


@dataclass(frozen=True)
class Finish:
    """The last item of a reply: why the model stopped, and the tokens that it used."""

    reason: str
    input_tokens: int
    output_tokens: int


class Engine:
    """Runs one model in a worker process, which starts on first use and again after it exits.

    `source` is the model's Hugging Face id, or the folder that holds it.
    """

    def __init__(self, source: str) -> None:
        self._source = source
        self._process: subprocess.Popen[str] | None = None
        self._stage: Report = {}
        self._ids = itertools.count(1)
        self._listeners: dict[int, Callable[[Report], object]] = {}
        # A single thread writes to the worker, so a cancellation never overtakes its request.
        self._writer = ThreadPoolExecutor(max_workers=1, thread_name_prefix="builtin")

    async def generate(
        self,
        messages: list[dict[str, str]],
        *,
        max_tokens: int,
        urgent: bool,
        report_progress: Callable[[str], None],
    ) -> AsyncGenerator[str | Finish]:
        """Yield the reply's text piece by piece, then a Finish. Raises BuiltinError.

        Closing the generator cancels the request.
        """
        loop = asyncio.get_running_loop()
        reports: asyncio.Queue[Report] = asyncio.Queue()
        request_id = next(self._ids)
        request = {
            "id": request_id,
            "messages": messages,
            "max_tokens": max_tokens,
            "urgent": urgent,
        }

        def listener(report: Report) -> None:
            loop.call_soon_threadsafe(reports.put_nowait, report)

        try:
            await loop.run_in_executor(self._writer, self._submit, request, listener)
            started = False
            while True:
                try:
                    async with asyncio.timeout(_PROGRESS_INTERVAL_SECONDS):
                        report = await reports.get()
                except TimeoutError:
                    # Reporting progress keeps the caller from timing out while the model loads,
                    # the request waits in line, or the worker holds back non-urgent text.
                    if not (started and urgent):
                        report_progress(self._describe_wait(started))
                    continue
                if "error" in report:
                    raise BuiltinError(self._describe_error(report))
                if "started" in report:
                    started = True
                    report_progress("")
                elif "text" in report:
                    yield report["text"]
                else:
                    yield Finish(
                        report["finish_reason"], report["input_tokens"], report["output_tokens"]
                    )
                    return
        finally:
            self._writer.submit(self._withdraw, request_id)

    def _submit(self, request: dict[str, Any], listener: Callable[[Report], object]) -> None:
        """Send a request, starting the worker first if needed. Runs in the writer thread."""
        if self._process is None:
            self._stage = {}
            self._process = subprocess.Popen(
                # -P keeps this folder off sys.path, where its modules could shadow a library.
                [sys.executable, "-P", str(_WORKER), self._source],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env={**_WORKER_ENVIRONMENT, **os.environ},
                # Ctrl-C must reach only the server, which saves unfinished replies before it exits.
                start_new_session=True,
            )
            threading.Thread(target=self._read_reports, args=[self._process], daemon=True).start()
        self._listeners[request["id"]] = listener
        self._write(request)

    def _withdraw(self, request_id: int) -> None:
        if self._listeners.pop(request_id, None):
            self._write({"id": request_id, "cancel": True})

    def _write(self, request: dict[str, Any]) -> None:
        assert self._process and self._process.stdin
        try:
            print(json.dumps(request), file=self._process.stdin, flush=True)
        except OSError:
            # `_on_worker_exit` is about to tell every listener why the worker ended.
            logger.debug("The built-in model's process has ended")

    def _read_reports(self, process: subprocess.Popen[str]) -> None:
        """Pass each report to its listener until the worker exits. Runs in a thread of its own."""
        assert process.stdout
        for line in process.stdout:
            report = json.loads(line)
            if "stage" in report:
                self._enter_stage(report)
            elif listener := self._listeners.get(report["id"]):
                listener(report)
        self._writer.submit(self._on_worker_exit, process.wait())

    def _on_worker_exit(self, exit_status: int) -> None:
        """Fail every pending request, and let the next request start a new worker."""
        crash = {"stage": "run", "error": f"exit status {exit_status}"}
        report = self._stage if "error" in self._stage else crash
        logger.error("%s", self._describe_error(report))
        listeners = self._listeners
        self._listeners = {}
        self._process = None
        for listener in listeners.values():
            listener(report)

    def _enter_stage(self, stage: Report) -> None:
        """Record the worker's stage, and log each new stage and each tenth of a download."""
        before = self._stage
        self._stage = stage
        is_new_stage = stage["stage"] != before.get("stage")
        progressed = is_new_stage or _tenths_downloaded(stage) != _tenths_downloaded(before)
        if progressed and stage["stage"] != "ready" and "error" not in stage:
            logger.info("%s", self._describe_wait(started=False))

    def _describe_wait(self, started: bool) -> str:
        stage = self._stage
        if stage.get("stage") == "ready":
            return "" if started else _("Waiting for the built-in model to finish other work…")
        if stage.get("stage") != "download":
            return _("Loading the built-in model…")
        if not stage.get("total"):
            return _("Downloading the built-in model…")
        return _("Downloading the built-in model: %(done)d of %(total)d MB") % {
            "done": stage["done"] / 1e6,
            "total": stage["total"] / 1e6,
        }

    def _describe_error(self, report: Report) -> str:
        advice = {
            "download": _(
                "The built-in model %(source)s could not be downloaded. Check the name, the free "
                "disk space and that this computer reaches huggingface.co, then retry. Or copy "
                "the model to a folder and set CHATSITE_MODEL=builtin:FOLDER. (%(error)s)"
            ),
            "load": _(
                "The built-in model could not be loaded from %(source)s. It must be a chat model "
                "in safetensors form, and needs about 2 GB of memory. (%(error)s)"
            ),
            "run": _(
                "The built-in model stopped, perhaps for lack of memory. Retry to start it again. "
                "(%(error)s)"
            ),
        }.get(report.get("stage", ""), _("The built-in model failed: %(error)s"))
        return advice % {"source": self._source, "error": one_line(report["error"])[:200]}


def _tenths_downloaded(stage: Report) -> int:
    return 10 * stage["done"] // stage["total"] if stage.get("total") else 0


_engines: dict[str, Engine] = {}


def engine_for(source: str) -> Engine:
    """Return the shared engine for this model, so that the model is loaded only once."""
    if source not in _engines:
        _engines[source] = Engine(source)
    return _engines[source]
