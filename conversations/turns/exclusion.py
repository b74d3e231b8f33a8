"""Excludes a turn together with everything that repeats it, or includes it all again.

A turn's words are also in its other versions, in the turns that continued its reply, and in its
copies in forks and imports. All of those share its state. Tool results that quote it are left out
when a request is loaded, by `context/quotations.py`.

The functions here query the database, so async code must call them in a thread.
"""

from collections.abc import Collection
from itertools import islice
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet

from conversations import prompts
from conversations.compaction import summaries
from conversations.context import quotations
from conversations.exceptions import ReplyInProgress
from conversations.models import Conversation, Message, Turn
from conversations.search import embedder
from conversations.turns import titles, unlearning
from memory.long_writes import let_others_write

_TURNS_PER_QUERY = 500


def _ids_of(turns: QuerySet[Turn]) -> set[int]:
    return set(turns.values_list("id", flat=True))


def versions_of(turn: Turn) -> QuerySet[Turn]:
    """Return this turn with its regenerations, edits and comparison variants."""
    return Turn.objects.filter(conversation_id=turn.conversation_id, parent_id=turn.parent_id)


def _versions_of_all(turn_ids: Collection[int]) -> QuerySet[Turn]:
    turns = Turn.objects.filter(id__in=turn_ids)
    first_turns = Q(
        parent=None, conversation_id__in=turns.filter(parent=None).values("conversation_id")
    )
    return Turn.objects.filter(Q(parent_id__in=turns.values("parent_id")) | first_turns)


def _continuations() -> QuerySet[Turn]:
    return Turn.objects.filter(messages__position=0, messages__content=prompts.CONTINUE)


def _continuations_of(turn_ids: Collection[int]) -> set[int]:
    """Return the ids of the turns that continued these turns' replies, however many times."""
    found: set[int] = set()
    while turn_ids := _ids_of(_continuations().filter(parent_id__in=turn_ids)):
        found.update(turn_ids)
    return found


def deleted_with(turn: Turn, *, versions: bool) -> set[int]:
    """Return the ids of this turn and its continuations and, if asked, the same of its versions."""
    turn_ids = _ids_of(versions_of(turn)) if versions else {turn.id}
    return turn_ids | _continuations_of(turn_ids)


def _with_copies(owner_id: int, turn_ids: Collection[int]) -> set[int]:
    """Return the ids of these turns and of their copies in the user's conversations."""
    questions = Message.objects.owned_by(owner_id).filter(position=0)
    # A copy keeps the turn's uid. That alone is not enough, since the uids of turns from other
    # products' exports can repeat from one conversation to the next.
    identity = ("turn__uid", "turn__created_at", "content")
    originals = set(questions.filter(turn_id__in=turn_ids).values_list(*identity))
    same_uid = Turn.objects.owned_by(owner_id).filter(uid__in={row[0] for row in originals})
    rows = questions.filter(turn_id__in=_ids_of(same_uid)).values_list("turn_id", *identity)
    return {row[0] for row in rows if row[1:] in originals}


def _with_repeats(turn_ids: Collection[int]) -> set[int]:
    """Return the ids of these turns and of their versions that have the same message."""
    questions = Message.objects.filter(position=0, turn_id__in=_ids_of(_versions_of_all(turn_ids)))
    rows = list(
        questions.values_list("turn_id", "turn__conversation_id", "turn__parent_id", "content")
    )
    originals = {row[1:] for row in rows if row[0] in turn_ids}
    return {row[0] for row in rows if row[1:] in originals}


def related_to(owner_id: int, turn: Turn) -> set[int]:
    """Return the ids of this turn and of all that are excluded or included along with it."""
    # A continuation cannot come back without the reply that it continues.
    while turn.parent and turn.parent.excluded and _continuations().filter(id=turn.id).exists():
        turn = turn.parent
    related: set[int] = set()
    new_ids = {turn.id}
    # A copy can have versions of its own, and those can have copies, so repeat until none is new.
    while new_ids:
        new_ids |= _ids_of(_versions_of_all(new_ids))
        new_ids |= _continuations_of(new_ids)
        related |= new_ids
        new_ids = _with_copies(owner_id, new_ids) - related
    return related


