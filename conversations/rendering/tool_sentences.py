"""Says in a sentence what a tool call did."""

import json
from dataclasses import dataclass

from django.utils.functional import Promise
from django.utils.translation import gettext_lazy as _

from conversations.values import Approval, Part
from memory.text.cleaning import clean_text, one_line

_MAX_ARGUMENTS_LENGTH = 20_000
_MAX_SUBJECT_LENGTH = 120

# For each of Chatsite's tools: its words, and the argument that follows them if it was given.
_WORDS: dict[str, tuple[Promise | str, str]] = {
    "current_time": (_("Checked the time"), ""),
    "search_conversations": (_("Searched your conversations"), "query"),
    "read_conversation": (_("Read one of your conversations"), ""),
    "read_file": (_("Read a file"), "name"),
    "load_memory": (_("Looked through your notes"), "query"),
    "save_memory": (_("Asked to save a note"), "text"),
    "forget_memory": (_("Asked to forget a note"), ""),
    "fetch_url": (_("Opened a web page"), "url"),
    "search_web": (_("Searched the web"), "query"),
    "web_search": (_("Searched the web"), "query"),
}


@dataclass(frozen=True)
class Sentence:
    words: str
    # What the words are about, such as a query, in the model's own text. It may be blank.
    subject: str


def for_call(call: Part) -> Sentence:
    if call.approval == Approval.DENIED:
        return Sentence(str(_("Asked to use a tool")), call.tool_name)
    if call.tool_name not in _WORDS:
        return Sentence(str(_("Used a tool")), call.tool_name)
    words, argument = _WORDS[call.tool_name]
    return Sentence(str(words), _argument_of(call, argument))


def _argument_of(call: Part, name: str) -> str:
    """Return an argument's text, or "" if the model gave none or wrote faulty JSON."""
    try:
        arguments = json.loads(call.tool_args[:_MAX_ARGUMENTS_LENGTH])
    except (ValueError, RecursionError):
        return ""
    value = arguments.get(name) if isinstance(arguments, dict) else None
    if not isinstance(value, str):
        return ""
    text = one_line(clean_text(value))
    return text if len(text) <= _MAX_SUBJECT_LENGTH else text[:_MAX_SUBJECT_LENGTH] + "…"
