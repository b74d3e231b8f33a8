"""Renders a model's Markdown as HTML. Live text, stored text and the admin all use this renderer.

Raw HTML stays text, images become links, and each block is given its own text direction.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from django.utils.translation import gettext
from linkify_it import LinkifyIt
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

from conversations.rendering.bidi import escape_right_to_left, inline_code_html
from conversations.rendering.code import CodeBlock, highlight_blocks
from conversations.rendering.markdown_habits import habits_plugin
from conversations.rendering.markdown_limits import TooCostlyError, limits_plugin
from conversations.rendering.maths import UNCLOSED_AT, maths_html, maths_plugin
from conversations.rendering.tables import table_direction, tables_plugin
from memory.text.scripts import Direction, direction_of, words_by_script

logger = logging.getLogger(__name__)

# A block that is still being written keeps the previous block's direction until it has this many
# words, so that it does not flip from side to side.
_WORDS_TO_DECIDE = 4
# Once an unfinished line is this long, no further text can make it part of the block above.
_CHARACTERS_TO_SETTLE = 12
_LINK_ATTRIBUTES = ' target="_blank" rel="noopener noreferrer nofollow"'
_LINE_BREAK = re.compile(r"<br ?/?>")
_TASK_MARKS = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}
_ALLOWED_SCHEMES = ("http://", "https://", "mailto:")
_OVERLONG_HOST = re.compile(r"\w+:/*[^/]{256}")


class _Renderer(RendererHTML):
    """Renders tokens as HTML. markdown-it calls the method that is named after a token's type."""

    def text(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        token = tokens[idx]
        # <br> is honoured in a table cell, which has no other way to break a line.
        lines = _LINE_BREAK.split(token.content) if token.meta.get("cell") else [token.content]
        if token.meta.get("rtl"):
            return "<br>".join(map(escape_right_to_left, lines))
        return "<br>".join(escape(line, quote=False) for line in lines)

    def code_inline(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        return inline_code_html(tokens[idx].content)

    def fence(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        return tokens[idx].meta["code"].html()

    def code_block(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        return CodeBlock(tokens[idx].content).html()

    def as_written(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        """Render text that was too costly to parse, just as it was written."""
        lines = escape(tokens[idx].content, quote=False).replace("\n", "<br>")
        return f'<p dir="auto">{lines}</p>\n'

    def maths(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        token = tokens[idx]
        return maths_html(token.content, token.markup, display=token.meta["display"])

    def link_open(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        token = tokens[idx]
        is_address = token.markup in ("linkify", "autolink")
        direction = ' dir="ltr"' if is_address else ""
        return _link_start(token.attrs["href"], token.attrs.get("title"), direction)

    def definition(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        """Show a link's definition, which is often a reply's list of sources."""
        label, address, title = (tokens[idx].meta[name] for name in ("label", "url", "title"))
        link = _link_start(address, None, ' dir="ltr"') + f"{escape(address)}</a>"
        return f'<p class="definition" dir="auto">[{escape(label)}] {link} {escape(title)}</p>\n'

    def footnote_mark(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        name = escape(tokens[idx].content)
        return f'<sup><button type="button" data-footnote="{name}">[{name}]</button></sup>'

    def footnote_text(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        name = escape(tokens[idx].content)
        return f'<button type="button" data-footnote-text="{name}">[{name}]</button>'

    def image(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        # An image is shown as a link. Loading it would tell its host whatever a model was tricked
        # into putting in the address.
        token = tokens[idx]
        address = str(token.attrs["src"])
        label = escape(token.content or address)
        return f"{_link_start(address, token.attrs.get('title'))}{label}</a>"

    def table_open(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        return f'<div class="table" tabindex="0"{self.renderAttrs(tokens[idx])}><table>'

    def table_close(self, *_: Any) -> str:
        label = escape(gettext("Copy the table"))
        return f'</table><button type="button" class="copy-table">{label}</button></div>\n'


def _link_start(address: object, title: object, more_attributes: str = "") -> str:
    tooltip = f' title="{escape(str(title))}"' if title else ""
    return f'<a href="{escape(str(address))}"{tooltip}{_LINK_ATTRIBUTES}{more_attributes}>'


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(_ALLOWED_SCHEMES)

    def normalizeLinkText(self, link: str) -> str:
        """Keep a link's text whole if its host is over 255 characters, which the library drops."""
        if _OVERLONG_HOST.match(link):
            return link
        return super().normalizeLinkText(link)


class _Linkify(LinkifyIt):
    def pretest(self, text: str) -> bool:
        """Skip the library's slow test for text with no colon. Every allowed link has a scheme."""
        return ":" in text and super().pretest(text)


_OPTIONS = {"html": False, "breaks": True, "inline_definitions": True}
_markdown = _Markdown("gfm-like", _OPTIONS, renderer_cls=_Renderer)
_markdown.use(tables_plugin)
_markdown.use(habits_plugin)
_markdown.use(maths_plugin)
_markdown.use(limits_plugin)
# Fuzzy matching is off, or names such as setup.py and README.md would become links.
_markdown.linkify = _Linkify(options={"fuzzy_link": False, "fuzzy_email": False})


def render(text: str, direction: Direction = "ltr") -> str:
    """Render a whole text. Leading blocks that have no words of their own take `direction`."""
    blocks = list(_blocks(text, is_whole=True))
    highlight_blocks(_code_in(blocks))
    html, _last_direction = _render_blocks(blocks, direction)
    return html


def unfinished_code(text: str) -> str:
    """Return the source of the block of code that the text ends in without closing it, or ""."""
    last = _last_content(_parse(text, is_whole=True))
    if last is None or last.type != "fence" or last.meta["code"].is_complete or not last.map:
        return ""
    # Code under a list item is indented, and so is what continues it.
    as_written = "\n".join(text.split("\n")[last.map[0] :])
    if re.match(r" {1,3}[`~]", as_written):
        return as_written
    return f"{last.markup}{last.info}\n{last.content}"


@dataclass(frozen=True)
class Rendered:
    """One update from a `Stream`."""

    # The HTML of blocks that will not change again, and have not been returned before.
    finished: str
    # The HTML of blocks that may still change. It replaces the previous update's `open`.
    open: str


class Stream:
    """Renders text as it grows, redoing only the blocks that may still change."""

    def __init__(self, direction: Direction) -> None:
        # The source of the blocks that may still change.
        self.unsettled = ""
        self._direction = direction
        self._may_highlight = True

    def write(self, text: str) -> None:
        self.unsettled += text

    def render(self) -> Rendered:
        """Render the text written so far, and drop the finished blocks from `unsettled`."""
        lines = self.unsettled.replace("\r\n", "\n").split("\n")
        blocks = list(_blocks(self.unsettled, is_whole=False))
        # Code that ran out of time once would do so again with every piece that is added.
        if self._may_highlight:
            self._may_highlight = highlight_blocks(_code_in(blocks))
        finished_count, first_open_line = _find_split(blocks, lines)
        if finished_count:
            self.unsettled = "\n".join(lines[first_open_line:])
        finished_html, self._direction = _render_blocks(blocks[:finished_count], self._direction)
        open_html, _ = _render_blocks(blocks[finished_count:], self._direction, growing=True)
        return Rendered(finished_html, open_html)


def _find_split(blocks: list[list[Token]], lines: list[str]) -> tuple[int, int]:
    """Return how many leading blocks are finished, and the line on which the others start."""
    # The parser takes a lone CR for a line break, so its line numbers would not match `lines`.
    if any("\r" in line for line in lines):
        return 0, 0
    split = (0, 0)
    for index, [first, *_rest] in enumerate(blocks):
        if first.map and not first.meta.get("may_be_maths") and _can_split_at(lines, first.map[0]):
            split = (index, first.map[0])
    return split


def _can_split_at(lines: list[str], number: int) -> bool:
    """Return whether the block that starts on this line is sure to stay apart from those above."""
    if number == 0:
        return False
    follows_blank_line = not lines[number - 1].strip(" \t")
    is_complete = number < len(lines) - 1
    is_long_enough = len(lines[number].strip()) >= _CHARACTERS_TO_SETTLE
    return follows_blank_line and (is_complete or is_long_enough)


def _last_content(tokens: list[Token]) -> Token | None:
    return next((token for token in reversed(tokens) if token.nesting == 0), None)


def _parse(text: str, *, is_whole: bool) -> list[Token]:
    """Parse the text into tokens. Text that is too costly to parse becomes one plain token."""
    env: dict[str, Any] = {"is_whole": is_whole}
    try:
        tokens = _markdown.parse(text, env)
    except TooCostlyError as error:
        logger.debug("Markdown left as text: %s", error)
        return [Token("as_written", "", 0, content=text)]
    last = _last_content(tokens)
    for token in tokens:
        if token.map and UNCLOSED_AT in env:
            token.meta["may_be_maths"] = token.map[0] > env[UNCLOSED_AT]
        if token.type == "fence" and token.map:
            # A closed block has two lines besides its code.
            code_lines = token.content.removesuffix("\n").count("\n") + 1 if token.content else 0
            is_complete = token is not last or token.map[1] - token.map[0] == code_lines + 2
            token.meta["code"] = CodeBlock(token.content, token.info, is_complete)
    return tokens


def _code_in(blocks: list[list[Token]]) -> list[CodeBlock]:
    return [token.meta["code"] for block in blocks for token in block if token.type == "fence"]


def _blocks(text: str, *, is_whole: bool) -> Iterator[list[Token]]:
    """Yield the tokens of each top-level block, such as a paragraph, a list or a table."""
    block = []
    for token in _parse(text, is_whole=is_whole):
        block.append(token)
        if token.level == 0 and token.nesting <= 0:
            yield block
            block = []


def _render_blocks(
    blocks: list[list[Token]], direction: Direction, *, growing: bool = False
) -> tuple[str, Direction]:
    """Return the blocks' HTML and the last block's direction.

    A block with no words takes the direction of the block before it, and the first takes
    `direction`. `growing` means that the last block is still being written.
    """
    for block in blocks:
        prose = " ".join(_prose(token) for token in block)
        undecided = growing and block is blocks[-1]
        if undecided and words_by_script(prose).total() < _WORDS_TO_DECIDE:
            prose = ""
        if prose and block[0].type == "table_open":
            direction = _direction_of_table(block, direction)
        else:
            direction = direction_of(prose, direction)
        _prepare_block(block, direction, uniform=not prose)
    tokens = [token for block in blocks for token in block]
    return _markdown.renderer.render(tokens, _markdown.options, {}), direction


def _direction_of_table(table: list[Token], otherwise: Direction) -> Direction:
    cells = [_prose(token) for token in table if token.type == "inline"]
    columns = sum(token.type == "th_open" for token in table)
    return table_direction(cells[:columns], cells, otherwise)


def _prose(token: Token) -> str:
    """Return a token's plain words, without its code and maths."""
    return " ".join(child.content for child in token.children or () if child.type == "text")


def _prepare_block(block: list[Token], direction: Direction, *, uniform: bool) -> None:
    """Set the directions, alignment and task marks on a block's tokens, ready for rendering.

    A list or a table is laid out in one direction, while each item's words keep their own. With
    `uniform`, the items all take the block's direction instead.
    """
    if block[0].nesting > 0:
        block[0].attrs["dir"] = direction
    block_type = block[0].type
    _keep_item_numbers(block)
    for index, token in enumerate(block):
        # The content security policy forbids the style attribute, so cells align by class.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).replace("text-align:", "align-")
        if not token.children:
            continue
        own_direction = direction if uniform else direction_of(_prose(token), direction)
        for child in token.children:
            child.meta |= {"rtl": own_direction == "rtl", "cell": block_type == "table_open"}
        # An item's text follows the two tokens that open the item and its paragraph.
        if index >= 2 and block[index - 2].type == "list_item_open":
            _replace_task_mark(token.children[0])
        if own_direction != direction:
            token.children.insert(0, Token("isolate_open", "bdi", 1, attrs={"dir": own_direction}))
            token.children.append(Token("isolate_close", "bdi", -1))


def _keep_item_numbers(block: list[Token]) -> None:
    """Number items as they were written, as in 2, 5 and 9. Items that all say "1." count up."""
    previous_by_level: dict[int, str] = {}
    for token in block:
        if token.type == "ordered_list_open":
            previous_by_level.pop(token.level + 1, None)
        elif token.type == "list_item_open" and token.info:
            previous = previous_by_level.get(token.level, token.info)
            if int(token.info) - int(previous) not in (0, 1):
                token.attrs["value"] = token.info
            previous_by_level[token.level] = token.info


def _replace_task_mark(token: Token) -> None:
    """Turn the `[ ]` or `[x]` that starts a list item into a check box."""
    mark = token.content[:4]
    if token.type == "text" and mark in _TASK_MARKS:
        token.content = _TASK_MARKS[mark] + token.content[4:]
