"""Reads Markdown tables without losing a cell, and decides which way a table runs.

Models seldom escape a pipe inside a cell, as in `ls | wc`. The row then seems to have too many
cells, and the library drops the last of them.
"""

import re
from collections import Counter
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table

from memory.text.scripts import Direction, direction_of, words_by_script

_DELIMITER_ROW = re.compile(r"[|: \t-]+")
_PIPE = re.compile(r"(?<!\\)\|")
_CODE = re.compile(r"(`{1,3})[^`]{1,500}\1")
_MATHS = re.compile(r"\$[^\s$][^$]{0,500}(?<=\S)\$(?!\d)|\\\(.{1,500}?\\\)")
# This stands for a pipe while the library splits the row. The parser has removed any real NUL.
_HIDDEN_PIPE = "\0"


def tables_plugin(markdown: MarkdownIt) -> None:
    markdown.block.ruler.at("table", _table_rule, {"alt": ["paragraph", "reference"]})


def _table_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Run the library's rule on rows in which only the pipes between cells are left."""

    def line(number: int) -> slice:
        return slice(state.bMarks[number] + state.tShift[number], state.eMarks[number])

    source = state.src
    if start + 2 > end or "|" not in source[line(start)]:
        return False
    delimiters = source[line(start + 1)]
    if "|" not in delimiters or "-" not in delimiters or not _DELIMITER_ROW.fullmatch(delimiters):
        return False
    columns = len(_dividers_of(delimiters)) + 1

    if len(_dividers_of(source[line(start)])) + 1 < columns:
        return False

    pieces, position = [], 0
    for number in range(start, start + 1 if silent else end):
        if state.isEmpty(number):
            break
        row = line(number)
        if len(_dividers_of(source[row])) >= columns:
            pieces += [source[position : row.start], _with_columns(source[row], columns)]
            position = row.stop

    token_count = len(state.tokens)
    if pieces:
        # Each pipe is replaced by one character, so the parser's offsets still hold.
        state.src = "".join(pieces) + source[position:]
    is_table = table(state, start, end, silent)
    state.src = source
    for token in state.tokens[token_count:]:
        token.content = token.content.replace(_HIDDEN_PIPE, "|")
    return is_table


def _dividers_of(row: str) -> list[int]:
    """Return the offsets of the pipes that divide a row, without those at its two ends."""
    ends = (0, len(row.rstrip()) - 1)
    return [pipe.start() for pipe in _PIPE.finditer(row) if pipe.start() not in ends]


def _with_columns(row: str, columns: int) -> str:
    """Hide pipes until the row has no more cells than this: in code, in maths, then the last."""
    for pattern in (_CODE, _MATHS):
        if len(_dividers_of(row)) >= columns:
            row = pattern.sub(lambda span: _PIPE.sub(_HIDDEN_PIPE, span[0]), row)
    characters = list(row)
    for offset in _dividers_of(row)[columns - 1 :]:
        characters[offset] = _HIDDEN_PIPE
    return "".join(characters)


def table_direction(
    headings: Sequence[str], cells: Sequence[str], otherwise: Direction
) -> Direction:
    """Return the direction of most of the headings, if most of all the cells agree with it."""
    of_headings = _most_common_direction(headings)
    of_cells = _most_common_direction(cells)
    if of_headings and of_cells and of_headings != of_cells:
        return otherwise
    return of_headings or of_cells or otherwise


def _most_common_direction(texts: Sequence[str]) -> Direction | None:
    counts = Counter(direction_of(text) for text in texts if words_by_script(text))
    if counts["rtl"] == counts["ltr"]:
        return None
    return "rtl" if counts["rtl"] > counts["ltr"] else "ltr"
