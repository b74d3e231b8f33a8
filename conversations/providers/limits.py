"""Works out a model's context window, and from it the token budget of one request."""

import asyncio
from dataclasses import replace

from django.conf import settings

from conversations.providers import abilities
from conversations.providers.spec import ModelSpec
from conversations.values import Limits

DEFAULT_BUDGET = 32_000
BUILTIN_BUDGET = 1_500
# A default budget takes at most this share of the window.
_WINDOW_SHARE = 0.75


async def limits_of(spec: ModelSpec, budget: int | None = None) -> Limits:
    """Return the model's window and the token budget for a request to it.

    Pass the conversation's own `budget`, if it has one. A budget always leaves room in a known
    window for the reply.
    """
    spec = await abilities.up_to_date(spec)
    window = spec.known_window
    hosted = spec.endpoint.preset.hosted
    if not window and hosted:
        window = await asyncio.to_thread(spec.listed_window)
    is_assumed = not (window or hosted or settings.CHATSITE_CONTEXT_TOKENS)
    if is_assumed:
        window = abilities.assumed_window(spec)
    budget = budget or settings.CHATSITE_CONTEXT_TOKENS
    if not budget:
        budget = BUILTIN_BUDGET if spec.is_builtin else DEFAULT_BUDGET
        if window:
            budget = min(budget, int(window * _WINDOW_SHARE))
    limits = Limits(budget, window, is_assumed)
    return replace(limits, budget=limits.within_window(budget))
