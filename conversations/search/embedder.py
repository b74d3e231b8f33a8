"""Embeds passages, and the words in them, in the background.

Embeddings are optional. Until a passage has one, it is found by its words alone.
"""

import logging
import time
from collections import deque
from dataclasses import dataclass

from django.conf import settings
from django.db import transaction
from django.db.models import F, Q, TextField
from django.db.models.functions import Coalesce, Substr
from filelock import AsyncFileLock

from conversations.exceptions import UserFacingError
from conversations.models import Embedding, Passage, SearchByMeaning, VocabularyWord
from conversations.providers import embeddings
from conversations.providers.encoder.processes import EncoderError, Problem
from conversations.providers.failures import Cause, ModelFailure
from conversations.providers.spec import ModelSpec
from conversations.runtime import tasks
from conversations.runtime.threads import in_bulk_thread, in_thread
from conversations.search import vocabulary
from conversations.search.vectors import Vectors, pack

logger = logging.getLogger(__name__)

_BATCH_SIZE = 32
# Users take turns of this many passages, so that one user's import does not hold up the others.
_PASSAGES_PER_USER = 8 * _BATCH_SIZE
# Listing the users who wait reads every waiting passage, so one list serves for this long.
_SECONDS_IN_A_ROUND = 5
# The first batch of a model from the `semantic` extra includes its download.
_SECONDS_FOR_BATCH = 900
# The seconds between looks for new passages. The pause grows while the model keeps failing.
_SHORTEST_PAUSE = 1
_LONGEST_PAUSE = 300


@dataclass(frozen=True)
class _PendingPassage:
    slot: int
    key: int
    # The text to embed. It is empty if the passage must not be sent to the model.
    text: str


@dataclass(frozen=True)
class _NewWord:
    spelt: str
    # The slot of a passage that holds the word.
    slot: int
    vector: Vectors


async def _embed_one_round(spec: ModelSpec) -> int:
    """Let the users with waiting passages take turns, and return how many passages were done."""
    waiting = Passage.objects.filter(embedded=False).values_list("shelf__owner_id", flat=True)
    if not await in_thread(waiting.exists):
        return 0
    count = 0
    # The lock lets only one process embed at a time. Otherwise each would pay for the same text.
    async with AsyncFileLock(settings.DATA_DIR / "embedding.lock", thread_local=False):
        owner_ids = deque(await in_thread(lambda: list(waiting.distinct())))
        ends_at = time.monotonic() + _SECONDS_IN_A_ROUND
        while owner_ids:
            owner_id = owner_ids.popleft()
            pending = await in_thread(_next_passages, spec, owner_id)
            for start in range(0, len(pending), _BATCH_SIZE):
                await _embed_batch(spec, owner_id, pending[start : start + _BATCH_SIZE])
            count += len(pending)
            if len(pending) == _PASSAGES_PER_USER and time.monotonic() < ends_at:
                owner_ids.append(owner_id)
    return count


async def _embed_batch(spec: ModelSpec, owner_id: int, batch: list[_PendingPassage]) -> None:
    passages = [passage for passage in batch if passage.text.strip()]
    vectors = await _vectors_for(spec, passages)
    new_words = []
    if embeddings.knows_words(spec):
        texts_by_slot = {passage.slot: passage.text for passage in passages}
        slot_of_word = await in_thread(vocabulary.new_words, owner_id, texts_by_slot)
        _no_vectors, word_vectors = await embeddings.embed_with_words(
            spec,
            [],
            vocabulary.as_written(slot_of_word),
            kind="document",
            seconds=_SECONDS_FOR_BATCH,
        )
        new_words = [
            _NewWord(spelt, slot, vector)
            for (spelt, slot), vector in zip(slot_of_word.items(), word_vectors, strict=True)
        ]
    await in_thread(_store, spec, owner_id, batch, vectors, new_words)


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


