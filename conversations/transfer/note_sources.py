"""Finds the turns that an imported memory names, and checks its quotations against them."""

from itertools import islice

from django.db.models import QuerySet
from django.utils import timezone

from conversations.models import Conversation, Message, Turn
from conversations.transfer.records import EvidenceRecord, Place, origin_of
from conversations.values import Role
from memory.models import Evidence

_TURNS_PER_QUERY = 500


class NoteSources:
    """One user's conversations, by the origins that an export calls them."""

    def __init__(self, owner_id: int) -> None:
        # Imported conversations come last, and so win, as they do when conversations are merged.
        owned = Conversation.objects.owned_by(owner_id).only("origin").order_by("origin")
        self._ids = {origin_of(conversation): conversation.id for conversation in owned}

    def _turns(self, origin: str) -> QuerySet[Turn]:
        if origin not in self._ids:
            return Turn.objects.none()
        return Turn.objects.filter(conversation_id=self._ids[origin])

    def _quotable_turns(self, origin: str) -> QuerySet[Turn]:
        return self._turns(origin).filter(excluded=False, conversation__private=False)

    def message_id(self, place: Place) -> int | None:
        """Return the id of the user's message in this turn, if the user has the turn."""
        origin, uid = place
        questions = Message.objects.filter(turn__in=self._turns(origin).filter(uid=uid), position=0)
        return questions.values_list("id", flat=True).first()

    def checked(self, record: EvidenceRecord) -> Evidence | None:
        """Return unsaved evidence if the user's message has the quoted words at that place."""
        origin, uid = record.source
        turns = self._quotable_turns(origin).filter(uid=uid)
        message = Message.objects.filter(turn__in=turns, position=0, role=Role.USER).first()
        if message is None or not record.start < record.end <= len(message.content):
            return None
        if message.content[record.start : record.end] != record.quote:
            return None
        return Evidence(
            message_id=message.id,
            start=record.start,
            end=record.end,
            # A date in the future would outrank all that the user says from now on.
            said_at=min(record.said_at, message.created_at, timezone.now()),
            lapses_on=record.lapses_on,
        )

    def mark_as_read(self, read_turns: dict[str, list[str]], but_not: set[Place]) -> None:
        """Record that learning has read these turns, so that nobody pays to read them again."""
        for origin, uids in read_turns.items():
            unmarked = self._quotable_turns(origin).filter(learning=None)
            remaining = (uid for uid in uids if (origin, uid) not in but_not)
            while batch := list(islice(remaining, _TURNS_PER_QUERY)):
                unmarked.filter(uid__in=batch).update(learning=Turn.Learning.READ)
