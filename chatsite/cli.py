"""The `chatsite` command, which is also `manage.py`."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line


def main() -> None:
    # A Hebrew title must not end a command whose output is in another code page.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    settings_module = os.environ.setdefault("DJANGO_SETTINGS_MODULE", "chatsite.settings")
    try:
        # Django would hide a bad setting behind "Unknown command".
        import_module(settings_module)
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    # Or ending would first look through all that was imported for garbage.
    atexit.register(gc.freeze)
    execute_from_command_line(sys.argv)
