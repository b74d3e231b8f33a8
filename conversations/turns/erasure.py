"""Erases quotations of deleted turns from cards, and keeps a running turn from restoring them.

A card is the result of a tool that quotes conversations or files: see `context/cards.py`.

The functions here query the database, so async code must call them in a thread.
"""

import logging
from dataclasses import replace

from django.db import transaction
from pydantic import ValidationError
from pydantic_ai.messages import ModelMessagesTypeAdapter, ToolReturnPart

from conversations.compaction import summaries
from conversations.context import cards
from conversations.context.quotations import QuotingCard
from conversations.models import UNFINISHED, Conversation, Message
from conversations.values import Part
from memory.text.cleaning import clean_text

logger = logging.getLogger(__name__)

# What is stored, and sent to the model, in place of an excerpt that quoted a deleted turn.
ERASED_RESULT = "This result was erased, because it quoted something that the user has deleted."


@transaction.atomic
def erase(match: QuotingCard, *, was_excluded: bool) -> None:
    """Erase a card's quoting excerpts, there and in the replay and the summaries that repeat them.

    `was_excluded` says that the quoted turns were excluded, so no summary in use has read the card.
    """
    assert match.card.id is not None
    Conversation.objects.lock(match.held_in)
    message = Message.objects.select_related("turn").filter(id=match.card.id).first()
    if message is None:
        return
    card = message.as_part()
    erased = _without_excerpts(card, match)
    message.content = erased.content
    message.sources = [source.to_json() for source in erased.sources]
    message.save(update_fields=["content", "sources"])
    turn = message.turn
    turn.replay = _replay_with(turn.replay, card, erased) if turn.status in UNFINISHED else ""
    turn.save(update_fields=["replay"])
    if was_excluded:
        summaries.erase_stale(match.held_in, turn.id)
    else:
        summaries.mark_stale(match.held_in, turn.id, erase=True)


def _without_excerpts(card: Part, match: QuotingCard) -> Part:
    content = card.content
    sources = list(card.sources)
    for excerpt in match.quoting:
        content = content.replace(excerpt.text, ERASED_RESULT)
        sources = [source for source in sources if source not in excerpt.sources]
    for excerpt in match.titled:
        content = content.replace(excerpt.text, excerpt.text.replace(f"“{excerpt.title}”", "“”", 1))
        sources = [
            replace(source, title=source.title.removeprefix(f"{excerpt.title} · "))
            if source in excerpt.sources
            else source
            for source in sources
        ]
    return replace(card, content=content, sources=tuple(sources))


def keep_erased(
    turn_id: int, parts: list[Part], replay: str, *, is_waiting: bool
) -> tuple[list[Part], str]:
    """Return an ending turn's messages and replay, without what was erased while it ran.

    Call it with the conversation locked. It makes no query if the turn has no card.
    """
    positions = [part.position for part in parts if cards.is_card(part)]
    if not positions:
        return parts, replay
    parts = parts.copy()
    for message in Message.objects.filter(turn_id=turn_id, position__in=positions):
        card = parts[message.position]
        # A turn never changes a card that it has added, so a difference is an erasure.
        if message.content != card.content:
            parts[message.position] = erased = message.as_part()
            replay = _replay_with(replay, card, erased) if is_waiting else ""
    return parts, replay


def _replay_with(replay: str, card: Part, erased: Part) -> str:
    """Return the replay with the card's erased form. A waiting turn needs its replay to go on."""
    if not replay:
        return ""
    try:
        messages = ModelMessagesTypeAdapter.validate_json(replay)
    except ValidationError:
        logger.warning("A replay is unreadable, so all of it is erased")
        return ""
    results = [part for one in messages for part in one.parts if isinstance(part, ToolReturnPart)]
    for result in results:
        if clean_text(result.model_response_str(wrap_if_error=False)) == card.content:
            result.content = erased.content
            # The metadata holds the card's links, with their titles.
            result.metadata = None
    return ModelMessagesTypeAdapter.dump_json(messages).decode()
