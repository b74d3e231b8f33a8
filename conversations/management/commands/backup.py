"""The `backup` command, which copies the SQLite database, the files and the secret key."""

import shutil
import sqlite3
import tempfile
from argparse import ArgumentParser
from contextlib import closing
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connection

from conversations.files import storage

_DATABASE_NAME = "chatsite.sqlite3"


class Command(BaseCommand):
    help = "Copy the data folder as it is at one moment, even while serving."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("path", type=Path, help="a folder that is new or empty")

    def handle(self, path: Path, **options: Any) -> None:
        if connection.vendor != "sqlite":
            raise CommandError(
                "This backs up SQLite. For PostgreSQL, use pg_dump and copy the data folder."
            )
        database = Path(connection.settings_dict["NAME"])
        path = path.resolve()
        if not database.exists():
            raise CommandError(f"There is no database in {settings.DATA_DIR} to back up.")
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise CommandError(f"{path} exists already. Name a new or empty folder.")
        if path.is_relative_to(storage.root()):
            raise CommandError("A backup cannot go among the files that it copies.")
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path, prefix="partial-") as folder:
                _copy(database, Path(folder))
                _move_into_place(Path(folder), path)
        except (OSError, sqlite3.Error) as error:
            raise CommandError(f"Cannot write the backup to {path}: {error}") from error
        self.stdout.write(f"Backed up to {path}. To restore, use it as the data folder.")


def _move_into_place(folder: Path, destination: Path) -> None:
    """Move the copies. The database goes last, so a backup that has a database is complete."""
    for entry in list(folder.iterdir()):
        if entry.name != _DATABASE_NAME:
            entry.replace(destination / entry.name)
    (folder / _DATABASE_NAME).replace(destination / _DATABASE_NAME)


def _copy(database: Path, folder: Path) -> None:
    """Copy the database, the stored files and the secret key into `folder`."""
    # While this lock is held, the server removes no file that an attachment in the copy uses.
    with storage.removal_lock():
        with (
            closing(sqlite3.connect(database, timeout=20)) as source,
            closing(sqlite3.connect(folder / _DATABASE_NAME)) as target,
        ):
            # A backup made in a single step reads one snapshot, and keeps no writer waiting.
            source.backup(target)
        if storage.root().exists():
            shutil.copytree(storage.root(), folder / storage.root().name)
    key_file = settings.DATA_DIR / "secret-key"
    if key_file.exists():
        shutil.copy(key_file, folder)
