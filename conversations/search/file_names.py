"""Finds attached files by their names.

Names are indexed in memory, for each user who searches, and not in the database. A name belongs to
an attachment, which forks, imports and edits all copy, so an index that follows the table by itself
cannot miss one.
"""

import re
import sys
import threading
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any

from django.db.models import Count, F, Max

from conversations.models import Attachment, Passage
from conversations.search import hits, keys
from conversations.search.hits import Hit, Scope
from conversations.search.query import Query
from memory.text import words

# The best passage of a search scores about 1. A query that is a file's name puts that file above
# it, and a match on part of a name comes below it.
_WHOLE_NAME_SCORE = 2
_BEST_PARTIAL_SCORE = 0.95
_EXTENSION_SCORE = 0.3
# A question finds a file only if it holds the whole name, or this share of its words are in it.
_LEAST_SHARE_OF_QUESTION = 0.5
_MAX_CANDIDATES = 5_000
_BATCH_SIZE = 100
# These start the terms for a whole name and for an extension, and no word's term.
_WHOLE = "="
_EXTENSION = "."
_SEPARATORS = re.compile(r"[\s._-]+")
_DIGITS = re.compile(r"(\d+)")


def _whole_term(name: str) -> str:
    return _WHOLE + " ".join(map(words.fold, _SEPARATORS.sub(" ", name).split()))


@dataclass(frozen=True)
class _Name:
    terms: tuple[str, ...]
    # The number of words in the name, without its extension and its stop words.
    length: int

    @classmethod
    def of(cls, name: str) -> "_Name":
        path = PurePosixPath(name)
        spaced = _SEPARATORS.sub(" ", path.stem)
        terms, length = words.analyse(spaced)
        # This lets "report" and "2024" each find "report2024".
        terms |= words.analyse(" ".join(_DIGITS.split(spaced)))[0]
        terms |= {_whole_term(name), _whole_term(path.stem), words.fold(path.suffix)}
        return cls(tuple(terms), max(length, 1))


class _Index:
    """The names of one user's attachments. Hold `lock` while using it."""

    def __init__(self, owner_id: int) -> None:
        self.lock = threading.Lock()
        self._attachments = Attachment.objects.owned_by(owner_id).order_by()
        self._totals: dict[str, int] = {}
        self._names: dict[int, _Name] = {}
        self._ids_by_term: dict[str, set[int]] = defaultdict(set)
        self._sorted_terms: list[str] = []

    def refresh(self) -> None:
        """Catch up with the table. Names never change and ids are not reused, so compare ids."""
        totals = self._attachments.aggregate(Count("id"), Max("id"))
        if totals == self._totals:
            return
        ids = set(self._attachments.values_list("id", flat=True))
        for attachment_id in self._names.keys() - ids:
            for term in self._names.pop(attachment_id).terms:
                self._ids_by_term[term].remove(attachment_id)
                if not self._ids_by_term[term]:
                    del self._ids_by_term[term]
        if added := ids - self._names.keys():
            newest = self._attachments.filter(id__gte=min(added))
            for attachment_id, name in newest.values_list("id", "name"):
                if attachment_id in added:
                    self._add(attachment_id, _Name.of(name))
        self._sorted_terms = sorted(self._ids_by_term)
        self._totals = totals

    def _add(self, attachment_id: int, name: _Name) -> None:
        self._names[attachment_id] = name
        for term in name.terms:
            self._ids_by_term[term].add(attachment_id)

    def _holding(self, terms: list[str]) -> set[int]:
        return set().union(*(self._ids_by_term.get(term, ()) for term in terms))

    def _terms_starting_with(self, prefix: str) -> list[str]:
        first = bisect_left(self._sorted_terms, prefix)
        end = bisect_left(self._sorted_terms, prefix + chr(sys.maxunicode))
        return self._sorted_terms[first:end]

    def scores(self, query: Query) -> dict[int, float]:
        """Score the attachments whose names match, by how much of the query and name is shared."""
        matched: Counter[int] = Counter()
        for word in query.words:
            terms = list(word.terms)
            if word.spelt == query.prefix:
                terms += self._terms_starting_with(query.prefix)
            matched.update(self._holding(terms))
        scores = {}
        if len(query.words) == 1:
            with_extension = self._holding([_EXTENSION + query.words[0].spelt])
            scores = dict.fromkeys(with_extension, _EXTENSION_SCORE)
        for attachment_id, count in matched.items():
            of_query = count / len(query.words)
            of_name = min(count / self._names[attachment_id].length, 1)
            if not query.is_question or of_name == 1 or of_query >= _LEAST_SHARE_OF_QUESTION:
                scores[attachment_id] = _BEST_PARTIAL_SCORE * of_query * (2 + of_name) / 3
        # Any run between spaces may be a name with its extension, as in "rent in lease.pdf".
        named = [_whole_term(run.strip("?!,:;()")) for run in query.text.split() if "." in run[:-1]]
        scores.update(dict.fromkeys(self._holding(named), _BEST_PARTIAL_SCORE))
        scores.update(dict.fromkeys(self._holding([_whole_term(query.text)]), _WHOLE_NAME_SCORE))
        return scores


