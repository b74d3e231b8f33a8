"""Keeps this process's worker running, and sends it texts to embed.

Threads do the talking, so nothing here belongs to one event loop.
"""

import asyncio
import itertools
import logging
import pickle
import subprocess
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conversations.providers.encoder import processes
from conversations.providers.encoder.processes import EncoderError, Problem
from conversations.providers.encoder.worker import LOADING

logger = logging.getLogger(__name__)

# The model reads 128 tokens of a text, which never take this many characters.
_LONGEST_TEXT = 4_000
# A worker that could not load the model is not replaced for this long.
_SECONDS_AFTER_FAILED_LOAD = 60


class Worker:
    """One worker process, from its start until it exits."""

    def __init__(self) -> None:
        self.started_at = time.monotonic()
        self.is_loaded = False
        # The cause of the process's end, or None while it runs.
        self.ending: tuple[Problem, str] | None = None
        self._ids = itertools.count(LOADING + 1)
        # None in the outbox closes the process's input.
        self._outbox: SimpleQueue[dict[str, Any] | None] = SimpleQueue()
        self._waiting: dict[int, Future[dict[str, Any]]] = {}
        # This guards `ending` and `_waiting`, so that no request is left waiting for a dead worker.
        self._lock = threading.Lock()
        threading.Thread(target=self._run, name="encoder", daemon=True).start()

    async def embed(
        self, texts: list[str], words: list[str], kind: str, owner_id: int | None
    ) -> NDArray[np.float32]:
        """Return the texts' vectors and then the words', in one matrix. Raises EncoderError."""
        request_id = next(self._ids)
        future: Future[dict[str, Any]] = Future()
        with self._lock:
            if self.ending:
                raise EncoderError(*self.ending)
            self._waiting[request_id] = future
        self._outbox.put(
            {
                "id": request_id,
                "kind": kind,
                "owner_id": owner_id,
                "texts": [text[:_LONGEST_TEXT] for text in texts],
                "words": [word[:_LONGEST_TEXT] for word in words],
            }
        )
        try:
            reply = await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            with self._lock:
                self._waiting.pop(request_id, None)
            self._outbox.put({"id": request_id, "kind": kind, "cancel": True})
            raise
        if "error" in reply:
            raise EncoderError(reply.get("problem", Problem.RUN), reply["error"])
        return reply["vectors"]

    def stop(self) -> None:
        self._end(Problem.RUN, "switched off")

    def _run(self) -> None:
        """Start the process, and pass on its replies until it exits."""
        try:
            process = processes.start("worker")
        except OSError as error:
            self._end(Problem.LOAD, str(error))
            return
        threading.Thread(target=self._write_requests, args=[process], daemon=True).start()
        assert process.stdout
        # The output ends, perhaps within a reply, when the process does.
        with process.stdout, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._receive(pickle.load(process.stdout))
        detail = f"exit status {process.wait()}"
        if not self.ending:
            logger.error("The process that embeds texts ended: %s", detail)
        self._end(Problem.RUN if self.is_loaded else Problem.LOAD, detail)

    def _write_requests(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin
        # Writing fails only if the process has ended, which `_run` reports.
        with suppress(OSError), process.stdin:
            while request := self._outbox.get():
                pickle.dump(request, process.stdin)
                process.stdin.flush()

    def _receive(self, reply: dict[str, Any]) -> None:
        if reply["id"] != LOADING:
            self._answer(reply["id"], reply)
        elif "error" in reply:
            self._end(Problem.LOAD, reply["error"])
        else:
            self.is_loaded = True

    def _answer(self, request_id: int, reply: dict[str, Any]) -> None:
        with self._lock:
            future = self._waiting.pop(request_id, None)
        if future and future.set_running_or_notify_cancel():
            future.set_result(reply)

    def _end(self, problem: Problem, detail: str) -> None:
        """Close the process's input, and fail the requests that wait. The first cause is kept."""
        with self._lock:
            if self.ending:
                return
            self.ending = (problem, detail)
            waiting = list(self._waiting)
        self._outbox.put(None)
        for request_id in waiting:
            self._answer(request_id, {"problem": problem, "error": detail})


_worker: Worker | None = None
_worker_lock = threading.Lock()


def worker() -> Worker:
    """Return this process's worker at once, starting one if none is running."""
    global _worker
    with _worker_lock:
        if _worker is None or (_worker.ending and not has_just_failed_to_load()):
            _worker = Worker()
        return _worker


def has_just_failed_to_load() -> bool:
    """Whether this process's worker could not load the model, too recently to try another."""
    if _worker is None or _worker.is_loaded or not _worker.ending:
        return False
    return time.monotonic() - _worker.started_at < _SECONDS_AFTER_FAILED_LOAD


def stop() -> None:
    """End this process's worker, if it has one, which frees the model's memory."""
    global _worker
    with _worker_lock:
        if _worker:
            _worker.stop()
        _worker = None
