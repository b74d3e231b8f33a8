"""Runs the readers of files in a subprocess, where a broken file cannot harm the server."""

import json
import logging
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from django.conf import settings
from django.utils.translation import gettext as _

from conversations.files.info import (
    MAX_MEMORY_BYTES,
    MAX_UNPACKED_BYTES,
    Fault,
    FileInfo,
    UnreadableFile,
)

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 120


def read(path: Path) -> FileInfo:
    """Run `extract.read` in a subprocess. Raises UnreadableFile."""
    return FileInfo(**_run("read", path))


def read_fetched(path: Path, url: str, content_type: str, charset: str) -> FileInfo:
    """Run `extract.read_fetched` in a subprocess. Raises UnreadableFile."""
    return FileInfo(**_run("read_fetched", path, url, content_type, charset))


def draw_pages(path: Path, numbers: Iterable[int]) -> None:
    """Run `pdf.draw_pages` in a subprocess. Raises UnreadableFile."""
    _run("draw", path, *map(str, numbers))


def _run(task: str, path: Path, *arguments: str) -> dict[str, Any]:
    module = "conversations.files.reader_process"
    command = [sys.executable, "-m", module, task, str(path), *arguments]
    try:
        process = subprocess.run(
            command, cwd=settings.CODE_DIR, capture_output=True, timeout=_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired as error:
        raise UnreadableFile(Fault.TOO_COSTLY) from error
    if process.returncode:
        logger.warning(
            "Reading a file ended with %s: %s", process.returncode, process.stderr[-300:]
        )
        # anydoc aborts with these words when it reaches the limit on memory.
        is_out_of_memory = b"memory allocation of" in process.stderr
        raise UnreadableFile(Fault.TOO_COSTLY if is_out_of_memory else Fault.BROKEN)
    answer: dict[str, Any] = json.loads(process.stdout)
    if "fault" in answer:
        raise UnreadableFile(Fault(answer["fault"]))
    return answer


def fault_message(fault: Fault, name: str) -> str:
    """Return what to tell the user about the file of this name."""
    sentence = {
        Fault.UNKNOWN: _(
            "“%(name)s” is not an image, a PDF or a text file, nor a Word, Excel, PowerPoint, "
            "OpenDocument or EPUB document. Save it as one of those."
        ),
        Fault.BROKEN: _("“%(name)s” is damaged, and cannot be read."),
        Fault.LOCKED: _("“%(name)s” has a password. Save a copy without one."),
        Fault.TOO_LARGE: _(
            "“%(name)s” has too many pages, characters or pixels to be read. Send part of it."
        ),
        Fault.UNPACKS_TOO_LARGE: _(
            "“%(name)s” is too large once it is unpacked: over %(unpacked)d MB, or too many "
            "cells or nested parts. Send part of it."
        ),
        Fault.TOO_COSTLY: _(
            "Reading “%(name)s” takes over %(seconds)d seconds or %(memory)d GB of memory, or it "
            "is nested too deeply. Send part of it."
        ),
        Fault.NO_TEXT: _(
            "“%(name)s” has no text to read. If it holds pictures, save it as a PDF and send that."
        ),
        Fault.NEEDS_HEIC: _(
            "“%(name)s” is a HEIC photo. Save it as JPEG, or have an administrator install "
            "Chatsite's heic extra: pip install pillow-heif"
        ),
    }[fault]
    return sentence % {
        "name": name,
        "unpacked": MAX_UNPACKED_BYTES >> 20,
        "seconds": _TIMEOUT_SECONDS,
        "memory": MAX_MEMORY_BYTES >> 30,
    }
