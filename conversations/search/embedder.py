"""Embeds passages in the background, and queries on demand.

Embeddings are optional. If there is no embedding model, or it fails, search uses words alone.
"""

import logging
from dataclasses import dataclass

from django.conf import settings
from django.db import transaction
from django.db.models import F, Q, TextField
from django.db.models.functions import Coalesce, Substr
from filelock import AsyncFileLock

from conversations.exceptions import UserFacingError
from conversations.models import Embedding, Passage
from conversations.providers import embeddings
from conversations.providers.catalog import Catalog, ModelSpec
from conversations.providers.failures import Cause, ModelFailure
from conversations.runtime import tasks
from conversations.runtime.threads import in_thread
from conversations.search.vectors import QueryEmbedding, Vectors, pack

logger = logging.getLogger(__name__)

_BATCH_SIZE = 32
_SECONDS_FOR_QUERY = 3
# The first batch of a local model includes its download.
_SECONDS_FOR_BATCH = 900
# The seconds between looks for new passages. The pause grows while the model keeps failing.
_SHORTEST_PAUSE = 1
_LONGEST_PAUSE = 300


@dataclass(frozen=True)
class _PendingPassage:
    slot: int
    key: int
    owner_id: int
    text: str
    # Private conversations and excluded turns are never sent to the embedding model.
    is_withheld: bool


async def _embedding_model() -> ModelSpec | None:
    if not settings.CHATSITE_EMBEDDING_MODEL:
        return None
    return (await in_thread(Catalog.load)).embedding_model


async def embed_query(
    owner_id: int, query: str, *, seconds: float = _SECONDS_FOR_QUERY, builtin_only: bool = False
) -> QueryEmbedding | None:
    """Embed a query. Return None if there is no embedding model, or if it fails or is slow."""
    spec = await _embedding_model()
    if spec is None or not query.strip() or (builtin_only and not spec.is_builtin):
        return None
    try:
        vectors = await embeddings.embed(spec, [query], kind="query", seconds=seconds)
    except ModelFailure as error:
        logger.warning("Searching by words alone: %s", error.failure.cause)
        return None
    return QueryEmbedding(spec.key, vectors[0])


async def embed_next_batch(spec: ModelSpec) -> int:
    """Embed the next batch of passages, and return how many it had, skipped ones included.

    Raises ModelFailure if the model cannot be used.
    """
    batch = await in_thread(_next_batch)
    passages = [passage for passage in batch if passage.text.strip() and not passage.is_withheld]
    if batch:
        await in_thread(_store, spec, batch, await _vectors_for(spec, passages))
    return len(batch)


async def _vectors_for(spec: ModelSpec, passages: list[_PendingPassage]) -> dict[int, Vectors]:
    """Return the passages' vectors by slot, leaving out any passage that the model rejects."""
    if not passages:
        return {}
    texts = [passage.text for passage in passages]
    try:
        vectors = await embeddings.embed(spec, texts, kind="document", seconds=_SECONDS_FOR_BATCH)
    except ModelFailure as error:
        if error.failure.cause not in (Cause.OVERFLOW, Cause.REJECTED, Cause.BLOCKED):
            raise
        # One passage that the model cannot take must not hold up the rest, so the batch is halved
        # until that passage is alone.
        if len(passages) == 1:
            # If the model rejects even this, the passage is not at fault and the error is raised.
            await embeddings.embed(spec, ["hello"], kind="document", seconds=_SECONDS_FOR_BATCH)
            logger.warning("Passage %s cannot be embedded", passages[0].slot)
            return {}
        half = len(passages) // 2
        first_half = await _vectors_for(spec, passages[:half])
        second_half = await _vectors_for(spec, passages[half:])
        return first_half | second_half
    return {passage.slot: vector for passage, vector in zip(passages, vectors, strict=True)}


def _next_batch() -> list[_PendingPassage]:
    # A file's passages have no text here, and so are found by words alone.
    passage_text = Substr("message__content", F("start") + 1, F("end") - F("start"))
    rows = (
        Passage.objects.filter(embedded=False)
        .order_by("-slot")
        .values_list(
            "slot",
            "key",
            "shelf__owner_id",
            Coalesce(passage_text, "shelf__conversation__title", output_field=TextField()),
            "shelf__conversation__private",
            "message__turn__excluded",
        )
    )
    return [
        _PendingPassage(slot, key, owner_id, text or "", bool(private or excluded))
        for slot, key, owner_id, text, private, excluded in rows[:_BATCH_SIZE]
    ]


@transaction.atomic
def _store(spec: ModelSpec, batch: list[_PendingPassage], vectors: dict[int, Vectors]) -> None:
    """Store the vectors, and mark the whole batch as done, even the passages that have none."""
    # A passage may have been deleted meanwhile.
    surviving = Passage.objects.filter(
        key__in=[passage.key for passage in batch], slot__in=[passage.slot for passage in batch]
    )
    slots = set(surviving.filter(embedded=False).values_list("slot", flat=True))
    surviving.update(embedded=True)
    Embedding.objects.filter(passage_id__in=slots).delete()
    Embedding.objects.bulk_create(
        Embedding(
            passage_id=passage.slot,
            owner_id=passage.owner_id,
            model=spec.key,
            vector=pack(vectors[passage.slot]),
        )
        for passage in batch
        if passage.slot in slots and passage.slot in vectors
    )


def requeue(passages: Q) -> None:
    """Queue skipped passages again, once their conversation or turn stops being withheld."""
    Passage.objects.filter(passages, embedded=True, embedding=None).update(embedded=False)


def _requeue_other_models(spec: ModelSpec) -> None:
    """Queue the passages that another model embedded, since its vectors cannot be compared."""
    others = Embedding.objects.exclude(model=spec.key).values("passage_id")
    Passage.objects.filter(slot__in=others).update(embedded=False)


async def work_forever() -> None:
    """Embed new passages until the server stops. Return at once if no embedding model is set."""
    if not settings.CHATSITE_EMBEDDING_MODEL:
        return
    # The lock lets only one worker process embed. Otherwise each would pay for the same passages.
    lock = AsyncFileLock(settings.DATA_DIR / "embedding.lock", thread_local=False)
    async with await lock.acquire(poll_interval=_SHORTEST_PAUSE):
        await tasks.repeat(
            _Embedder().embed_pending,
            "Embedding",
            pause=_SHORTEST_PAUSE,
            longest_pause=_LONGEST_PAUSE,
        )


class _Embedder:
    """The repeated task of `work_forever`. It checks for a change of model only once."""

    def __init__(self) -> None:
        self._has_requeued = False

    async def embed_pending(self) -> None:
        try:
            # The model is read for each batch, since its key may have been corrected in the admin.
            while spec := await _embedding_model():
                if not self._has_requeued:
                    await in_thread(_requeue_other_models, spec)
                    self._has_requeued = True
                if not await embed_next_batch(spec):
                    return
        except ModelFailure as error:
            if error.failure.cause == Cause.INTERNAL:
                raise RuntimeError("The embedding model failed") from error
            # The provider's own words may quote a message, so only the cause reaches the log.
            raise UserFacingError(error.failure.cause) from None
