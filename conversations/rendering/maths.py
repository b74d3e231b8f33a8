"""Finds maths between dollars or LaTeX's brackets in Markdown, and renders it as MathML.

The rules are written by hand because a chat needs both kinds of delimiter, and must not take
prices, shell variables or citations in escaped brackets for maths.
"""

import logging
import re
from html import escape
from xml.etree.ElementTree import tostring

import nh3
from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

logger = logging.getLogger(__name__)

_MAX_LATEX_LENGTH = 4_000
_MAX_BLOCK_LINES = 100
# The parser's `env` has, under this key, the first line of a formula that more text may yet close.
UNCLOSED_AT = "maths_unclosed_at"
# Maths that defines a macro is not converted, since a macro can double its argument without end.
# Longer names that start like these match too, because \verb can cut a name short.
_DEFINITION = re.compile(
    r"\\(?:[gex]?def|let|(?:new|renew|provide)(?:command|environment)|DeclareMathOperator)"
)
# \sideset writes its operator twice, so each one inside another doubles the output.
_MAX_SIDESETS = 2
_ENVIRONMENT = (
    r"\\begin\{(?P<name>(?:align|aligned|gather|equation|multline|cases|[pbv]?matrix)\*?)\}"
)
_BLOCK_OPENING = re.compile(rf"^\\\[|\$\$|^{_ENVIRONMENT}")
# After a blank line or a sentence, these show that the opening was not that of a formula.
_NOT_MATHS = re.compile(r"`|^#|^[^\\{}=^_]*[^\W\d]{2} [^\W\d]{2,} [^\W\d]{2}")
_MATHS_SIGN = re.compile(r"[\\^=+]")
_STARTS_CONTAINER = re.compile(r"[-*+>#]|\d+[.)] ")
_INLINE = re.compile(
    r"\$\$(?P<display>(?:\\\$|[^$`]){1,4000}?)\$\$"
    r"|\\\((?P<parentheses>[^`]{1,500}?)\\\)"
    # \[1\] is a citation in escaped brackets, so an operator is required.
    r"|\\\[(?P<brackets>(?=[^\]]{0,500}[=^_+\\][^\]])[^`]{1,500}?)\\\]"
    # No space just inside either dollar, and no letter or digit just outside.
    r"|(?<![A-Za-z0-9$])\$(?P<dollars>(?:\\\$|[^\s$`])(?:(?:\\\$|[^$`\n]){0,500}[^\s$`\\])?)\$"
    r"(?![A-Za-z0-9{(_])"
    # With spaces inside the dollars, it must be one letter or have something that only maths has.
    r"|(?<![A-Za-z0-9$])(?<!\d )\$ (?P<spaced>[A-Za-z]|(?=[^$]{0,500}[\\^=])[^$`\n]{1,500})"
    r" \$(?!\w)"
    rf"|(?P<environment>{_ENVIRONMENT}[^`]{{1,4000}}?\\end\{{(?P=name)\}})"
)
# Words that follow an amount, as in "$10, or US$", are prose between two prices.
_AMOUNT_AND_WORDS = re.compile(r"\d[\d.,]*;? [^\W\d]{2,}[ ,][^\\^_={]*")
# These only space or number the rows, and the converter would show them as text.
_LAYOUT = re.compile(r"(?<=\\\\)\[[\d.]{1,5}(?:pt|em|ex|mm)\]|\\label\{[^{}]{0,80}\}")
# LaTeX would drop the rest of the line as a comment, but a model means per cent.
_BARE_PER_CENT = re.compile(r"(?<!\\)%")
# The converter knows only align*, so similar environments are renamed to that.
_ALIGNED = re.compile(r"(\\begin|\\end)\{(?:aligned|align|split|gathered|gather\*?|multline\*?)\}")
# Hebrew between two dollars means prose between two prices, unless it is in a group like \text{}.
_HEBREW_OUTSIDE_BRACES = re.compile(r"^[^{]*[א-ת]")
_ESCAPED_REFERENCE = re.compile(r"&amp;(?=#?\w+;)")
# The converter passes \href and \style through as attributes, so its output is sanitised.
_CLEANER = nh3.Cleaner(
    tags={
        *("math", "mrow", "mi", "mn", "mo", "ms", "mtext", "mspace", "mstyle", "mpadded"),
        *("mfrac", "msqrt", "mroot", "msub", "msup", "msubsup", "mphantom", "menclose"),
        *("munder", "mover", "munderover", "mtable", "mtr", "mtd"),
    },
    attributes={
        "*": {
            *("display", "displaystyle", "scriptlevel", "mathvariant", "columnalign", "width"),
            *("stretchy", "fence", "form", "accent", "movablelimits", "linethickness"),
            *("minsize", "maxsize", "lspace", "rspace", "notation"),
        }
    },
)


def maths_plugin(markdown: MarkdownIt) -> None:
    """Add the rules that turn inline and block maths into `maths` tokens."""
    markdown.inline.ruler.before("escape", "maths", _inline_rule)
    markdown.block.ruler.before("fence", "maths", _block_rule, {"alt": ["paragraph", "list"]})


