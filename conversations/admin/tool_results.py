"""Finds the other conversations that tool results quote, since reading those counts as a read."""

import re
from collections.abc import Iterable
from dataclasses import replace
from uuid import UUID

from django.utils.translation import gettext as _

from conversations.models import Conversation, Message, Turn
from conversations.transcript import ShownTurn
from conversations.values import Kind, Part, Source

_CONVERSATION_LINK = re.compile(r"/c/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")


def _linked_from(sources: Iterable[Source]) -> set[UUID]:
    links = (_CONVERSATION_LINK.match(source.url) for source in sources)
    return {UUID(link[1]) for link in links if link}


def quoted_in(turns: Iterable[ShownTurn]) -> set[UUID]:
    return _linked_from(
        source for shown in turns for part in shown.parts for source in part.sources
    )


def quoted_up_to(turn: Turn) -> set[UUID]:
    """Return the conversations that the tool results in a turn's request may have quoted."""
    results = Message.objects.filter(
        turn__conversation=turn.conversation_id, turn_id__lte=turn.id, kind=Kind.TOOL_RESULT
    )
    stored = results.values_list("sources", flat=True)
    return _linked_from(Source.from_json(source) for sources in stored for source in sources)


def closed_among(conversation_ids: set[UUID]) -> set[UUID]:
    """Return the ids of those that the admin may not show, because they are private."""
    named = Conversation.objects.filter(id__in=conversation_ids)
    return set(named.exclude(id__in=named.open_to_admin()).values_list("id", flat=True))


def without_closed(turns: list[ShownTurn]) -> list[ShownTurn]:
    """Return the turns with a notice in place of each result that quotes a closed conversation."""
    closed = closed_among(quoted_in(turns))

    def as_shown(part: Part) -> Part:
        if _linked_from(part.sources) & closed:
            return replace(part, content=_("This quotes a private conversation."), sources=())
        return part

    return [replace(shown, parts=list(map(as_shown, shown.parts))) for shown in turns]
