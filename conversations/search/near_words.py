"""Finds the words of a user's history that can stand for a word of a query.

A word is near if it means much the same, in any language, if it sounds the same in the other
script, or if it differs by one typing mistake.
"""

from rapidfuzz import process
from rapidfuzz.distance import OSA

from conversations.models import VocabularyWord
from conversations.search import backends, signatures, vectors
from conversations.search.signatures import Signatures
from conversations.search.vectors import Vectors
from memory.text import glossary, sounds, words

# A word matches not at all at the first cosine, and fully at the second.
_COSINES = (0.3, 0.8)
# The model puts all the Hebrew words that it does not know close together.
_COSINES_WITHIN_HEBREW = (0.55, 0.9)
# How many near words are kept in Hebrew, and how many in other scripts. They are counted apart,
# because a word's nearest are mostly its own other forms.
_KEPT_PER_SCRIPT = 10
_SHORTLIST_PER_SCRIPT = 20
# How well a word that sounds the same matches, by its number of consonants. More count as five.
_MATCH_BY_CONSONANTS = {3: 0.5, 4: 0.7, 5: 0.9}
# Unrelated words often share three consonants. They count only if the model knows no translation.
_MATCH_OF_A_TRANSLATION = 0.7
# A shorter word is one letter away from too many others.
_SHORTEST_WITH_TYPO = 5
_TYPO_MATCH = 0.8
_GLOSSARY_MATCH = 0.9

# Near words by their spelling, each with how well it matches, from 0 to 1.
Near = dict[str, float]


def find(owner_id: int, vocabulary: Signatures, sought: dict[str, Vectors]) -> dict[str, Near]:
    """Return the near words of each sought word. Queries the database, so call it in a thread."""
    if not sought or not len(vocabulary.ids):
        return {}
    by_meaning = _by_meaning(vocabulary, sought)
    sounds_by_word = {spelt: sounds.in_other_script(spelt) for spelt in sought}
    all_sounds = {sound for found in sounds_by_word.values() for sound in found if len(sound) > 2}
    sounding = VocabularyWord.objects.owned_by(owner_id).filter(sound__in=all_sounds)
    sound_of_word = dict(sounding.values_list("spelt", "sound"))

    near_words = {}
    for spelt, near in by_meaning.items():
        _add_matches(near, glossary.translations(spelt), _GLOSSARY_MATCH)
        _add_matches(near, _corrections(owner_id, spelt, vocabulary), _TYPO_MATCH)
        is_translated = any(
            match >= _MATCH_OF_A_TRANSLATION and _scripts_differ(spelt, other)
            for other, match in near.items()
        )
        fewest_consonants = 4 if is_translated else 3
        for other, sound in sound_of_word.items():
            consonants = sounds_by_word[spelt].get(sound, 0)
            if consonants >= fewest_consonants and _scripts_differ(spelt, other):
                _add_matches(near, [other], _MATCH_BY_CONSONANTS[min(consonants, 5)])
        near_words[spelt] = near
    return near_words


def _scripts_differ(first: str, second: str) -> bool:
    return sounds.is_hebrew(first) != sounds.is_hebrew(second)


def _add_matches(near: Near, spellings: list[str], match: float) -> None:
    for spelt in spellings:
        near[spelt] = max(near.get(spelt, 0), match)


def _by_meaning(vocabulary: Signatures, sought: dict[str, Vectors]) -> dict[str, Near]:
    """Shortlist words by their signatures, and then compare their exact vectors."""
    shortlist: set[int] = set()
    for vector in sought.values():
        distances = vocabulary.distances(vector)
        for script in vocabulary.by_script:
            nearest = script[signatures.nearest(distances[script], _SHORTLIST_PER_SCRIPT)]
            shortlist.update(vocabulary.ids[nearest].tolist())
    # The ids are the owner's already. Naming the owner would make SQLite read all their words.
    stored = dict(VocabularyWord.objects.filter(id__in=shortlist).values_list("spelt", "vector"))
    near_words = {}
    matrix = vectors.unpack(stored.values(), dimensions=len(next(iter(sought.values()))))
    for spelt, vector in sought.items():
        cosines = dict(zip(stored, (matrix @ vector).tolist(), strict=True))
        cosines.pop(spelt, None)
        near_words[spelt] = _best_of_each_script(spelt, cosines)
    return near_words


def _best_of_each_script(spelt: str, cosines: dict[str, float]) -> Near:
    """Keep the nearest words, and turn their cosines into matches."""
    close = [other for other, cosine in cosines.items() if cosine > _COSINES[0]]
    close.sort(key=lambda other: (-cosines[other], other))
    hebrew = [other for other in close if sounds.is_hebrew(other)]
    others = [other for other in close if not sounds.is_hebrew(other)]
    near = {}
    for other in (*hebrew[:_KEPT_PER_SCRIPT], *others[:_KEPT_PER_SCRIPT]):
        are_hebrew = sounds.is_hebrew(spelt) and sounds.is_hebrew(other)
        lowest, full = _COSINES_WITHIN_HEBREW if are_hebrew else _COSINES
        if cosines[other] > lowest:
            near[other] = min((cosines[other] - lowest) / (full - lowest), 1)
    return near


def _corrections(owner_id: int, spelt: str, vocabulary: Signatures) -> list[str]:
    """Return the words that are one typing mistake away, if the history has no form of this one."""
    if len(spelt) < _SHORTEST_WITH_TYPO:
        return []
    for term in words.word_for(spelt).terms:
        if len(backends.postings([backends.owner_term(owner_id, term)], limit=1)):
            return []
    found = process.extract(spelt, vocabulary.labels, scorer=OSA.distance, score_cutoff=1)
    return [other for other, _distance, _position in found]
