"""Reads from the database the material for a request: the next one, or one already made."""

from conversations.gathering.documents import with_bytes
from conversations.gathering.manifest import Manifest
from conversations.gathering.past import for_past_request
from conversations.gathering.upcoming import (
    Setting,
    Trial,
    as_pins,
    for_next_request,
    gauge_of,
    pins_on_branch,
)

__all__ = [
    "Manifest",
    "Setting",
    "Trial",
    "as_pins",
    "for_next_request",
    "for_past_request",
    "gauge_of",
    "pins_on_branch",
    "with_bytes",
]