def _inline_rule(state: StateInline, silent: bool) -> bool:
    """Consume maths that starts at the parser's position. With `silent`, add no token."""
    if state.src[state.pos] not in "$\\":
        return False
    match = _INLINE.match(state.src, state.pos, state.posMax)
    if not match or not match.lastgroup:
        return False
    latex = match[match.lastgroup]
    is_prose = _HEBREW_OUTSIDE_BRACES.match(latex) or _AMOUNT_AND_WORDS.fullmatch(latex)
    if match.lastgroup in ("dollars", "spaced") and is_prose:
        return False
    # Lines such as "Price: $$" are not the two ends of a formula.
    if match.lastgroup == "display" and "\n" in latex and not _MATHS_SIGN.search(latex):
        return False
    if not silent:
        token = state.push("maths", "math", 0)
        token.content = latex
        token.markup = match[0]
        token.meta["display"] = match.lastgroup in ("display", "brackets", "environment")
    state.pos = match.end()
    return True


def _block_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Consume maths that spans several lines, before any of them is taken for a list or heading."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].strip()

    first = line(start)
    opening = _BLOCK_OPENING.search(first)
    if not opening or "`" in first or state.is_code_block(start):
        return False
    closing = _closing_for(opening)
    if closing in first[opening.end() :]:
        return False
    is_in_sentence = opening.start() > 0
    if is_in_sentence and not _may_open_in_sentence(first, first[opening.end() :]):
        return False
    lines = [first]
    for number in range(start + 1, min(end, start + _MAX_BLOCK_LINES)):
        lines.append(line(number))
        has_left_item = bool(lines[-1]) and state.sCount[number] < state.blkIndent
        if is_in_sentence and (has_left_item or _NOT_MATHS.search(lines[-1].partition("$$")[0])):
            return False
        if closing in lines[-1]:
            if is_in_sentence and not _MATHS_SIGN.search("".join(lines)[opening.end() :]):
                return False
            if not silent:
                _push_block(state, "\n".join(lines), opening, [start, number + 1])
            return True
        # Stopping at the next opening keeps a run of openings from each searching the same lines.
        if lines[-1].startswith(opening[0]) or ("" in lines and _NOT_MATHS.search(lines[-1])):
            return False
    if len(lines) < _MAX_BLOCK_LINES:
        state.env.setdefault(UNCLOSED_AT, start)
    return False


def _may_open_in_sentence(line: str, after_dollars: str) -> bool:
    """Dollars in mid-line must end the line or have LaTeX after them. A list is read first."""
    if _STARTS_CONTAINER.match(line) or _NOT_MATHS.search(after_dollars):
        return False
    return not after_dollars or _MATHS_SIGN.search(after_dollars) is not None


def _closing_for(opening: re.Match[str]) -> str:
    if opening["name"]:
        return rf"\end{{{opening['name']}}}"
    return "$$" if opening[0] == "$$" else r"\]"


def _push_block(state: StateBlock, source: str, opening: re.Match[str], lines: list[int]) -> None:
    if opening.start() == 0 and source.endswith(_closing_for(opening)):
        token = state.push("maths", "math", 0)
        token.markup = source
        token.content = source if opening["name"] else source[2:-2]
        token.meta["display"] = True
        token.map = lines
    else:
        # The formula shares its first or last line with prose, so the inline rule takes it out.
        state.push("paragraph_open", "p", 1).map = lines
        token = state.push("inline", "", 0)
        token.content, token.children = source, []
        state.push("paragraph_close", "p", -1)
    state.line = lines[1]


def _is_safe_to_convert(latex: str) -> bool:
    return (
        len(latex) <= _MAX_LATEX_LENGTH
        and not _DEFINITION.search(latex)
        and latex.count(r"\sideset") <= _MAX_SIDESETS
    )


def _mathml(latex: str, *, display: bool) -> str:
    latex = _ALIGNED.sub(r"\1{align*}", _LAYOUT.sub("", latex))
    latex = _BARE_PER_CENT.sub(r"\\%", latex)
    tree = convert_to_element(latex, display="block" if display else "inline")
    # The library's own `convert` unescapes everything, so \text{a<b} would open a tag and lose
    # what follows. Only the character references that it writes as text need unescaping.
    return _CLEANER.clean(_ESCAPED_REFERENCE.sub("&", tostring(tree, encoding="unicode")))


def maths_html(latex: str, source: str, *, display: bool) -> str:
    """Return MathML, or `source` as code if the LaTeX is invalid or could be costly to convert."""
    if _is_safe_to_convert(latex):
        try:
            mathml = _mathml(latex, display=display)
        except Exception as error:  # The converter's errors share no base class.
            logger.debug("Maths left as text: %s", type(error).__name__)
        else:
            classes = "maths display" if display else "maths"
            return f'<span class="{classes}" dir="ltr" data-latex="{escape(latex)}">{mathml}</span>'
    return f'<code dir="ltr">{escape(source)}</code>'
