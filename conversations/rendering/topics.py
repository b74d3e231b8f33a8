"""Prepares notes for the Memory page: their quotations, and the history of their topics."""

from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, pairwise
from typing import Any
from uuid import UUID

from django.utils import formats, timezone
from django.utils.text import Truncator
from django.utils.translation import gettext as _

from memory.models import EarlierWording, Note

# Sentences with no more characters than this between them follow one another.
_LONGEST_SPACE = 2
_QUOTES_SHOWN = 2
_QUOTES_FOLDED = 30
_STEPS_SHOWN = 4
_STEP_CHARACTERS = 60


@dataclass(frozen=True)
class Quote:
    """What one message says about a note."""

    text: str
    said_at: datetime
    conversation_id: UUID
    message_id: int


@dataclass(frozen=True)
class ShownNote:
    note: Note
    # The latest comes first.
    quotes: list[Quote]

    @property
    def latest_quotes(self) -> list[Quote]:
        return self.quotes[:_QUOTES_SHOWN]

    @property
    def folded_quotes(self) -> list[Quote]:
        return self.quotes[_QUOTES_SHOWN:][:_QUOTES_FOLDED]

    @property
    def older_count(self) -> int:
        return len(self.quotes[_QUOTES_SHOWN:])


@dataclass(frozen=True)
class Step:
    """One stage of a topic's history in a few words, such as "Haifa" and "November"."""

    text: str
    month: str


@dataclass(frozen=True)
class ShownTopic:
    id: int
    head: ShownNote
    is_new: bool
    # For a note that only ends a fact, the note that held the fact. Otherwise it is the head.
    fact: ShownNote
    # The topic's other notes and the head's earlier wordings, the latest first.
    past: list[ShownNote]
    wordings: list[EarlierWording]
    steps: list[Step]
    has_earlier_steps: bool


def show_note(note: Note) -> ShownNote:
    """Return a note with its quotations. It must have been through `notes.with_quotations`."""
    by_message = sorted(note.quotations, key=lambda row: (row.message_id, row.start))
    quotes: dict[tuple[datetime, str], Quote] = {}
    for _message_id, rows in groupby(by_message, lambda row: row.message_id):
        quote = _joined(list(rows))
        # A fork or a regeneration holds a copy of the message, said at the same time.
        quotes.setdefault((quote.said_at, quote.text), quote)
    return ShownNote(note, [quotes[key] for key in sorted(quotes, reverse=True)])


def _joined(rows: list[Any]) -> Quote:
    """Make one quotation of a message's rows of evidence, with an ellipsis for each gap."""
    text = rows[0].quote
    for before, row in pairwise(rows):
        text += " " if row.start - before.end <= _LONGEST_SPACE else " … "
        text += row.quote
    return Quote(text, rows[-1].said_at, rows[0].conversation_id, rows[0].message_id)


def show_topic(topic: list[Note], head: Note, *, is_new: bool) -> ShownTopic:
    """Return a topic with its history. `topic` is all of its notes, oldest first."""
    others = [note for note in topic if note != head and note.state != Note.State.WAITING]
    # The notes of a topic that was deleted whole come back together.
    peers = [note for note in others if bool(note.deleted_at) == bool(head.deleted_at)]
    facts = [note for note in peers if not note.ends]
    stages = _stages([*peers, head], head)
    return ShownTopic(
        id=head.topic or head.number,
        head=show_note(head),
        is_new=is_new,
        fact=show_note(facts[-1] if head.ends and facts else head),
        past=[show_note(note) for note in reversed(others) if note.text],
        wordings=list(head.earlier.all())[::-1],
        steps=_steps(stages[-_STEPS_SHOWN:]) if len(stages) > 1 else [],
        has_earlier_steps=len(stages) > _STEPS_SHOWN,
    )


def _stages(topic: list[Note], head: Note) -> list[tuple[datetime, str]]:
    """Return when each text began to hold, oldest first. The end of a fact has a blank text."""
    moments = []
    for note in topic:
        times = [row.said_at for row in note.quotations]
        if not note.is_learned:
            times += [note.created_at, note.said_at]
            times += [wording.replaced_at for wording in note.earlier.all()]
        moments += [(time, "" if note.ends else note.text_at(time)) for time in times]
    moments.sort(key=lambda moment: moment[0])
    moments.append((head.said_at, "" if head.ends else head.text))
    return [next(run) for _text, run in groupby(moments, lambda moment: moment[1])]


def _steps(stages: list[tuple[datetime, str]]) -> list[Step]:
    """Drop the words that all the texts start with: "Lives in Haifa" becomes "Haifa"."""
    start = len(_shared_start({text for _time, text in stages if text}))
    return [
        Step(Truncator(text[start:]).chars(_STEP_CHARACTERS) or _("Ended"), _month_of(time))
        for time, text in stages
    ]


def _shared_start(texts: set[str]) -> str:
    """Return the whole words with which several texts all start, and the space after them."""
    shared = ""
    if len(texts) > 1:
        for word in min(texts).split(" "):
            if not all(text.startswith(f"{shared}{word} ") for text in texts):
                break
            shared += f"{word} "
    return shared


def _month_of(moment: datetime) -> str:
    day = timezone.localdate(moment)
    is_this_year = day.year == timezone.localdate().year
    return formats.date_format(day, "F" if is_this_year else "YEAR_MONTH_FORMAT")
