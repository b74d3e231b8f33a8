"""Checks each fact that the model found against the sentences that it points to."""

import re
from datetime import date

from conversations.learning import screening
from conversations.learning.answer import Fact, Verdict
from conversations.learning.question import Question
from memory import notes, relevance
from memory.learned import Quotation, Statement
from memory.models import Note
from memory.text import words
from memory.text.cleaning import one_line
from memory.text.scripts import dominant_script, words_by_script

_MAX_SENTENCES_IN_A_FACT = 3
_LONGEST_TEXT = 300
# A number, or a word with a digit or a joining mark in it, such as an address or a file's name.
_IDENTIFIER = re.compile(r"[a-z0-9]+(?:[._@/:,-][a-z0-9]+)*[+#]*", re.IGNORECASE)
# A capital letter in the middle of a text starts a name.
_NAME = re.compile(r"(?<=[\s(-])(?!I\b|User\b)[A-Z][A-Za-z]+\b")


def statement_from(fact: Fact, question: Question, *, is_local: bool) -> Statement | None:
    """Return what may be stored of a fact, or None if its sentences do not bear it out.

    `is_local` says whether the conversation is a local one.
    """
    quotations = _cited(fact, question.quotations)
    if not quotations:
        return None
    quoted = one_line(" ".join(quotation.text for quotation in quotations))
    about = None if fact.verdict == Verdict.NEW else _note_meant(fact, question)
    ends = fact.verdict == Verdict.ENDS
    written = one_line(fact.text or "")
    is_repeat = bool(about and fact.verdict == Verdict.REPEATS and not about.ends)
    if ends:
        # The sentence is kept, and not the fact, whose own source may be deleted one day.
        text = quoted
    elif about and is_repeat and _could_repeat(about.text, written, quoted):
        text = about.text
    elif is_repeat:
        # The model took another fact for the same one. That is no reason to retire either.
        about = None
        text = _supported_text(written, quoted)
    else:
        text = _supported_text(written, quoted)
    # A question may mention a fact, as in "What can I cook as a vegan?", but is never one itself.
    if not text or text.endswith("?") or screening.looks_secret(f"{text} {quoted}"):
        return None
    is_sensitive = bool(fact.sensitive) or screening.looks_sensitive(f"{text} {quoted}")
    if ends and about is None and is_sensitive:
        return None
    return Statement(
        text,
        quotations,
        about,
        ends=ends,
        lapses_on=None if ends else _last_day(fact, quotations[-1]),
        is_sensitive=is_sensitive,
        is_local=is_local or _may_draw_on_local_note(text, quoted, about, question),
    )


def _cited(fact: Fact, shown: list[Quotation]) -> tuple[Quotation, ...]:
    """Return the sentences that a fact points to, or none if any of them does not exist."""
    numbers = sorted(set(fact.sentences))
    if not numbers or numbers[0] < 1 or numbers[-1] > len(shown):
        return ()
    cited = [shown[number - 1] for number in numbers]
    # A note rests on one message, so that deleting that message leaves none of its words behind.
    in_last_message = [one for one in cited if one.message_id == cited[-1].message_id]
    return tuple(in_last_message[:_MAX_SENTENCES_IN_A_FACT])


def _note_meant(fact: Fact, question: Question) -> Note | None:
    return next((note for note in question.notes if note.number == fact.note), None)


def _may_draw_on_local_note(text: str, quoted: str, about: Note | None, question: Question) -> bool:
    """Return whether the text may tell something of a local note that the quotation does not."""
    fingerprint = notes.fingerprint(text)
    if about and about.local and about.fingerprint != fingerprint:
        return True
    if relevance.has_only_words_of(text, quoted):
        return False
    return any(note.local and note.fingerprint == fingerprint for note in question.notes)


def _could_repeat(note_text: str, written: str, quoted: str) -> bool:
    """Return whether the quotation may say what the note does. Across languages, assume so."""
    if dominant_script(note_text) != dominant_script(quoted):
        return True
    if relevance.denies(quoted, note_text):
        return False
    has_other_details = bool(written) and not _details_of(written) <= _details_of(note_text)
    return relevance.shares_a_word(note_text, quoted) and not has_other_details


def _supported_text(written: str, quoted: str) -> str:
    """Return the model's wording, or the quotation if that wording adds to it or translates it.

    Return "" if the wording has nothing to do with the quotation.
    """
    if not written:
        return ""
    if not relevance.shares_a_word(written, quoted):
        return "" if dominant_script(written) == dominant_script(quoted) else quoted
    is_translated = _is_latin_only(written) != _is_latin_only(quoted)
    if is_translated or len(written) > _LONGEST_TEXT or relevance.denies(quoted, written):
        return quoted
    return written if _has_details_of(written, quoted) else quoted


def _is_latin_only(text: str) -> bool:
    return set(words_by_script(text)) <= {"LATIN"}


def _details_of(text: str) -> set[str]:
    """Return the text's numbers and identifiers."""
    found = (match[0].lower().replace(",", "") for match in _IDENTIFIER.finditer(text))
    # A hyphen alone, as in "part-time", makes no identifier.
    return {one for one in found if not one.replace("-", "").isalpha()}


def _has_details_of(written: str, quoted: str) -> bool:
    """Return whether each number, identifier and name in the wording is in the quotation."""
    spellings = {word.spelt for word in words.words_of(quoted)}
    names = {words.fold(name) for name in _NAME.findall(written)}
    return names <= spellings and _details_of(written) <= _details_of(quoted)


def _last_day(fact: Fact, quotation: Quotation) -> date | None:
    """Return the fact's last day, unless that is before it was said, and so a mistake."""
    return fact.until if fact.until and fact.until >= quotation.said_at.date() else None
