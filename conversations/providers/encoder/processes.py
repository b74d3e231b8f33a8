"""Starts the model's child processes, and names the ways in which they fail."""

import os
import subprocess
import sys
from enum import StrEnum

from django.conf import settings
from django.utils.translation import gettext as _

from conversations.exceptions import Unavailable
from conversations.providers.encoder import files
from memory.text.cleaning import one_line

_ENVIRONMENT = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # NumPy would otherwise keep a thread busy on every core.
    "OPENBLAS_NUM_THREADS": "1",
}


class Problem(StrEnum):
    DOWNLOAD = "download"
    DAMAGED = "damaged"
    CONVERT = "convert"
    LOAD = "load"
    RUN = "run"


class EncoderError(Unavailable):
    """The built-in embedding model failed. `detail` is a library's words, or a file's name."""

    def __init__(self, problem: Problem, detail: str) -> None:
        self.problem = problem
        self.detail = one_line(detail)[:300]
        advice = {
            Problem.DOWNLOAD: _(
                "The model for search by meaning could not be downloaded. Check that this computer "
                "reaches huggingface.co, and can write 600 MB to %(folder)s. (%(detail)s)"
            ),
            Problem.DAMAGED: _(
                "The model for search by meaning was damaged on its way here, so the download was "
                "deleted. A proxy may have changed it. (%(detail)s)"
            ),
            Problem.CONVERT: _(
                "The model for search by meaning could not be prepared. That takes about 1.2 GB of "
                "memory for a moment, and 130 MB in %(folder)s. (%(detail)s)"
            ),
            Problem.LOAD: _(
                "The model for search by meaning could not be loaded from %(folder)s. (%(detail)s)"
            ),
            Problem.RUN: _("The model for search by meaning stopped. (%(detail)s)"),
        }[problem]
        super().__init__(advice % {"folder": files.model_folder().parent, "detail": self.detail})


def start(module: str) -> subprocess.Popen[bytes]:
    """Start `convert` or `worker`. Either ends when its input closes, and so with this process."""
    return subprocess.Popen(
        [sys.executable, "-m", f"conversations.providers.encoder.{module}", files.model_folder()],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=settings.CODE_DIR,
        env={**_ENVIRONMENT, **os.environ},
        # Ctrl-C must reach only the server, which then ends its children.
        start_new_session=True,
    )
