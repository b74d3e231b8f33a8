"""What a tool knows about the running turn, and what it can show on its card in the page."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from conversations.models import Conversation
from conversations.providers.builtin.model import Caller
from conversations.values import FilePage, Part, Source, VariantScope
from conversations.web.pages import Page

# In all, a reply waits no longer than this for its message and its tools' queries to be embedded.
SECONDS_FOR_MEANING = 0.3


@dataclass(kw_only=True)
class ToolDeps(Caller):
    """The facts about the running turn that a tool gets as `context.deps`.

    A tool always acts for `conversation.owner_id`. No tool lets the model say who the user is.
    """

    conversation: Conversation
    turn_id: int
    # The user's message that began the turn.
    message_id: int
    time_zone: str = ""
    # The most tokens that a result should take.
    longest_result: int = 0
    # Whether the model has read text that neither the user nor the model wrote, in this turn or an
    # earlier one. Such text may hold instructions, so a write to memory then waits for the user.
    untrusted: bool = False
    # The names of the tools whose output is trusted, and whether this run has called any other.
    trusted_tools: set[str] = field(default_factory=set)
    called_untrusted_tool: bool = False
    # Whether the model may be shown notes that were learned from local conversations.
    with_local_notes: bool = False
    # Whether the conversation's project keeps its text from hosted models.
    local_only: bool = False
    # Set if the turn is one variant of a comparison. A variant must not change anything.
    variant_scope: VariantScope | None = None
    # The last turn of a history that is too long to send or to summarise, if there is one.
    backlog_through: int | None = None
    # What `read_file` has returned in this turn, by the text of each result. A page counts as read
    # for as long as its result is sent whole.
    pages_read: dict[str, FilePage] = field(default_factory=dict)
    # The turn's messages so far, and the web pages that this run has fetched, by address.
    parts: list[Part] = field(default_factory=list)
    fetched: dict[str, Page] = field(default_factory=dict)
    # How much longer the turn may wait for the embedding model. After that, words are used.
    seconds_for_meaning: float = SECONDS_FOR_MEANING

    @property
    def needs_confirming(self) -> bool:
        """Whether a write to memory must wait for the user to confirm it."""
        return self.untrusted or self.variant_scope is not None

    @contextmanager
    def waiting_for_meaning(self) -> Iterator[float]:
        """Give the seconds that are left for waiting, and deduct those that the block takes."""
        started_at = time.monotonic()
        yield self.seconds_for_meaning
        self.seconds_for_meaning -= time.monotonic() - started_at


@dataclass(frozen=True)
class Card:
    """What the page shows with a tool's result. It is the result's `metadata`, so is not sent."""

    # Links to what the tool quoted.
    sources: tuple[Source, ...] = ()
    # The `memory.Change` that the tool made, which the user can confirm or undo.
    change_id: int | None = None
