"""Reduces a Hebrew or English word to its consonants, so that a borrowed word finds its origin.

"Kubernetes" and "קוברנטיס" both give "kbrnts". Sounds that Hebrew writes with one letter, such as
p and f, share a consonant here.
"""

import re

from memory.text import hebrew

# Each rule is a pattern and its sound. They are applied in order.
_ENGLISH_RULES = [
    (re.compile(pattern), sound)
    for pattern, sound in [
        ("^ch(?=[lr])|sch|ck", "k"),
        ("t(?=ion|ure)|t?ch|t[sz]|c(?=[eiy])|z", "s"),
        ("gh(?=t)", ""),
        ("d?j|dg", "g"),
        ("[cq]", "k"),
        ("x", "ks"),
        ("f", "p"),
        ("v|^w", "b"),
        # A doubled letter is one sound. The same sound on both sides of a vowel is two.
        (r"(.)\1+", r"\1"),
        ("[aeiouyhw]", ""),
    ]
]
# The letter ו is a consonant when it is doubled or starts a word, and otherwise a vowel.
_CONSONANT_VAV = re.compile("^ו+|וו")
_HEBREW_SOUNDS = str.maketrans("בגדזחטכלמנספצקרשת", "bgdsktklmnspskrst", "אהוי")
# The sounds of the letters that Hebrew joins to the start of a word. ה has none.
_PREFIX_SOUNDS = ("", "b", "k", "l", "m", "s")


def is_hebrew(spelt: str) -> bool:
    return "א" <= spelt[:1] <= "ת"


def sound_of(spelt: str) -> str:
    """Return the consonants of a folded word, or "" if it cannot be borrowed or lent.

    A borrowed word is never spelt with ע, so that letter has no sound and rules the word out.
    """
    if is_hebrew(spelt):
        sound = _CONSONANT_VAV.sub("ב", spelt).translate(_HEBREW_SOUNDS)
    else:
        sound = spelt
        for pattern, replacement in _ENGLISH_RULES:
            sound = pattern.sub(replacement, sound)
    return sound if sound.isascii() else ""


def in_other_script(spelt: str) -> dict[str, int]:
    """Return the sounds that this word may have in the other script, allowing for prefixes.

    Each comes with the number of its consonants that belong to the word itself.
    """
    if is_hebrew(spelt):
        sounds = [sound_of(reading) for reading in hebrew.without_prefixes(spelt)]
        return {sound: len(sound) for sound in sounds}
    sound = sound_of(spelt)
    return {prefix + sound: len(sound) for prefix in _PREFIX_SOUNDS}