def _next_passages(spec: ModelSpec, owner_id: int) -> list[_PendingPassage]:
    """Return a user's next waiting passages, those of the newest conversation or file first."""
    message_text = Substr("message__content", F("start") + 1, F("end") - F("start"))
    waiting = Passage.objects.waiting_for_embedding(owner_id)
    rows = waiting.order_by("-slot").values_list(
        "slot",
        "key",
        Coalesce(message_text, "shelf__conversation__title", "text", output_field=TextField()),
        "shelf__file_id",
        "shelf__conversation__private",
        "message__turn__excluded",
        "shelf__conversation__project__local_only",
    )[:_PASSAGES_PER_USER]
    pending = []
    for slot, key, text, file_id, is_private, is_excluded, is_local_only in rows:
        # A provider is never sent files, private conversations or excluded turns.
        is_withheld = not spec.is_builtin and (file_id or is_private or is_excluded)
        is_withheld = is_withheld or (is_local_only and not spec.is_local)
        pending.append(_PendingPassage(slot, key, "" if is_withheld else text))
    return pending


@transaction.atomic
def _store(
    spec: ModelSpec,
    owner_id: int,
    batch: list[_PendingPassage],
    vectors: dict[int, Vectors],
    new_words: list[_NewWord],
) -> None:
    """Store the vectors, and mark the whole batch as done, even the passages that have none."""
    # A passage may have been deleted meanwhile. If it is being deleted now, waiting for its lock
    # could deadlock with the deletion, so it is skipped.
    surviving = Passage.objects.select_for_update(skip_locked=True).filter(
        key__in=[passage.key for passage in batch],
        slot__in=[passage.slot for passage in batch],
        embedded=False,
    )
    slots = set(surviving.values_list("slot", flat=True))
    Passage.objects.filter(slot__in=slots).update(embedded=True)
    Embedding.objects.filter(passage_id__in=slots).delete()
    stored = Embedding.objects.bulk_create(
        Embedding(passage_id=slot, owner_id=owner_id, model=spec.key, vector=pack(vector))
        for slot, vector in vectors.items()
        if slot in slots
    )
    sources = {embedding.passage_id: embedding for embedding in stored}
    VocabularyWord.objects.bulk_create(
        vocabulary.row_for(word.spelt, word.vector, sources[word.slot])
        for word in new_words
        if word.slot in sources
    )


def requeue(passages: Q) -> None:
    """Queue skipped passages again, once their conversation or turn stops being withheld."""
    Passage.objects.filter(passages, embedded=True, embedding=None).update(embedded=False)


def _requeue_for(spec: ModelSpec) -> None:
    """Queue the passages that another model embedded, since its vectors cannot be compared."""
    others = Embedding.objects.exclude(model=spec.key).values("passage_id")
    Passage.objects.filter(slot__in=others).update(embedded=False)
    if spec.is_builtin:
        # What was withheld from a provider stays on this machine with this model.
        requeue(Q())


class Embedder:
    """Embeds the waiting passages with the site's model, and notices when that model changes."""

    def __init__(self) -> None:
        self.model_key = ""

    async def embed_waiting(self) -> int:
        """Embed until no passage is waiting, and return how many were.

        Raises ModelFailure if the model cannot be used.
        """
        await embeddings.prepare()
        total = 0
        # The model is read for each round, since it may have been changed or switched off.
        while spec := await embeddings.ready_model():
            if spec.key != self.model_key:
                await in_bulk_thread(_requeue_for, spec)
                self.model_key = spec.key
            count = await _embed_one_round(spec)
            if not count:
                break
            total += count
            await in_thread(SearchByMeaning.clear_failure)
        return total


def _record_failure(model_key: str, error: ModelFailure) -> None:
    reason = error.__cause__
    if isinstance(reason, EncoderError) and reason.problem == Problem.LOAD:
        # The page offers to replace a damaged model only if it knows that loading failed.
        SearchByMeaning.record_failure(model_key, reason.problem, reason.detail)
    else:
        SearchByMeaning.record_failure(model_key, error.failure.cause)


async def work_forever() -> None:
    """Embed new passages until the server stops."""
    embedder = Embedder()

    async def embed_waiting() -> None:
        try:
            await embedder.embed_waiting()
        except ModelFailure as error:
            await in_thread(_record_failure, embedder.model_key, error)
            if error.failure.cause == Cause.INTERNAL:
                raise RuntimeError("The embedding model failed") from error
            # The provider's own words may quote a message, so only the cause reaches the log.
            raise UserFacingError(error.failure.cause) from None

    await tasks.repeat(
        embed_waiting, "Embedding", pause=_SHORTEST_PAUSE, longest_pause=_LONGEST_PAUSE
    )
