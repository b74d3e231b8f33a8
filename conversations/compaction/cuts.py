"""Notices that a server read only part of a request for a summary, and answered all the same."""

from conversations import token_rates
from conversations.context.counting import (
    RUN_OF_ONE_CHARACTER,
    SLACK_IN_A_FULL_WINDOW,
    SMALLEST_WINDOW,
)
from conversations.providers.abilities import assumed_window
from conversations.providers.spec import ModelSpec


def was_cut(spec: ModelSpec, question: str, reported: int) -> bool:
    """Return whether the server's count of a request shows that it dropped part of the question."""
    if spec.is_builtin or reported < SMALLEST_WINDOW:
        return False
    hosted = spec.endpoint.preset.hosted
    windows = [
        spec.published.window,
        spec.known_window or (None if hosted else assumed_window(spec)),
    ]
    if any(window and 0 <= window - reported <= SLACK_IN_A_FULL_WINDOW for window in windows):
        return True
    if hosted:
        return False
    # The instructions are left out, because a server may have cached them and not count them.
    mix = token_rates.mix_of(RUN_OF_ONE_CHARACTER.sub(r"\1", question))
    return reported < spec.known.rates.fewest_tokens(mix)
