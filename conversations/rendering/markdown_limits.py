"""Stops Markdown whose HTML, or the time to parse it, would be out of proportion to its length."""

import time

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, paragraph
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline

# Few models can write this much in one response. A longer text has so many tokens that collecting
# their garbage would stall the whole server.
_MAX_CHARACTERS = 500_000
# Each other limit has two parts: a fixed allowance, and a further one for each character.
_TOKENS = 3_000
# An empty table cell is one character and three tokens. A text exceeds that rate only if the parser
# pads short table rows with cells.
_TOKENS_A_CHARACTER = 3
_ADDRESS_CHARACTERS = 10_000
# Percent-encoding makes one character up to this long. A text exceeds that rate only if it uses one
# address many times.
_ADDRESS_CHARACTERS_A_CHARACTER = 12
# These count this thread's processor time alone, so a busy server does not change what is shown.
_SECONDS = 0.5
_SECONDS_A_CHARACTER = 0.000_02


class TooCostlyError(Exception):
    """Raised out of the parser. The text is then shown as it was written."""


def limits_plugin(markdown: MarkdownIt) -> None:
    """Add rules that raise TooCostlyError as soon as a text exceeds one of the limits."""
    markdown.core.ruler.before("block", "start_clock", _start_clock)
    # With `alt`, the rule also runs for each line of a paragraph, a quotation, a list or a table.
    inside = ["paragraph", "reference", "blockquote", "list"]
    markdown.block.ruler.before("table", "limits", _check_block, {"alt": inside})
    markdown.inline.ruler.before("linkify", "limits", _check_inline)
    markdown.core.ruler.push("check_addresses", _check_addresses)


def _start_clock(state: StateCore) -> None:
    if len(state.src) > _MAX_CHARACTERS:
        raise TooCostlyError("it is too long")
    state.env["deadline"] = time.thread_time() + _SECONDS + _SECONDS_A_CHARACTER * len(state.src)


def _check_clock(state: StateBlock | StateInline) -> None:
    if time.thread_time() > state.env["deadline"]:
        raise TooCostlyError("it takes too long to parse")


def _check_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Check the limits on time and tokens. This rule consumes only blocks that are too deep."""
    _check_clock(state)
    if len(state.tokens) > _TOKENS + _TOKENS_A_CHARACTER * len(state.src):
        raise TooCostlyError("its tables are mostly padding")
    # The parser drops whatever is nested deeper than its limit, so such text is read as a paragraph
    # instead. The margin is 2 because a list adds two levels.
    if not silent and state.level + 2 >= state.md.options["maxNesting"]:
        return paragraph(state, start, end, silent)
    return False


def _check_inline(state: StateInline, silent: bool) -> bool:
    _check_clock(state)
    return False


def _check_addresses(state: StateCore) -> None:
    """Limit the total length of addresses. A reference link repeats its address at every use."""
    length = sum(
        len(str(child.attrs.get("href") or child.attrs.get("src") or ""))
        for token in state.tokens
        for child in token.children or ()
    )
    if length > _ADDRESS_CHARACTERS + _ADDRESS_CHARACTERS_A_CHARACTER * len(state.src):
        raise TooCostlyError("its links repeat long addresses")
