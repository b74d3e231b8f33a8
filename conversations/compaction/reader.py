"""Reads the turns to be summarised from the database a few at a time, so memory stays bounded."""

import hashlib
from collections import deque
from dataclasses import dataclass, replace

from conversations.compaction.pieces import turn_as_text
from conversations.context import decisions, history_loader, quotations
from conversations.context.config import RequestConfig
from conversations.context.file_loader import with_files
from conversations.context.history import PastTurn
from conversations.models import SummaryStep

_TURNS_PER_BATCH = 100


@dataclass(frozen=True)
class Place:
    """How far a summary has read. The fields are those of `SummaryStep`."""

    through_id: int
    characters_read: int | None
    digest: str
    # The share of all the turns that lies before this place.
    share: float


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


class TurnReader:
    """Hands out the turns as texts, and tells which turn a number of characters has reached."""

    def __init__(self, config: RequestConfig, turn_ids: list[int]) -> None:
        self._config = config
        self._total = len(turn_ids)
        self._unloaded_ids = deque(turn_ids)
        # These turns are loaded, but their files are not, since each may be as large as the budget.
        self._loaded: deque[PastTurn] = deque()
        # The id and the text of each turn that has been handed out and not yet been passed.
        self._handed_out: deque[tuple[int, str]] = deque()
        # Where the first of those turns starts, counted in the characters handed out.
        self._start = 0
        # A step may have read this many characters of the first turn already.
        self._skipped = 0

    @property
    def has_more(self) -> bool:
        return bool(self._unloaded_ids or self._loaded)

    @property
    def share_passed(self) -> float:
        ahead = len(self._unloaded_ids) + len(self._loaded) + len(self._handed_out)
        return 1 - ahead / self._total

    def skip_to(self, step: SummaryStep) -> bool:
        """Skip what this step has read. Return False if the turn within which it ended has changed.

        A turn's text can change with the budget, which decides how much of a file is read.
        """
        if step.characters_read is not None:
            texts = [self._text_of(turn) for turn in self._load([step.through_id])]
            if _digest("".join(texts)[: step.characters_read]) != step.digest:
                return False
            self._skipped = step.characters_read
            self._start = -step.characters_read
        first_id = step.through_id if self._skipped else step.through_id + 1
        self._unloaded_ids = deque(id for id in self._unloaded_ids if id >= first_id)
        return True

    def next_texts(self, characters: int) -> list[str]:
        """Return the texts of the next turns, enough to make this many characters.

        Queries the database, so call it in a thread.
        """
        texts = []
        while characters > 0 and self.has_more:
            if not self._loaded:
                count = min(_TURNS_PER_BATCH, len(self._unloaded_ids))
                batch = [self._unloaded_ids.popleft() for _ in range(count)]
                self._loaded.extend(self._load(batch))
                continue
            turn = self._loaded.popleft()
            text = self._text_of(turn)
            self._handed_out.append((turn.id, text))
            texts.append(text[self._skipped :])
            self._skipped = 0
            characters -= len(texts[-1])
        return texts

    def advance_to(self, characters_read: int) -> Place:
        """Return the place that this many of the characters handed out have reached."""
        turn_id, text = self._handed_out[0]
        while characters_read > self._start + len(text):
            self._pass_first()
            turn_id, text = self._handed_out[0]
        offset = characters_read - self._start
        if offset == len(text):
            self._pass_first()
            return Place(turn_id, None, "", self.share_passed)
        share = self.share_passed + offset / len(text) / self._total
        return Place(turn_id, offset, _digest(text[:offset]), share)

    def _pass_first(self) -> None:
        _turn_id, text = self._handed_out.popleft()
        self._start += len(text)

    def _load(self, turn_ids: list[int]) -> list[PastTurn]:
        turns = history_loader.load_turns(turn_ids)
        return decisions.add_to(quotations.withhold(self._config.conversation, turns))

    def _text_of(self, turn: PastTurn) -> str:
        # A turn has no messages if it was deleted meanwhile, and the compaction then starts again.
        if not turn.parts:
            return ""
        config = self._config
        budget = config.limits.budget
        # The summary model is sent only text, so it gets the text of a PDF that went as a PDF.
        modalities = replace(config.spec.modalities, pdfs=False)
        [turn] = with_files(config.conversation.owner_id, [turn], modalities, budget)
        files = tuple(replace(file, scans=()) for file in turn.files)
        return turn_as_text(replace(turn, files=files), budget)
