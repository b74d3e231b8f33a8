"""Shortens tool results, and keeps count of what that leaves out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from pydantic_ai import messages as ai

from conversations import token_count
from conversations.context import searches

# No result is cut to fewer tokens than this.
MIN_RESULT_TOKENS = 30
# The model has not read the latest results yet, so they may take this share of the room.
_LATEST_SHARE = 2 / 3


@dataclass(frozen=True)
class ShortenedResult:
    """A result of which only `sent` of `total` estimated tokens are sent."""

    tool_name: str
    sent: int
    total: int
    # Whether pages of a provider's web search were left out, which leaves no mark in the result.
    is_search: bool = False


@dataclass(frozen=True)
class StepLimits:
    """The most tokens for each of the running turn's results."""

    # For the results that the model has been sent before.
    earlier: int
    # For those of its latest calls.
    latest: int


def sizes_of(messages: Sequence[ai.ModelMessage]) -> list[int]:
    """Return the estimated tokens of each result. All the web searches count as one."""
    parts = [part for message in messages for part in message.parts]
    sizes = [
        token_count.estimate(token_count.text_of(part))
        for part in parts
        if isinstance(part, ai.ToolReturnPart)
    ]
    searched = sum(
        token_count.estimate_part(part) for part in parts if searches.is_search_result(part)
    )
    return [*sizes, searched] if searched else sizes


def limits_within(steps: Sequence[ai.ModelMessage], room: int) -> StepLimits:
    """Return the limits under which the results of these steps take at most `room` tokens."""
    earlier = sizes_of(steps[:-1])
    latest = sizes_of(steps[-1:])
    room_for_latest = min(sum(latest), max(int(room * _LATEST_SHARE), room - sum(earlier)))
    return StepLimits(
        earlier=_fair_limit(earlier, room - room_for_latest),
        latest=_fair_limit(latest, room_for_latest),
    )


def _fair_limit(sizes: list[int], room: int) -> int:
    """Return the highest limit with which results of these sizes fit in `room` together."""
    for done, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - done)
        if size > share:
            return max(share, MIN_RESULT_TOKENS)
        room -= size
    return max(sizes, default=MIN_RESULT_TOKENS)


def shorten_steps(
    steps: Sequence[ai.ModelMessage], limits: StepLimits
) -> tuple[list[ai.ModelMessage], list[ShortenedResult]]:
    earlier, cut_from_earlier = shorten(steps[:-1], limits.earlier)
    latest, cut_from_latest = shorten(steps[-1:], limits.latest)
    return [*earlier, *latest], [*cut_from_earlier, *cut_from_latest]


def shorten(
    messages: Sequence[ai.ModelMessage], max_tokens: int
) -> tuple[list[ai.ModelMessage], list[ShortenedResult]]:
    """Cut each result down to `max_tokens`. Return the messages, and the results that were cut."""
    with_fewer_pages, saved = searches.shorten(list(messages), max_tokens)
    shortened = []
    if saved:
        total = sizes_of(messages)[-1]
        shortened.append(ShortenedResult("web_search", total - saved, total, is_search=True))
    short_messages = []
    for message in with_fewer_pages:
        if isinstance(message, ai.ModelRequest):
            parts = list(message.parts)
            for index, part in enumerate(parts):
                if not isinstance(part, ai.ToolReturnPart):
                    continue
                text = token_count.text_of(part)
                short_text = token_count.shorten(text, max_tokens)
                if len(short_text) < len(text):
                    parts[index] = replace(cast(Any, part), content=short_text)
                    sent = token_count.estimate(short_text)
                    shortened.append(
                        ShortenedResult(part.tool_name, sent, token_count.estimate(text))
                    )
            message = replace(message, parts=parts)
        short_messages.append(message)
    return short_messages, shortened
