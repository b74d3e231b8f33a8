"""Rules for what models write and CommonMark misreads: emphasis, nested fences and footnotes."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, reference
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline, emphasis

from memory.text.scripts import script_of

_MARKDOWN_FENCE = re.compile(r"(`{3,})[ \t]*(?:markdown|md)[ \t]*", re.IGNORECASE)
_FENCE = re.compile(r"(`{3,})([^`]*)")
_FOOTNOTE = re.compile(r"\[\^([\w-]{1,40})\]")
# Any other mark needs a text to go with it, since [^abc] is more likely a regular expression.
_NUMBERED = re.compile(r"\[\^[1-9]\d?\](?![+*{])")
_FOOTNOTE_TEXT = re.compile(rf"^[ \t>]*{_FOOTNOTE.pattern}:", re.MULTILINE)


def habits_plugin(markdown: MarkdownIt) -> None:
    markdown.inline.ruler.at("emphasis", _emphasis_rule)
    markdown.block.ruler.before("fence", "markdown_fence", _markdown_fence_rule)
    markdown.block.ruler.at("reference", _reference_rule)
    markdown.core.ruler.before("block", "find_footnotes", _find_footnotes)
    markdown.inline.ruler.before("link", "footnote", _footnote_rule)


def _emphasis_rule(state: StateInline, silent: bool) -> bool:
    """Read asterisks as the library does, and then correct whether they may open or close."""
    start, count = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    if state.src[start] == "*":
        before = state.src[start - 1] if start else " "
        after = state.src[state.pos] if state.pos < state.posMax else " "
        for delimiter in state.delimiters[count:]:
            if before.isdigit() and after.isdigit():
                # These multiply, as in 2*3*4, unless a pair of them ends some bold text.
                delimiter.open = False
                delimiter.close = state.pos - start > 1
            delimiter.open |= _joins_words(before) and not after.isspace()
            delimiter.close |= _joins_words(after) and not before.isspace()
    return True


def _joins_words(character: str) -> bool:
    """Hebrew puts no space after a prefix, and Chinese none between words."""
    return character.isalpha() and script_of(character) != "LATIN"


def _markdown_fence_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Read a block of Markdown source to its own end, past the ends of the fences inside it."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]

    opening = _MARKDOWN_FENCE.fullmatch(line(start))
    if not opening or state.is_code_block(start):
        return False
    is_inside_another = is_closed = False
    last = start + 1
    while last < end and (state.isEmpty(last) or state.sCount[last] >= state.blkIndent):
        fence = _FENCE.fullmatch(line(last))
        if fence and len(fence[1]) >= len(opening[1]):
            names_language = bool(fence[2].strip())
            is_closed = not names_language and not is_inside_another
            if is_closed:
                break
            is_inside_another = names_language
        last += 1
    # The model has left out one end, so what follows the other is more likely its own prose.
    if not is_closed and state.env["is_whole"]:
        return False
    state.line = last + 1 if is_closed else last
    token = state.push("fence", "code", 0)
    token.markup, token.info = opening[1], "markdown"
    token.content = state.getLines(start + 1, last, state.sCount[start], True)
    token.map = [start, state.line]
    return True


def _reference_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Keep a footnote that is only an address from being taken for a link's definition."""
    is_footnote = state.src.startswith("[^", state.bMarks[start] + state.tShift[start])
    return not is_footnote and reference(state, start, end, silent)


def _find_footnotes(state: StateCore) -> None:
    state.env["footnotes"] = set(_FOOTNOTE_TEXT.findall(state.src)) if "[^" in state.src else ()


def _footnote_rule(state: StateInline, silent: bool) -> bool:
    """Read a footnote's mark. Its text stays where it was written, so a reply can stream."""
    mark = _FOOTNOTE.match(state.src, state.pos, state.posMax)
    if not mark or silent or state.linkLevel:
        return False
    if not (_NUMBERED.match(state.src, state.pos) or mark[1] in state.env["footnotes"]):
        return False
    starts_line = state.pos == 0 or state.src[state.pos - 1] == "\n"
    starts_text = starts_line and state.src.startswith(":", mark.end())
    state.push("footnote_text" if starts_text else "footnote_mark", "", 0).content = mark[1]
    state.pos = mark.end() + 1 if starts_text else mark.end()
    return True
