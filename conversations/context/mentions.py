"""Tells which of a conversation's files a message refers to, by name or as "the file"."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import PurePath

from conversations.values import Attached, FileKind

# Hebrew joins words such as "the", "in" and "and" to the front of the next word.
_PREFIX = r"(?<!\w)(?:[ובלמשהכ]{1,4}[-־]?)?"
_HEBREW_THE = r"(?<!\w)[וש]{0,2}(?:מה|[הבל])"
_ENGLISH_THE = r"\b(?:the|that|this|these|those|my|our|both|all)\s+"
# "The lease document" can hardly be anything but an attachment. "The config file" and "the Docker
# image" usually are, so such nouns count only alone or after one of these words.
_POINTING_WORD = (
    "attached|uploaded|last|latest|previous|earlier|first|second|third|other|same|original|old|new"
    "|whole|entire|full|two|three|four|five|text|pdf|csv|excel"
)


def _speaking_of(*, clear: str, ambiguous: str, hebrew: str) -> re.Pattern[str]:
    english = rf"(?:\w+\s+)?(?:{clear})|(?:(?:{_POINTING_WORD})\s+)?(?:{ambiguous})"
    return re.compile(rf"{_ENGLISH_THE}(?:{english})\b|{_HEBREW_THE}[-־]?(?:{hebrew})(?!\w)")


_A_DOCUMENT = _speaking_of(
    clear="document|attachment|pdf|csv|spreadsheet",
    ambiguous="file|doc|upload",
    hebrew="קובץ|מסמך|צרופה|גי?ליון|אקסל|pdf|csv",
)
_DOCUMENTS = _speaking_of(
    clear="documents|attachments|pdfs|csvs|spreadsheets",
    ambiguous="files|docs|uploads",
    hebrew="קבצים|מסמכים|צרופות",
)
_A_PICTURE = _speaking_of(clear="photo|screenshot", ambiguous="image|picture", hebrew="תמונה|צילום")
_PICTURES = _speaking_of(
    clear="photos|screenshots", ambiguous="images|pictures", hebrew="תמונות|צילומים"
)
# "The salary file" does not say which file is meant, but is reason to look for one.
_SOME_FILE = re.compile(rf"{_ENGLISH_THE}\w+\s+files?\b")
# Phrases that hold one of those nouns and are about something else.
_EVERYDAY_PHRASE = re.compile(
    "|".join(
        [
            r"\b(?:whole|entire|full|gets? the|got the|out of the|into the) picture\b",
            r"(?<!all )\bthe docs\b(?! (?:that )?(?:i|we) )",
            r"\b(?:file|document|image|upload) (?:system|path|extension|descriptor|handle|object"
            r"|tag|button|field|form|server|manager|picker|permission)s?\b",
            r"תמונה ה(?:גדולה|כללית|כוללת|מלאה|רחבה|שלמה)",
            r"(?:כנס|כניס)\w* (?:\w+ )?לתמונה|(?:להיות|אני|אתה|אנחנו|אותי) (?:לא )?בתמונה",
            r"(?:יצא|יוצא|לצאת)\w* מהתמונה|מערכת הקבצים|מסמכים (?:הרשמיים|של [a-z]+)",
            # A file with a name of its own, as in "the file settings.py".
            r"(?:\bfile|קובץ) [`\"']?[\w/-]+\.[a-z]\w*",
        ]
    )
)
# With a new file attached, these words bring in the file before it.
_A_COMPARISON = re.compile(
    r"\b(?:both|compare|previous|earlier)\b|שניהם|שתיהן|השוו[הי]|תשוו[הי]|להשוות|הקוד[םמ]"
)
# A name without its extension counts only if it is at least this long, since "a" or "app" would
# match by chance.
_SHORTEST_STEM = 4


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _without_everyday_phrases(message: str) -> str:
    return _EVERYDAY_PHRASE.sub("…", _plain(message))


def named_in(message: str, files: Sequence[Attached]) -> list[Attached]:
    """Return the files that the message names. Of several with one name, only the last counts.

    A name counts without its extension if the message also speaks of a file, or if it has several
    words, as "budget_2026" has. "report" alone is more likely to be just a word.
    """
    text = _plain(message)
    speaks_of_file = speaks_of_a_file(message)
    named = []
    for name, file in {_plain(file.name): file for file in files}.items():
        patterns = [re.escape(name)] if "." in name else []
        words = re.findall(r"[^\W_]+", PurePath(name).stem)
        if len("".join(words)) >= _SHORTEST_STEM and (speaks_of_file or len(words) > 1):
            patterns.append(r"[\W_]+".join(words))
        # The plain test is quick, and spares most names a search through a long message.
        if not patterns or not all(word in text for word in words):
            continue
        if re.search(rf"{_PREFIX}(?:{'|'.join(patterns)})(?!\w)", text):
            named.append(file)
    return named


def speaks_of_a_file(message: str) -> bool:
    text = _without_everyday_phrases(message)
    patterns = (_A_DOCUMENT, _DOCUMENTS, _A_PICTURE, _PICTURES, _SOME_FILE)
    return any(pattern.search(text) for pattern in patterns)


def referred_to(
    message: str, earlier: Sequence[Attached], attached_now: Sequence[Attached]
) -> list[Attached]:
    """Return those of the earlier files, given oldest first, that the message means.

    A name settles it. Otherwise "the file" is the newest document and "the files" are all of them,
    and likewise for pictures.
    """
    files = [*earlier, *attached_now]
    text = _without_everyday_phrases(message)
    meant = named_in(message, files)
    if not meant:
        documents = [file for file in files if file.kind != FileKind.IMAGE]
        pictures = [file for file in files if file.kind == FileKind.IMAGE]
        if _DOCUMENTS.search(text) and len(attached_now) < 2:
            meant = documents
        elif _A_DOCUMENT.search(text):
            meant = documents[-1:]
        elif _PICTURES.search(text) and len(attached_now) < 2:
            meant = pictures
        elif _A_PICTURE.search(text):
            meant = pictures[-1:]
    means_no_earlier_file = all(file in attached_now for file in meant)
    if len(attached_now) == 1 and means_no_earlier_file and _A_COMPARISON.search(text):
        meant = list(earlier[-1:])
    return [file for file in meant if file not in attached_now]
