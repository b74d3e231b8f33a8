"""Finds the names, numbers and identifiers in a text, in spellings that can be compared."""

import re

from memory.text import hebrew, stop_words
from memory.text.scripts import dominant_script
from memory.text.words import fold

_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}\b)")
# A Hebrew prefix is joined to a Latin word or a number with a hyphen, or with nothing.
_HEBREW_PREFIX = re.compile(r"(?<=[א-ת])[-־'\"׳״]?(?=[A-Za-z0-9])")
# A word, or words joined as in src/app.py, snake_case, INV-204 or 3.14.
_TOKEN = re.compile(r"[^\W_]+(?:[._/:@-]+[^\W_]+)*")
_JOINERS = re.compile(r"[._/:@-]+")
_LOOKS_LIKE_CODE = re.compile(r"_|@|[a-z][A-Z]|\w\w[./]\w\w")
# What comes before a word that has a capital only because it starts a sentence or a list's item.
_BEFORE_A_SENTENCE = re.compile(r"[.!?:\n\"“*#(]")
# Hebrew has no capitals, so a name is recognised by the words that introduce it.
_HEBREW_NAME = re.compile(
    r"\bו?(?:(?:שמי|שמו|שמה|בשם|קוראים ל(?:י|ו|ה|הם)|נקראת?|השם שלי|ד[\"״]ר|גברת|רחוב|ברחוב"
    r"|חברת|בחברת|אשתי|בעלי|בני|בתי|אחי|אחותי)(?: הוא| היא)? "
    r"|(?:גרה?|גרים|נולדתי|עובדת?|לומדת?) ב-?|(?:עברתי|עברנו|טסה?|טסים|נוסעת?|נוסעים) ל-?)"
    r"([א-ת]{2,})"
)
_STOP_WORDS = frozenset(fold(stop_words.ENGLISH + stop_words.HEBREW).split())


def _plain(text: str) -> str:
    return _HEBREW_PREFIX.sub(" ", _THOUSANDS_COMMA.sub("", text))


def details_in(message: str) -> set[str]:
    """Return the details that a user gave. Blocks of code are left out: no summary keeps those."""
    text = _plain(_CODE_BLOCK.sub("\n", message))
    is_hebrew = dominant_script(text) == "HEBREW"
    details = set(_HEBREW_NAME.findall(text))
    previous_end = 0
    for match in _TOKEN.finditer(text):
        token = match[0]
        starts_sentence = not previous_end or _BEFORE_A_SENTENCE.search(
            text, previous_end, match.start()
        )
        previous_end = match.end()
        is_name = token[0].isupper() and not starts_sentence
        # A Latin word in a Hebrew sentence is nearly always a name or a technical term.
        is_term = is_hebrew and token.isascii()
        has_digit = not token.isalpha() and any(map(str.isdigit, token))
        if len(token) > 1 and (is_name or is_term or has_digit or _LOOKS_LIKE_CODE.search(token)):
            details.add(token)
    return {fold(detail) for detail in details} - _STOP_WORDS


def spellings_in(summary: str) -> set[str]:
    """Return every detail that this summary could be said to have kept."""
    spellings = set()
    for token in _TOKEN.findall(_folded(summary)):
        for spelling in (token, *_JOINERS.split(token)):
            spellings.update(hebrew.without_prefixes(spelling))
    return spellings


def _folded(text: str) -> str:
    """Fold a text's spelling. An apostrophe becomes a space, so that "Dana's" still has "Dana"."""
    return fold(re.sub("['’]", " ", _plain(text)))
