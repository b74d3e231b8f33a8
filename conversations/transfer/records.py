"""The export format, which docs/export-format.md describes, as pydantic models.

Every import is first converted to these records, so their validation guards the database. A field
may be added if it has a default. Any other change needs a new VERSION, and code that still reads
the old version.
"""

from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from django.utils import timezone
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from conversations.files.info import MAX_PDF_PAGES
from conversations.models import Conversation, Status
from conversations.models.conversation import (
    MAX_INSTRUCTIONS_LENGTH,
    MAX_TEMPERATURE,
    ThinkingEffort,
)
from conversations.models.project import MAX_NAME_LENGTH, MAX_PROJECT_INSTRUCTIONS_LENGTH
from conversations.models.saved_prompt import MAX_PROMPT_LENGTH, MAX_PROMPT_NAME_LENGTH
from conversations.models.turn import MAX_TITLE_LENGTH
from conversations.shortfalls import Reason
from conversations.values import Approval, Kind, Omission, Role
from memory.models import Change, Note
from memory.text.cleaning import clean_text, one_line

VERSION = 1
# The values of the `format` field, which says what kind of record a JSON object is.
CONVERSATION_FORMAT = "chatsite.conversation"
MEMORY_FORMAT = "chatsite.memory"
PROJECT_FORMAT = "chatsite.project"


def _clean_if_text(value: Any) -> Any:
    return clean_text(value) if isinstance(value, str) else value


def _single_line(length: int) -> BeforeValidator:
    """Return a validator that puts text on one line and cuts it to this length."""
    return BeforeValidator(
        lambda value: one_line(value)[:length] if isinstance(value, str) else value
    )


def _to_utc(moment: datetime) -> datetime:
    """Convert a time to UTC. A time with no zone is assumed to be in UTC already."""
    if not 1970 <= moment.year < 9000:
        raise ValueError("the year is out of range")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


