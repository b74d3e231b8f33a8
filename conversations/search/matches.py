"""Looks up a query's words in the index, and tells how much of the query a passage holds."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conversations.search import backends, keys, ranking
from conversations.search.keys import Keys
from conversations.search.query import MAX_WORDS, Query
from conversations.search.ranking import Collection, Postings, Scores
from memory.text import sounds, words
from memory.text.words import Word

# How much a match on a half-typed word counts, where a whole word counts about 1.
_PREFIX_WEIGHT = 0.8
# How well another form of a Hebrew word matches, since it may be another word altogether.
_INEXACT_FORM_MATCH = 0.7
# About how many near words are looked up for a whole query: in the script of the word that they
# stand for, and in the other, where they are the only way to a match.
_MAX_SAME_SCRIPT = 15
_MAX_OTHER_SCRIPT = 40
_MAX_PASSAGES_PER_NEAR_WORD = 1_000
# Someone who types a word or two wants close matches only. A question's words back each other up.
_WEAKEST_MATCH_WITHOUT_QUESTION = 0.5
# In a history of ten passages, a word that two of them hold is not really common.
_FEWEST_PASSAGES_ASSUMED = 1_000


@dataclass(frozen=True)
class Evidence:
    """How much of a query each of some passages holds. Rare words count for more."""

    # The share of the query's words, from 0 to 1.
    share: Scores
    # The same words, counted so that a word which only one passage holds is worth 1.
    rare_words: Scores


class Matches:
    """The passages of a collection that hold each word of a query, or a word that is near it."""

    def __init__(
        self,
        query: Query,
        owner_id: int,
        collection: Collection,
        key_range: tuple[int, int],
        near_words: dict[str, dict[str, float]],
    ) -> None:
        self._query = query
        self._owner_id = owner_id
        self.collection = collection
        self._key_range = key_range
        self._keys_by_term = {term: self.holding(term) for term in query.weights}
        self.near_words = _worth_looking_up(query, near_words)

    def holding(self, *terms: str, is_prefix: bool = False, limit: int | None = None) -> Keys:
        """Return the keys of the passages that hold all of these terms."""
        owned = [backends.owner_term(self._owner_id, term) for term in terms]
        found = backends.postings(owned, self._key_range, is_prefix=is_prefix, limit=limit)
        return found[self.collection.holds(keys.slots(found))]

    @cached_property
    def _keys_of_prefix(self) -> Keys:
        return self.holding(self._query.prefix, is_prefix=True)

    @cached_property
    def of_quotation(self) -> Keys | None:
        """The keys of the passages that hold every quoted word, or None if none is quoted."""
        terms = sorted(self._query.quoted_terms)[:MAX_WORDS]
        # The terms are looked up together, since each term's own list may be cut short.
        return self.holding(*terms) if terms else None

    def by_term(self) -> list[Postings]:
        """Return the postings of each of the query's own terms."""
        postings = [
            Postings(weight, self._keys_by_term[term])
            for term, weight in self._query.weights.items()
        ]
        if self._query.prefix:
            postings.append(Postings(_PREFIX_WEIGHT, self._keys_of_prefix))
        if self.of_quotation is not None:
            postings.append(Postings(1, self.of_quotation))
        return postings

    @cached_property
    def by_word(self) -> dict[str, Postings]:
        """For each word of the query, the passages that hold it or a near word, and how well."""
        return {word.spelt: self._with_near_words(word) for word in self._query.words}

    def _with_near_words(self, word: Word) -> Postings:
        graded = [
            (self._keys_by_term[term], 1 if term == _main_term(word) else _INEXACT_FORM_MATCH)
            for term in word.terms
        ]
        if word.spelt == self._query.prefix:
            graded.append((self._keys_of_prefix, _PREFIX_WEIGHT))
        for term, match in self._near_terms(word).items():
            graded.append((self.holding(term, limit=_MAX_PASSAGES_PER_NEAR_WORD), match))
        holders = ranking.distinct(*(found for found, _match in graded))
        best_matches = np.zeros(len(holders))
        for found, match in sorted(graded, key=lambda pair: pair[1]):
            best_matches[np.searchsorted(holders, found)] = match
        return Postings(self._query.weight_of(word), holders, best_matches)

    def _near_terms(self, word: Word) -> dict[str, float]:
        terms: dict[str, float] = {}
        for spelt, match in self.near_words.get(word.spelt, {}).items():
            term = _main_term(words.word_for(spelt))
            if term != _main_term(word):
                terms[term] = max(terms.get(term, 0), match)
        return terms

    def evidence(self, slots: list[int], *, with_near_words: bool = False) -> Evidence:
        """Return how much of the query's subject each of these passages holds.

        A score only compares passages with each other, whereas this tells whether even the best
        of them is a good match.
        """
        candidates = np.array(slots, np.int64)
        held = np.zeros(len(candidates))
        total = 0.0
        passage_count = max(self.collection.passages, _FEWEST_PASSAGES_ASSUMED)
        for word in self._query.subject or self._query.words:
            if with_near_words:
                postings = self.by_word[word.spelt]
            else:
                own = ranking.distinct(*(self._keys_by_term[term] for term in word.terms))
                postings = Postings(1, own)
            rarity = ranking.rarity(max(postings.matches.sum(), 1), passage_count)
            positions, is_holder = ranking.positions_in(keys.slots(postings.keys), candidates)
            held[is_holder] += rarity * postings.matches[positions[is_holder]]
            total += rarity
        return Evidence(held / total, held / ranking.rarity(1, passage_count))


def _main_term(word: Word) -> str:
    """Return the term that counts the most: an English word's stem, or a Hebrew word's spelling."""
    return max(word.terms, key=lambda term: (word.terms[term], term == word.spelt))


def _worth_looking_up(
    query: Query, near_words: dict[str, dict[str, float]]
) -> dict[str, dict[str, float]]:
    """Keep an equal number of the best near words for each of the query's words, in each script."""
    weakest = 0 if query.is_question else _WEAKEST_MATCH_WITHOUT_QUESTION
    word_count = max(len(near_words), 1)
    kept = {}
    for spelt, matches in near_words.items():
        good = [other for other in matches if matches[other] >= weakest]
        good.sort(key=lambda other: -matches[other])
        same = [other for other in good if sounds.is_hebrew(other) == sounds.is_hebrew(spelt)]
        crossing = [other for other in good if other not in same]
        chosen = same[: math.ceil(_MAX_SAME_SCRIPT / word_count)]
        chosen += crossing[: math.ceil(_MAX_OTHER_SCRIPT / word_count)]
        kept[spelt] = {other: matches[other] for other in chosen}
    return kept
