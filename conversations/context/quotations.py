"""Finds the cards that quote a turn, so that they can be left out or erased along with that turn.

Cards are matched by their words first, because a search result names no id for the messages around
a hit, and an import gives every message a new id. Where two turns have the same words, an id
settles it. Without one, the card stays for as long as either turn does.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import Q, QuerySet

from conversations.context import cards, history
from conversations.context.cards import Excerpt, NamedFile, Quotation
from conversations.context.history import PastTurn
from conversations.models import Attachment, Conversation, Message, Turn
from conversations.values import Kind, Part


@dataclass
class Words:
    """What some turns of one conversation hold that a card could quote."""

    conversation_id: UUID
    turn_ids: set[int] = field(default_factory=set)
    # Each message's text, single-spaced, by its id.
    texts: dict[int, str] = field(default_factory=dict)
    # The titles that were made from the turns.
    titles: set[str] = field(default_factory=set)
    # The ids of the stored files that are attached under each name.
    files: dict[str, set[int | None]] = field(default_factory=dict)

    def are_quoted_by(self, excerpt: Excerpt) -> bool:
        files = list(excerpt.files)
        if excerpt.may_name_any_file:
            files += [NamedFile(name, None) for name in self.files if _names(excerpt.text, name)]
        if any(map(self._hold_file, files)):
            return True
        return any(map(self._hold_quotation, excerpt.quotations))

    def _hold_quotation(self, quotation: Quotation) -> bool:
        if quotation.message_id and quotation.text in self.texts.get(quotation.message_id, ""):
            return True
        if not any(map(quotation.is_in, self.texts.values())):
            return False
        others = self._messages().exclude(turn_id__in=self.turn_ids)
        others = others.filter(Q(turn__excluded=False) | Q(id=quotation.message_id))
        return not _is_in_any(quotation, others)

    def _hold_file(self, file: NamedFile) -> bool:
        if file.name not in self.files:
            return False
        others = Attachment.objects.filter(
            message__turn__conversation_id=self.conversation_id, name=file.name
        ).exclude(message__turn_id__in=self.turn_ids)
        # Another turn may have the same file, or be the one whose file of that name was read.
        same_file = Q(file_id__in=self.files[file.name], message__turn__excluded=False)
        return not others.filter(same_file | Q(message_id=file.message_id)).exists()

    def are_in_a_copy_of(self, excerpt: Excerpt, card: Part) -> bool:
        """Return whether this conversation is a copy of the one that the excerpt came from."""
        older = self._messages().filter(created_at__lte=card.created_at)
        found = [quotation for quotation in excerpt.quotations if _is_in_any(quotation, older)]
        return len(found) == len(excerpt.quotations) or any(one.is_distinctive for one in found)

    def _messages(self) -> QuerySet[Message]:
        return Message.objects.filter(turn__conversation_id=self.conversation_id, kind=Kind.TEXT)


@dataclass(frozen=True)
class QuotingCard:
    card: Part
    # The id of the card's own conversation.
    held_in: UUID
    # The excerpts that quote the turns, and those that only show a title made from them.
    quoting: list[Excerpt]
    titled: list[Excerpt]


def _names(text: str, file_name: str) -> bool:
    return re.search(rf"(?<![\w.-]){re.escape(file_name)}(?![\w-])", text) is not None


def _is_in_any(quotation: Quotation, messages: QuerySet[Message]) -> bool:
    # The spacing may differ, so the database only narrows the messages down by one word.
    likely = messages.filter(content__contains=max(quotation.text.split(), key=len))
    texts = likely.values_list("content", flat=True).iterator(chunk_size=100)
    return any(quotation.is_in(cards.single_spaced(text)) for text in texts)


def words_of(turns: QuerySet[Turn]) -> dict[UUID, Words]:
    """Load the words of these turns, by conversation."""
    words: dict[UUID, Words] = {}
    by_turn: dict[int, Words] = {}
    for turn in turns.select_related("conversation").defer("replay", "manifest"):
        conversation = turn.conversation
        found = by_turn[turn.id] = words.setdefault(conversation.id, Words(conversation.id))
        found.turn_ids.add(turn.id)
        found.titles.add(turn.hidden_title)
        if conversation.titled_by_model and turn.parent_id is None and not turn.excluded:
            found.titles.add(conversation.title)
        found.titles.discard("")
    messages = Message.objects.filter(turn_id__in=by_turn, kind=Kind.TEXT)
    for turn_id, message_id, text in messages.values_list("turn_id", "id", "content"):
        by_turn[turn_id].texts[message_id] = cards.single_spaced(text)
    attachments = Attachment.objects.filter(message__turn_id__in=by_turn)
    for turn_id, name, file_id in attachments.values_list("message__turn_id", "name", "file_id"):
        by_turn[turn_id].files.setdefault(name, set()).add(file_id)
    return words


def _gone(owner_id: int, conversation_ids: set[UUID]) -> set[UUID]:
    """Return those of the conversations that the user no longer has."""
    owned = Conversation.objects.owned_by(owner_id).filter(id__in=conversation_ids)
    return conversation_ids - set(owned.values_list("id", flat=True))


def _match(card: Part, held_in: UUID, words: dict[UUID, Words], gone: set[UUID]) -> QuotingCard:
    """Return the card with those of its excerpts that hold any of the words."""
    match = QuotingCard(card, held_in, quoting=[], titled=[])
    for excerpt in cards.excerpts_of(card, held_in):
        if excerpt.conversation_id in words:
            candidates = [words[excerpt.conversation_id]]
        elif excerpt.conversation_id in gone:
            # The conversation may live on under another id, as an import or as a fork.
            candidates = [
                one
                for one in words.values()
                if (one.are_quoted_by(excerpt) or excerpt.title in one.titles)
                and one.are_in_a_copy_of(excerpt, card)
            ]
        else:
            continue
        if any(one.are_quoted_by(excerpt) for one in candidates):
            match.quoting.append(excerpt)
        elif any(excerpt.title in one.titles for one in candidates):
            match.titled.append(excerpt)
    return match


def _cited_by(held: Sequence[tuple[Part, UUID]]) -> set[UUID]:
    """Return the ids of the conversations quoted by these (card, its conversation's id) pairs."""
    return {
        excerpt.conversation_id
        for card, held_in in held
        for excerpt in cards.excerpts_of(card, held_in)
    }


def _quoting(
    held: Sequence[tuple[Part, UUID]], words: dict[UUID, Words], gone: set[UUID]
) -> list[QuotingCard]:
    matches = (_match(card, held_in, words, gone) for card, held_in in held)
    return [match for match in matches if match.quoting or match.titled]


def withhold(conversation: Conversation, turns: Iterable[PastTurn]) -> list[PastTurn]:
    """Return these turns of a conversation, without the cards that quote an excluded turn.

    This makes no query if the turns hold no card, and one if the user has excluded nothing.
    """
    turns = list(turns)
    held = [(part, conversation.id) for turn in turns for part in turn.parts if cards.is_card(part)]
    excluded = Turn.objects.owned_by(conversation.owner_id).filter(excluded=True)
    if not held or not excluded.exists():
        return turns
    cited = _cited_by(held)
    gone = _gone(conversation.owner_id, cited)
    words = words_of(excluded if gone else excluded.filter(conversation_id__in=cited))
    card_ids = {match.card.id for match in _quoting(held, words, gone) if match.card.id}
    return [history.without_results(turn, card_ids) for turn in turns]


def cards_holding(owner_id: int, words: dict[UUID, Words], after_id: int = 0) -> list[QuotingCard]:
    """Return a user's cards that hold any of these words, among the messages after `after_id`.

    This looks through all of those messages, so call it outside a transaction.
    """
    if not words:
        return []
    results = Message.objects.owned_by(owner_id).filter(
        id__gt=after_id, kind=Kind.TOOL_RESULT, tool_name__in=cards.QUOTING_TOOLS
    )
    results = results.select_related("turn").defer("turn__replay", "turn__manifest")
    held = [(result.as_part(), result.turn.conversation_id) for result in results]
    return _quoting(held, words, _gone(owner_id, _cited_by(held)))


def cards_quoting(owner_id: int, turn_ids: Collection[int]) -> dict[UUID, list[int]]:
    """Return the ids of all of a user's cards that quote these turns, by their conversation."""
    words = words_of(Turn.objects.owned_by(owner_id).filter(id__in=turn_ids))
    card_ids: dict[UUID, list[int]] = defaultdict(list)
    for match in cards_holding(owner_id, words):
        assert match.card.id is not None
        card_ids[match.held_in].append(match.card.id)
    return dict(card_ids)
