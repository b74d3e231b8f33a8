from dataclasses import dataclass

from conversations.providers.builtin.model import Caller


@dataclass(kw_only=True)
class TurnFacts(Caller):
    """What tools know of the turn. No tool takes a user from the model."""

    time_zone: str = ""
