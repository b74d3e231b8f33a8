"""One step of learning: reads a batch of a conversation's turns, and stores what they say.

The notes and the marks on the turns are written in one transaction. So a step that is cut short
changes nothing, and no turn is learned from twice.
"""

import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from uuid import UUID

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from conversations import events
from conversations.exceptions import Busy, NotFound
from conversations.learning import asking, candidates, checks, lease, question, reader_model, unread
from conversations.learning.answer import MAX_FACTS, Unreadable
from conversations.learning.question import Question, Room
from conversations.learning.reader_model import Reading
from conversations.learning.unread import Batch
from conversations.models import Conversation, LearningStatus, LearningTask, Preferences, Turn
from conversations.providers import quota
from conversations.providers.limits import limits_of
from conversations.providers.usage import Usage
from conversations.runtime import pubsub
from conversations.runtime.threads import in_page_thread, in_thread
from conversations.token_rates import mix_of
from memory import learned, notes
from memory.learned import Outcome, Statement
from memory.models import Note

logger = logging.getLogger(__name__)

# A step starts again if a note or a turn changes under it, up to this many attempts.
_ATTEMPTS = 3
# Learning that nobody is waiting for leaves the rest of the daily limit to the user's messages.
_SHARE_OF_DAILY_LIMIT = 0.8


class _Changed(Exception):
    """A note or a turn changed while the model was reading it."""


@dataclass
class Tally:
    """The running totals of any number of steps."""

    turns_read: int = 0
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    # Facts that the model found, but that their sentences did not bear out.
    unsupported: int = 0
    usage: Usage = field(default_factory=Usage)

    def add_usage(self, usage: Usage) -> None:
        self.usage += usage


async def room_for(reading: Reading) -> Room:
    """Return the size of a request to this model, allowing for how it counts the user's text."""
    limits = await limits_of(reading.spec)
    sample = notes.for_user(reading.owner_id).values_list("text", flat=True)[:50]
    text = await in_thread(lambda: " ".join([reading.conversation.title, *sample]))
    return Room.within(int(limits.budget / max(reading.spec.known.rates.rate_for(mix_of(text)), 1)))


def note_tokens_of(reading: Reading) -> int:
    """Return the size of all the notes that the model may see. Queries the database."""
    project_id = reading.conversation.project_id
    seen = notes.for_model(reading.owner_id, project_id, with_local=reading.with_local_notes)
    shown = seen.filter(project=project_id)
    return sum(map(candidates.size_of, shown.only("number", "text", "state")))


async def step(
    owner_id: int, conversation_id: UUID, tally: Tally, *, whole_history: bool, urgent: bool = False
) -> bool:
    """Learn from the next few unread turns. Return False if there were none.

    A step that is not `urgent` gives way to replies, by raising GaveWay. It may also raise
    ModelFailure, NoteError and any other ServiceError, each of which leaves the turns unread.
    """
    async with lease.held_for(owner_id):
        for _attempt in range(_ATTEMPTS):
            try:
                return await _attempt_step(conversation_id, tally, whole_history, urgent)
            except _Changed:
                logger.info("Conversation %s or its notes changed during learning", conversation_id)
    raise Busy(_("The notes kept changing while the conversation was read. Try again."))


async def _attempt_step(
    conversation_id: UUID, tally: Tally, whole_history: bool, urgent: bool
) -> bool:
    reading = await in_thread(reader_model.reading_of, conversation_id)
    if not urgent:
        await asking.require_model_free(reading.spec)
    room = await room_for(reading)
    max_sentences = room.max_sentences(await in_page_thread(note_tokens_of, reading))
    batch = await in_page_thread(
        unread.next_batch, reading.conversation, max_sentences, whole_history=whole_history
    )
    if not batch.turn_ids:
        return False
    statements: list[Statement] = []
    try:
        for messages in question.split(batch.messages, max_sentences, room):
            statements += await _statements_in(messages, reading, room, tally, urgent)
    except Unreadable as error:
        logger.warning("Learning could not use an answer of %s: %s", reading.spec.key, error)
        await in_thread(_store, reading, batch, [], Turn.Learning.FAILED)
        return True
    outcomes = await in_thread(_store, reading, batch, statements, Turn.Learning.READ)
    tally.turns_read += len(batch.turn_ids)
    tally.outcomes.update(outcomes)
    if outcomes:
        pubsub.publish(conversation_id, events.Changed())
    return True


async def _statements_in(
    messages: list[unread.Typed], reading: Reading, room: Room, tally: Tally, urgent: bool
) -> list[Statement]:
    """Ask the model about these messages, and return what passes the checks."""
    owner_id = reading.owner_id
    await in_thread(quota.require_tokens_left, owner_id, 1 if urgent else _SHARE_OF_DAILY_LIMIT)
    # An answer that memory has no room for would be dropped, and paid for again at every retry.
    note_count = await in_thread(notes.for_user(owner_id).count)
    notes.require_room(note_count + MAX_FACTS)
    quotations = [quotation for message in messages for quotation in message.quotations]
    said_since = min(quotation.said_at for quotation in quotations)
    project_id = reading.conversation.project_id
    stored = await in_page_thread(
        candidates.load,
        owner_id,
        said_since,
        with_local=reading.with_local_notes,
        project_id=project_id,
    )
    sentences = [quotation.text for quotation in quotations]
    asked = Question(messages, await candidates.choose(owner_id, stored, sentences, room.for_notes))
    facts = await asking.ask(reading, asked, gives_way=not urgent, on_usage=tally.add_usage)

    def check() -> list[Statement]:
        checked = (checks.statement_from(fact, asked, is_local=reading.is_local) for fact in facts)
        return [replace(one, project_id=project_id) for one in checked if one]

    statements = await in_page_thread(check)
    tally.unsupported += len(facts) - len(statements)
    return statements


@transaction.atomic
def _store(
    reading: Reading, batch: Batch, statements: list[Statement], mark: Turn.Learning
) -> list[Outcome]:
    """Mark the turns and store the statements, unless anything that they rest on has changed."""
    owner_id = reading.owner_id
    conversation = Conversation.objects.lock(reading.conversation.id)
    if conversation is None:
        raise NotFound(_("There is no such conversation."))
    reader_model.require_wanted(conversation, Preferences.of(owner_id))
    if conversation.project_id != reading.conversation.project_id:
        raise _Changed
    turns = unread.readable_turns(whole_history=True).filter(id__in=batch.turn_ids)
    if turns.update(learning=mark) != len(batch.turn_ids):
        raise _Changed
    notes.lock(owner_id)
    _require_unchanged(owner_id, [statement.about for statement in statements if statement.about])
    outcomes = []
    # The sentences that have replaced a note. Each may do that once without asking the user.
    used: set[learned.Quotation] = set()
    for statement in sorted(statements, key=lambda statement: statement.moment):
        may_replace = used.isdisjoint(statement.quotations)
        outcomes.append(learned.record(owner_id, statement, may_replace=may_replace))
        if outcomes[-1] == Outcome.REPLACED:
            used.update(statement.quotations)
    LearningStatus.objects.filter(owner_id=owner_id).update(last_run_at=timezone.now())
    LearningTask.objects.filter(conversation=conversation).update(error="", failures=0)
    return outcomes


def _require_unchanged(owner_id: int, shown: list[Note]) -> None:
    stored = notes.in_any_state(owner_id).filter(id__in=[note.id for note in shown])
    as_now = set(stored.values_list("id", "text", "state", "project"))
    if any((note.id, note.text, note.state, note.project_id) not in as_now for note in shown):
        raise _Changed
