"""Cuts a file's text into samples, of which a request sends as many as it has room for."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from conversations import token_count
from conversations.spans import Span, merged

# A sample has one character for every 16 tokens of the budget, within these bounds.
_BUDGET_PER_CHARACTER = 16
_SHORTEST_SAMPLE = 400
_LONGEST_SAMPLE = 4_000
# Multiples of this, wrapped round at 1, are evenly spread however few of them are taken.
_GOLDEN_RATIO = 0.618034


@dataclass(frozen=True)
class Sample:
    """A stretch of a file's text."""

    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def samples_of(text: str, budget: int) -> tuple[Sample, ...]:
    """Return enough samples to fill the budget, the most wanted first.

    The opening and the end come first. The others are in an order that keeps them spread over the
    whole text, so that a question such as "summarise this" has something of every part.
    """
    size = min(max(budget // _BUDGET_PER_CHARACTER, _SHORTEST_SAMPLE), _LONGEST_SAMPLE)
    count = max(len(text) // size, 1)
    spread = sorted(range(count), key=lambda index: index * _GOLDEN_RATIO % 1)
    samples = []
    room = budget
    for index in dict.fromkeys([0, count - 1, *spread]):
        start = _break_after(text, index * size, size) if index else 0
        end = _break_after(text, (index + 1) * size, size) if index < count - 1 else len(text)
        samples.append(Sample(start, text[start:end]))
        room -= token_count.estimate(samples[-1].text)
        if room < 0:
            break
    return tuple(samples)


def _break_after(text: str, position: int, size: int) -> int:
    """Return the end of the line, or failing that of the word, that is at this position."""
    for separator in "\n ":
        found = text.find(separator, position, position + size - 1)
        if found != -1:
            return found + 1
    return position


def rows_in(spans: Iterable[Span], row_ends: Sequence[int]) -> int:
    """Return how many of a table's rows lie wholly within the spans, not counting its header."""
    rows = 0
    for start, end in merged(spans):
        # A row starts where the one before it ends, so two ends within a span make one row.
        ends_within = bisect_right(row_ends, end) - bisect_left(row_ends, start)
        rows += max(ends_within - 1, 0)
    return rows
