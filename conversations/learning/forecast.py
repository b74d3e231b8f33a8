"""Estimates what learning from a conversation would take, without asking a model."""

from dataclasses import dataclass, field, replace
from uuid import UUID

from conversations import prompts
from conversations.learning import learner, question, reader_model, unread
from conversations.learning.question import Question, Room
from conversations.learning.reader_model import Reading
from conversations.providers.catalog import Catalog
from conversations.providers.usage import Usage, estimate_cost
from conversations.runtime.threads import in_bulk_thread, in_thread
from conversations.token_count import estimate

# Each request is taken to find about one fact, which later requests are then shown as a note.
_OUTPUT_TOKENS_PER_REQUEST = 60
_NOTE_TOKENS_PER_REQUEST = 15


@dataclass
class Forecast:
    """The running totals of an estimate, over one user's conversations."""

    conversations: int = 0
    turns: int = 0
    requests: int = 0
    usage: Usage = field(default_factory=Usage)
    # The names of the models that would read, and whether any of them has no known price.
    models: set[str] = field(default_factory=set)
    lacks_a_price: bool = False

    async def add(self, conversation_id: UUID, catalog: Catalog) -> None:
        """Add a conversation's unread turns. Raises what `reader_model.reading_of` raises."""
        reading = await in_thread(reader_model.reading_of, conversation_id, catalog)
        await in_bulk_thread(self._add, reading, await learner.room_for(reading))

    def _add(self, reading: Reading, room: Room) -> None:
        stored_tokens = learner.note_tokens_of(reading)
        usage = Usage()
        after_id = 0
        while True:
            note_tokens = stored_tokens + self.requests * _NOTE_TOKENS_PER_REQUEST
            max_sentences = room.max_sentences(note_tokens)
            batch = unread.next_batch(
                reading.conversation,
                max_sentences,
                whole_history=True,
                with_failed=True,
                after_id=after_id,
            )
            if not batch.turn_ids:
                break
            after_id = batch.turn_ids[-1]
            self.turns += len(batch.turn_ids)
            for messages in question.split(batch.messages, max_sentences, room):
                text = prompts.LEARNING + Question(messages, []).as_text(reading.zone)
                input_tokens = estimate(text) + min(note_tokens, room.for_notes)
                usage += Usage(input_tokens, output_tokens=_OUTPUT_TOKENS_PER_REQUEST)
                self.requests += 1
        cost = estimate_cost(usage, reading.spec)
        self.conversations += 1
        self.usage += replace(usage, cost=cost)
        self.models.add(reading.spec.display_name)
        self.lacks_a_price |= cost is None and not reading.spec.is_local
