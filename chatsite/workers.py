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

BACKLOG = 2_048
# A worker prints this, and nothing else, on its standard output.
READY = "ready"
_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_TO_STOP = 25


def bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=BACKLOG)


def _start(listening: socket.socket, host: str) -> subprocess.Popen[bytes]:
    arguments = [
        "serve",
        f"--host={host}",
        f"--socket={listening.fileno()}",
        f"--folder={Path.cwd()}",
    ]
    # Its standard input closes when this process ends, however that does, and tells it to stop.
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
    """Returns when told to stop, or with False if the workers could not start."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    workers = [_start(listening, host) for _ in range(count)]
    try:
        if not all(
            worker.stdout and READY.encode() in worker.stdout.readline() for worker in workers
        ):
            return False
        on_ready()
        while not stopping.wait(_SECONDS_BETWEEN_LOOKS):
            for at, worker in enumerate(workers):
                if worker.poll() is not None:
                    logger.error(
                        "Worker %s ended with %s, and is replaced", worker.pid, worker.returncode
                    )
                    worker.wait()
                    workers[at] = _start(listening, host)
        return True
    finally:
        _stop(workers)


def _stop(workers: list[subprocess.Popen[bytes]]) -> None:
    for worker in workers:
        worker.terminate()
    for worker in workers:
        try:
            worker.wait(_SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            logger.error("Worker %s did not stop, and is killed", worker.pid)
            worker.kill()