Text = Annotated[str, BeforeValidator(_clean_if_text)]
Instructions = Annotated[Text, Field(max_length=MAX_INSTRUCTIONS_LENGTH)]
Name = Annotated[str, _single_line(MAX_TITLE_LENGTH)]
_ModelKey = Annotated[str, _single_line(400)]
_Budget = Annotated[int, Field(ge=500, le=10**8)]
Timestamp = Annotated[datetime, AfterValidator(_to_utc)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
LargeCount = Annotated[int, Field(ge=0, lt=2**53)]
PageNumbers = Annotated[
    tuple[Annotated[int, Field(ge=1, le=MAX_PDF_PAGES)], ...], Field(max_length=MAX_PDF_PAGES)
]
Omissions = Annotated[tuple[Omission, ...], Field(max_length=len(Omission))]
SummaryWeakness = Literal["", "few_details", "echo", "continuation"]
Uid = Annotated[str, Field(pattern=r"^[0-9a-z]{1,16}$")]
# A turn, as its conversation's origin and its own uid.
Place = tuple[Text, Uid]
# The chat page links to each source, so only web addresses and conversations' paths are allowed.
SOURCE_URL_PATTERN = r"^(https?://|/c/)[^\x00-\x20]*$"


class SourceRecord(BaseModel):
    """A web page or conversation that a reply cites."""

    url: Annotated[Text, Field(pattern=SOURCE_URL_PATTERN)]
    title: Name = ""


class FileRecord(BaseModel):
    name: Name = ""
    digest: Annotated[str, Field(pattern="^([0-9a-f]{64})?$")] = ""
    # The file's extracted text, which stands in for the file when the export lacks its bytes.
    text: Text = ""
    # If that text is a PDF's, its number of pages, and those of them that are pictures.
    pages: Annotated[int, Field(ge=0, le=MAX_PDF_PAGES)] = 0
    unread_pages: PageNumbers = ()
    # What the file has that the text lacks.
    omissions: Omissions = ()
    # Whether the model made the file in its reply. It is listed with the user's message even so.
    generated: bool = False
    # Only other products' exports set these two. `pointer` is the start of the file's name in the
    # archive, and `data` is the content of a file that was embedded in the JSON.
    pointer: Text = Field(default="", exclude=True)
    data: bytes = Field(default=b"", exclude=True)
    # Whether the export names only the file's conversation, so that its turn is a guess.
    is_unplaced: bool = Field(default=False, exclude=True)

    @model_validator(mode="after")
    def _has_its_unread_pages(self) -> Self:
        if any(page > self.pages for page in self.unread_pages):
            raise ValueError("an unread page is beyond the file's last page")
        return self


class ProjectMention(BaseModel):
    """As much of a project as a conversation or a note needs, to be kept inside it."""

    # A repeated import recognises the project by this.
    origin: Annotated[Text, Field(min_length=1, max_length=80)]
    name: Annotated[str, _single_line(MAX_NAME_LENGTH)] = ""
    local_only: bool = False


class ProjectRecord(ProjectMention):
    format: str = PROJECT_FORMAT
    version: int = VERSION
    instructions: Annotated[Text, Field(max_length=MAX_PROJECT_INSTRUCTIONS_LENGTH)] = ""
    files: list[FileRecord] = []


class ChangeRecord(BaseModel):
    """A change that a tool made or proposed to a note, with the note's text before and after."""

    before: Text = ""
    after: Text = ""
    state: Change.State


class MessageRecord(BaseModel):
    role: Role
    kind: Kind = Kind.TEXT
    content: Text = ""
    tool_name: Text = ""
    tool_args: Text = ""
    call_id: Text = ""
    failed: bool = False
    by_provider: bool = False
    approval: Approval | Literal[""] = ""
    pinned: bool = False
    # The user has told recall not to use this message.
    recall_blocked: bool = False
    sources: tuple[SourceRecord, ...] = ()
    attachments: tuple[FileRecord, ...] = ()
    change: ChangeRecord | None = None
    created_at: Timestamp
    # Whether this is another product's document or report, which a repeated import may add.
    is_document: bool = Field(default=False, exclude=True)


class ShortfallRecord(BaseModel):
    """Something that a reply lacked. It names a file by name alone, since ids do not travel."""

    reason: Reason
    name: Name = ""
    sent: LargeCount = 0
    total: LargeCount = 0
    pages: PageNumbers = ()
    tokens: LargeCount = 0
    budget: Annotated[int, Field(ge=1, lt=2**53)] | None = None
    cause: Text = ""
    omissions: Omissions = ()


class TurnRecord(BaseModel):
    """A message from the user, followed by the messages of its reply."""

    uid: Uid
    parent: Uid | None = None
    status: Status = Status.DONE
    excluded: bool = False
    # True if the turn holds untrusted text.
    outside: bool = False
    # True if someone else typed its message, so that nothing may be learned from it.
    is_anothers: bool = False
    model: _ModelKey = ""
    input_tokens: Count = 0
    cached_tokens: Count = 0
    output_tokens: Count = 0
    cost: Annotated[Decimal, Field(ge=0, max_digits=14, decimal_places=8)] | None = None
    first_text_ms: Count | None = None
    writing_ms: Count | None = None
    cut_off: bool = False
    error: Text = ""
    notice: Text = ""
    shortfalls: tuple[ShortfallRecord, ...] = ()
    context_tokens: _Budget | None = None
    # Whether a local model wrote the reply. Only a fork keeps this: what is local on one site need
    # not be on another.
    local: bool | None = Field(default=None, exclude=True)
    # The reply as pydantic-ai's messages in JSON, which keeps the provider's signatures.
    replay: Text = ""
    # The calibration: the estimated and the reported token counts of the last request.
    measured: tuple[Count, Count] | None = None
    created_at: Timestamp
    messages: list[MessageRecord] = Field(min_length=1)
    # The uids that this turn would have had in another product's export, had that been made before
    # the reply ended. They let a later import recognise the turn.
    earlier_uids: tuple[str, ...] = Field(default=(), exclude=True)

    @model_validator(mode="after")
    def _starts_with_its_question(self) -> Self:
        first, *reply = self.messages
        is_question = (first.role, first.kind) == (Role.USER, Kind.TEXT)
        has_user_content = any(
            message.role == Role.USER or message.attachments for message in reply
        )
        if not is_question or has_user_content:
            raise ValueError("a turn is one text of the user's, and then its reply")
        return self


class SummaryRecord(BaseModel):
    # The last turn that the summary covers.
    through: Uid
    text: Text
    model: _ModelKey = ""
    edited: bool = False
    stale: bool = False
    tokens_before: Count = 0
    tokens_after: Count = 0
    tokens_folded: LargeCount = 0
    weakness: SummaryWeakness = ""
    details_kept: Count = 0
    details_total: Count = 0
    shortened: bool = False
    created_at: Timestamp


class ConversationRecord(BaseModel):
    format: str = CONVERSATION_FORMAT
    version: int = VERSION
    id: UUID | None = None
    # A repeated import recognises the conversation by its origin. See `origin_of`.
    origin: Annotated[Text, Field(max_length=80)]
    project: ProjectMention | None = None
    # The id of that project on this site. An import always works it out for itself.
    project_id: UUID | None = Field(default=None, exclude=True)
    title: Name = ""
    titled_by_model: bool = False
    model: _ModelKey = ""
    thinking: ThinkingEffort | None = None
    temperature: Annotated[float, Field(ge=0, le=MAX_TEMPERATURE)] | None = None
    instructions: Instructions = ""
    send_tool_history: bool = True
    use_memory: bool = True
    use_search: bool = True
    private: bool = False
    web_search: bool = False
    tool_servers: Annotated[list[Name], Field(max_length=100)] = []
    context_tokens: _Budget | None = None
    starred: bool = False
    archived: bool = False
    deleted_turns: list[Uid] = []
    created_at: Timestamp
    updated_at: Timestamp
    # The last turn of the current branch. If it is missing, the last turn in the list is used.
    head: Uid | None = None
    # The turns of every branch, each after its parent.
    turns: list[TurnRecord]
    summaries: list[SummaryRecord] = []
    # What another product's conversation has that could not be converted, counted by reason.
    losses: dict[Text, Count] = Field(default={}, exclude=True)

    @model_validator(mode="after")
    def _is_a_tree(self) -> Self:
        seen: set[str | None] = {None}
        for turn in self.turns:
            if turn.parent not in seen or turn.uid in seen:
                raise ValueError(f"turn {turn.uid} is repeated, or comes before its parent")
            seen.add(turn.uid)
        referenced = {self.head, *(summary.through for summary in self.summaries)}
        if not referenced <= seen:
            raise ValueError("the head or a summary names a turn that is not there")
        if self.turns and self.head is None:
            self.head = self.turns[-1].uid
        return self

    @property
    def message_count(self) -> int:
        return sum(len(turn.messages) for turn in self.turns)


class WordingRecord(BaseModel):
    """The text that a note had before it was edited."""

    text: Text
    replaced_at: Timestamp


class EvidenceRecord(BaseModel):
    """A sentence of the user's message in a turn. An import checks it against that message."""

    source: Place
    start: Count
    end: Count
    quote: Text
    said_at: Timestamp
    lapses_on: date | None = None


class NoteRecord(BaseModel):
    """A note. `memory.models.Note` explains the fields."""

    number: Count = 0
    project: ProjectMention | None = None
    text: Text
    earlier: list[WordingRecord] = []
    source: Place | None = None
    created_at: Timestamp = Field(default_factory=timezone.now)
    updated_at: Timestamp = Field(default_factory=timezone.now)
    origin: Note.Origin = Note.Origin.WRITTEN
    state: Note.State = Note.State.CURRENT
    topic: LargeCount | None = None
    ends: bool = False
    # Earlier releases did not export this. `updated_at` then stands in for it.
    said_at: Timestamp | None = None
    lapses_on: date | None = None
    local: bool = False
    wait_reason: Note.WaitReason | None = None
    proposed_by: Annotated[str, _single_line(100)] = ""
    evidence: list[EvidenceRecord] = []

    @model_validator(mode="after")
    def _has_a_possible_state(self) -> Self:
        if self.state == Note.State.DELETED:
            raise ValueError("a deleted note is never exported")
        if (self.state == Note.State.WAITING) != bool(self.wait_reason):
            raise ValueError("a waiting note, and no other, has a wait_reason")
        if self.ends and self.state == Note.State.CURRENT:
            raise ValueError("a note that ends a fact cannot be current")
        return self

    @property
    def is_end_mark(self) -> bool:
        """Whether this only marks that the user deleted its topic's current note."""
        return self.ends and not self.text


class PromptRecord(BaseModel):
    name: Annotated[str, _single_line(MAX_PROMPT_NAME_LENGTH), Field(min_length=1)]
    text: Annotated[Text, Field(max_length=MAX_PROMPT_LENGTH)]


class MemoryRecord(BaseModel):
    """A user's notes, personal instructions and saved prompts."""

    format: str = MEMORY_FORMAT
    version: int = VERSION
    instructions: Instructions = ""
    prompts: list[PromptRecord] = []
    # Only the current notes go here, since earlier releases take all of these to be true.
    notes: list[NoteRecord] = []
    # The notes that are superseded, ended or waiting for Keep.
    other_notes: list[NoteRecord] = []
    # The notes of projects, in any state. Earlier releases would take them for general notes.
    project_notes: list[NoteRecord] = []
    # The hashes of what must not be learned again.
    rejections: list[Annotated[str, Field(pattern="^[0-9a-f]{32}$")]] = []
    # The uids of the turns that learning has read, by their conversation's origin. They are kept
    # with the notes, so that a conversation that is imported alone can still be learned from.
    read_turns: dict[Text, list[Uid]] = {}


def origin_of(conversation: Conversation) -> str:
    """Return the name by which imports recognise a conversation.

    An imported conversation keeps its first origin, however often it is exported again.
    """
    return conversation.origin or f"chatsite:{conversation.id}"
