"""Picks the passages that bear on a new message, which recall then sends unasked.

A search always has a best result, so the main job here is to tell when even that is not worth
sending. The thresholds were chosen on the data sets in docs/measurements.md.
"""

import math
from datetime import datetime
from itertools import chain, islice, takewhile

from conversations.search import cue_words, engine, revisions
from conversations.search.engine import Found
from conversations.search.hits import Hit, Scope
from conversations.search.matches import Matches
from conversations.search.query import Query
from conversations.search.vectors import QueryEmbedding

# Within a conversation, some passage must hold this share of the message's words, by rarity.
_MIN_SHARE = 0.3
# A long message is never covered that well, so this many words' worth is enough.
_WORDS_THAT_SUFFICE = 3
# Among all conversations one shared word is too often chance, so a passage must hold this many.
_MIN_RARE_WORDS = 1.35
# With meaning, the best cosine and the rare or near words are added up, and must reach this.
_MIN_RELEVANCE = 0.85
_RELEVANCE_PER_RARE_WORD = 0.3
_MOST_RARE_WORDS_COUNTED = 2.5
# A question about what was said, or about "my" or "our" something, needs this much less.
_RELEVANCE_OF_POINTING_BACK = 0.15
# A message with more words than this shares some with any passage, so each counts for less.
_WORDS_IN_A_SHORT_MESSAGE = 8
# A passage that scores under this share of the best passage's score is left out.
_MIN_SHARE_OF_BEST_SCORE = 0.4
_MAX_PASSAGES = 50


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
    # There are no matches to judge if the question has no subject, as in "what did we decide?"
    if only_if_relevant and found.matches and not _is_relevant(found, found.matches, hits, strict):
        return []
    min_score = hits[0].score * _MIN_SHARE_OF_BEST_SCORE
    candidates = chain(hits, islice(found.passages, _MAX_PASSAGES - len(hits)))
    hits = list(takewhile(lambda hit: hit.score >= min_score, candidates))
    return revisions.added_to(hits, scope)


def _is_relevant(found: Found, matches: Matches, best: list[Hit], strict: bool) -> bool:
    query = found.query
    slots = [hit.slot for hit in best]
    word_count = len(query.subject)
    discount = math.sqrt(min(_WORDS_IN_A_SHORT_MESSAGE / word_count, 1))
    by_words = matches.evidence(slots)
    is_covered = by_words.share >= min(_MIN_SHARE, _WORDS_THAT_SUFFICE / word_count)
    if is_covered and not strict:
        return True
    # Only the built-in model has near words, and only its cosines are known to suit the threshold.
    if not matches.near_words:
        has_rare_words = by_words.rare_words * discount >= _MIN_RARE_WORDS
        return has_rare_words or (is_covered and query.points_back)

    rare_words = matches.evidence(slots, with_near_words=True).rare_words * discount
    relevance = max(found.cosines.get(slot, 0) for slot in slots)
    relevance += _RELEVANCE_PER_RARE_WORD * min(rare_words, _MOST_RARE_WORDS_COUNTED)
    if query.points_back:
        relevance += _RELEVANCE_OF_POINTING_BACK
    # A passage that was written moments ago has no vector yet, so its words must do.
    is_unembedded = slots[0] not in found.cosines
    return relevance >= _MIN_RELEVANCE or (is_unembedded and rare_words >= _MIN_RARE_WORDS)
