"""Compares notes with a text, to find relevant notes and near duplicates.

Words are compared here. Meaning is measured by the caller, who has the embedding model.
"""

import math
import re
from collections import Counter
from functools import lru_cache

from memory.models import Note
from memory.text import words

# The cosine between each note's vector and a text's, by the note's id. Any note may be missing.
Closeness = dict[int, float]

# Most unrelated texts are less close than this, so smaller differences count for nothing.
_UNRELATED_CLOSENESS = 0.15
# With this weight, a note that is 0.25 closer gains as much as from a word that no other note has.
_MEANING_WEIGHT = 4
# Nine in ten translations and paraphrases are at least this close. So are most notes that deny
# the fact or change a number in it, so closeness alone never shows that a note is a duplicate.
_MIN_CLOSENESS_IF_SIMILAR = 0.55
_MIN_LIKENESS_IF_SIMILAR = 0.5
_MIN_LIKENESS_IF_REWORDED = 0.8
_MAX_SIMILAR_NOTES = 3
# Notes are ranked against only this many characters at the end of a long text.
_CHARACTERS_READ = 4_000
# A word of denial, with the rest of its clause.
_DENIAL = re.compile(
    r"(?:\b(?:not|no|nor|never|dont|[וש]?לא|[וש]?אין|איני|אינני)|n['’]t)\b[^,.;]*", re.IGNORECASE
)
# Models write "the user" in most notes, so the word says nothing about any one of them.
_FILLER = words.terms_of(words.words_of("user המשתמש המשתמשת"))


@lru_cache(maxsize=20_000)
def _significant_words(text: str) -> tuple[frozenset[str], ...]:
    """Return each distinct word as the set of its stems, leaving out stop words and filler."""
    return tuple({frozenset(word.stems) for word in words.words_of(text) if _is_significant(word)})


def _is_significant(word: words.Word) -> bool:
    return not word.is_stop and _FILLER.isdisjoint(word.stems)


@lru_cache(maxsize=20_000)
def _stems(text: str) -> frozenset[str]:
    return frozenset().union(*_significant_words(text))


def ranked(notes: list[Note], text: str, closeness: Closeness) -> list[Note]:
    """Sort notes by their closeness to the text and the words that they share, rare ones first.

    Among equals, the most recently updated note comes first.
    """
    # `__wrapped__` skips the cache, which is for notes. A message is rarely seen twice.
    sought = _significant_words.__wrapped__(text[-_CHARACTERS_READ:])
    matched = {
        note.id: [word for word in sought if not word.isdisjoint(_stems(note.text))]
        for note in notes
    }
    note_counts = Counter(word for shared in matched.values() for word in shared)

    def score(note: Note) -> tuple[float, object]:
        rarities = (math.log(1 + len(notes) / note_counts[word]) for word in matched[note.id])
        by_words = sum(rarities) / math.log(1 + len(notes))
        by_meaning = max(closeness.get(note.id, 0) - _UNRELATED_CLOSENESS, 0)
        return round(by_words + _MEANING_WEIGHT * by_meaning, 6), note.updated_at

    return sorted(notes, key=score, reverse=True)


def shares_a_word(text: str, other: str) -> bool:
    return _count_shared_words(text, other) > 0


def has_only_words_of(text: str, other: str) -> bool:
    """Return whether each of the text's words, apart from stop words, is in the other text."""
    return _count_shared_words(text, other) == len(_significant_words(text))


def is_denial(text: str) -> bool:
    return _DENIAL.search(text) is not None


def denies(sentence: str, fact: str) -> bool:
    """Return whether the fact is just what follows a "not" in the sentence, without the "not"."""
    if is_denial(fact):
        return False
    word_count = len(_significant_words(fact))
    clauses = _DENIAL.findall(sentence)
    return any(0 < _count_shared_words(fact, clause) == word_count for clause in clauses)


def wording_of(text: str) -> list[str]:
    """Return what is left of a text without endings, stop words and "the user"."""
    return [min(word.stems) for word in words.words_of(text) if _is_significant(word)]


def likeness(first: str, second: str) -> float:
    """Return the share of the two texts' words, from 0 to 1, that the other text has too."""
    shared = _count_shared_words(first, second) + _count_shared_words(second, first)
    return shared / max(len(_significant_words(first)) + len(_significant_words(second)), 1)


def _count_shared_words(text: str, other: str) -> int:
    other_stems = _stems(other)
    return sum(1 for word in _significant_words(text) if not word.isdisjoint(other_stems))


def similar_to(text: str, notes: list[Note]) -> list[Note]:
    """Return the few notes that say much the same as the text, the most alike first."""
    alike = [note for note in notes if likeness(text, note.text) >= _MIN_LIKENESS_IF_SIMILAR]
    return sorted(alike, key=lambda note: -likeness(text, note.text))[:_MAX_SIMILAR_NOTES]


def similar_in_meaning(notes: list[Note], closeness: Closeness) -> list[Note]:
    """Return the few notes that may say the same in other words or another language."""
    close = [note for note in notes if closeness.get(note.id, 0) >= _MIN_CLOSENESS_IF_SIMILAR]
    return sorted(close, key=lambda note: -closeness[note.id])[:_MAX_SIMILAR_NOTES]


def is_rewording(text: str, other: str) -> bool:
    """Return whether two texts state the same fact in slightly different words.

    Texts that differ in a number do not count, since they are often two separate facts.
    """
    differing = _stems(text) ^ _stems(other)
    has_other_number = any(character.isdigit() for stem in differing for character in stem)
    return likeness(text, other) >= _MIN_LIKENESS_IF_REWORDED and not has_other_number
