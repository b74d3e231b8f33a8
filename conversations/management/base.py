"""What the commands share."""

from typing import Any

from django.contrib.auth.models import User
from django.core.management import BaseCommand, CommandError
from django.db import connection
from django.db.migrations.executor import MigrationExecutor


class DataCommand(BaseCommand):
    """A command that needs the database to be up to date."""

    # The checks import every view, which takes seconds.
    requires_system_checks: list[str] = []

    def execute(self, *args: Any, **options: Any) -> Any:
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            raise CommandError("The database is not up to date. Run `migrate` or `serve` first.")
        return super().execute(*args, **options)


def user_named(username: str) -> User:
    try:
        return User.objects.get(username=username)
    except (User.DoesNotExist, UnicodeEncodeError) as error:
        raise CommandError(f"There is no user named {username!r}.") from error
