"""What a tool knows about the running turn, and what it can show on its card in the page."""

from dataclasses import dataclass, field

from conversations.models import Conversation
from conversations.providers.builtin.model import Caller
from conversations.values import FilePage, Source, VariantScope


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
    # Set if the turn is one variant of a comparison. A variant must not change anything.
    variant_scope: VariantScope | None = None
    # The last turn of a history that is too long to send or to summarise, if there is one.
    backlog_through: int | None = None
    # What `read_file` has returned in this turn, by the text of each result. A page counts as read
    # for as long as its result is sent whole.
    pages_read: dict[str, FilePage] = field(default_factory=dict)

    @property
    def needs_confirming(self) -> bool:
        """Whether a write to memory must wait for the user to confirm it."""
        return self.untrusted or self.variant_scope is not None


@dataclass(frozen=True)
class Card:
    """What the page shows with a tool's result. It is the result's `metadata`, so is not sent."""

    # Links to what the tool quoted.
    sources: tuple[Source, ...] = ()
    # The `memory.Change` that the tool made, which the user can confirm or undo.
    change_id: int | None = None
