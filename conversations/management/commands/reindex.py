"""The `reindex` command, which repairs the search index one conversation or file at a time."""

import asyncio
from typing import Any

from django.core.management import CommandError

from conversations.exceptions import UserFacingError
from conversations.files import storage
from conversations.management.base import DataCommand, progress_bar
from conversations.models import Conversation, File
from conversations.search import backends, note_vectors, reindex, vocabulary
from conversations.search.embedder import Embedder


class Command(DataCommand):
    help = "Rebuild the search index from the messages and files. Search keeps working meanwhile."

    def handle(self, **options: Any) -> None:
        ids = list(Conversation.objects.order_by("created_at").values_list("id", flat=True))
        if reindex.is_damaged():
            backends.reset()
        with progress_bar(self.stderr) as bar:
            for conversation_id in bar.track(ids, description="Conversations"):
                reindex.repair_conversation(conversation_id)
            files = list(File.objects.filter(text_tokens__gt=0))
            if files:
                for file in bar.track(files, description="Files"):
                    self._repair_file(file)
        vocabulary.forget_unused()
        backends.scrub()
        self.stdout.write(f"Indexed {len(ids):,} conversations and {len(files):,} files.")
        try:
            embedded = asyncio.run(Embedder().embed_waiting())
            asyncio.run(note_vectors.embed_waiting())
        except UserFacingError as error:
            raise CommandError(f"Some text is still waiting to be embedded. {error}") from error
        if embedded:
            self.stdout.write(f"Embedded {embedded:,} passages.")

    def _repair_file(self, file: File) -> None:
        try:
            reindex.repair_file(file, storage.text_of(file.owner_id, file.digest))
        except FileNotFoundError as error:
            self.stderr.write(f"Skipped a file that is gone: {error.filename}")
