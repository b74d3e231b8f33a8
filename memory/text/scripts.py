"""Tells which script a text is written in, such as Latin or Hebrew, and so which way it runs."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache
from typing import Literal

Direction = Literal["ltr", "rtl"]

_RIGHT_TO_LEFT = {"HEBREW", "ARABIC", "SYRIAC", "THAANA", "NKO"}
_CODE_AND_ADDRESSES = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|\b(?:https?://|www\.)\S+", re.DOTALL)
# Points and marks belong to their word, and a path or a dotted name counts once.
_LATIN_WORD = re.compile(r"[A-Za-z][A-Za-z0-9_./\\'’-]*")
_WORD = re.compile(
    _LATIN_WORD.pattern
    + r"|[^\W\d_A-Za-z](?:[^\W\d_A-Za-z]|[\u0591-\u05bd\u05c1\u05c2\u064b-\u0652])*"
)
# Other scripts borrow Latin terms far more often than the reverse, and use fewer words.
_NON_LATIN_WEIGHT = 1.6
_SAMPLE_CHARACTERS = 4_000


@lru_cache(maxsize=4096)
def script_of(letter: str) -> str:
    """Return a letter's script, such as "LATIN": the first word of the letter's Unicode name."""
    script = unicodedata.name(letter, "UNKNOWN").split()[0]
    return "CJK" if script in ("HIRAGANA", "KATAKANA") else script


def words_by_script(text: str) -> Counter[str]:
    """Count the words in each script at the start of a text, ignoring code and web addresses."""
    return _count_words(text[:_SAMPLE_CHARACTERS]).copy()


# Rendering a paragraph of a streaming reply asks about the same text three times in a row.
@lru_cache(maxsize=1)
def _count_words(text: str) -> Counter[str]:
    if "`" in text or "://" in text or "www." in text:
        text = _CODE_AND_ADDRESSES.sub(" ", text)
    if text.isascii():
        count = len(_LATIN_WORD.findall(text))
        return Counter(LATIN=count) if count else Counter()
    return Counter(script_of(word[0]) for word in _WORD.findall(text))


def dominant_script(text: str) -> str | None:
    """Return the script that the text is mostly written in, or None if it has no words."""
    counts = words_by_script(text)

    def weighted_count(script: str) -> float:
        return counts[script] if script == "LATIN" else counts[script] * _NON_LATIN_WEIGHT

    return max(counts, key=weighted_count, default=None)


def direction_of(text: str, otherwise: Direction = "ltr") -> Direction:
    """Return the direction of the text's dominant script, or `otherwise` if it has no words."""
    script = dominant_script(text)
    if script is None:
        return otherwise
    return "rtl" if script in _RIGHT_TO_LEFT else "ltr"
