"""Reads from the database the material for a request: the next one, or one already made."""

from conversations.gathering.manifest import Manifest
from conversations.gathering.past import for_past_request
from conversations.gathering.upcoming import Setting, as_pins, for_next_request, pins_on_branch

__all__ = [
    "Manifest",
    "Setting",
    "as_pins",
    "for_next_request",
    "for_past_request",
    "pins_on_branch",
]
