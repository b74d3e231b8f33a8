"""Highlights code and draws diagrams in helper processes, within a time limit.

On some input, many of Pygments' lexers spend minutes in one regular expression. A thread cannot
be interrupted there, and it stops every other thread meanwhile. A process can simply be ended.
"""

import atexit
import hashlib
import json
import logging
import subprocess
import sys
import time
import zlib
from pathlib import Path
from queue import LifoQueue

from django.core.cache.backends.locmem import LocMemCache

logger = logging.getLogger(__name__)

# The time limit is for all of a message's blocks together, so many small ones gain nothing.
_SECONDS_A_MESSAGE = 1.0
_SECONDS_A_CHARACTER = 0.000_01
# A result that took longer than this is cached, so that opening its page again is quick.
_SECONDS_WORTH_CACHING = 0.05
_SECONDS_CACHED = 24 * 60 * 60
# Time may have run out only because the machine was busy, so such a result is soon tried again.
_SECONDS_CACHED_IF_UNFINISHED = 5 * 60
_MAX_HELPERS = 4
# -P keeps this folder off the import path, where code.py would hide Python's own `code`.
_COMMAND = [sys.executable, "-P", str(Path(__file__).with_name("highlighter_process.py"))]


class _Helper:
    """One helper process. It starts when it is first needed, and restarts if it has ended."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self._stop)

    def ask(self, request: bytes, blocks: int) -> list[bytes]:
        """Send a request for `blocks` blocks, and return a line for each that finished in time."""
        lines: list[bytes] = []
        try:
            process = self._running_process()
            assert process.stdin and process.stdout
            process.stdin.write(request)
            process.stdin.flush()
            while len(lines) < blocks:
                line = process.stdout.readline()
                if not line.endswith(b"\n"):
                    logger.warning("Code is shown plain: its lexer ran out of time or failed")
                    break
                lines.append(line)
        except OSError:
            logger.exception("Code is shown plain: the highlighter could not be run")
        finally:
            # Stop a process that did not finish, or a late line from it could be taken for the
            # answer to the next request.
            if len(lines) < blocks:
                self._stop()
        return lines

    def _running_process(self) -> subprocess.Popen[bytes]:
        if self._process is None or self._process.poll() is not None:
            self._stop()
            self._process = subprocess.Popen(
                _COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        return self._process

    def _stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None


# Last in, first out, so a second process starts only when the first is busy.
_idle_helpers: LifoQueue[_Helper] = LifoQueue()
for _ in range(_MAX_HELPERS):
    _idle_helpers.put(_Helper())

_slow_answers = LocMemCache(__name__, {"OPTIONS": {"MAX_ENTRIES": 1_000}})


def highlight(blocks: list[tuple[str, str]]) -> list[str | None]:
    """Return HTML for each (language, code), or SVG for Mermaid, or None if there is neither.

    The list stops short if time ran out. This waits for a process, so call it in a thread.
    """
    if not blocks:
        return []
    seconds = _SECONDS_A_MESSAGE + _SECONDS_A_CHARACTER * sum(len(code) for _, code in blocks)
    request = json.dumps([seconds, blocks]).encode() + b"\n"
    key = hashlib.sha256(request).hexdigest()
    if cached := _slow_answers.get(key):
        return [json.loads(line) for line in zlib.decompress(cached).splitlines()]
    helper = _idle_helpers.get()
    started = time.monotonic()
    try:
        lines = helper.ask(request, len(blocks))
    finally:
        _idle_helpers.put(helper)
    if time.monotonic() - started > _SECONDS_WORTH_CACHING:
        timeout = _SECONDS_CACHED if len(lines) == len(blocks) else _SECONDS_CACHED_IF_UNFINISHED
        _slow_answers.set(key, zlib.compress(b"".join(lines)), timeout)
    return [json.loads(line) for line in lines]
