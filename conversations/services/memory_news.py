"""What in a user's memory asks for their attention: new notes, and all that waits for Keep.

The functions here query the database, so async code must call them in a thread.
"""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, F, Q, QuerySet
from django.utils import timezone

from conversations.models import LearningStatus
from memory import notes
from memory.models import Change, Note


# The API returns this as it is, so its field names are public.
@dataclass(frozen=True)
class MemoryNews:
    new: int
    waiting: int

    @property
    def total(self) -> int:
        return self.new + self.waiting


def new_since(seen_at: datetime | None) -> Q:
    """Match the notes that have come from conversations since the user looked at their memory."""
    is_learned = Q(origin=Note.Origin.LEARNED)
    if seen_at is None:
        # An account from before visits were recorded has seen the notes that it wrote.
        return is_learned
    return (is_learned | Q(source__isnull=False)) & Q(created_at__gt=seen_at)


def pending_changes(owner_id: int) -> QuerySet[Change]:
    """Return the agent's changes that wait for Keep, newest first, with their conversations."""
    pending = Change.objects.filter(owner_id=owner_id, state=Change.State.PENDING)
    return pending.order_by("-id").annotate(
        conversation_id=F("source__turn__conversation_id"),
        conversation_title=F("source__turn__conversation__title"),
    )


def count(owner_id: int) -> MemoryNews:
    is_listed = Q(state__in=[Note.State.CURRENT, Note.State.ENDED])
    counts = notes.in_any_state(owner_id).aggregate(
        new=Count("id", filter=is_listed & new_since(LearningStatus.of(owner_id).seen_at)),
        waiting=Count("id", filter=Q(state=Note.State.WAITING)),
    )
    return MemoryNews(counts["new"], counts["waiting"] + pending_changes(owner_id).count())


def mark_as_seen(owner_id: int) -> datetime | None:
    """Record that the user is looking at their memory, and return when they last did."""
    status, _created = LearningStatus.objects.get_or_create(owner_id=owner_id)
    LearningStatus.objects.filter(owner_id=owner_id).update(seen_at=timezone.now())
    return status.seen_at
