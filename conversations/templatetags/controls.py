"""The template tags that `{% load controls %}` provides: what pins and exclusion leave out.

They query the database, so a template that uses them must be rendered in a thread.
"""

from itertools import takewhile

from django import template

from conversations import transcript
from conversations.context import cards, quotations
from conversations.context.history import PastTurn
from conversations.models import Message
from conversations.transcript import ShownTurn

register = template.Library()


@register.filter
def pins_in_other_versions(shown: ShownTurn) -> int:
    """Count the pins that are not sent, because they are in or after this turn's other versions."""
    turn = shown.turn
    if len(shown.versions) == 1 or not turn.on_branch:
        return 0
    oldest_id = shown.versions[0]
    pins = Message.objects.filter(
        pinned_in=turn.conversation_id,
        turn_id__gte=oldest_id,
        turn__on_branch=False,
        turn__excluded=False,
    )
    if shown.parts[0].pinned:
        # The versions of the user's message share one pin, which holds.
        pins = pins.exclude(turn_id__in=shown.versions, position=0)
    other_versions = set(shown.versions) - {turn.id}
    count = 0
    # The texts of one reply count as one pin, as they do in the page.
    for turn_id, _role in set(pins.values_list("turn_id", "role")):
        path = transcript.path_from(turn.conversation_id, turn_id)
        since_oldest = set(takewhile(lambda step: step >= oldest_id, path))
        if since_oldest & other_versions:
            count += 1
    return count


@register.filter
def quotes_excluded_turn(shown: ShownTurn) -> bool:
    """Return whether a tool's result in this turn is left out of requests for what it quotes."""
    if shown.turn.excluded or not any(map(cards.is_card, shown.parts)):
        return False
    stored = PastTurn(shown.turn.id, tuple(shown.parts))
    [as_sent] = quotations.withhold(shown.turn.conversation, [stored])
    return bool(as_sent.withheld)
