"""Splits text into words, and gives each word the terms that it is indexed and searched under.

A word's terms are its folded spelling and its stems. They are stored in the search index, so a
change to the terms that this module produces needs a reindex. A change to `fold` also changes the
stored fingerprints of notes.
"""

import re
import threading
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import Stemmer

from memory.text import english, hebrew, stop_words
from memory.text.scripts import script_of

# The prefix that marks a term as a stem. A term without it is a word as it was spelt.
STEM = "~"
LONGEST_TERM = 60

# The scripts that put no spaces between words: Thai, Lao, Japanese and Chinese.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
# Accents, Hebrew points and cantillation, and Arabic vowel marks and tatweel.
_DROPPED_MARKS = "\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u064b-\u0652\u0640"
# The soft hyphen, zero-width characters and direction marks.
_INVISIBLE = "\u00ad\u200b-\u200f\u202a-\u202e\u2066-\u2069"
_QUOTES = "'\"’”“׳״"
_LETTER = rf"[^\W_{_UNSPACED}]"
# A piece is a run of letters and digits, with their marks and any quote marks between them.
# Python before 3.11.5 misreads a possessive repeat that fails after a lookahead or an inner repeat.
_PIECE = (
    rf"{_LETTER}(?:{_LETTER}|[{_DROPPED_MARKS}{_INVISIBLE}\u0900-\u0963\u0980-\u0dff]"
    rf"|[{_QUOTES}]{_LETTER})*+"
)
_PIECES = re.compile(_PIECE)
# A chunk is a run of unspaced script, or pieces joined as in src/app.py, snake_case, C++ or 50%.
_CHUNKS = re.compile(rf"[{_UNSPACED}]+|{_PIECE}(?:(?:[./\\:@-]|_+|::){_PIECE})*(?:\+\+|[#%])?")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_IGNORED = re.compile(f"[{_DROPPED_MARKS}{_INVISIBLE}{_QUOTES}]")
_JOINERS = re.compile(r"[./\\:@_-]+")
_IDENTIFIER = re.compile(r"[a-z0-9_+#%]+")
_POSSESSIVE = re.compile(r"['’]s$")
_CAMEL_CASE_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# The point where a Hebrew prefix meets a Latin word or a number.
_SCRIPT_CHANGE = re.compile(r"(?<=[א-ת])['\"׳״]?(?=[A-Za-z0-9])")
_STEMMER_LANGUAGES = {"LATIN": "english", "CYRILLIC": "russian", "ARABIC": "arabic"}
_stemmers = {script: Stemmer.Stemmer(language) for script, language in _STEMMER_LANGUAGES.items()}
# A stemmer keeps state while it works, so only one thread may use the stemmers at a time.
_stemmer_lock = threading.Lock()


def fold(text: str) -> str:
    """Normalise a spelling: its case, accents, Hebrew points, quote marks and final letters."""
    if text.isascii() and text.isalnum():
        return text.lower()
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", bare).casefold().translate(hebrew.FINAL_LETTERS)


_STOP_WORDS = frozenset(fold(stop_words.ENGLISH + stop_words.HEBREW).split())


@dataclass(frozen=True)
class Word:
    """A word of a text or of a query."""

    # The word as it was spelt, after `fold`.
    spelt: str
    # The terms that the word is indexed under, each with how much a match on it counts.
    terms: dict[str, float]
    # Whether this is a stop word, such as "the".
    is_stop: bool = False

    @property
    def stems(self) -> list[str]:
        """The word's stems, or just its spelling if it has none."""
        return [term for term in self.terms if term.startswith(STEM)] or [self.spelt]


def located_words(text: str) -> Iterator[tuple[int, int, tuple[Word, ...]]]:
    """Yield the start and end of each chunk of the text, with the words in that chunk."""
    for chunk in _CHUNKS.finditer(text):
        if _IS_UNSPACED.match(chunk[0]):
            # Without spaces to go by, every character and every pair is a word.
            for index in range(chunk.start(), chunk.end()):
                yield index, index + 1, _words_in(text[index])
                if index + 1 < chunk.end():
                    yield index, index + 2, _words_in(text[index : index + 2])
        else:
            yield chunk.start(), chunk.end(), _words_in(chunk[0][: 4 * LONGEST_TERM])


