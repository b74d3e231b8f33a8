"""Cuts a long message into passages, so that it is found and quoted by its best part."""

import re

LONGEST = 900
_BREAKS = [re.compile(pattern) for pattern in (r"\n\s*\n", r"\n", r"[.!?。]\s", r"\s")]


def spans_of(text: str) -> list[tuple[int, int]]:
    spans, start = [], 0
    while len(text) - start > LONGEST:
        end = _last_break(text, start + LONGEST // 2, start + LONGEST)
        spans.append((start, end))
        start = end
    return [*spans, (start, len(text))]


def _last_break(text: str, earliest: int, latest: int) -> int:
    for pattern in _BREAKS:
        if ends := [found.end() for found in pattern.finditer(text, earliest, latest)]:
            return ends[-1]
    return latest
