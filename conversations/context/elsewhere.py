"""Finds the passages of a user's other conversations that are relevant to a new message."""

import re
from collections.abc import Iterator

from django.db.models import Q

from conversations.context import mentions, passages
from conversations.context.cards import single_spaced
from conversations.context.config import RequestConfig
from conversations.context.history_loader import History
from conversations.context.inputs import Elsewhere, Recalled
from conversations.models import Attachment, Conversation, Passage, Preferences, RecallBlock, Shelf
from conversations.models.conversation import ConversationQuerySet
from conversations.search.hits import Hit, Scope
from conversations.search.query import Query
from conversations.search.relevant import best_hits
from conversations.values import Kind, Role

# A shorter passage, such as "Yes", is found inside many messages that it is no copy of.
_DISTINCTIVE_LENGTH = 40
# After this many turns, "what did we decide?" is about this conversation.
_TURNS_TO_BE_UNDER_WAY = 2
# Words that point to another conversation, as in "what did we decide last time?"
_ANOTHER_TIME = re.compile(
    r"\b(?:last|previous|conversations|chats|הקודמת|שעברה|האחרונה|השיחות)\b", re.IGNORECASE
)


def is_on(config: RequestConfig, preferences: Preferences) -> bool:
    return preferences.recall_everywhere and config.allows_recall


def sources_for(config: RequestConfig, preferences: Preferences) -> ConversationQuerySet:
    """Return the conversations that may be recalled into this request."""
    conversation = config.conversation
    others = Conversation.objects.owned_by(conversation.owner_id).exclude(id=conversation.id)
    others = others.visible_from(conversation.project_id)
    if preferences.allows_local_text(model_is_local=config.spec.is_local):
        return others
    return others.not_local(config.catalog.hosted_prefixes)


def recall(
    config: RequestConfig,
    preferences: Preferences,
    message: str,
    history: History,
    recalled: tuple[Recalled, ...],
) -> tuple[Elsewhere, ...]:
    """Return the relevant passages that fit the allowance, best first. Call it in a thread.

    Copies of what the request has already, in `history` or as `recalled`, are passed over.
    """
    if not (message and is_on(config, preferences)):
        return ()
    if _asks_about_this_conversation(config, message, history):
        return ()
    sources = sources_for(config, preferences)
    hits = best_hits(
        message,
        _scope(config, sources),
        config.meaning,
        config.now,
        only_if_relevant=True,
        strict=True,
    )
    if not hits:
        return ()
    # Text must never go where it is not allowed, so this does not rest on the search's scope alone.
    found_in = sources.filter(id__in={hit.conversation_id for hit in hits})
    allowed = set(found_in.values_list("id", flat=True))
    # A fork or a regeneration repeats a blocked message under another id.
    blocks = RecallBlock.objects.owned_by(config.conversation.owner_id)
    unwanted = [message, *_texts_sent(config, history), *(passage.text for passage in recalled)]
    unwanted += blocks.values_list("message__content", flat=True)
    hits = _without_copies([hit for hit in hits if hit.conversation_id in allowed], unwanted)
    found = [_as_passage(hit, config) for hit in hits]
    return tuple(passages.fit_elsewhere(found, passages.allowance_elsewhere(config.limits.budget)))


def _asks_about_this_conversation(config: RequestConfig, message: str, history: History) -> bool:
    """Return whether the message is about this conversation itself, or about one of its files.

    Other conversations hold the same requests, such as "summarise the document", and the model
    would take what answered them for part of this one.
    """
    if _ANOTHER_TIME.search(message):
        return False
    query = Query.parse(message, phrases=False, now=config.now)
    if query.asks_about_the_past:
        is_under_way = bool(history.summary) or len(history.turns) >= _TURNS_TO_BE_UNDER_WAY
        return is_under_way and not query.subject and query.period is None
    has_files = bool(config.attachments) or any(turn.files for turn in history.turns)
    return has_files and mentions.speaks_of_a_file(message)


def _texts_sent(config: RequestConfig, history: History) -> Iterator[str]:
    kinds = (Kind.TEXT, Kind.TOOL_RESULT) if config.sends_tool_history else (Kind.TEXT,)
    yield from (part.content for turn in history.turns for part in turn.parts if part.kind in kinds)
    yield from (pin.content for pin in history.pins)


def _scope(config: RequestConfig, sources: ConversationQuerySet) -> Scope:
    conversation = config.conversation
    owner_id = conversation.owner_id
    # A copy of a turn, in a fork or an import, keeps the turn's uid and its time.
    own_turns = conversation.turns.all() if conversation.head_id else conversation.turns.none()
    is_copy = Q(
        message__turn__uid__in=own_turns.values("uid"),
        message__turn__created_at__in=own_turns.values("created_at"),
    )
    is_usable = Q(
        message__turn__on_branch=True, message__turn__excluded=False, message__recall_block=None
    )
    owned = Attachment.objects.owned_by(owner_id)
    unwanted_files = owned.filter(
        Q(message__turn__conversation_id=conversation.id)
        | Q(id__in=[file.id for file in config.attachments])
        | Q(message__recall_block__isnull=False),
        file__isnull=False,
    )
    return Scope(
        owner_id,
        shelves=Shelf.objects.filter(Q(conversation__in=sources) | Q(file__isnull=False)),
        # A title or a file's passage has no message. A file is judged by its attachments.
        passages=Passage.objects.filter(Q(message=None) | (is_usable & ~is_copy)),
        attachments=owned.in_context()
        .filter(message__turn__conversation__in=sources)
        .exclude(file__in=unwanted_files.values("file")),
    )


def _without_copies(hits: list[Hit], unwanted: list[str]) -> list[Hit]:
    """Return one hit for each text, and none for a text that is in `unwanted`."""
    whole_texts = {text.strip() for text in unwanted}
    by_text: dict[str, Hit] = {}
    for hit in hits:
        text = hit.text.strip()
        if not text or text in whole_texts:
            continue
        if len(text) >= _DISTINCTIVE_LENGTH and any(text in whole for whole in whole_texts):
            continue
        # The latest time that something was said shows whether it came after a revision of it.
        earlier = by_text.get(single_spaced(text))
        if earlier is None or hit.created_at > earlier.created_at:
            by_text[single_spaced(text)] = hit
    return list(by_text.values())


def _as_passage(hit: Hit, config: RequestConfig) -> Elsewhere:
    return Elsewhere(
        message_id=hit.message_id,
        start=hit.start,
        text=hit.text,
        role=Role(hit.role),
        said_at=hit.created_at.astimezone(config.zone),
        title=hit.title,
        untrusted=hit.untrusted,
        attachment_id=hit.attachment_id,
        file_name=hit.file_name,
    )
