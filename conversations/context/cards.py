"""Reads what a card quotes. A card is a result of a tool that quotes conversations or files.

The patterns here read what `tools/quoting.py` writes. Stored cards keep the form that they were
written in, so a new form needs a new pattern beside these.
"""

import re
from dataclasses import dataclass
from uuid import UUID

from conversations.values import Kind, Part, Source

_SEARCH = "search_conversations"
_READ = "read_conversation"
_READ_FILE = "read_file"
QUOTING_TOOLS = (_SEARCH, _READ, _READ_FILE)

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# An id has at most 18 digits, so that one in an imported card cannot overflow a query.
_HIT = re.compile(
    rf"^(?:“(?P<title>.*)”\n)?\S+ conversation_id=(?P<conversation>{_UUID}) "
    r"message_id=(?P<message>\d{1,18})(?P<lines>(?:\n.+)*)",
    re.MULTILINE,
)
_FILE_IN_HIT = re.compile(r"^file “(.+?)”(?::|$)", re.MULTILINE)
_LINE_IN_HIT = re.compile(r"^(?:user|assistant): (.*)$", re.MULTILINE)
_PAGE_TITLE = re.compile(r"^“(.*)”$", re.MULTILINE)
_PAGE_DIVIDER = re.compile(
    r"^\[(\d{1,18})\] \d{4}-\d\d-\d\d (?:user|assistant): |^\[… \d+ characters left out …\]$",
    re.MULTILINE,
)
_LINK = re.compile(rf"/c/(?P<conversation>{_UUID})(?:\?message=(?P<message>\d{{1,18}}))?")
# A quotation shorter than this, such as "Thanks", may well come from another message.
_DISTINCTIVE_LENGTH = 20


@dataclass(frozen=True)
class Quotation:
    """A stretch of one message, single-spaced."""

    text: str
    # The id that the card gives for the message. It is out of date in an import.
    message_id: int | None
    # Whether it can be a short piece of a longer message, as at the edge of a page.
    may_be_piece: bool

    @property
    def is_distinctive(self) -> bool:
        return len(self.text) >= _DISTINCTIVE_LENGTH

    def is_in(self, single_spaced_message: str) -> bool:
        if self.is_distinctive or self.may_be_piece:
            return self.text in single_spaced_message
        return self.text == single_spaced_message.strip("… ")


@dataclass(frozen=True)
class NamedFile:
    name: str
    # The id that the card gives for the message that the file is attached to.
    message_id: int | None


@dataclass(frozen=True)
class Excerpt:
    """What a card took from one place: a hit with its neighbours, or else the whole card."""

    # The excerpt as it stands in the card, and the card's links that belong to it.
    text: str
    sources: tuple[Source, ...]
    conversation_id: UUID
    title: str = ""
    quotations: tuple[Quotation, ...] = ()
    files: tuple[NamedFile, ...] = ()
    # Whether any word of the text may be a file's name, as in a failure that lists the files.
    may_name_any_file: bool = False


def is_card(part: Part) -> bool:
    return part.kind == Kind.TOOL_RESULT and part.tool_name in QUOTING_TOOLS


def single_spaced(text: str) -> str:
    return " ".join(text.split())


def excerpts_of(card: Part, held_in: UUID) -> list[Excerpt]:
    """Return a card's excerpts. `held_in` is the id of the card's own conversation."""
    if card.tool_name == _SEARCH:
        return [_hit(card, match) for match in _HIT.finditer(card.content)]
    if card.tool_name == _READ:
        links = (_LINK.match(source.url) for source in card.sources)
        return [_page(card, UUID(link["conversation"])) for link in links if link]
    files = tuple(NamedFile(source.title, _message_linked(source)) for source in card.sources)
    return [
        Excerpt(card.content, card.sources, held_in, files=files, may_name_any_file=card.failed)
    ]


def _message_linked(source: Source) -> int | None:
    link = _LINK.match(source.url)
    return int(link["message"]) if link and link["message"] else None


def _quotations(
    pieces: list[tuple[str, int | None]], *, may_be_pieces: bool
) -> tuple[Quotation, ...]:
    quotations = (
        Quotation(single_spaced(text).strip("… "), message_id, may_be_pieces)
        for text, message_id in pieces
    )
    return tuple(quotation for quotation in quotations if quotation.text)


def _hit(card: Part, match: re.Match[str]) -> Excerpt:
    message_id = int(match["message"])
    # The card does not say which of the lines is the hit, so each of them gets the hit's id.
    pieces: list[tuple[str, int | None]] = [
        (line, message_id) for line in _LINE_IN_HIT.findall(match["lines"])
    ]
    return Excerpt(
        text=match[0],
        sources=tuple(one for one in card.sources if _message_linked(one) == message_id),
        conversation_id=UUID(match["conversation"]),
        title=match["title"] or "",
        quotations=_quotations(pieces, may_be_pieces=False),
        files=tuple(NamedFile(name, message_id) for name in _FILE_IN_HIT.findall(match["lines"])),
    )


def _page(card: Part, conversation_id: UUID) -> Excerpt:
    # A page starts with a heading, and its last line says where to read on.
    heading, *rest = _PAGE_DIVIDER.split(card.content.rpartition("\n")[0])
    pieces = []
    message_id = None
    for label, text in zip(rest[::2], rest[1::2], strict=True):
        # What follows a cut belongs to the same message as what came before it.
        message_id = int(label) if label else message_id
        pieces.append((text, message_id))
    title = _PAGE_TITLE.search(heading)
    return Excerpt(
        text=card.content,
        sources=card.sources,
        conversation_id=conversation_id,
        title=title[1] if title else "",
        quotations=_quotations(pieces, may_be_pieces=True),
    )
