"""Names a conversation after its first message."""

import asyncio
import logging
import re
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction

from conversations import prompts
from conversations.models import Conversation, Expense, Message, Turn
from conversations.providers import oneshot, thinking_tags
from conversations.providers.failures import ModelFailure
from conversations.providers.spec import ModelSpec
from conversations.providers.usage import Usage
from conversations.runtime import start_line
from conversations.runtime.threads import in_thread, in_turn_thread
from conversations.search import indexer
from conversations.turns import slash_commands
from memory.text.cleaning import one_line
from memory.text.scripts import dominant_script, words_by_script

logger = logging.getLogger(__name__)

MAX_WORDS = 5
MAX_CHARACTERS = 60
# A title is made from this much of the start of the first message.
_CHARACTERS_READ = 600
# Some servers send a model's thinking as part of its answer, so this leaves room for that.
_MAX_ANSWER_CHARACTERS = 8_000
# A title is not worth a long wait for a rate limit, since the message itself will do.
_LONGEST_WAIT_SECONDS = 5
# A busy server starts replies first, and puts a title off for up to this long.
_SECONDS_PUT_OFF = 10
# Models often put "Title:" before their answer, in English or in Hebrew.
_LABEL = re.compile(r"^(title|כותרת)\s*\**:", re.IGNORECASE)
# Quote marks inside a word are kept: Hebrew writes abbreviations with them.
_QUOTES_AND_MARKUP = re.compile(r"""(?<!\w)["'“”‘’«»„״*`]+|["“”«»„״*`]+(?!\w)|^#+\s""")
_CLOSING_PUNCTUATION = " .,;:!?…。！？؟-–—'’"


def _as_title(text: str) -> str:
    """Return the first few words of a text's first real line, without quotes or markup."""
    lines = text.splitlines()
    lines_with_words = [line for line in lines if any(map(str.isalnum, line))]
    if not lines_with_words:
        return ""
    line = _QUOTES_AND_MARKUP.sub("", one_line(lines_with_words[0]))
    words = _LABEL.sub("", line.strip()).split()
    return " ".join(words[:MAX_WORDS])[:MAX_CHARACTERS].rstrip(_CLOSING_PUNCTUATION)


def choose_title(suggested: str, message: str) -> str:
    """Return the model's suggested title, or else the start of the message.

    The suggestion is passed over if it is empty, or if the message is in a script other than Latin
    and the suggestion has no word in that script.
    """
    title = _as_title(thinking_tags.without_thinking(suggested))
    script = dominant_script(message)
    if title and (script in (None, "LATIN") or script in words_by_script(title)):
        return title
    return _as_title(message) or one_line(message)[:MAX_CHARACTERS]


async def name_conversation(conversation_id: UUID, spec: ModelSpec | None) -> str:
    """Give the conversation a title, and return it, or "" if none was stored.

    With no model, or if the model fails, the title is the start of the first message.
    """
    await start_line.wait_out_rush(within=_SECONDS_PUT_OFF)
    first = await in_thread(_first_message, conversation_id)
    if first is None:
        return ""
    turn_id, message = first
    suggested = ""
    attempts: list[Usage] = []
    if spec and message and _can_name(spec, message):
        try:
            async with asyncio.timeout(settings.CHATSITE_MODEL_TIMEOUT):
                answer = await oneshot.ask(
                    spec,
                    prompts.TITLE_REQUEST.format(message=message),
                    instructions=prompts.TITLE,
                    output_tokens=16,
                    max_characters=_MAX_ANSWER_CHARACTERS,
                    longest_wait=_LONGEST_WAIT_SECONDS,
                    on_usage=attempts.append,
                )
        except TimeoutError:
            logger.warning("No title from %s in time", spec.key)
        except ModelFailure as error:
            logger.warning("No title from %s: %s", spec.key, error.failure.cause)
        else:
            # The built-in model is held to its length by cutting it off.
            if spec.is_builtin or not answer.cut_off:
                suggested = answer.text
    title = choose_title(suggested, message)
    expense = (spec.key, sum(attempts, Usage()).as_columns()) if spec and attempts else None
    was_stored = await in_turn_thread(_store_title, conversation_id, turn_id, title, expense)
    return title if was_stored else ""


def _can_name(spec: ModelSpec, message: str) -> bool:
    """Return whether to ask this model. The small built-in one is asked only in Latin script."""
    return not spec.is_builtin or dominant_script(message) == "LATIN"


@transaction.atomic
def _store_title(
    conversation_id: UUID, turn_id: int, title: str, expense: tuple[str, dict[str, Any]] | None
) -> bool:
    """Store a title that was made from this turn. Return whether it was stored.

    `expense` is the model's key and its usage, if a model was asked. That is recorded for the usage
    pages even if the title is not stored.
    """
    conversation = Conversation.objects.lock(conversation_id)
    if conversation is None:
        return False
    if expense:
        model, usage = expense
        conversation.expenses.create(
            owner_id=conversation.owner_id, purpose=Expense.Purpose.TITLE, model=model, **usage
        )
    # The user may have typed a title while the model wrote one, and theirs wins.
    if conversation.title:
        return False
    # The user may also have deleted or excluded the turn, whose words the title would give away.
    if not conversation.turns.filter(id=turn_id, excluded=False).exists():
        return False
    _set_generated_title(conversation, title)
    return True


def _set_generated_title(conversation: Conversation, title: str) -> None:
    conversation.title = title
    conversation.titled_by_model = True
    conversation.save(update_fields=["title", "titled_by_model"])
    indexer.set_title(conversation)


def _first_message(conversation_id: UUID) -> tuple[int, str] | None:
    """Return the id of the first turn that is not excluded, and the start of its message."""
    messages = Message.objects.in_context().filter(
        turn__conversation_id=conversation_id, position=0
    )
    rows = messages.order_by("turn_id").values_list("turn_id", "content", "attachments__name")
    first = rows.first()
    if first is None:
        return None
    turn_id, content, file_name = first
    opening = (slash_commands.note_in(content) or content).strip()[:_CHARACTERS_READ]
    return turn_id, opening or file_name or ""


def _comes_first(turn: Turn) -> bool:
    """Return whether every turn before this one is excluded, so that a title is made from it."""
    earlier = turn.parent
    while earlier and earlier.excluded:
        earlier = earlier.parent
    return earlier is None


def hide_if_made_from(conversation: Conversation, turns: Sequence[Turn]) -> None:
    """Clear a generated title that may hold these turns' words. The next turn makes another.

    The turns keep the title, for `restore` to bring back.
    """
    if not (conversation.titled_by_model and conversation.title):
        return
    if source_ids := [turn.id for turn in turns if _comes_first(turn)]:
        Turn.objects.filter(id__in=source_ids).update(hidden_title=conversation.title)
        _set_generated_title(conversation, "")


def restore(conversation: Conversation, turns: Sequence[Turn]) -> None:
    """Bring back the title of turns that are included again, unless the user has typed one."""
    Turn.objects.filter(id__in=[turn.id for turn in turns]).update(hidden_title="")
    if conversation.title and not conversation.titled_by_model:
        return
    first = _first_message(conversation.id)
    if first is None:
        return
    first_id, message = first
    if any(turn.id == first_id for turn in turns):
        hidden = next((turn.hidden_title for turn in turns if turn.hidden_title), "")
        _set_generated_title(conversation, hidden or choose_title("", message))