def words_of(text: str) -> list[Word]:
    return [word for _start, _end, words in located_words(text) for word in words]


def terms_of(words: list[Word]) -> set[str]:
    return {term for word in words for term in word.terms}


def analyse(text: str) -> tuple[set[str], int]:
    """Return the text's terms, and the number of its words that are not stop words.

    This is quicker than going through `words_of`, since it caches each short run between spaces.
    """
    # A long run, such as a URL, rarely comes again, so `__wrapped__` keeps it out of the cache.
    analysed = [
        _analyse_run(run) if len(run) < 40 else _analyse_run.__wrapped__(run)
        for run in text.split()
    ]
    if not analysed:
        return set(), 0
    terms, counts = zip(*analysed, strict=True)
    return set().union(*terms), sum(counts)


@lru_cache(maxsize=100_000)
def _analyse_run(run: str) -> tuple[tuple[str, ...], int]:
    words = words_of(run)
    return tuple(terms_of(words)), sum(1 for word in words if not word.is_stop)


@lru_cache(maxsize=50_000)
def _words_in(chunk: str) -> tuple[Word, ...]:
    """Return a chunk's words: its pieces, their camelCase parts, and the whole identifier."""
    if _IS_UNSPACED.match(chunk):
        folded = fold(chunk)
        # A single character says less than a pair.
        weight = 0.3 if len(chunk) == 1 else 1
        return (Word(folded, {folded: weight}),)
    chunk = _SCRIPT_CHANGE.sub("-", chunk)
    pieces = [_POSSESSIVE.sub("", piece) for piece in _PIECES.findall(chunk)]
    parts = [part for piece in pieces for part in _camel_case_parts(piece)]
    spellings = [_as_term(piece) for piece in (*pieces, *parts)]
    words = [word_for(spelt) for spelt in spellings if spelt]
    # An identifier should be found even when a Hebrew prefix is joined to it.
    unprefixed = re.sub("^[א-ת]{1,4}-", "", chunk)
    identifier = _JOINERS.sub("_", fold(unprefixed))[:LONGEST_TERM]
    if _IDENTIFIER.fullmatch(identifier) and not identifier.isalnum():
        words.append(Word(identifier, {identifier: 1}))
    return tuple(words)


def _as_term(piece: str) -> str:
    # Folding can bring out spaces and punctuation, as from a ligature or a fraction.
    kept = (char for char in fold(piece) if char.isalnum() or not char.isascii())
    return "".join(kept)[:LONGEST_TERM]


def _camel_case_parts(piece: str) -> list[str]:
    """Split "getUserName" into its three parts. Return nothing for a piece with only one part."""
    parts = _CAMEL_CASE_PARTS.findall(piece) if piece.isascii() and piece.isalpha() else []
    return parts if len(parts) > 1 else []


def word_for(spelt: str) -> Word:
    """Give a folded word the terms that suit its script."""
    if spelt in _STOP_WORDS:
        return Word(spelt, {spelt: 1}, is_stop=True)
    script = script_of(spelt[0])
    if script == "HEBREW":
        return Word(spelt, _hebrew_terms(spelt))
    if script in _stemmers and spelt.isalpha():
        base_form = english.BASE_FORMS.get(spelt, spelt)
        with _stemmer_lock:
            stem = _stemmers[script].stemWord(base_form)
        # The stem does the matching, and the exact spelling adds a small bonus.
        return Word(spelt, {STEM + stem: 1, spelt: 0.1})
    return Word(spelt, {spelt: 1})


def _hebrew_terms(spelt: str) -> dict[str, float]:
    """Return weighted terms for each reading of a Hebrew word, and for each reading's stem."""
    forms = hebrew.without_prefixes(spelt)
    stems = sorted({STEM + hebrew.stem(form) for form in forms})
    # A word with many readings must not outweigh one with few.
    return {
        **dict.fromkeys(forms, 0.6 / len(forms) ** 0.5),
        **dict.fromkeys(stems, 0.5 / len(stems) ** 0.5),
    }
