"""The commands that a message can be: `/remember …` saves a note, and `/compact` compacts.

Neither is sent to a model as a question.
"""

import json
import re

from django.utils.translation import gettext as _

from conversations.exceptions import Invalid
from conversations.models import Conversation
from conversations.runtime.threads import in_thread
from conversations.tools import memory as tools
from conversations.tools.deps import ToolDeps
from conversations.turns.draft import Draft
from conversations.values import Kind
from memory import notes
from memory.notes import NoteError

# Right-to-left keyboards may put an invisible direction mark (U+200E, U+200F) before the slash.
_REMEMBER = re.compile(r"[\s\u200e\u200f]*/remember(?:\s+|$)", re.IGNORECASE)
_COMPACT = re.compile(r"[\s\u200e\u200f]*/compact(?:[\s\u200e\u200f]+|$)", re.IGNORECASE)


def is_compact(message: str) -> bool:
    """Return whether the message is `/compact` and nothing more."""
    return _COMPACT.fullmatch(message) is not None


def note_in(message: str) -> str | None:
    """Return the text after `/remember`, or None if the message is not that command."""
    command = _REMEMBER.match(message)
    return message[command.end() :] if command else None


def check(conversation: Conversation, message: str) -> None:
    """Raise Invalid if the message is a command that cannot be carried out.

    This runs before the message is stored, so the user still has the text and can correct it.
    """
    # The command on its own is carried out before this point, and is never stored.
    if _COMPACT.match(message):
        raise Invalid(_("Send /compact as a new message, with no other text and no files."))
    text = note_in(message)
    if text is None:
        return
    if not conversation.memory_enabled:
        raise Invalid(_("Memory is off in this conversation."))
    try:
        notes.clean_note_text(text)
    except NoteError as error:
        raise Invalid(str(error)) from error


async def remember(deps: ToolDeps, draft: Draft, text: str) -> None:
    """Save a note, and write the reply as if the agent had called its `save_memory` tool."""
    name = tools.save_memory.__name__
    call_id = "remember"
    draft.add_call(name, json.dumps({"text": text}, ensure_ascii=False), call_id)
    try:
        result = await in_thread(tools.save, deps, text, distinct=True)
    except NoteError as error:
        draft.add_result(name, str(error), call_id, failed=True)
        raise Invalid(str(error)) from error
    change_id = result.metadata.change_id if result.metadata else None
    draft.add_result(name, str(result.return_value), call_id, change_id=change_id)
    draft.write(Kind.TEXT, _("I will remember that.") if change_id else _("I knew that already."))
