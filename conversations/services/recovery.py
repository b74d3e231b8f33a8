"""Clears up after a server process that died in the middle of its work.

With several servers, work is given up once its heartbeat or its lease is old. A server that is the
only one need not wait for that, or trust a clock that may have been set back.

The functions here query the database, so async code must call them in a thread.
"""

from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from conversations.jobs import runner as job_runner
from conversations.models import Conversation, LearningStatus, Turn
from conversations.search import catching_up
from conversations.services import deletion as deletion_service
from conversations.turns import persistence

# One part of a copy can take minutes, if a large file has to be read for it.
_COPY_STALE_AFTER = timedelta(minutes=15)


def recover_as_only_server() -> None:
    """Close or release all that was under way. Call it at start-up, if no other server can run."""
    persistence.close_abandoned(Turn.objects.running())
    unindexed = Turn.objects.filter(index_after__isnull=False)
    catching_up.index_now(set(unindexed.values_list("conversation_id", flat=True)))
    job_runner.requeue_all_running()
    Conversation.objects.filter(compacting_until__isnull=False).update(compacting_until=None)
    LearningStatus.objects.filter(claimed_until__isnull=False).update(claimed_until=None)
    _delete(Conversation.objects.filter(copying_at__isnull=False))


def delete_abandoned_copies() -> None:
    _delete(Conversation.objects.filter(copying_at__lt=timezone.now() - _COPY_STALE_AFTER))


def _delete(copies: QuerySet[Conversation]) -> None:
    for conversation_id in list(copies.values_list("id", flat=True)):
        deletion_service.delete_in_batches(conversation_id)
