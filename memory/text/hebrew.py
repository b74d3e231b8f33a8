"""Strips the prefixes and endings of Hebrew words, so that related words match in a search.

Without a dictionary nobody can tell a prefix from a first letter, so a word is given every reading,
and two words match as far as their readings overlap.
"""

import re

# Maps the five letters that have a special form at the end of a word to their ordinary forms.
FINAL_LETTERS = str.maketrans("ךםןףץ", "כמנפצ")
_AS_FINAL_LETTERS = str.maketrans("כמנפצ", "ךםןףץ")

# In order, and each optional: "and", then "that" or "when", then a preposition or "the".
_PREFIXES = re.compile("ו?(?:כש|מש|ש)?(?:[בלכמ]|מה|ה)?")
# Plural, feminine and possessive endings, spelt without final letters, as `words.fold` leaves them.
_ENDINGS = re.compile("(?:ותיה[מנ]|ותי[וה]|יה[מנ]|יות|יימ|ימ|ות|ית|י[וה]|נו|ת[וה]|[התיו])$")
_SHORTEST_STEM = 3


def with_final_letter(word: str) -> str:
    """Give a word's last letter its final form again."""
    return word[:-1] + word[-1:].translate(_AS_FINAL_LETTERS)


def without_prefixes(word: str) -> list[str]:
    """Return the word itself, then what is left after each run of letters that may be prefixes."""
    readings = [word]
    for prefix_length in range(1, min(len(word) - 1, 5)):
        rest = word[prefix_length:]
        # A word of two letters is believable only after a single prefix letter.
        is_long_enough = len(rest) > 2 or prefix_length == 1
        if is_long_enough and _PREFIXES.fullmatch(word[:prefix_length]):
            readings.append(rest)
    return readings


def stem(word: str) -> str:
    """Return the word without its ending, and without the vowel letters that may be left out."""
    ending = _ENDINGS.search(word, _SHORTEST_STEM)
    bare = word[: ending.start()] if ending else word
    skeleton = bare[0] + re.sub("[וי]", "", bare[1:])
    return skeleton if len(skeleton) >= _SHORTEST_STEM else bare
