"""The `compact_all` command, which compacts many conversations and prints what that saved."""

import asyncio
import logging
from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from django.core.management import CommandError
from django.utils import timezone
from rich.text import Text

from conversations.compaction import bulk, report
from conversations.management.base import (
    INTERRUPTED,
    DataCommand,
    between,
    console_on,
    progress_bar,
    user_named,
)
from conversations.models import Conversation
from conversations.runtime import relay, tasks
from memory.text.cleaning import one_line


class Command(DataCommand):
    help = "Compact the older turns of large conversations into summaries. Nothing is deleted."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--user", help="only this user's conversations")
        parser.add_argument(
            "--min-tokens",
            type=between(0, 10**9),
            help="only if the next request would be this large (default: half its budget)",
        )
        parser.add_argument(
            "--idle-days", type=between(0, 36_500), help="only if untouched for this many days"
        )
        parser.add_argument(
            "--concurrency",
            type=between(1, 64),
            default=4,
            help="conversations at a time (default: %(default)s)",
        )
        parser.add_argument(
            "--dry-run", action="store_true", help="call no model, and estimate the cost"
        )

    def handle(self, user: str | None, idle_days: int | None, **options: Any) -> None:
        conversations = Conversation.objects.all()
        if user is not None:
            conversations = conversations.owned_by(user_named(user).id)
        if idle_days:
            cutoff = timezone.now() - timedelta(days=idle_days)
            conversations = conversations.filter(updated_at__lte=cutoff)
        # Silence the compactor's warnings, since `on_failure` below prints each failure in full.
        logging.getLogger("conversations.compaction.compactor").setLevel(logging.ERROR)

        interrupted = False
        with progress_bar(self.stderr) as bar:
            task = bar.add_task("Conversations", total=conversations.count())
            compaction = bulk.BulkCompaction(
                min_tokens=options["min_tokens"],
                concurrency=options["concurrency"],
                dry_run=options["dry_run"],
                on_progress=lambda done: bar.update(task, completed=done),
                on_failure=lambda line: bar.console.print(
                    Text(f"Failed: {one_line(line)}"), soft_wrap=True
                ),
            )

            async def run() -> None:
                try:
                    await compaction.run(bulk.iterate_in_batches(conversations))
                finally:
                    # Let the last events reach the server's watchers before the event loop ends.
                    await relay.drain()
                    await tasks.cancel_all()

            try:
                asyncio.run(run())
            except KeyboardInterrupt:
                interrupted = True

        console_on(self.stdout).print(report.render(compaction.tally, dry_run=compaction.dry_run))
        if interrupted:
            text = "Interrupted. Finished summaries and steps are kept; run it again for the rest."
            raise CommandError(text, returncode=INTERRUPTED)
        if compaction.tally.failed:
            raise CommandError(f"{compaction.tally.failed:,} could not be compacted.")
