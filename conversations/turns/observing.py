"""Learns from a turn's requests what a model's server does not publish.

That is the model's token rates, a window that shows only when a request is cut, and a lack of
tools. Each `learn_` function returns the updated spec, and stores the change in the background.
"""

import math
from dataclasses import dataclass, replace
from datetime import timedelta

from django.utils import timezone

from conversations.context import counting
from conversations.context.builder import Request
from conversations.context.counting import Cut
from conversations.context.inputs import ContextInputs
from conversations.providers import abilities
from conversations.providers.spec import ModelSpec

# A cut is forgotten after this long, since the server may have been given a larger window.
_CUT_LIFETIME = timedelta(days=1)
# Ollama drops whole messages, so two cuts to one window differ in size by up to about this share.
_SPREAD_OF_CUTS = 0.1


def learn_rates(
    spec: ModelSpec, inputs: ContextInputs, request: Request, counted: int
) -> ModelSpec:
    """Correct the model's token rates by the provider's count of this request."""
    # What an image or a PDF costs says nothing about any script, and the server may or may not
    # have counted the thinking.
    if inputs.has_native_files or counting.thinking_in(request.sections):
        return spec
    rates = spec.known.rates.learning_from(counting.mix_of(request.sections), counted)
    if rates == spec.known.rates:
        return spec
    return abilities.remember(spec, rates=rates)


def find_cut(spec: ModelSpec, inputs: ContextInputs, request: Request, reported: int) -> Cut | None:
    """Return the cut that the server's count gives away, if this model's server can cut at all."""
    preset = spec.endpoint.preset
    # The built-in model and providers with their own SDK refuse a long request, and never cut it.
    if preset.has_own_sdk or spec.is_builtin:
        return None
    return counting.find_cut(
        request, reported, inputs, spec.known.rates, spec.published.window, is_hosted=preset.hosted
    )


def learn_from_cut(spec: ModelSpec, inputs: ContextInputs, request: Request, cut: Cut) -> ModelSpec:
    """Correct the model's window or its rates, so that the cut does not recur."""
    if cut.window is None:
        return learn_rates(spec, inputs, request, cut.sent)
    return _remember_window(spec, cut.window)


def _remember_window(spec: ModelSpec, size: int) -> ModelSpec:
    """Return the spec with the window that a cut has shown.

    A low count may have another cause, such as a server that does not count what it has cached.
    So the size applies only to the spec's conversation, unless the published window or an earlier
    cut agrees with it.
    """
    earlier = spec.known.recent_cut(spec.stated_window)
    is_confirmed = any(
        other and math.isclose(size, other, rel_tol=_SPREAD_OF_CUTS)
        for other in (spec.published.window, earlier)
    )
    return abilities.remember(
        spec,
        cut_at=size,
        window_at_cut=spec.stated_window,
        cut_expires_at=timezone.now() + _CUT_LIFETIME,
        cut_only_in=None if is_confirmed else spec.conversation_id,
    )


@dataclass(frozen=True)
class ToolRefusal:
    """A server refused a request because of its tools, and the turn goes on without them."""

    # Whether the request offered a web search, which may be all that the server objected to.
    offered_search: bool


def without_tools(spec: ModelSpec) -> ModelSpec:
    """Return the spec for the rest of a turn whose tools were refused. This stores nothing."""
    return replace(spec, known=replace(spec.known, refused_tools=True))


def learn_from_refusal(spec: ModelSpec, refusal: ToolRefusal) -> ModelSpec:
    """Store that the model has no tools. Call it only once the model has answered without them."""
    if refusal.offered_search:
        return spec
    return abilities.remember(spec, refused_tools=True)
