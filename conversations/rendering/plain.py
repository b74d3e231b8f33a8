"""Renders a user's message as HTML.

The message is shown as it was typed, since Markdown would mangle pasted code. Only fenced blocks
and inline code are recognised.
"""

import re
from html import escape
from itertools import groupby

from conversations.rendering.bidi import escape_right_to_left, in_running_order, inline_code_html
from conversations.rendering.code import CodeBlock, highlight_blocks
from memory.text.scripts import Direction, direction_of

_FENCED = re.compile(r"^```([^`\n]*)\n(.*?)(?:^```[ \t]*$\n?|\Z)", re.DOTALL | re.MULTILINE)
_INLINE_CODE = re.compile(r"`([^`\n]{1,500})`")
# A line of code runs left to right even when its strings are Hebrew.
_ASSIGNMENT_OR_CALL = r"(?:[a-z]+ )?[A-Za-z_][\w.]*(?:\(| ?= ?).*[\"');{}\]],?\s*$"
_LINE_OF_JSON = r"[\[{ ]*\"[^\"]*\" ?: ?[\"\d\[{tfn-]|\[ ?\".*\],?\s*$"
_STATEMENT = re.compile(rf"\s*(?:{_ASSIGNMENT_OR_CALL}|{_LINE_OF_JSON})", re.ASCII)


def render(text: str) -> str:
    """Render a user's message. This may wait for the highlighter, so call it in a thread."""
    pieces = _FENCED.split(text.replace("\r\n", "\n"))
    # After the opening prose, the pieces come in threes: a fence's info, its code, more prose.
    blocks = [CodeBlock(code, info) for info, code in zip(pieces[1::3], pieces[2::3], strict=True)]
    highlight_blocks(blocks)
    html = [_prose(pieces[0])]
    for block, after in zip(blocks, pieces[3::3], strict=True):
        html += [block.html(), _prose(after)]
    return "".join(html)


def _prose(text: str) -> str:
    """Render text as one paragraph for each run of lines that share a direction."""
    if not text.strip():
        return ""
    direction = direction_of(text)

    def direction_of_next(line: str) -> Direction:
        """Return a line's direction. A line with no words keeps that of the line before it."""
        nonlocal direction
        direction = "ltr" if _STATEMENT.match(line[:500]) else direction_of(line, direction)
        return direction

    runs = groupby(text.strip("\n").split("\n"), direction_of_next)
    return "".join(_paragraph("\n".join(lines), direction) for direction, lines in runs)


def render_line(text: str) -> str:
    """Render one line, such as a note, so that it keeps its own direction inside any other text."""
    direction = "ltr" if _STATEMENT.match(text[:500]) else direction_of(text)
    return f'<bdi dir="{direction}">{_inline(text, direction)}</bdi>'


def _inline(text: str, direction: Direction) -> str:
    as_html = escape_right_to_left if direction == "rtl" else _escape_left_to_right
    # Splitting leaves prose at the even indexes, and inline code at the odd ones.
    return "".join(
        inline_code_html(piece) if index % 2 else as_html(piece)
        for index, piece in enumerate(_INLINE_CODE.split(text))
    )


def _escape_left_to_right(text: str) -> str:
    if text.isascii():
        return escape(text)
    return "\n".join(
        in_running_order(escape(line)) if _STATEMENT.match(line[:500]) else escape(line)
        for line in text.split("\n")
    )


def _paragraph(text: str, direction: Direction) -> str:
    # A browser drops a line break at the end of a block, so a final one is doubled.
    blank_line = "\n" if text.endswith("\n") else ""
    return f'<p dir="{direction}">{_inline(text, direction)}{blank_line}</p>'
