"""Runs the readers of files in a subprocess, where a broken file cannot harm the server."""

import json
import logging
import subprocess
import sys
from pathlib import Path

from django.conf import settings
from django.utils.translation import gettext as _

from conversations.files import extract
from conversations.files.info import Fault, FileInfo, UnreadableFile

logger = logging.getLogger(__name__)

_READ_TIMEOUT_SECONDS = 120


def read(path: Path) -> FileInfo:
    """Run `extract.read` in a subprocess. Raises UnreadableFile."""
    command = [sys.executable, "-m", extract.__name__, str(path)]
    try:
        process = subprocess.run(
            command, cwd=settings.CODE_DIR, capture_output=True, timeout=_READ_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired as error:
        raise UnreadableFile(Fault.TOO_LARGE) from error
    if process.returncode:
        logger.warning(
            "Reading a file ended with %s: %s", process.returncode, process.stderr[-300:]
        )
        raise UnreadableFile(Fault.BROKEN)
    answer = json.loads(process.stdout)
    if "fault" in answer:
        raise UnreadableFile(Fault(answer["fault"]))
    return FileInfo(**answer)


def fault_message(fault: Fault) -> str:
    return {
        Fault.UNKNOWN: _(
            "“%(name)s” is not an image, a PDF or a text file. Save it as PDF, JPEG, CSV or text."
        ),
        Fault.BROKEN: _("“%(name)s” is damaged, and cannot be read."),
        Fault.LOCKED: _("“%(name)s” has a password. Save a copy without one."),
        Fault.TOO_LARGE: _("“%(name)s” has too many pages or pixels to be read. Send part of it."),
    }[fault]
