"""Judges by code alone whether a summary is weak. No model is asked.

The tests are lenient, because a mark on good summaries would teach users to ignore it.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from conversations import prompts
from conversations.compaction.details import details_in, spellings_in
from conversations.models import Weakness
from memory.text.words import words_of

# A summary passes with this share of the user's details. This many are enough however many there
# were, since no summary of a long history can hold them all.
_SHARE_OF_DETAILS = 0.15
_ENOUGH_DETAILS = 3
# With fewer details than this in the conversation, their absence shows nothing.
_FEWEST_DETAILS_TO_JUDGE = 3
# Counting stops here, which bounds the memory that a very long history takes.
_MOST_DETAILS_COUNTED = 20_000
# Texts are compared by their runs of this many words. One is a copy if this share is the other's.
_WORDS_IN_A_RUN = 7
_SHARE_OF_A_COPY = 0.7
# A summary of only the last reply shares some words with it, and none with the earlier messages.
_EARLIER_MESSAGES_COMPARED = 200
_FEWEST_WORDS_OF_THE_REPLY = 3
_FEWEST_EARLIER_WORDS = 8
# Quoting only the user's own lines is a fair way to keep their details, so "User" is not here.
_ROLE_LABEL = re.compile(r"^(?:Assistant|Transcript):", re.MULTILINE)


@dataclass(frozen=True)
class Verdict:
    # Blank if the summary is not weak. The counts are set only for FEW_DETAILS.
    weakness: str = ""
    details_kept: int = 0
    details_total: int = 0


def _runs(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", text.casefold())
    starts = range(len(words) - _WORDS_IN_A_RUN + 1)
    return {tuple(words[start : start + _WORDS_IN_A_RUN]) for start in starts}


def _is_copied_from(summary: str, source: str) -> bool:
    runs = _runs(summary)
    return bool(runs) and len(runs & _runs(source)) >= len(runs) * _SHARE_OF_A_COPY


def _echoes_prompt(summary: str, last_piece: Sequence[str]) -> bool:
    """Return whether the summary repeats the instructions, or copies out the transcript."""
    templates = (
        prompts.SUMMARY,
        prompts.SMALL_SUMMARY,
        prompts.SUMMARY_REQUEST,
        prompts.SMALL_SUMMARY_REQUEST,
    )
    # The list of what to keep is left out, because a good summary may use its items as headings.
    lines = [line for text in templates for line in text.splitlines() if not line.startswith("-")]
    transcript = "\n".join(last_piece)
    if (_runs(summary) & _runs("\n".join(lines))) - _runs(transcript):
        return True
    return bool(_ROLE_LABEL.search(summary)) and _is_copied_from(summary, transcript)


def _stems(text: str) -> set[str]:
    return {stem for word in words_of(text) if not word.is_stop for stem in word.stems}


def _continues_reply(summary: str, last_reply: str, questions: list[str]) -> bool:
    """Return whether the summary goes on from the last reply and ignores all that came before."""
    if len(questions) < 2:
        return False
    last_question, *earlier_questions = questions
    own = _stems(summary)
    of_reply = _stems(last_reply)
    earlier = _stems("\n".join(earlier_questions)) - of_reply - _stems(last_question)
    if len(earlier) < _FEWEST_EARLIER_WORDS:
        return False
    if _is_copied_from(summary, last_reply):
        return True
    return len(own & of_reply) >= _FEWEST_WORDS_OF_THE_REPLY and not own & earlier


def judge(
    summary: str, questions: Iterable[str], last_reply: str, last_piece: Sequence[str]
) -> Verdict:
    """Judge a summary against the user's messages, which are given newest first.

    `last_piece` is the text that the model was last given to read.
    """
    if _echoes_prompt(summary, last_piece):
        return Verdict(Weakness.ECHO)
    remaining = iter(questions)
    latest = list(islice(remaining, _EARLIER_MESSAGES_COMPARED))
    spellings = spellings_in(summary)
    given: set[str] = set()
    kept: set[str] = set()
    # The details of the last message alone do not show that earlier ones were read.
    of_last_message = details_in(latest[0]) if latest else set()
    for question in chain(latest, remaining):
        details = details_in(question)
        kept |= details & spellings
        if len(given) < _MOST_DETAILS_COUNTED:
            given |= details
        if len(kept - of_last_message) >= _ENOUGH_DETAILS:
            return Verdict()
    if _continues_reply(summary, last_reply, latest):
        return Verdict(Weakness.CONTINUATION)
    needed = min(len(given) * _SHARE_OF_DETAILS, _ENOUGH_DETAILS)
    if len(given) >= _FEWEST_DETAILS_TO_JUDGE and len(kept) < needed:
        return Verdict(Weakness.FEW_DETAILS, len(kept), len(given))
    return Verdict()
