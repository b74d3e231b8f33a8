"""The `changepassword` command, extended to lift the user's lockout."""

import getpass
from typing import Any

from axes.utils import reset as lift_lockout
from django.contrib.auth.management.commands import changepassword


class Command(changepassword.Command):
    def handle(self, *args: Any, **options: Any) -> Any:
        result = super().handle(*args, **options)
        lift_lockout(username=options["username"] or getpass.getuser())
        return result
