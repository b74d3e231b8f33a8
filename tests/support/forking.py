"""Runs `manage.py` in a copy of a process that has imported the slow libraries already.

A new Python process spends most of its first three seconds importing pydantic-ai and the
providers' SDKs. A fork skips that, and is otherwise the same: it has its own environment, reads
the settings, imports Chatsite, and can be sent signals.
"""

import multiprocessing
import os
import subprocess
import sys

from django.conf import settings

from chatsite import cli

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.support.preloaded", "pytest"])


def _manage(arguments, environment, stdout_path, stderr_path):
    for descriptor, path in ((1, stdout_path), (2, stderr_path)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    assert not settings.configured, "A preloaded library has read the settings"
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["manage.py", *arguments]
    cli.main()


class ForkedProcess:
    """Has the parts of `subprocess.Popen` that tests use. Its output goes to named files."""

    def __init__(self, arguments, *, env, stdout, stderr):
        self.args = list(map(str, arguments))
        self._process = _context.Process(
            target=_manage, args=(self.args, env, stdout.name, stderr.name), daemon=True
        )
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, signal):
        if self.returncode is None:
            os.kill(self.pid, signal)

    def wait(self, timeout):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode
