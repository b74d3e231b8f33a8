"""Cuts a long message or file into passages, so that it is matched and quoted by its best part."""

import re

# The most characters in a passage.
LONGEST = 900
# The places to cut, in order of preference: after a paragraph, a line, a sentence or a word.
_BREAKS = [re.compile(pattern) for pattern in (r"\n\s*\n", r"\n", r"[.!?。]\s", r"\s")]


def spans_of(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each passage. Together they cover the text without overlap."""
    spans = []
    start = 0
    while len(text) - start > LONGEST:
        end = _last_break(text, start + LONGEST // 2, start + LONGEST)
        spans.append((start, end))
        start = end
    return [*spans, (start, len(text))]


def _last_break(text: str, earliest: int, latest: int) -> int:
    for pattern in _BREAKS:
        if ends := [match.end() for match in pattern.finditer(text, earliest, latest)]:
            return ends[-1]
    return latest
