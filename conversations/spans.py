"""Joins and measures stretches of a text."""

from collections.abc import Iterable

# The start and the end of a stretch of a text.
Span = tuple[int, int]


def merged(spans: Iterable[Span]) -> list[Span]:
    """Return the spans in order, with those that touch or overlap joined into one."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def characters_in(spans: Iterable[Span]) -> int:
    return sum(end - start for start, end in merged(spans))
