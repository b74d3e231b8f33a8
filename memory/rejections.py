"""Remembers what the user has deleted or discarded, so that it is not learned again.

Both the fact and the sentences that it came from are remembered, and only as hashes. A sentence is
known by its words, so it stays rejected in a regeneration, a fork or another import.
"""

from collections.abc import Collection, Iterable

from memory import notes, relevance
from memory.models import QUOTE, Evidence, Note, Rejection


def _key_of_fact(text: str) -> str:
    """Return a hash that is the same for "Lives in Haifa" and "The user lives in Haifa"."""
    wording = " ".join(relevance.wording_of(text)) or text
    # "Not" is a stop word, but rejecting "Is vegan" must not reject "Is not vegan".
    kind = "denial" if relevance.is_denial(text) else "fact"
    return notes.fingerprint(f"{kind} {wording}")


def _key_of_sentence(sentence: str) -> str:
    return notes.fingerprint(f"sentence {sentence}")


def keys_of(some_notes: Collection[Note]) -> set[tuple[int, str]]:
    """Return the hashes that would reject these notes, each after its note's number."""
    # Rejecting the end of a fact says nothing against the fact.
    keys = {(note.number, _key_of_fact(note.text)) for note in some_notes if not note.ends}
    numbers = {note.id: note.number for note in some_notes}
    evidence = Evidence.objects.filter(note_id__in=numbers)
    for note_id, quote in evidence.values_list("note_id", QUOTE):
        keys.add((numbers[note_id], _key_of_sentence(quote)))
    return keys


def reject(owner_id: int, rejected: Collection[Note]) -> None:
    """Keep these notes from being learned again. Call it before their evidence is deleted."""
    store(owner_id, keys_of(rejected))


def store(owner_id: int, keys: Iterable[tuple[int, str]]) -> None:
    """Do the second half of `reject`, for a caller that ran `keys_of` before taking a lock."""
    Rejection.objects.bulk_create(
        Rejection(owner_id=owner_id, note_number=number, key=key) for number, key in keys
    )


def reject_fact(owner_id: int, fact: str) -> None:
    """Keep a fact that is in no note from being learned."""
    add_keys(owner_id, {_key_of_fact(fact)})


def add_keys(owner_id: int, keys: set[str]) -> None:
    """Store those of these hashes that the user lacks. No note's Undo takes them back."""
    stored = Rejection.objects.filter(owner_id=owner_id).values_list("key", flat=True)
    Rejection.objects.bulk_create(
        Rejection(owner_id=owner_id, key=key) for key in keys - set(stored)
    )


def take_back(owner_id: int, numbers: Iterable[int]) -> None:
    """Undo the rejection of the notes with these numbers."""
    Rejection.objects.filter(owner_id=owner_id, note_number__in=numbers).delete()


def is_rejected(owner_id: int, fact: str | None, sentences: Iterable[str]) -> bool:
    keys = [_key_of_sentence(sentence) for sentence in sentences]
    if fact is not None:
        keys.append(_key_of_fact(fact))
    return Rejection.objects.filter(owner_id=owner_id, key__in=keys).exists()
