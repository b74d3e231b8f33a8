from typing import Any

from conversations.management.base import DataCommand, progress_bar
from conversations.models import Conversation
from conversations.search import backend, indexing


class Command(DataCommand):
    help = "Rebuild the search index from the messages. Search keeps working meanwhile."

    def handle(self, **options: Any) -> None:
        ids = list(Conversation.objects.order_by("created_at").values_list("id", flat=True))
        backend.reset()
        with progress_bar(self.stderr) as bar:
            for conversation_id in bar.track(ids, description="Conversations"):
                indexing.rebuild(conversation_id)
        backend.tidy()
        self.stdout.write(f"Indexed {len(ids):,} conversations.")
