"""The input that the socket and the HTTP API share, how it is parsed, and its error messages."""

import json
import logging
from collections.abc import Iterable, Mapping
from datetime import date, tzinfo
from typing import Annotated, Any, Literal, TypeVar
from uuid import UUID

from django.conf import settings
from django.db import Error as DatabaseError
from django.utils.translation import gettext as _
from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError
from pydantic_core import PydanticCustomError

from conversations.exceptions import Invalid, ServiceError, TooLarge
from conversations.files.uploads import MAX_FILES_PER_MESSAGE
from conversations.i18n import zone_named
from conversations.runtime.threads import first_line
from conversations.services import search
from conversations.turns.approvals import Answer
from conversations.turns.start import NewMessage
from memory.text.cleaning import clean_json, clean_text, one_line

logger = logging.getLogger(__name__)

T = TypeVar("T")
_MAX_LENGTH_TO_CLEAN_DEEPLY = 50_000

# An id that fits the database's 64-bit primary keys.
RowId = Annotated[int, Field(ge=1, lt=2**63)]
TimeZoneName = Annotated[
    str, Field(max_length=64, description="The user's time zone, such as Asia/Jerusalem.")
]
TurnBudget = Annotated[
    int,
    Field(ge=500, le=10**8, description="The budget of this turn alone, up to the model's window."),
]


class MessageIn(BaseModel):
    content: str = Field(description="At most 200,000 characters.")
    replaces: RowId | None = Field(
        None, description="The id of a user message to edit. The edit starts a new branch."
    )
    request_id: str = Field(
        "", max_length=64, description="A message sent twice under one id is stored once."
    )
    time_zone: TimeZoneName = ""
    attachments: list[RowId] | None = Field(
        None,
        max_length=MAX_FILES_PER_MESSAGE,
        description="The ids of uploaded files. Null keeps the files of the edited message.",
    )
    context_tokens: TurnBudget | None = None

    def as_message(self) -> NewMessage:
        return NewMessage(
            self.content,
            self.replaces,
            self.request_id,
            self.time_zone,
            self.attachments,
            self.context_tokens,
        )


class ApprovalIn(BaseModel):
    allow: bool
    call_id: str = Field(
        "", max_length=500, description="If blank, every waiting call is answered."
    )
    turn_id: RowId | None = Field(
        None, description="Together with `position`, this identifies the call exactly."
    )
    position: int | None = Field(None, ge=1, lt=2**31)
    time_zone: TimeZoneName = ""

    def as_answer(self) -> Answer:
        return Answer(self.allow, self.call_id, self.turn_id, self.position)


def _parse_day(text: str) -> date:
    """Read YYYY-MM-DD. pydantic's own parser would also take a number, as seconds since 1970."""
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise PydanticCustomError("date", "Write a real date as YYYY-MM-DD") from None


Day = Annotated[date, BeforeValidator(_parse_day)]


class SearchIn(BaseModel):
    q: str = Field(
        max_length=search.MAX_QUERY_CHARACTERS, description='Words, a question or a "phrase".'
    )
    limit: int = Field(search.DEFAULT_RESULTS, ge=1, le=search.MAX_RESULTS)
    prefix: bool = Field(False, description="Take the last word as the start of a word.")
    since: Day | None = Field(None, description="The first day to search.")
    until: Day | None = Field(None, description="The last day to search.")
    days: int | None = Field(
        None, ge=1, le=36_500, description="Search this many days, of which today is the last."
    )
    role: Literal["user", "assistant"] | None = Field(None, description="Who said it.")
    conversation_id: UUID | None = Field(
        None, description="Search only this conversation and its files."
    )
    project: UUID | None = Field(None, description="Search only this project's conversations.")
    time_zone: TimeZoneName = ""

    def as_filters(self) -> search.Filters:
        return search.Filters(
            self.since, self.until, self.days, self.role or "", self.conversation_id, self.project
        )

    def zone(self) -> tzinfo | None:
        """Return the time zone that was named, if one was. Raises Invalid for an unknown one."""
        zone = zone_named(self.time_zone)
        if self.time_zone and zone is None:
            raise Invalid(_("time_zone: Use an IANA name, such as Asia/Jerusalem."))
        return zone


def json_object(source: str | bytes) -> dict[str, Any]:
    """Parse a JSON object and clean its text. Raise a ServiceError for anything else."""
    try:
        value = json.loads(source)
        # Walking a huge array would block the event loop, so a large body has only its top-level
        # strings cleaned, below. Nested strings are only names, never a message's text.
        if len(source) < _MAX_LENGTH_TO_CLEAN_DEEPLY:
            value = clean_json(value)
    except RecursionError as error:
        raise ServiceError(_("The JSON is nested too deeply.")) from error
    except ValueError as error:
        raise ServiceError(_("This is not valid JSON: %(error)s.") % {"error": error}) from error
    if not isinstance(value, dict):
        raise Invalid(_("Expected a JSON object."))
    return {key: clean_text(item) if isinstance(item, str) else item for key, item in value.items()}


def too_large() -> TooLarge:
    """Return the error for a request body or a frame that is over the size limit."""
    megabytes = settings.DATA_UPLOAD_MAX_MEMORY_SIZE // 2**20
    return TooLarge(_("The request is over %(size)d MB.") % {"size": megabytes})


def parse_frame(adapter: TypeAdapter[T], text: str | None) -> T:
    """Validate a socket's frame, or raise a ServiceError. `text` is None for a binary frame."""
    if text is None:
        raise ServiceError(_("Frames must be text, not binary."))
    if len(text) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
        raise too_large()
    try:
        return adapter.validate_python(json_object(text))
    except ValidationError as error:
        raise Invalid(describe_errors(error.errors())) from error


def describe_errors(errors: Iterable[Mapping[str, Any]]) -> str:
    """Return the first few of pydantic's errors as sentences that each name their field."""
    sentences = []
    for error in list(errors)[:5]:
        # An error has no location when a frame's `type` is missing or unknown.
        field = error["loc"][-1] if error["loc"] else "type"
        sentences.append(one_line(f"{field}: {error['msg']}.")[:200])
    return " ".join(sentences)


def report_database_error(error: DatabaseError) -> str:
    """Log a database error, and return the message to show the caller."""
    logger.error("The database failed: %s", first_line(error))
    return _("The database failed (%(error)s). Try again in a moment.") % {
        "error": first_line(error)
    }
