"""Cuts a passage down to the snippet that best shows why it was found, and marks the matches."""

from dataclasses import dataclass

from conversations.search.query import Query
from conversations.spans import Span
from memory.text import words

# The number of characters in a snippet.
LENGTH = 200
# How many characters are shown before the first match.
_LEAD = 50
# By how many characters each end of a snippet may move, so as not to cut a word.
_SLACK = 20


@dataclass(frozen=True)
class Snippet:
    text: str
    highlights: list[Span]

    def pieces(self) -> list[tuple[str, bool]]:
        """Split the text into consecutive pieces, each with whether it is highlighted."""
        pieces = []
        position = 0
        for start, end in self.highlights:
            pieces.append((self.text[position:start], False))
            pieces.append((self.text[start:end], True))
            position = end
        pieces.append((self.text[position:], False))
        return pieces


def highlighted(text: str, query: Query) -> Snippet:
    """Return the whole text as a snippet, with the query's matches highlighted."""
    spans: list[Span] = []
    # A query without words, such as `=>`, is looked for as it stands.
    if not query.words and query.text in text:
        start = text.index(query.text)
        spans.append((start, start + len(query.text)))
    for start, end, words_here in words.located_words(text):
        if any(map(query.matches, words_here)):
            # Merge a match with the one before if the two touch.
            if spans and start <= spans[-1][1]:
                start = spans.pop()[0]
            spans.append((start, end))
    return Snippet(text, spans)


def snippet_of(passage: str, query: Query, length: int = LENGTH) -> Snippet:
    """Return about `length` characters of the passage, where the most distinct words match."""
    text = " ".join(passage.split())
    if len(text) <= length:
        return highlighted(text, query)
    spans = highlighted(text, query).highlights

    def distinct_matches_from(first: Span) -> int:
        reach = first[0] + length - _LEAD
        return len({text[start:end].lower() for start, end in spans if first[0] <= start < reach})

    best_match, _end = max(spans, key=distinct_matches_from, default=(0, 0))
    start = min(max(best_match - _LEAD, 0), len(text) - length)
    return highlighted(_cut_between_words(text, start, length), query)


def _cut_between_words(text: str, start: int, length: int) -> str:
    """Return about `length` characters from `start`, with an ellipsis wherever text was cut."""
    opening = ""
    if start > 0:
        opening = "…"
        space = text.find(" ", start, start + _SLACK)
        if space >= 0:
            start = space + 1
    end = start + length
    if end >= len(text):
        return opening + text[start:]
    space = text.rfind(" ", end - _SLACK, end)
    if space > 0:
        end = space
    return f"{opening}{text[start:end]}…"
