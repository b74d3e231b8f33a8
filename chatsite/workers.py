"""Keeps several server processes running on one listening socket."""

import logging
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from django.conf import settings

logger = logging.getLogger(__name__)

# The number of connections that may wait to be accepted.
BACKLOG = 2_048
# A worker prints this on its standard output when it is serving, and prints nothing else there.
READY = "ready"
_SECONDS_BETWEEN_CHECKS = 0.5
# A worker gets this long to store its running turns and exit before it is killed.
_SECONDS_TO_STOP = 25


def bind(host: str, port: int) -> socket.socket:
    """Open the listening socket that the workers will share."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=BACKLOG)


def _start_worker(listening: socket.socket, host: str) -> subprocess.Popen[bytes]:
    arguments = [
        "serve",
        f"--host={host}",
        f"--socket={listening.fileno()}",
        f"--folder={Path.cwd()}",
    ]
    # The worker stops when its standard input closes, which happens however this process ends.
    return subprocess.Popen(
        [sys.executable, "-m", "django", *arguments],
        cwd=settings.CODE_DIR,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        pass_fds=[listening.fileno()],
        start_new_session=True,
    )


def supervise(
    listening: socket.socket, host: str, count: int, on_ready: Callable[[], None]
) -> bool:
    """Start `count` workers, and replace any that exits, until SIGINT or SIGTERM arrives.

    Calls `on_ready` once all the workers are serving. Returns True after a signal, and False if a
    worker could not start.
    """
    stopping = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stopping.set())
    workers = [_start_worker(listening, host) for _ in range(count)]
    try:
        if not all(_wait_until_ready(worker) for worker in workers):
            return False
        on_ready()
        while not stopping.wait(_SECONDS_BETWEEN_CHECKS):
            for index, worker in enumerate(workers):
                if worker.poll() is not None:
                    logger.error(
                        "Worker %s ended with %s, and is replaced", worker.pid, worker.returncode
                    )
                    workers[index] = _start_worker(listening, host)
        return True
    finally:
        _stop_workers(workers)


def _wait_until_ready(worker: subprocess.Popen[bytes]) -> bool:
    """Wait for the worker's first line of output, and return whether it reports being ready."""
    return worker.stdout is not None and READY.encode() in worker.stdout.readline()


def _stop_workers(workers: list[subprocess.Popen[bytes]]) -> None:
    for worker in workers:
        worker.terminate()
    for worker in workers:
        try:
            worker.wait(_SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            logger.error("Worker %s did not stop, and is killed", worker.pid)
            worker.kill()
