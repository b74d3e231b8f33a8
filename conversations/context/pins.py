"""Loads the messages that the user has pinned."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from django.db.models import QuerySet

from conversations.context.config import RequestConfig
from conversations.context.file_loader import load_files
from conversations.context.files import SentFile
from conversations.context.inputs import Pin
from conversations.models import UNFINISHED, Conversation, Message
from conversations.values import Attached, Role


def pins_on_branch(conversation: Conversation) -> QuerySet[Message]:
    return Message.objects.in_context().filter(pinned_in=conversation)


def as_pins(messages: Iterable[Message]) -> tuple[Pin, ...]:
    """Convert pinned messages to `Pin` values, in the order that they were written."""
    in_order = sorted(messages, key=lambda message: (message.turn_id, message.position))
    return tuple(Pin(pin.id, pin.turn_id, Role(pin.role), pin.content) for pin in in_order)


def load_pins(config: RequestConfig) -> tuple[Pin, ...]:
    """Return the pins of the finished turns, with their files."""
    # The running turn's own message may be pinned, and is sent anyway.
    pinned = pins_on_branch(config.conversation).exclude(turn__status__in=UNFINISHED)
    if config.variant_scope:
        pinned = pinned.filter(turn_id__lt=config.variant_scope.turn_id)
    load = partial(
        load_files,
        config.conversation.owner_id,
        modalities=config.spec.modalities,
        budget=config.limits.budget,
    )
    return with_their_files(pinned, load)


def with_their_files(
    messages: QuerySet[Message], load: Callable[[list[Attached]], tuple[SentFile, ...]]
) -> tuple[Pin, ...]:
    """Return the messages as pins, each with its files as `load` gives them."""
    by_id = {message.id: message for message in messages.prefetch_related("attachments__file")}
    pins = []
    for pin in as_pins(by_id.values()):
        attachments = by_id[pin.message_id].attachments.all()
        pins.append(replace(pin, files=load([attachment.as_value() for attachment in attachments])))
    return tuple(pins)
