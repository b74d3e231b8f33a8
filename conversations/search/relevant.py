"""Picks the passages that bear on a new message, which recall then sends unasked."""

from itertools import chain, islice, takewhile

from conversations.search import engine
from conversations.search.hits import Hit, Scope
from conversations.search.query import Query
from conversations.search.vectors import QueryEmbedding

# A message counts as relevant if some passage holds this share of its words, weighted by rarity.
_MIN_COVERAGE = 0.3
# A long message is never covered that well, so this many rare words' worth is enough.
_WORDS_THAT_SUFFICE = 3
# A passage that scores under this share of the best passage's score is left out.
_MIN_SHARE_OF_BEST_SCORE = 0.4
_MAX_PASSAGES = 40


def best_hits(
    message: str,
    scope: Scope,
    meaning: QueryEmbedding | None = None,
    *,
    only_if_relevant: bool,
) -> list[Hit]:
    """Return the passages that bear on a message, best first. Call it in a thread."""
    # Quote marks in a message are just punctuation.
    query = Query.parse(message, phrases=False, asks=True)
    # A query keeps stop words only if it has no other words.
    if not query.words or query.words[0].is_stop:
        return []
    found = engine.find(query, scope, meaning)
    hits = list(islice(found.passages, engine.CHECKED_FOR_COVERAGE))
    if not hits:
        return []
    min_coverage = min(_MIN_COVERAGE, _WORDS_THAT_SUFFICE / len(query.words))
    if only_if_relevant and found.coverage([hit.slot for hit in hits]) < min_coverage:
        return []
    min_score = hits[0].score * _MIN_SHARE_OF_BEST_SCORE
    candidates = chain(hits, islice(found.passages, _MAX_PASSAGES - len(hits)))
    return list(takewhile(lambda hit: hit.score >= min_score, candidates))
