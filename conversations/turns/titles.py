"""Names a conversation after its first message."""

import logging
import re
from typing import Any
from uuid import UUID

from django.db import transaction

from conversations import prompts, rows
from conversations.database import in_thread, in_turn_thread
from conversations.models import Conversation, Expense, Message
from conversations.providers import errands
from conversations.providers.catalog import ModelSpec
from conversations.providers.failures import ModelFailure
from conversations.search import indexing
from conversations.turns import commands
from memory.text import one_line
from memory.writing import dominant_script, words_by_script

logger = logging.getLogger(__name__)

MAX_WORDS = 5
MAX_CHARACTERS = 60
_CHARACTERS_READ = 600
_LABEL = re.compile(r"^(title|כותרת)\s*\**:", re.IGNORECASE)
# Quote marks inside a word are kept: Hebrew writes abbreviations with them.
_QUOTES_AND_MARKUP = re.compile(r"""(?<!\w)["'“”‘’«»„״*`]+|["“”«»„״*`]+(?!\w)|^#+\s""")
_CLOSING_PUNCTUATION = " .,;:!?…。！？؟-–—'’"


def tidy(text: str) -> str:
    lines = (
        line for line in errands.without_reasoning(text).splitlines() if any(map(str.isalnum, line))
    )
    line = _QUOTES_AND_MARKUP.sub("", one_line(next(lines, "")))
    words = _LABEL.sub("", line.strip()).split()
    return " ".join(words[:MAX_WORDS])[:MAX_CHARACTERS].rstrip(_CLOSING_PUNCTUATION)


def choose(suggested: str, message: str) -> str:
    """The model's title, unless it has none or it is in another script than the message."""
    title = tidy(suggested)
    script = dominant_script(message)
    if title and (script in (None, "LATIN") or script in words_by_script(title)):
        return title
    return tidy(message) or one_line(message)[:MAX_CHARACTERS]


async def name_conversation(conversation_id: UUID, spec: ModelSpec | None, first: str = "") -> str:
    """The title, if it was stored. With no model, or if it fails, it is the message's start."""
    message = _opening_of(first) or await in_thread(_first_message, conversation_id)
    answer = None
    can_read = spec and (not spec.is_builtin or dominant_script(message) == "LATIN")
    if spec and can_read and message:
        try:
            answer = await errands.ask(
                spec,
                prompts.TITLE_REQUEST.format(message=message),
                instructions=prompts.TITLE,
                output_tokens=16,
            )
        except ModelFailure as error:
            logger.warning("No title from %s: %s", spec.key, error.failure.cause)
    title = choose(answer.text if answer else "", message)
    spent = (spec.key, vars(answer.usage)) if spec and answer else None
    return title if await in_turn_thread(_fill_in, conversation_id, title, spent) else ""


@transaction.atomic
def _fill_in(conversation_id: UUID, title: str, spent: tuple[str, dict[str, Any]] | None) -> bool:
    """Only a blank title is filled in, so the user's own always wins."""
    if spent:
        Expense.record(conversation_id, Expense.Purpose.TITLE, *spent)
    if named := rows.change(
        Conversation, conversation_id, {"title": title, "titled_by_model": True}, title=""
    ):
        indexing.set_title(conversation_id, title)
    return bool(named)


def _first_message(conversation_id: UUID) -> str:
    messages = Message.objects.filter(
        turn__conversation_id=conversation_id,
        turn__on_branch=True,
        turn__excluded=False,
        position=0,
    )
    first = messages.order_by("turn_id").values_list("content", "attachments__name").first()
    content, file_name = first or ("", "")
    return _opening_of(content) or file_name or ""


def _opening_of(message: str) -> str:
    return (commands.note_in(message) or message).strip()[:_CHARACTERS_READ]


def drop_made(conversation: Conversation) -> None:
    """A title made from the first message would give its words away."""
    if conversation.titled_by_model:
        Conversation.objects.filter(id=conversation.id).update(title="")
        indexing.set_title(conversation.id, "")
