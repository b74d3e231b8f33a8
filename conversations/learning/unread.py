"""Loads the messages that learning has not read yet. These functions query the database."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet
from django.db.models.functions import Right
from django.utils import timezone

from conversations import prompts
from conversations.learning import screening
from conversations.models import Conversation, Message, Status, Turn
from conversations.turns import slash_commands
from conversations.values import Kind, Role
from memory.learned import Quotation
from memory.models import Change, Note
from memory.text.cleaning import one_line
from memory.text.sentences import own_sentences

_TURNS_PER_BATCH = 40
# Messages that are further apart than this are read separately, so that a fact which changed
# between them keeps its history.
_LONGEST_SPAN = timedelta(days=1)
_CONTEXT_CHARACTERS = 200


@dataclass(frozen=True)
class Typed:
    """The user's own sentences in one message."""

    quotations: tuple[Quotation, ...]
    # The end of the reply that the message follows. It cannot be quoted.
    context: str = ""


@dataclass
class Batch:
    """Turns that are read together, and marked as read together. Some may have no sentences."""

    turn_ids: list[int] = field(default_factory=list)
    messages: list[Typed] = field(default_factory=list)

    @property
    def sentence_count(self) -> int:
        return sum(len(message.quotations) for message in self.messages)


def readable_turns(*, whole_history: bool, with_failed: bool = False) -> QuerySet[Turn]:
    """Return the turns that are queued and, with `whole_history`, those that never were."""
    is_unread = Q(learning=Turn.Learning.QUEUED)
    if whole_history:
        is_unread |= Q(learning=None)
    if with_failed:
        is_unread |= Q(learning=Turn.Learning.FAILED)
    # A turn in another lane is a comparison's copy of a message.
    return Turn.objects.filter(is_unread, excluded=False, lane=0)


def next_batch(
    conversation: Conversation,
    max_sentences: int,
    *,
    whole_history: bool,
    with_failed: bool = False,
    after_id: int = 0,
) -> Batch:
    """Return the oldest unread turns. A message with over `max_sentences` comes alone."""
    unread = readable_turns(whole_history=whole_history, with_failed=with_failed)
    unread = unread.exclude(status=Status.RUNNING)
    unread = unread.filter(conversation=conversation, id__gt=after_id).order_by("id")
    batch = Batch()
    for turn in list(unread.only("parent_id", "on_branch", "conversation_id")[:_TURNS_PER_BATCH]):
        quotations = _quotations_in(turn)
        if quotations and batch.messages:
            span = quotations[0].said_at - batch.messages[0].quotations[0].said_at
            if span > _LONGEST_SPAN or batch.sentence_count + len(quotations) > max_sentences:
                break
        batch.turn_ids.append(turn.id)
        if quotations:
            batch.messages.append(Typed(quotations, _end_of_previous_reply(turn)))
    return batch


def _quotations_in(turn: Turn) -> tuple[Quotation, ...]:
    message = Message.objects.filter(turn=turn, position=0, role=Role.USER).first()
    if message is None or message.content in (prompts.CONTINUE, prompts.NO_QUESTION):
        return ()
    if slash_commands.note_in(message.content) is not None:
        return ()
    sentences = own_sentences(message.content)
    found = [(start, text) for start, text in sentences if not screening.looks_secret(text)]
    if not found:
        return ()
    versions = Turn.objects.filter(
        conversation_id=turn.conversation_id, parent_id=turn.parent_id, lane=0
    )
    # An edit or a regeneration has taken this turn's place, and is read instead.
    if not turn.on_branch and versions.filter(Q(id__gt=turn.id) | Q(on_branch=True)).exists():
        return ()
    if _was_settled_on_a_card(message):
        return ()
    typed = Message.objects.filter(turn__in=versions, position=0).order_by("created_at")
    earlier = list(typed.filter(turn_id__lte=turn.id).values_list("content", "created_at"))
    # Regenerating or editing a turn of a shared conversation repeats what someone else typed.
    typed_by_others = " ".join(
        typed.filter(turn__learning=Turn.Learning.NEVER).values_list("content", flat=True)
    )
    found = [(start, text) for start, text in found if text not in typed_by_others]
    return tuple(
        Quotation(message.id, start, text, _first_said_at(text, earlier)) for start, text in found
    )


def _was_settled_on_a_card(message: Message) -> bool:
    """Return whether the message led to a change in memory that learning must not go around.

    That is a note that was forgotten, undone, discarded or deleted, or that still waits for Keep.
    """
    changes = Change.objects.filter(source=message)
    return changes.exclude(state=Change.State.APPLIED, note__state=Note.State.CURRENT).exists()


def _first_said_at(sentence: str, versions: list[tuple[str, datetime]]) -> datetime:
    """Return when a sentence was first typed. Regenerating an old turn does not make it news."""
    now = timezone.now()
    said_at = next((created_at for content, created_at in versions if sentence in content), now)
    # An imported date in the future would outrank all that the user says from now on.
    return min(said_at, now)


def _end_of_previous_reply(turn: Turn) -> str:
    """Return the end of the reply that this turn follows.

    Return "" if that reply is excluded, or may repeat untrusted text or a secret.
    """
    if turn.parent_id is None:
        return ""
    replies = Message.objects.filter(
        turn_id=turn.parent_id,
        turn__outside=False,
        turn__excluded=False,
        role=Role.ASSISTANT,
        kind=Kind.TEXT,
    )
    ends = replies.annotate(end=Right("content", _CONTEXT_CHARACTERS)).order_by("-position")
    end = one_line(ends.values_list("end", flat=True).first() or "")
    return "" if screening.looks_secret(end) else end
