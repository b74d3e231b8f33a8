"""Maths between dollars or LaTeX's brackets, told apart from prices and shell variables."""

import logging
import re
from html import escape

import nh3
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

logger = logging.getLogger(__name__)

_LONGEST = 4_000
_MOST_LINES = 100
_BLOCK_ENDS = {"$$": "$$", "\\[": "\\]"}
_INLINE = re.compile(
    r"\$\$(?P<display>[^$`]{1,4000}?)\$\$"
    r"|\\\((?P<parentheses>[^`]{1,500}?)\\\)"
    # \[1\] is a citation in escaped brackets, so an operator is required.
    r"|\\\[(?P<brackets>(?=[^\]]{0,500}[=^_+\\][^\]])[^`]{1,500}?)\\\]"
    # No space just inside either dollar, and no letter or digit just outside.
    r"|(?<![A-Za-z0-9$])\$(?P<dollars>[^\s$`](?:[^$`\n]{0,500}[^\s$`\\])?)\$(?![A-Za-z0-9{(_])"
)
# The converter knows only align*.
_ALIGNED = re.compile(r"(\\begin|\\end)\{(?:aligned|align|split|gathered|gather\*?)\}")
_HEBREW_OUTSIDE_BRACES = re.compile(r"^[^{]*[א-ת]")
# The converter passes the contents of \text and \href through unescaped.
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
    markdown.inline.ruler.before("escape", "maths", _inline_rule)
    markdown.block.ruler.before("fence", "maths", _block_rule, {"alt": ["paragraph", "list"]})


def _inline_rule(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] not in "$\\":
        return False
    found = _INLINE.match(state.src, state.pos, state.posMax)
    if not found or not found.lastgroup:
        return False
    if found.lastgroup == "dollars" and _HEBREW_OUTSIDE_BRACES.match(found["dollars"]):
        return False
    if not silent:
        token = state.push("maths", "math", 0)
        token.content, token.markup = found[found.lastgroup], found[0]
        token.meta["display"] = found.lastgroup in ("display", "brackets")
    state.pos = found.end()
    return True


def _block_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """For maths over several lines, any of which might look like a list or a heading."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].strip()

    first = line(start)
    closing = _BLOCK_ENDS.get(first[:2])
    if not closing or closing in first[2:] or state.is_code_block(start):
        return False
    lines = [first]
    for number in range(start + 1, min(end, start + _MOST_LINES)):
        lines.append(line(number))
        if not lines[-1]:
            return False
        if lines[-1].endswith(closing):
            if not silent:
                token = state.push("maths", "math", 0)
                token.markup = "\n".join(lines)
                token.content, token.meta["display"] = token.markup[2:-2], True
                token.map, state.line = [start, number + 1], number + 1
            return True
    return False


def maths_html(latex: str, source: str, *, display: bool) -> str:
    """MathML, or the source as code where it is too long or is not valid LaTeX."""
    if len(latex) <= _LONGEST:
        try:
            mathml = _CLEANER.clean(
                convert(
                    _ALIGNED.sub(r"\1{align*}", latex), display="block" if display else "inline"
                )
            )
        except Exception as error:  # Its errors share no base class.
            logger.debug("Maths left as text: %s", type(error).__name__)
        else:
            return f'<span class="maths{" display" * display}" dir="ltr">{mathml}</span>'
    return f'<code dir="ltr">{escape(source)}</code>'
