"""Finds the words of a user's history that can stand for a word of a query.

A word is near if it means much the same, in any language, if it sounds the same in the other
script, or if it differs by one typing mistake.
"""

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from conversations.models import VocabularyWord
from conversations.search import backends, signatures, vectors
from conversations.search.signatures import Signatures
from conversations.search.vectors import Vectors
from memory.text import glossary, sounds, words

# A word matches not at all at the first cosine, and fully at the second.
_NO_MATCH_COSINE = 0.3
_FULL_MATCH_COSINE = 0.8
# How many near words are kept in Hebrew, and how many in other scripts. They are counted apart,
# because a word's nearest are mostly its own other forms.
_KEPT_PER_SCRIPT = 10
_SHORTLIST_PER_SCRIPT = 25
# Many unrelated words share their few consonants, so a shared sound only adds to the cosine, and
# adds more the longer it is.
_FEWEST_CONSONANTS = 3
_COSINE_PER_CONSONANT = 0.08
# A shorter word is one letter away from too many others.
_SHORTEST_WITH_TYPO = 5
_TYPO_MATCH = 0.8
_GLOSSARY_MATCH = 0.9


def find(
    owner_id: int, vocabulary: Signatures, sought: dict[str, Vectors]
) -> dict[str, dict[str, float]]:
    """Return the near words of each sought word, with how well they match. Call it in a thread."""
    if not sought or not len(vocabulary.ids):
        return {}
    is_hebrew = (vocabulary.labels >= "א") & (vocabulary.labels < "\u05eb")
    scripts = [np.flatnonzero(is_hebrew), np.flatnonzero(~is_hebrew)]
    shortlist: set[int] = set()
    for vector in sought.values():
        distances = vocabulary.distances(vector)
        for script in scripts:
            nearest = script[signatures.nearest(distances[script], _SHORTLIST_PER_SCRIPT)]
            shortlist.update(vocabulary.ids[nearest].tolist())

    sounds_by_word = {spelt: _telling_sounds(spelt) for spelt in sought}
    columns = ("spelt", "sound", "vector")
    owned = VocabularyWord.objects.owned_by(owner_id)
    # The ids are the owner's already. Naming the owner would make SQLite read all their words.
    alike = VocabularyWord.objects.filter(id__in=shortlist).values_list(*columns)
    sounding = owned.filter(sound__in=set().union(*sounds_by_word.values())).values_list(*columns)
    rows = [*alike, *sounding]
    dimensions = len(next(iter(sought.values())))
    candidates = vectors.unpack((packed for _spelt, _sound, packed in rows), dimensions)

    near = {}
    for spelt, vector in sought.items():
        cosines = {}
        for (other, sound, _packed), cosine in zip(
            rows, (candidates @ vector).tolist(), strict=True
        ):
            if sound in sounds_by_word[spelt] and sounds.is_hebrew(other) != sounds.is_hebrew(
                spelt
            ):
                cosine += _COSINE_PER_CONSONANT * sounds_by_word[spelt][sound]
            if cosine > _NO_MATCH_COSINE and other != spelt:
                cosines[other] = cosine
        near[spelt] = _best_of_each_script(cosines)
        near[spelt] |= dict.fromkeys(glossary.translations(spelt), _GLOSSARY_MATCH)
        for other in _corrections(owner_id, spelt, vocabulary):
            near[spelt][other] = max(near[spelt].get(other, 0), _TYPO_MATCH)
    return near


def _telling_sounds(spelt: str) -> dict[str, int]:
    found = sounds.in_other_script(spelt)
    return {sound: count for sound, count in found.items() if count >= _FEWEST_CONSONANTS}


def _best_of_each_script(cosines: dict[str, float]) -> dict[str, float]:
    """Keep the nearest words, and turn their cosines into matches."""
    best_first = sorted(cosines, key=lambda spelt: (-cosines[spelt], spelt))
    hebrew = [spelt for spelt in best_first if sounds.is_hebrew(spelt)]
    others = [spelt for spelt in best_first if not sounds.is_hebrew(spelt)]
    span = _FULL_MATCH_COSINE - _NO_MATCH_COSINE
    return {
        spelt: min((cosines[spelt] - _NO_MATCH_COSINE) / span, 1)
        for spelt in (*hebrew[:_KEPT_PER_SCRIPT], *others[:_KEPT_PER_SCRIPT])
    }


def _corrections(owner_id: int, spelt: str, vocabulary: Signatures) -> list[str]:
    """Return the words that are one typing mistake away, if the history has no form of this one."""
    if len(spelt) < _SHORTEST_WITH_TYPO:
        return []
    for term in words.word_for(spelt).terms:
        if len(backends.postings([backends.owner_term(owner_id, term)], limit=1)):
            return []
    found = process.extract(spelt, vocabulary.labels, scorer=OSA.distance, score_cutoff=1)
    return [other for other, _distance, _position in found]
