"""Words the request to the model, and sizes it to the model's budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import tzinfo

from conversations import prompts
from conversations.learning import candidates
from conversations.learning.unread import Typed
from conversations.token_count import estimate
from memory.learned import Quotation
from memory.models import Note

_MAX_SENTENCES = 40
# A note that the model is not shown cannot be superseded, and "I switched to Neovim" is far from
# "Uses VS Code" in both words and meaning. So the notes get most of the room: about 1,000 fit.
_MAX_NOTE_TOKENS = 16_000
_NOTES_SHARE = 0.6
# When the notes do not all fit, each sentence gets about this many tokens of its nearest ones.
_NOTE_TOKENS_PER_SENTENCE = 800
# Fewer sentences than this would part "Translate this:" from what follows it.
_MIN_SENTENCES = 4
# The date and the numbering around a sentence, if it is the only one of its message.
_TOKENS_AROUND_A_SENTENCE = 20


@dataclass(frozen=True)
class Room:
    """How much one request may hold, in estimated tokens."""

    for_notes: int
    for_sentences: int

    @classmethod
    def within(cls, budget: int) -> "Room":
        free = max(budget - estimate(prompts.LEARNING + prompts.LEARNING_REQUEST), 0)
        for_notes = min(int(free * _NOTES_SHARE), _MAX_NOTE_TOKENS)
        return cls(for_notes, free - for_notes)

    def max_sentences(self, note_tokens: int) -> int:
        """Return how many sentences to ask about at once, given the size of all the notes."""
        if note_tokens <= self.for_notes:
            return _MAX_SENTENCES
        return max(self.for_notes // _NOTE_TOKENS_PER_SENTENCE, _MIN_SENTENCES)


@dataclass(frozen=True)
class Question:
    """One request: some messages or parts of them, and the notes that they may be about."""

    messages: Sequence[Typed]
    notes: Sequence[Note]

    @property
    def quotations(self) -> list[Quotation]:
        """The sentences, in the order in which the request numbers them from 1."""
        return [quotation for message in self.messages for quotation in message.quotations]

    def as_text(self, zone: tzinfo) -> str:
        lines = []
        number = 0
        for message in self.messages:
            day = message.quotations[-1].said_at.astimezone(zone).date()
            lines.append(prompts.LEARNING_MESSAGE.format(day=day))
            if message.context:
                lines.append(prompts.LEARNING_CONTEXT.format(text=message.context))
            for quotation in message.quotations:
                number += 1
                lines.append(f"{number}. {quotation.text}")
        notes = "\n".join(map(candidates.line_of, self.notes)) or prompts.LEARNING_NO_NOTES
        return prompts.LEARNING_REQUEST.format(notes=notes, messages="\n".join(lines))


def split(messages: Sequence[Typed], max_sentences: int, room: Room) -> Iterator[list[Typed]]:
    """Yield the messages in groups that each fit one request. A long message is divided."""
    group: list[Typed] = []
    count = tokens = 0
    for message in messages:
        taken: list[Quotation] = []
        for quotation in message.quotations:
            size = estimate(quotation.text) + _TOKENS_AROUND_A_SENTENCE
            size += 0 if taken else estimate(message.context)
            if count and (count >= max_sentences or tokens + size > room.for_sentences):
                yield [*group, Typed(tuple(taken), message.context)] if taken else group
                group, taken = [], []
                count, tokens = 0, estimate(message.context)
            taken.append(quotation)
            count += 1
            tokens += size
        group.append(Typed(tuple(taken), message.context))
    if group:
        yield group
