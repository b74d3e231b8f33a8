"""Embeds notes in the background, and measures how close each is to a text in meaning.

Only the built-in multilingual model is used, so no note is sent to a provider for this, and the
thresholds in `memory/relevance.py` hold. Without that model, notes are compared by words alone.
"""

import logging

from django.conf import settings
from django.db import transaction
from filelock import AsyncFileLock

from conversations.exceptions import UserFacingError
from conversations.providers import embeddings
from conversations.providers.encoder import files
from conversations.providers.failures import ModelFailure
from conversations.providers.spec import ModelSpec
from conversations.runtime import tasks
from conversations.runtime.threads import in_thread
from conversations.search.vectors import QueryEmbedding, Vectors, pack, unpack
from memory import notes
from memory.models import Note, NoteVector
from memory.relevance import Closeness

logger = logging.getLogger(__name__)

_BATCH_SIZE = 32
_SECONDS_FOR_BATCH = 120
# The seconds between looks for new notes, each of which reads the id of every note. The pause grows
# while the model keeps failing.
_SHORTEST_PAUSE = 5
_LONGEST_PAUSE = 60
# A tool embeds this many notes itself, if they are too new to have been embedded already.
_NEW_NOTES_TO_COMPARE = 4


async def _ready_model() -> ModelSpec | None:
    spec = await embeddings.ready_model()
    return spec if spec and embeddings.knows_words(spec) else None


def closeness_to(owner_id: int, meaning: QueryEmbedding | None) -> Closeness:
    """Compare a user's embedded notes with a message's embedding. Queries the database."""
    if meaning is None or meaning.model != files.KEY:
        return {}
    return _closeness_to_vector(owner_id, meaning.vector)


def _closeness_to_vector(owner_id: int, vector: Vectors) -> Closeness:
    return _closeness_to_vectors(owner_id, [vector])[0]


def _closeness_to_vectors(owner_id: int, vectors: list[Vectors]) -> list[Closeness]:
    stored = NoteVector.objects.filter(note__owner_id=owner_id)
    packed = dict(stored.values_list("note_id", "vector"))
    matrix = unpack(packed.values(), files.DIMENSIONS)
    return [dict(zip(packed, (matrix @ vector).tolist(), strict=True)) for vector in vectors]


async def closeness_to_text(owner_id: int, text: str, seconds: float) -> Closeness:
    """Compare a user's notes with a text, or none of them if the model takes over `seconds`."""
    spec = await _ready_model()
    if spec is None or seconds <= 0 or not text.strip():
        return {}
    waiting = notes.for_user(owner_id).filter(vector=None).order_by("-updated_at")
    new_notes = await in_thread(lambda: list(waiting[:_NEW_NOTES_TO_COMPARE]))
    texts = [text, *(note.text for note in new_notes)]
    try:
        vector, *new_vectors = await embeddings.embed(
            spec, texts, kind="query", seconds=seconds, owner_id=owner_id
        )
    except ModelFailure as error:
        logger.warning("Comparing notes by words alone: %s", error.failure.cause)
        return {}
    closeness = await in_thread(_closeness_to_vector, owner_id, vector)
    for note, new_vector in zip(new_notes, new_vectors, strict=True):
        closeness[note.id] = float(new_vector @ vector)
    return closeness


async def closeness_to_each(
    owner_id: int, compared: list[Note], texts: list[str]
) -> list[Closeness]:
    """Compare these notes with each text, first embedding those that have no vector.

    This waits as long as that takes, so it is for background work. Raises ModelFailure.
    """
    spec = await _ready_model()
    if spec is None:
        return [{} for _text in texts]
    stored = NoteVector.objects.filter(note__owner_id=owner_id).values_list("note_id", flat=True)
    embedded_ids = await in_thread(lambda: set(stored))
    waiting = [note for note in compared if note.id not in embedded_ids]
    for start in range(0, len(waiting), _BATCH_SIZE):
        await _embed_notes(spec, owner_id, waiting[start : start + _BATCH_SIZE])
    vectors = await _embed_in_background(spec, owner_id, texts)
    return await in_thread(_closeness_to_vectors, owner_id, list(vectors))


async def _embed_in_background(spec: ModelSpec, owner_id: int, texts: list[str]) -> Vectors:
    return await embeddings.embed(
        spec, texts, kind="document", seconds=_SECONDS_FOR_BATCH, owner_id=owner_id
    )


async def _embed_notes(spec: ModelSpec, owner_id: int, batch: list[Note]) -> None:
    vectors = await _embed_in_background(spec, owner_id, [note.text for note in batch])
    await in_thread(_store, owner_id, batch, vectors)


async def embed_waiting() -> None:
    """Embed every note that has no vector, and return when none is left. Raises UserFacingError."""
    while spec := await _ready_model():
        batches = await in_thread(_next_batch_of_each_user)
        if not batches:
            return
        for owner_id, batch in batches.items():
            try:
                await _embed_notes(spec, owner_id, batch)
            except ModelFailure as error:
                raise UserFacingError(f"Notes were not embedded: {error.failure.cause}") from error


def _next_batch_of_each_user() -> dict[int, list[Note]]:
    """Return some notes to embed for each user, so that nobody waits for another's thousands."""
    waiting = Note.objects.filter(vector=None)
    return {
        owner_id: list(waiting.filter(owner_id=owner_id).order_by("-updated_at")[:_BATCH_SIZE])
        for owner_id in waiting.values_list("owner_id", flat=True).distinct()
    }


@transaction.atomic
def _store(owner_id: int, batch: list[Note], vectors: Vectors) -> None:
    """Store the vectors of those notes that were neither reworded nor deleted meanwhile."""
    notes.lock(owner_id)
    remaining = notes.in_any_state(owner_id).filter(id__in=[note.id for note in batch])
    texts = dict(remaining.values_list("id", "text"))
    NoteVector.objects.bulk_create(
        (
            NoteVector(note_id=note.id, vector=pack(vector))
            for note, vector in zip(batch, vectors, strict=True)
            if texts.get(note.id) == note.text
        ),
        # The `reindex` command may be embedding the same notes.
        ignore_conflicts=True,
    )


async def work_forever() -> None:
    """Embed new and reworded notes until the server stops. Only one worker process does it."""
    lock = AsyncFileLock(settings.DATA_DIR / "embedding-notes.lock", thread_local=False)
    async with await lock.acquire(poll_interval=_SHORTEST_PAUSE):
        await tasks.repeat(
            embed_waiting, "Embedding notes", pause=_SHORTEST_PAUSE, longest_pause=_LONGEST_PAUSE
        )
