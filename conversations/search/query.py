"""Parses a search query. Its only syntax is quote marks for a phrase, so no input is an error."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from conversations.search import cue_words, periods
from conversations.search.indexer import date_term
from conversations.search.periods import Period
from memory.text import words
from memory.text.cleaning import clean_text, one_line
from memory.text.words import Word

# A query over either limit, such as a pasted message, is cut down to its start and its end.
MAX_WORDS = 32
_MAX_CHARACTERS = 2_000
# A query of at least this many words is treated as a question.
_WORDS_IN_A_QUESTION = 4
_SHORTEST_PREFIX = 2
_OPENING_CHARACTERS = 60
_WEIGHT_OF_CUE_WORD = 0.3
# A quote mark between letters belongs to a Hebrew abbreviation.
_QUOTED = re.compile(r'(?<!\w)["“„״]((?:[^"“”„״]|(?<=\w)["״](?=\w))+)["”“״](?!\w)')
_NOT_WORDS = re.compile(r"[\W_]+")
# Unicode's scripts that have no spaces between words, such as Thai and Chinese, start here.
_FIRST_UNSPACED_CODE_POINT = 0x0E00


@dataclass(frozen=True)
class Query:
    """A parsed search query."""

    text: str
    # The distinct words to search for. Stop words are kept only if there are no others.
    words: list[Word]
    # The quoted phrases, which a passage must hold word for word.
    phrases: list[str]
    # The last word if the user may still be typing it, and otherwise "".
    prefix: str
    # Whether a message may be found by the words of its neighbours, and by its date.
    is_question: bool
    # Quoted phrases in a question. A passage that holds their words ranks higher.
    hints: tuple[str, ...] = ()
    # The user's own time. Without it, words such as "yesterday" are just words.
    now: datetime | None = None
    # The spellings of other words that stand for the query's, and so are highlighted too.
    near_words: frozenset[str] = frozenset()

    @classmethod
    def parse(
        cls,
        text: str,
        *,
        while_typing: bool = False,
        phrases: bool = True,
        asks: bool = False,
        now: datetime | None = None,
    ) -> "Query":
        """Parse what the user or the model typed.

        With `while_typing`, the last word also matches as a prefix. Without `phrases`, quote marks
        are just punctuation. With `asks`, the text is treated as a question however short it is.
        """
        # Stored text has been cleaned, so a query must be too.
        text = clean_text(text)
        if len(text) > _MAX_CHARACTERS:
            half = _MAX_CHARACTERS // 2
            text = f"{text[:half]} {text[-half:]}"
        all_words = words.words_of(text)
        chosen = _choose_words(all_words)

        quoted = []
        if phrases:
            quoted = [phrase for phrase in _QUOTED.findall(text) if words.words_of(phrase)]
        hints: tuple[str, ...] = ()
        # A question quotes from memory, so its answer need not hold the very same words.
        if text.rstrip().endswith("?") and len(_QUOTED.sub("", text).split()) > 2:
            hints = tuple(quoted)
            quoted = []

        prefix = ""
        if while_typing and all_words and text[-1].isalnum():
            last = all_words[-1]
            if last in chosen and len(last.spelt) >= _SHORTEST_PREFIX:
                prefix = last.spelt

        # Someone who types a word or two wants messages that hold them, and no others.
        is_long = len(text.split()) >= _WORDS_IN_A_QUESTION and len(chosen) > 1
        is_question = (asks or is_long) and not quoted
        return cls(one_line(text), chosen, quoted, prefix, is_question, hints, now)

    @cached_property
    def period(self) -> Period | None:
        """The stretch of time that the query names, if any."""
        if self.now is None or self.phrases:
            return None
        return periods.find(self.text, self.now)

    @cached_property
    def _spellings(self) -> set[str]:
        """Every word of the query, stop words included, except those that name the period."""
        start, end = self.period.span if self.period else (0, 0)
        return {word.spelt for word in words.words_of(f"{self.text[:start]} {self.text[end:]}")}

    @cached_property
    def asks_about_the_past(self) -> bool:
        """Whether the query asks what was said or decided, or what went on in some period."""
        spellings = self._spellings
        if self.phrases or not (spellings & cue_words.ASKING and spellings & cue_words.PAST):
            return False
        return bool(self.period or spellings & (cue_words.TALKING | cue_words.DECIDING))

    @property
    def asks_for_decisions(self) -> bool:
        return self.asks_about_the_past and bool(self._spellings & cue_words.DECIDING)

    @property
    def is_task(self) -> bool:
        """Whether the query starts as a task does, with "write" or "how do"."""
        start = [word.spelt for word in words.words_of(self.text[:_OPENING_CHARACTERS])]
        if start[:1] in (["please"], ["בבקשה"]):
            start = start[1:]
        return any(start[: len(opening)] == opening for opening in cue_words.TASK_OPENINGS)

    @property
    def has_no_subject(self) -> bool:
        """Whether the query only names a time, or asks what was said or decided."""
        return not self.subject and (self.asks_about_the_past or self.period is not None)

    @property
    def points_back(self) -> bool:
        """Whether the query is about something that only the user's history could tell."""
        # The ending נו makes a Hebrew verb "we did" and a noun "our".
        has_hebrew_we = any(len(spelt) > 4 and spelt.endswith("נו") for spelt in self._spellings)
        return self.asks_about_the_past or has_hebrew_we or bool(self._spellings & cue_words.OWN)

    @cached_property
    def subject(self) -> list[Word]:
        """The words that say what the query is about, and not when or how it was talked of."""
        spellings = self._spellings
        if self.asks_about_the_past:
            spellings = spellings.difference(
                cue_words.ASKING, cue_words.TALKING, cue_words.DECIDING, cue_words.FILLER
            )
        return [word for word in self.words if word.spelt in spellings and not word.is_stop]

    def weight_of(self, word: Word) -> float:
        """Return how much a word of the query counts. "Decide" and "talk" count for little.

        The words of a period count in full, since a message may itself say "in March".
        """
        is_cue = word.spelt in self._spellings and word not in self.subject
        return _WEIGHT_OF_CUE_WORD if is_cue and self.subject else 1

    @cached_property
    def weights(self) -> dict[str, float]:
        """Each term to look up, with how much a match on it counts."""
        weights: dict[str, float] = {}
        for word in self.words:
            for term, weight in word.terms.items():
                weights[term] = max(weights.get(term, 0), weight * self.weight_of(word))
            date = date_term(word) if self.is_question else None
            if date:
                weights[date] = 1
        return weights

    @property
    def quoted_terms(self) -> set[str]:
        """The terms that a passage must hold to have any chance of holding what is quoted.

        Stop words count in a phrase, but are too common to narrow the search down.
        """
        in_phrases = (
            word for phrase in (*self.phrases, *self.hints) for word in words.words_of(phrase)
        )
        return {word.spelt for word in in_phrases if not word.is_stop}

    def phrases_are_in(self, text: str) -> bool:
        """Return whether the text holds every quoted phrase, ignoring case and punctuation."""
        if not self.phrases:
            return True
        normalised = _normalise(text)
        return all(_contains_phrase(normalised, _normalise(phrase)) for phrase in self.phrases)

    @cached_property
    def _terms(self) -> set[str]:
        return words.terms_of(self.words)

    def matches(self, word: Word) -> bool:
        """Return whether a word of a passage matches the query, and so should be highlighted."""
        if word.spelt in self.near_words or not self._terms.isdisjoint(word.terms):
            return True
        return bool(self.prefix) and any(term.startswith(self.prefix) for term in word.terms)


def _choose_words(all_words: list[Word]) -> list[Word]:
    """Return at most MAX_WORDS distinct words, with stop words only if there are no others."""
    significant = [word for word in all_words if not word.is_stop]
    distinct = list({word.spelt: word for word in significant or all_words}.values())
    if len(distinct) > MAX_WORDS:
        return distinct[: MAX_WORDS // 2] + distinct[-MAX_WORDS // 2 :]
    return distinct


def _normalise(text: str) -> str:
    """Return the text's folded words, with one space between them and one at each end."""
    return f" {_NOT_WORDS.sub(' ', words.fold(text)).strip()} "


def _contains_phrase(text: str, phrase: str) -> bool:
    """Look for a normalised phrase, whose outer spaces make it match only whole words."""
    first_letter = phrase[1]
    last_letter = phrase[-2]
    # Hebrew joins prefixes to a word, so the phrase may start in the middle of one.
    if not first_letter.isascii():
        phrase = phrase[1:]
    # Chinese has no space to end a word.
    if ord(last_letter) >= _FIRST_UNSPACED_CODE_POINT:
        phrase = phrase[:-1]
    return phrase in text
