"""Finds the tool results that quote a turn, so that they can be left out along with that turn.

Such a result is called a card. Cards are matched by their words and not by ids, because a search
result names no id for the messages around a hit, and an import gives every message a new id.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import QuerySet

from conversations.context import history
from conversations.context.history import PastTurn
from conversations.models import Attachment, Conversation, Message, Turn
from conversations.values import Kind, Part

_SEARCH = "search_conversations"
_READ = "read_conversation"
_READ_FILE = "read_file"
_QUOTING_TOOLS = (_SEARCH, _READ, _READ_FILE)

# These patterns read what `tools/search.py` writes. Stored cards keep the form that they were
# written in, so a new form needs a new pattern beside these.
_TITLE = re.compile(r"^“(.+)”$", re.MULTILINE)
_FILE_NAME = re.compile(r"^file “(.+?)”(?::|$)", re.MULTILINE)
_SEARCH_LINE = re.compile(r"^(?:user|assistant): (.*)$", re.MULTILINE)
_PAGE_DIVIDER = re.compile(
    r"^\[\d+\] \d{4}-\d\d-\d\d (?:user|assistant): |^\[… \d+ characters left out …\]$", re.MULTILINE
)
_CONVERSATION_LINK = re.compile(r"/c/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
# A quotation shorter than this, such as "Thanks", may well come from another message.
_DISTINCTIVE_LENGTH = 20


@dataclass
class _Words:
    """What some turns of one conversation hold that a card could quote."""

    conversation_id: UUID
    turn_ids: set[int] = field(default_factory=set)
    texts: list[str] = field(default_factory=list)
    titles: set[str] = field(default_factory=set)
    file_names: set[str] = field(default_factory=set)

    def are_quoted_by(self, card: Part) -> bool:
        if card.tool_name == _READ_FILE:
            # A failure has no sources, but its text may name the files that there are.
            if card.failed:
                return any(_has_name(card.content, name) for name in self.file_names)
            return any(source.title in self.file_names for source in card.sources)
        return (
            not self.titles.isdisjoint(_TITLE.findall(card.content))
            or not self.file_names.isdisjoint(_FILE_NAME.findall(card.content))
            or any(self._include(quotation) for quotation in _quotations_in(card))
        )

    def _include(self, quotation: str) -> bool:
        if len(quotation) >= _DISTINCTIVE_LENGTH:
            return any(quotation in text for text in self.texts)
        # A short quotation is a whole message, or the piece of one at the edge of a page.
        if not any(text.startswith(quotation) or text.endswith(quotation) for text in self.texts):
            return False
        others = Message.objects.filter(
            turn__conversation_id=self.conversation_id, turn__excluded=False, kind=Kind.TEXT
        )
        return not others.exclude(turn_id__in=self.turn_ids).filter(content=quotation).exists()


def _has_name(text: str, file_name: str) -> bool:
    return re.search(rf"(?<![\w.-]){re.escape(file_name)}(?![\w-])", text) is not None


def _single_spaced(text: str) -> str:
    return " ".join(text.split())


def _quotations_in(card: Part) -> list[str]:
    """Return each stretch of a message that a search result or a page of a conversation quotes."""
    if card.tool_name == _SEARCH:
        pieces = _SEARCH_LINE.findall(card.content)
    else:
        # A page starts with a heading, and its last line says where to read on.
        pieces = _PAGE_DIVIDER.split(card.content.rpartition("\n")[0])[1:]
    quotations = (_single_spaced(piece).strip("… ") for piece in pieces)
    return [quotation for quotation in quotations if quotation]


def _words_of(turns: QuerySet[Turn]) -> dict[UUID, _Words]:
    """Load the words of these turns, by conversation."""
    words: dict[UUID, _Words] = {}
    for turn in turns.select_related("conversation").defer("replay", "manifest"):
        conversation = turn.conversation
        found = words.setdefault(conversation.id, _Words(conversation.id))
        found.turn_ids.add(turn.id)
        found.titles.add(turn.hidden_title)
        if conversation.titled_by_model and turn.parent_id is None and not turn.excluded:
            found.titles.add(conversation.title)
    if not words:
        return words
    messages = Message.objects.filter(turn__in=turns, kind=Kind.TEXT)
    for conversation_id, text in messages.values_list("turn__conversation_id", "content"):
        if conversation_id in words:
            words[conversation_id].texts.append(_single_spaced(text))
    attachments = Attachment.objects.filter(message__turn__in=turns)
    rows = attachments.values_list("message__turn__conversation_id", "name", "file_id")
    for conversation_id, name, file_id in rows:
        # The user may have attached the same file to another turn too.
        elsewhere = Attachment.objects.filter(
            file_id=file_id,
            name=name,
            message__turn__conversation_id=conversation_id,
            message__turn__excluded=False,
        )
        if conversation_id in words and not elsewhere.exclude(message__turn__in=turns).exists():
            words[conversation_id].file_names.add(name)
    return words


def _cited_by(card: Part, held_in: UUID) -> set[UUID]:
    """Return the ids of the conversations that a card quotes. `held_in` is the card's own."""
    if card.tool_name == _READ_FILE:
        return {held_in}
    links = (_CONVERSATION_LINK.match(source.url) for source in card.sources)
    return {UUID(link[1]) for link in links if link}


