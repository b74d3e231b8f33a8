"""Keeps a vector for each distinct word that a user's history holds.

`near_words` finds among them the words that mean the same as a query's, which is what lets a search
cross languages. A user's vocabulary reveals what they wrote, so a word is deleted with the last
passage that holds it.
"""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import Exists, OuterRef

from conversations.models import Embedding, VocabularyWord
from conversations.models.search import LONGEST_VOCABULARY_WORD
from conversations.search import backends, keys, vectors
from conversations.search.vectors import Vectors
from memory.long_writes import let_others_write
from memory.text import hebrew, sounds, words
from memory.text.words import Word

_BATCH_SIZE = 500
# How many of the passages that hold a word are tried as its new source.
_SOURCES_TRIED = 20


def spellings_of(found: Iterable[Word]) -> list[str]:
    """Return the distinct words that are worth a vector: no stop words, numbers or identifiers."""
    spellings = dict.fromkeys(word.spelt for word in found if not word.is_stop)
    return [
        spelt
        for spelt in spellings
        if spelt.isalpha() and 1 < len(spelt) <= LONGEST_VOCABULARY_WORD
    ]


def as_written(spellings: Iterable[str]) -> list[str]:
    """Return folded words as the embedding model knows them."""
    return [hebrew.with_final_letter(spelt) for spelt in spellings]


def new_words(owner_id: int, texts_by_slot: dict[int, str]) -> dict[str, int]:
    """Return the words that the user's vocabulary lacks, each with a slot whose text holds it."""
    slot_of_word = {
        spelt: slot
        for slot, text in texts_by_slot.items()
        for spelt in spellings_of(words.words_of(text))
    }
    known = VocabularyWord.objects.owned_by(owner_id).filter(spelt__in=list(slot_of_word))
    for spelt in known.values_list("spelt", flat=True):
        del slot_of_word[spelt]
    return slot_of_word


def row_for(spelt: str, vector: Vectors, source: Embedding) -> VocabularyWord:
    return VocabularyWord(
        owner_id=source.owner_id,
        spelt=spelt,
        sound=sounds.sound_of(spelt),
        vector=vectors.pack(vector),
        source_id=source.id,
    )


def forget_unused() -> None:
    """Delete the words that no passage holds any more. Call it in a thread.

    Only the words whose source has been deleted are looked up in the index.
    """
    has_source = Exists(Embedding.objects.filter(id=OuterRef("source_id")))
    orphans = list(VocabularyWord.objects.filter(~has_source).only("owner_id", "spelt"))
    for start in range(0, len(orphans), _BATCH_SIZE):
        moved = []
        unused_ids = []
        for word in orphans[start : start + _BATCH_SIZE]:
            term = backends.owner_term(word.owner_id, word.spelt)
            holders = keys.slots(backends.postings([term], limit=_SOURCES_TRIED)).tolist()
            if not holders:
                unused_ids.append(word.id)
            # A word whose passages are not embedded yet stays, and gets a source next time.
            elif source := Embedding.objects.filter(passage_id__in=holders).only("id").first():
                word.source_id = source.id
                moved.append(word)
        with transaction.atomic():
            VocabularyWord.objects.bulk_update(moved, ["source_id"])
            VocabularyWord.objects.filter(id__in=unused_ids).delete()
        let_others_write()