def set_excluded(owner_id: int, turn: Turn, excluded: bool) -> set[UUID]:
    """Exclude or include a turn and its relatives. Return the conversations that this changed."""
    related = Turn.objects.filter(id__in=related_to(owner_id, turn))
    if related.running().exists():
        raise ReplyInProgress
    if not excluded:
        # A version that Chatsite excluded by itself would still hold up the turns after it.
        related = related.filter(
            id__in=[one.id for one in related.defer("replay") if one.is_withheld or one == turn]
        )
    return _apply(owner_id, related, excluded)


def exclude_new_copies(owner_id: int, after_id: int) -> None:
    """Exclude what a fork or an import has just copied of the user's excluded turns.

    `after_id` is what `newest_turn_id` returned before the copying began.
    """
    owned = Turn.objects.owned_by(owner_id)
    new = owned.filter(id__gt=after_id)
    # An import may also add versions of an excluded turn to that turn's own conversation.
    is_copied = Q(uid__in=new.values("uid")) | Q(conversation_id__in=new.values("conversation_id"))
    excluded = owned.filter(is_copied, excluded=True).defer("replay", "manifest")
    withheld_ids = iter([turn.id for turn in excluded if turn.is_withheld])
    while batch := list(islice(withheld_ids, _TURNS_PER_QUERY)):
        # Edits are left alone. One that is not excluded was written later, to be sent.
        turn_ids = _with_repeats(_with_copies(owner_id, batch))
        turn_ids |= _continuations_of(turn_ids)
        _apply(owner_id, Turn.objects.finished().filter(id__in=turn_ids, id__gt=after_id), True)


def newest_turn_id() -> int:
    """Return an id that is below that of every turn stored from here on."""
    return Turn.objects.order_by("-id").values_list("id", flat=True).first() or 0


def _apply(owner_id: int, turns: QuerySet[Turn], excluded: bool) -> set[UUID]:
    """Store the state of these turns, and outdate each summary that read them or their quotations.

    Each conversation has a transaction of its own, so that other writers are not kept waiting.
    """
    conversation_ids = set(turns.values_list("conversation_id", flat=True))
    changed_ids: set[int] = set()
    try:
        for conversation_id in conversation_ids:
            changed_ids |= _store(conversation_id, turns, excluded)
            let_others_write()
    finally:
        # Even if one conversation failed, the turns that did change must leave the summaries.
        cards = quotations.cards_quoting(owner_id, changed_ids)
        for conversation_id, card_ids in cards.items():
            _outdate_summaries_of(conversation_id, card_ids)
            let_others_write()
    return conversation_ids | cards.keys()


@transaction.atomic
def _store(conversation_id: UUID, turns: QuerySet[Turn], excluded: bool) -> set[int]:
    """Store the state of one conversation's share of the turns. Return the ids that changed."""
    conversation = Conversation.objects.lock(conversation_id)
    if conversation is None:
        return set()
    here = turns.filter(conversation=conversation)
    changed = list(here.exclude(excluded=excluded).defer("replay").order_by("id"))
    here.update(excluded=excluded, excluded_by_user=excluded)
    summaries.mark_all_stale(conversation_id, here.filter(id__in=[turn.id for turn in changed]))
    if excluded:
        titles.hide_if_made_from(conversation, changed)
        unlearning.forget_turns(conversation, here)
    else:
        titles.restore(conversation, changed)
        unlearning.read_again(conversation)
        embedder.requeue(Q(message__turn__in=changed))
    return {turn.id for turn in changed}


@transaction.atomic
def _outdate_summaries_of(conversation_id: UUID, card_ids: list[int]) -> None:
    Conversation.objects.lock(conversation_id)
    # No summary has read the cards of a turn that is excluded itself.
    holders = Turn.objects.filter(messages__in=card_ids, excluded=False)
    summaries.mark_all_stale(conversation_id, holders)