@lru_cache(maxsize=32)
def _index_of(owner_id: int) -> _Index:
    return _Index(owner_id)


def find(query: Query, scope: Scope) -> Iterator[Hit]:
    """Yield a hit for each file in scope whose name matches, best first and then newest first.

    A hit's text is the name, followed by the file's first passage if it has one.
    """
    index = _index_of(scope.owner_id)
    with index.lock:
        index.refresh()
        scores = index.scores(query)
    newest_first = sorted(scores, reverse=True)
    best = sorted(newest_first, key=scores.__getitem__, reverse=True)[:_MAX_CANDIDATES]
    # Regenerating a reply copies its message's attachments, and one hit is enough for them all.
    seen = set()
    for offset in range(0, len(best), _BATCH_SIZE):
        rows = _rows_in_scope(best[offset : offset + _BATCH_SIZE], scope)
        rows.sort(key=lambda row: (scores[row["id"]], row["on_branch"], row["id"]), reverse=True)
        openings = _openings({row["shelf_id"] for row in rows} - {None})
        for row in rows:
            identity = (row["conversation_id"], row["file_id"], row["name"])
            if identity not in seen and query.phrases_are_in(row["name"]):
                seen.add(identity)
                yield _hit(row, openings.get(row["shelf_id"], ""), scores[row["id"]])


def _rows_in_scope(attachment_ids: list[int], scope: Scope) -> list[Any]:
    # Adding zero keeps the planner from starting at the owner's thousands of attachments.
    owned = scope.attachments.alias(user_id=F("owner_id") + 0).filter(user_id=scope.owner_id)
    sent = owned.filter(hits.written_in_period(scope), id__in=attachment_ids, message__isnull=False)
    return list(
        sent.values(
            "id",
            "name",
            "file_id",
            "message_id",
            shelf_id=F("file__shelf__id"),
            on_branch=F("message__turn__on_branch"),
            conversation_id=F("message__turn__conversation_id"),
            title=F("message__turn__conversation__title"),
            role=F("message__role"),
            said_at=F("message__created_at"),
        )
    )


def _openings(shelf_ids: set[int]) -> dict[int, str]:
    """Return the text of each file's first passage, by the id of the file's shelf."""
    slots = [keys.slot_of(shelf_id, keys.FIRST_PLACE) for shelf_id in shelf_ids]
    return dict(Passage.objects.filter(slot__in=slots).values_list("shelf_id", "text"))


def _hit(row: dict[str, Any], opening: str, score: float) -> Hit:
    return Hit(
        conversation_id=row["conversation_id"],
        title=row["title"],
        message_id=row["message_id"],
        role=row["role"],
        created_at=row["said_at"],
        text=f"{row['name']} · {opening}" if opening else row["name"],
        start=0,
        score=score,
        untrusted=True,
        slot=keys.slot_of(row["shelf_id"] or 0, keys.FIRST_PLACE),
        attachment_id=row["id"],
        file_name=row["name"],
    )
