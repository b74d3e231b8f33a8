"""Finds the sentences of a message that are the user's own words.

Code, quotations, forwarded mail and long pastes are passed over, since somebody else may have
written them.
"""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

# Where a sentence starts in its message, and its text.
Sentence = tuple[int, str]

# With more prose than this, a message is taken to be a paste. Only its opening is read then.
LONGEST_TYPED_TEXT = 4_000
_LONGEST_OPENING = 400
# No more than this is parsed, so that a huge message costs no more than a long one.
_CHARACTERS_PARSED = 100_000
# A phrase in quote marks with this many words is someone's speech, and not a name or a title.
_WORDS_IN_A_QUOTATION = 4

_BLOCKS = MarkdownIt("commonmark").disable("inline")
_SKIPPED_BLOCKS = {"fence", "code_block", "html_block", "blockquote_open"}
# Markdown's own rule for tables is left off, since a wide one takes it seconds.
_TABLE_ROW = re.compile(r"\s*\|")
_LINES = re.compile(r"[^\r\n]*(?:\r\n|\r|\n|$)")
# What follows a mail's header, its greeting or a chat log's time stamp was written by someone else.
_START_OF_PASTE = re.compile(
    r"\W{0,12}(?:(?:from|subject|מאת|נושא)\s?:|(?:original|forwarded) message|הודעה שהועברה"
    r"|on .{5,120} wrote:|בתאריך .{5,120} מאת|dear [\w .]{2,40},\s*$"
    r"|\[[\d/.,: ]{8,24}(?:[ap]m)?\])",
    re.IGNORECASE,
)
# A quote mark inside a word opens nothing, since Hebrew writes abbreviations with one.
_QUOTATION = re.compile(
    r'(?<!\w)["“„«״](?:[^"“”«»״]|(?<=\w)["״](?=\w))+["“”»״]'
    r"|(?<!\w)['‘](?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,600}['’](?!\w)"
)
_LIST_MARK = re.compile(r"\s*(?:[-*+•]|\d{1,3}[.)]|#{1,6})\s+")
_NOT_AN_ABBREVIATION = r"(?<!\b(?:Dr|Mr|Ms|St))(?<!\bMrs)(?<!\.[A-Za-z])"
# A sentence ends at its punctuation, at the end of its line, or at a space after 500 characters.
_SENTENCE = re.compile(
    rf"\S.{{0,500}}?(?:{_NOT_AN_ABBREVIATION}[.!?…](?=\s)|[。！？]|(?=\s*$))"
    r"|\S.{0,500}(?=\s)"
)


def own_sentences(message: str) -> list[Sentence]:
    """Return the sentences that the user wrote themselves, in order."""
    text = message[:_CHARACTERS_PARSED]
    lines = list(_lines_of_prose(text))
    if sum(len(line.strip()) for _start, line in lines) > LONGEST_TYPED_TEXT:
        lines = [(start, line) for start, line in lines[:1] if len(line) <= _LONGEST_OPENING]
    if not lines:
        return []
    quotations = _quotations_in(lines)
    found = []
    for line_start, line in lines:
        list_mark = _LIST_MARK.match(line)
        for match in _SENTENCE.finditer(line, list_mark.end() if list_mark else 0):
            start, end = line_start + match.start(), line_start + match.end()
            is_quoted = any(start < last and first < end for first, last in quotations)
            if not is_quoted and any(map(str.isalpha, match[0])):
                found.append((start, match[0]))
    return found


def _lines_of_prose(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line that is neither code, a table nor a quoted block, with where it starts."""
    skipped: set[int] = set()
    for token in _BLOCKS.parse(text):
        if token.type in _SKIPPED_BLOCKS and token.map:
            skipped.update(range(*token.map))
    for number, line in enumerate(_LINES.finditer(text)):
        if number in skipped or not line[0].strip() or _TABLE_ROW.match(line[0]):
            continue
        if _START_OF_PASTE.match(line[0]):
            return
        yield line.start(), line[0].rstrip()


def _quotations_in(lines: list[tuple[int, str]]) -> list[tuple[int, int]]:
    """Return the start and end of each stretch in quote marks, which may run over several lines."""
    # The lines keep their places, with spaces for all that was skipped.
    prose = ""
    for start, line in lines:
        prose = prose.ljust(start) + line
    matches = _QUOTATION.finditer(prose)
    return [match.span() for match in matches if len(match[0].split()) >= _WORDS_IN_A_QUOTATION]