def _quoting(
    owner_id: int, cards: Sequence[tuple[UUID, Part]], turns: QuerySet[Turn]
) -> list[tuple[UUID, Part]]:
    """Keep the cards that quote any of these turns. Each comes with its conversation's id."""
    quoted_ids = set(turns.values_list("conversation_id", flat=True))
    if not quoted_ids:
        return []
    cited = [_cited_by(card, held_in) for held_in, card in cards]
    all_cited = set().union(*cited)
    owned = Conversation.objects.owned_by(owner_id).filter(id__in=all_cited)
    # A cited conversation that is gone may live on under another id, as an import or as a fork.
    gone = all_cited - set(owned.values_list("id", flat=True))
    words = _words_of(turns if gone else turns.filter(conversation_id__in=all_cited & quoted_ids))
    found = []
    for (held_in, card), its_cited in zip(cards, cited, strict=True):
        candidates = words.keys() if its_cited & gone else its_cited & words.keys()
        if any(words[conversation_id].are_quoted_by(card) for conversation_id in candidates):
            found.append((held_in, card))
    return found


def may_quote(part: Part) -> bool:
    return part.kind == Kind.TOOL_RESULT and part.tool_name in _QUOTING_TOOLS


def withhold(conversation: Conversation, turns: Iterable[PastTurn]) -> list[PastTurn]:
    """Return these turns of a conversation, without the cards that quote an excluded turn.

    If the turns hold no card of a quoting tool, this makes no query.
    """
    turns = list(turns)
    cards = [(conversation.id, part) for turn in turns for part in turn.parts if may_quote(part)]
    if not cards:
        return turns
    excluded = Turn.objects.owned_by(conversation.owner_id).filter(excluded=True)
    quoting = _quoting(conversation.owner_id, cards, excluded)
    card_ids = {card.id for _held_in, card in quoting if card.id is not None}
    return [history.without_results(turn, card_ids) for turn in turns]


def cards_quoting(owner_id: int, turn_ids: Collection[int]) -> dict[UUID, list[int]]:
    """Return the ids of all of a user's cards that quote these turns, by their conversation.

    This looks through all of the user's messages, so call it outside a transaction.
    """
    if not turn_ids:
        return {}
    results = Message.objects.owned_by(owner_id).filter(
        kind=Kind.TOOL_RESULT, tool_name__in=_QUOTING_TOOLS
    )
    results = results.select_related("turn").defer("turn__replay", "turn__manifest")
    cards = [(result.turn.conversation_id, result.as_part()) for result in results]
    turns = Turn.objects.owned_by(owner_id).filter(id__in=turn_ids)
    card_ids: dict[UUID, list[int]] = defaultdict(list)
    for held_in, card in _quoting(owner_id, cards, turns):
        assert card.id is not None
        card_ids[held_in].append(card.id)
    return dict(card_ids)
