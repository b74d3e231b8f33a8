"""The `learn_all` command, which learns notes from old and imported conversations."""

import asyncio
import logging
from argparse import ArgumentParser
from typing import Any

from django.contrib.auth.models import User
from django.core.management import CommandError
from rich.text import Text

from conversations.learning import queue
from conversations.learning.bulk import BulkLearning
from conversations.management.base import (
    INTERRUPTED,
    DataCommand,
    between,
    progress_bar,
    user_named,
)
from conversations.runtime import relay, tasks
from memory.text.cleaning import one_line


class Command(DataCommand):
    help = "Learn notes from the unread messages of every user who has turned learning on."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--user", help="only this user's conversations")
        parser.add_argument(
            "--concurrency",
            type=between(1, 64),
            default=4,
            help="users at a time (default: %(default)s)",
        )
        parser.add_argument(
            "--dry-run", action="store_true", help="call no model, and estimate the cost"
        )

    def handle(self, user: str | None, concurrency: int, dry_run: bool, **options: Any) -> None:
        users = User.objects.filter(is_active=True)
        if user is not None:
            users = User.objects.filter(id=user_named(user).id)
        agreed = list(users.filter(preferences__learn=True).values_list("id", flat=True))
        if user is not None and not agreed:
            raise CommandError(f"{user!r} has not turned learning on. They can do so in Settings.")
        unread = {
            owner_id: list(queue.with_unread_turns(owner_id).values_list("id", flat=True))
            for owner_id in agreed
        }
        # Silence the learner's warnings, since `on_failure` below prints each failure.
        logging.getLogger("conversations.learning.learner").setLevel(logging.ERROR)

        interrupted = False
        with progress_bar(self.stderr) as bar:
            task = bar.add_task("Conversations", total=sum(map(len, unread.values())))
            learning = BulkLearning(
                concurrency=concurrency,
                dry_run=dry_run,
                on_progress=lambda: bar.advance(task),
                on_failure=lambda line: bar.console.print(
                    Text(f"Failed: {one_line(line)}"), soft_wrap=True
                ),
            )

            async def run() -> None:
                try:
                    await learning.run(unread)
                finally:
                    # Let the last events reach the server's watchers before the event loop ends.
                    await relay.drain()
                    await tasks.cancel_all()

            try:
                asyncio.run(run())
            except KeyboardInterrupt:
                interrupted = True

        for line in learning.report():
            self.stdout.write(one_line(line))
        if others := users.count() - len(agreed):
            self.stdout.write(f"Users who have not turned learning on: {others:,}.")
        if interrupted:
            text = "Interrupted. What was learned is kept; run it again for the rest."
            raise CommandError(text, returncode=INTERRUPTED)
        if learning.failed:
            raise CommandError(
                f"{learning.failed:,} could not be read. Run it again to retry them."
            )
