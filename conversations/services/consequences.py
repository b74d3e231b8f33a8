"""Works out what else hiding or deleting turns would change, to warn the user."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet

from conversations import transcript
from conversations.context import quotations
from conversations.models import Conversation, Summary, Turn
from conversations.runtime.threads import in_page_thread
from conversations.turns import exclusion
from memory import notes
from memory.models import Evidence, Note

# "exclude" also stands for including an excluded turn again. "delete" takes every version.
Action = Literal["exclude", "delete"]


@dataclass(frozen=True)
class Consequences:
    # The titles of the conversations that would lose a summary which the user edited.
    edited_summaries: list[str]
    # The titles of the other conversations that hold a copy of the turn.
    copies: list[str]
    # How many tool results quote the turn.
    quotations: int
    # How many learned notes would be removed, since they rest on these turns alone.
    learned_notes: int


async def of_action(
    owner_id: int, conversation_id: UUID, turn_id: int, action: Action
) -> Consequences:
    return await in_page_thread(_of_action, owner_id, conversation_id, turn_id, action)


def _of_action(owner_id: int, conversation_id: UUID, turn_id: int, action: Action) -> Consequences:
    turn = Conversation.objects.get_owned(owner_id, conversation_id).get_turn(turn_id)
    related = Turn.objects.filter(id__in=exclusion.related_to(owner_id, turn))
    if action == "delete":
        turn_ids = exclusion.deleted_with(turn, versions=True)
    else:
        turn_ids = set(related.filter(excluded=turn.excluded).values_list("id", flat=True))
    cards = quotations.cards_quoting(owner_id, turn_ids)
    card_ids = [card_id for card_ids in cards.values() for card_id in card_ids]
    quoting = Turn.objects.filter(messages__in=card_ids).values_list("id", flat=True)
    holders = Conversation.objects.filter(id__in=related.values("conversation_id"))
    return Consequences(
        edited_summaries=with_edited_summaries_of({*turn_ids, *quoting}),
        copies=sorted(str(holder) for holder in holders.exclude(id=conversation_id)),
        quotations=len(card_ids),
        learned_notes=_count_notes_resting_on(owner_id, Turn.objects.filter(id__in=turn_ids)),
    )


def notes_learned_from(owner_id: int, conversation_id: UUID) -> int:
    """Count the notes that go if a conversation is deleted or made private. Call it in a thread."""
    conversation = Conversation.objects.get_owned(owner_id, conversation_id)
    return _count_notes_resting_on(owner_id, conversation.turns.all())


def _count_notes_resting_on(owner_id: int, turns: QuerySet[Turn]) -> int:
    here = Evidence.objects.filter(message__turn__in=turns)
    elsewhere = Evidence.objects.filter(note=OuterRef("id")).exclude(message__turn__in=turns)
    learned = notes.in_any_state(owner_id).filter(origin=Note.Origin.LEARNED, deleted_at=None)
    return learned.filter(~Exists(elsewhere), id__in=here.values("note_id")).count()


def with_edited_summaries_of(turn_ids: Collection[int]) -> list[str]:
    """Return the titles of the conversations in which an edited summary covers any such turn."""
    conversation_ids = Turn.objects.filter(id__in=turn_ids).values("conversation_id")
    edited = Summary.objects.filter(
        conversation_id__in=conversation_ids, edited=True, retired=False, stale=False
    )
    losing = set()
    for summary in edited.select_related("conversation"):
        covered = transcript.path_from(summary.conversation_id, summary.through_id)
        if any(turn_id in turn_ids for turn_id in covered):
            losing.add(summary.conversation)
    return sorted(map(str, losing))
