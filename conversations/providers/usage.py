"""Counts the tokens and cost of a request."""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import genai_prices
from pydantic_ai.messages import ModelResponse

from conversations.providers import bundled, response_details
from conversations.providers.spec import ModelSpec


@dataclass(frozen=True)
class Usage:
    """The tokens that one or more requests used, and their cost in dollars if it is known."""

    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: Decimal | None = None

    @classmethod
    def of_response(cls, response: ModelResponse, spec: ModelSpec) -> "Usage":
        """Return the usage of one response. What a gateway says it charged wins over any price."""
        used = response.usage
        usage = cls(used.input_tokens, used.cache_read_tokens, used.output_tokens)
        if charged := (response.provider_details or {}).get(response_details.REPORTED_COST):
            return replace(usage, cost=Decimal(charged))
        if not used.total_tokens:
            return usage
        # pydantic-ai's own figure also counts cache writes and web searches.
        if used.cost and used.cost < response_details.HIGHEST_COST and not spec.prices:
            return replace(usage, cost=used.cost)
        return replace(usage, cost=estimate_cost(usage, spec))

    def as_columns(self) -> dict[str, Any]:
        """Return the usage columns of a Turn or of an Expense (a log of one use of a model)."""
        return {
            "input_tokens": self.input_tokens,
            "cached_tokens": self.cached_tokens,
            "output_tokens": self.output_tokens,
            "cost": self.cost,
        }

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
            sum(costs, Decimal()) if costs else None,
        )


def dollars(cost: Decimal) -> str:
    """Format a cost for display, with four decimal places if it is under a dollar."""
    if 0 < cost < Decimal("0.0001"):
        return "<$0.0001"
    return f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def estimate_cost(usage: Usage, spec: ModelSpec) -> Decimal | None:
    """Return what these tokens would cost, or None for a model with no known price."""
    if prices := spec.prices:
        return (
            max(usage.input_tokens - usage.cached_tokens, 0) * prices.input
            + usage.cached_tokens * prices.cached_input
            + usage.output_tokens * prices.output
        ) / 1_000_000
    if not spec.endpoint.preset.hosted:
        return Decimal() if spec.is_builtin else None
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cached_tokens,
        output_tokens=usage.output_tokens,
    )
    provider = bundled.provider_id(spec.endpoint.kind)
    try:
        return genai_prices.calc_price(counts, spec.name, provider_id=provider).total_price
    except LookupError:
        return None
