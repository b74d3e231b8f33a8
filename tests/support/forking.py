"""Runs `manage.py` in a copy of a process that has imported Chatsite and its libraries already.

A new Python process spends its first four seconds on those imports. A fork skips them, and is
otherwise the same: it has its own environment, reads its own settings, and can be sent signals.
If the imports relied on a setting that the fork has changed, it starts Python afresh after all.
"""

import multiprocessing
import os
import subprocess
import sys
import uuid
from contextlib import suppress

from django.conf import Settings, settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connection, connections
from django.utils import timezone

from chatsite import cli

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.support.preloaded", "pytest"])


def _changed_settings():
    """Read the settings from this fork's environment. Return those unlike the fork server's."""
    before = vars(Settings(settings.SETTINGS_MODULE))
    del sys.modules[settings.SETTINGS_MODULE], sys.modules["chatsite.settings"]
    own = vars(Settings(os.environ.get("DJANGO_SETTINGS_MODULE", "chatsite.settings")))
    return {name: own[name] for name in own if name.isupper() and own[name] != before.get(name)}


def _imports_relied_on(changed):
    # Django keeps each setting that has been read as an attribute of this object.
    were_read = vars(settings).keys() - {"DATABASES", "SETTINGS_MODULE"}
    # Of the database, the imports know only which kind it is.
    engine = changed.get("DATABASES", settings.DATABASES)["default"]["ENGINE"]
    return bool(were_read & changed.keys()) or engine != connection.settings_dict["ENGINE"]


def _become_a_new_process():
    """Take on this fork's own settings, and renew what imports work out for each process."""
    # The tests' own settings import this file, before Django is ready for these.
    from conversations.providers.encoder import upkeep
    from conversations.runtime import relay

    changed = _changed_settings()
    if _imports_relied_on(changed):
        os.execv(sys.executable, [sys.executable, settings.CODE_DIR / "manage.py", *sys.argv[1:]])
    for name, value in changed.items():
        setattr(settings, name, value)
    del connections["default"]
    connections.settings = connections.configure_settings(settings.DATABASES)
    relay._process_id = uuid.uuid4().hex
    upkeep._STARTED_AT = timezone.now()


def _manage(arguments, environment, stdout_path, stderr_path):
    for descriptor, path in ((1, stdout_path), (2, stderr_path)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["manage.py", *arguments]
    # `cli.main` comes upon a bad setting again, and reports it.
    with suppress(ImproperlyConfigured):
        _become_a_new_process()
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
