"""Loads the messages that the user has pinned."""

from collections.abc import Iterable

from django.db.models import QuerySet

from conversations.context.config import RequestConfig
from conversations.context.inputs import (
    Pin,
)
from conversations.models import (
    Conversation,
    Message,
)
from conversations.values import Role


def pins_on_branch(conversation: Conversation) -> QuerySet[Message]:
    return Message.objects.in_context().filter(pinned_in=conversation)


def as_pins(messages: Iterable[Message]) -> tuple[Pin, ...]:
    """Convert pinned messages to `Pin` values, in the order that they were written."""
    in_order = sorted(messages, key=lambda message: (message.turn_id, message.position))
    return tuple(Pin(pin.id, pin.turn_id, Role(pin.role), pin.content) for pin in in_order)


def load_pins(config: RequestConfig) -> tuple[Pin, ...]:
    pinned = pins_on_branch(config.conversation)
    if config.variant_scope:
        pinned = pinned.filter(turn_id__lt=config.variant_scope.turn_id)
    return as_pins(pinned)
