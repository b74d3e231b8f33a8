"""Turns one entry of any product's export into a record that is safe to store."""

from typing import Any

from django.utils.translation import gettext as _

from conversations.context import history
from conversations.models import UNFINISHED, Status
from conversations.transfer import records
from conversations.transfer.foreign import chatgpt, chatgpt_extras, claude, loose, open_webui
from conversations.transfer.foreign.loose import UnusableEntry
from conversations.transfer.records import (
    ConversationRecord,
    MemoryRecord,
    ProjectRecord,
    TurnRecord,
)
from conversations.values import Kind


def sanitise(turn: TurnRecord) -> None:
    """Mark an imported turn as untrusted, and drop the fields that cannot be believed."""
    # Whoever made the file chose every word of it.
    turn.outside = True
    turn.local = None
    if turn.status in UNFINISHED:
        turn.status = Status.INTERRUPTED
        turn.replay = ""
    if turn.replay:
        # The model is sent the replay, so it must not say anything that the user cannot see.
        reply = turn.messages[1:]
        reply_text = "".join(message.content for message in reply if message.kind == Kind.TEXT)
        if not history.is_safe_replay(turn.replay, reply_text):
            turn.replay = ""
    if turn.measured:
        # An implausible calibration would inflate every later estimate.
        estimated, reported = turn.measured
        if reported > estimated * 4 + 2_000:
            turn.measured = None


def convert(
    entry: dict[str, Any], library: chatgpt_extras.Library
) -> ConversationRecord | MemoryRecord | ProjectRecord | None:
    """Return the entry as a record, or None if it is in no known format.

    Raises UnusableEntry or ValidationError if the format is known but the entry is faulty.
    """
    if entry.get("format") in (
        records.CONVERSATION_FORMAT,
        records.MEMORY_FORMAT,
        records.PROJECT_FORMAT,
    ):
        version = entry.get("version")
        if isinstance(version, int) and version > records.VERSION:
            raise UnusableEntry(
                _("A later version of Chatsite made it. Upgrade, then import it again.")
            )
        if entry["format"] == records.MEMORY_FORMAT:
            return MemoryRecord.model_validate(entry)
        if entry["format"] == records.PROJECT_FORMAT:
            return ProjectRecord.model_validate(entry)
        record = ConversationRecord.model_validate(entry)
        if not record.origin:
            raise UnusableEntry(_("It is malformed."))
        return record
    if claude.recognises(entry):
        return claude.convert(entry)
    if claude.recognises_project(entry):
        return claude.convert_project(entry)
    if open_webui.recognises(entry):
        return open_webui.convert(entry)
    return chatgpt.convert(entry, library) if chatgpt.recognises(entry) else None


def describe(entry: object, where: str) -> str:
    """Return how the report names an entry: by its title, if it has one, and its place."""
    fields = loose.mapping(entry)
    title = loose.text(fields.get("title")) or loose.text(fields.get("name"))
    return f"“{title[:60]}” ({where})" if title else where
