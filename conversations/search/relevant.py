"""Picks the passages that bear on a new message, which recall then sends unasked.

A search always has a best result, so the main job here is to tell when even that is not worth
sending. The thresholds were chosen on the data sets in docs/measurements.md.
"""

import math
from datetime import datetime
from itertools import islice

import numpy as np

from conversations.search import cue_words, engine, revisions
from conversations.search.engine import Found
from conversations.search.hits import Hit, Scope
from conversations.search.matches import Matches
from conversations.search.query import Query
from conversations.search.ranking import Scores
from conversations.search.vectors import QueryEmbedding
from conversations.values import Role
from memory import relevance

_MAX_PASSAGES = 40
# A passage that scores under this share of the best passage's score is left out.
_MIN_SHARE_OF_BEST_SCORE = 0.4
# Within a conversation, some passage must hold this share of the message's words, by rarity.
_MIN_SHARE = 0.3
# A long message is never covered that well, so this many words' worth is enough.
_WORDS_THAT_SUFFICE = 3

# Among all conversations one shared word is too often chance, so a passage's relevance must reach
# this. Relevance adds up the passage's cosine and the rare words that it shares with the message.
_MIN_RELEVANCE = 0.77
_RELEVANCE_PER_RARE_WORD = 0.3
_MOST_RARE_WORDS_COUNTED = 2.5
# What stands in for a cosine where there is none. It lets about two shared words suffice.
_ASSUMED_COSINE = 0.39
# A question about what was said, or about "my" or "our" something, needs this much less.
_POINTING_BACK_BONUS = 0.15
# A task that stands by itself, such as "write…" or "how do I…", needs this much more.
_TASK_PENALTY = 0.2
# A message with more words than this shares some with any passage, so each counts for less.
_WORDS_IN_A_SHORT_MESSAGE = 8
# If any passage is sent, so is each one with this share of the best relevance, and its neighbours.
_MIN_SHARE_OF_BEST_RELEVANCE = 0.45
# A request that shares this much of its words with the message is the same request made again.
_LIKENESS_OF_A_REPEAT = 0.6


def best_hits(
    message: str,
    scope: Scope,
    meaning: QueryEmbedding | None,
    now: datetime | None,
    *,
    only_if_relevant: bool,
    strict: bool = False,
) -> list[Hit]:
    """Return the passages that bear on a message, best first. Call it in a thread.

    `strict` asks for more proof of relevance, as suits conversations other than the message's own.
    """
    # Quote marks in a message are just punctuation.
    query = Query.parse(message, phrases=False, asks=True, now=now)
    has_subject = any(word.spelt not in cue_words.SMALL_TALK for word in query.subject)
    if not has_subject and not query.asks_about_the_past:
        return []
    found = engine.find(query, scope, meaning)
    hits = list(islice(found.passages, engine.CHECKED_FOR_COVERAGE))
    if not hits:
        return []
    # A question such as "what did we decide?" has no matches to judge.
    matches = found.matches
    if only_if_relevant and matches and not _any_worth_sending(found, matches, hits, strict):
        return []
    hits += islice(found.passages, _MAX_PASSAGES - len(hits))
    hits = [hit for hit in hits if hit.score >= hits[0].score * _MIN_SHARE_OF_BEST_SCORE]
    if matches is None:
        return hits
    if strict:
        hits = _without_weak(hits, _relevance(found, matches, hits))
    return revisions.added_to(hits, scope, matches.collection)


def _any_worth_sending(found: Found, matches: Matches, best: list[Hit], strict: bool) -> bool:
    """Return whether any of the best passages is worth sending."""
    query = found.query
    word_count = len(query.subject or query.words)
    slots = [hit.slot for hit in best]
    min_share = min(_MIN_SHARE, _WORDS_THAT_SUFFICE / word_count)
    # The user has asked about the past outright, so little proof is needed.
    if query.asks_about_the_past:
        evidence = matches.evidence(slots, with_near_words=bool(matches.near_words))
        if evidence.share.max() >= min_share:
            return True
    if not strict:
        is_covered = bool(matches.evidence(slots).share.max() >= min_share)
        # Only meaning can tell more than that share does.
        if is_covered or not matches.near_words:
            return is_covered
    needed = _MIN_RELEVANCE
    if query.points_back:
        needed -= _POINTING_BACK_BONUS
    if query.is_task:
        needed += _TASK_PENALTY
    proof = [hit for hit in best if not _is_repeat(hit, query)]
    return bool(_relevance(found, matches, proof).max(initial=0) >= needed)


def _is_repeat(hit: Hit, query: Query) -> bool:
    """Return whether the passage is this very request or question, made on an earlier day.

    "Summarise this" matches its earlier self perfectly, and that says nothing about today's file.
    """
    if hit.role != Role.USER or relevance.likeness(hit.text, query.text) < _LIKENESS_OF_A_REPEAT:
        return False
    earlier = Query.parse(hit.text, phrases=False)
    return earlier.is_task or earlier.text.endswith("?") or earlier.text == query.text


def _relevance(found: Found, matches: Matches, hits: list[Hit]) -> Scores:
    """Return how well each passage bears on the message, on a scale that all histories share."""
    slots = [hit.slot for hit in hits]
    word_count = len(found.query.subject or found.query.words)
    # Only the built-in model has near words, and only its cosines are known to suit the threshold.
    has_near_words = bool(matches.near_words)
    rare_words = matches.evidence(slots, with_near_words=has_near_words).rare_words
    rare_words *= math.sqrt(min(_WORDS_IN_A_SHORT_MESSAGE / word_count, 1))
    # A passage that was written moments ago has no vector yet.
    cosines = found.cosines if has_near_words else {}
    closeness = np.array([cosines.get(slot, _ASSUMED_COSINE) for slot in slots])
    return closeness + _RELEVANCE_PER_RARE_WORD * np.minimum(rare_words, _MOST_RARE_WORDS_COUNTED)


def _without_weak(hits: list[Hit], relevances: Scores) -> list[Hit]:
    """Keep the relevant passages and their neighbours, since an answer needs its question."""
    lowest = relevances.max() * _MIN_SHARE_OF_BEST_RELEVANCE
    relevant = {hit.slot for hit, value in zip(hits, relevances, strict=True) if value >= lowest}
    return [hit for hit in hits if relevant & {hit.slot - 1, hit.slot, hit.slot + 1}]
