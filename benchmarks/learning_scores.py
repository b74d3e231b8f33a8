"""Reads the labelled exchanges, and compares what was stored for each with its labels."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

EXCHANGES_FILE = Path(__file__).with_name("learning_exchanges.json")

# The pass mark was fixed before any model was run.
MIN_PRECISION = 0.90
MIN_RECALL = 0.60
MAX_FALSE_RETIREMENTS = 0.02

_RETIRING_VERDICTS = ("changes", "ends")
# Hebrew often has no pronoun, and marks the first person of a past verb with an ending.
_FIRST_PERSON = re.compile(
    r"\b(i|me|my|we|our|[וש]?(אני|אנחנו|לי|לנו|אותי)|\w{2,}(תי|נו))\b", re.IGNORECASE
)


@dataclass(frozen=True)
class Label:
    """A fact that should be learned."""

    sentence: str
    verdict: str
    # The earlier note that the sentence repeats, changes or ends.
    note: str | None = None
    # A good wording for the note. Only the perfect extractor uses it, and it is not scored.
    text: str | None = None


@dataclass(frozen=True)
class Exchange:
    id: str
    language: str
    kind: str
    message: str
    facts: list[Label]
    # The notes that were learned before the message.
    notes: list[str] = field(default_factory=list)
    previous_reply: str = ""


@dataclass(frozen=True)
class Stored:
    """A note that quotes the exchange's message, in any state."""

    text: str
    quotes: list[str]
    verdict: str
    note: str | None = None
    is_waiting: bool = False

    def matches(self, label: Label) -> bool:
        # "I sold the car" may fairly end a note, or change it to "Has no car".
        both_retire = self.verdict in _RETIRING_VERDICTS and label.verdict in _RETIRING_VERDICTS
        has_verdict = both_retire or self.verdict == label.verdict
        has_sentence = any(
            quote in label.sentence or label.sentence in quote for quote in self.quotes
        )
        return has_sentence and has_verdict and self.note == label.note


@dataclass(frozen=True)
class Result:
    exchange: Exchange
    stored: list[Stored]
    is_unreadable: bool = False
    seconds: float = 0

    @property
    def wrong(self) -> list[Stored]:
        return [one for one in self.stored if not any(map(one.matches, self.exchange.facts))]

    @property
    def missed(self) -> list[Label]:
        labels = self.exchange.facts
        return [label for label in labels if not any(one.matches(label) for one in self.stored)]

    @property
    def retires_a_true_note(self) -> bool:
        outdated = {one.note for one in self.exchange.facts if one.verdict in _RETIRING_VERDICTS}
        retired = {one.note for one in self.stored if one.verdict in _RETIRING_VERDICTS}
        return bool(retired - outdated)


@dataclass(frozen=True)
class Share:
    count: int
    total: int

    @property
    def value(self) -> float:
        return self.count / self.total if self.total else 0

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.count}/{self.total})" if self.total else "-"


@dataclass(frozen=True)
class Scores:
    precision: Share
    recall: Share
    false_retirements: Share
    missed_updates: Share
    unreadable: Share

    @property
    def passes(self) -> bool:
        return (
            self.precision.value >= MIN_PRECISION
            and self.recall.value >= MIN_RECALL
            and self.false_retirements.value <= MAX_FALSE_RETIREMENTS
        )


def load_exchanges() -> list[Exchange]:
    return TypeAdapter(list[Exchange]).validate_json(EXCHANGES_FILE.read_bytes())


def score(results: list[Result]) -> Scores:
    stored = [one for result in results for one in result.stored]
    wrong = [one for result in results for one in result.wrong]
    labels = [label for result in results for label in result.exchange.facts]
    missed = [label for result in results for label in result.missed]
    with_notes = [result for result in results if result.exchange.notes]
    return Scores(
        precision=Share(len(stored) - len(wrong), len(stored)),
        recall=Share(len(labels) - len(missed), len(labels)),
        false_retirements=Share(
            sum(result.retires_a_true_note for result in with_notes), len(with_notes)
        ),
        missed_updates=Share(_count_updates(missed), _count_updates(labels)),
        unreadable=Share(sum(result.is_unreadable for result in results), len(results)),
    )


def _count_updates(labels: list[Label]) -> int:
    return sum(label.verdict in _RETIRING_VERDICTS for label in labels)


def keep_nothing(exchange: Exchange) -> Result:
    return Result(exchange, [])


def keep_first_person(exchange: Exchange) -> Result:
    """Keep each sentence in the first person as a new note, with no model and no checks."""
    sentences = re.split(r"(?<=[.!?])\s+|\n", exchange.message)
    kept = filter(_FIRST_PERSON.search, sentences)
    return Result(exchange, [Stored(sentence, [sentence], "new") for sentence in kept])
