"""Embeds a query and compares it with a user's history, within a time limit.

If there is no embedding model, or it fails or is slow, search uses words alone.
"""

import asyncio
import logging

from conversations.providers import embeddings
from conversations.providers.failures import ModelFailure
from conversations.providers.spec import ModelSpec
from conversations.runtime.threads import in_page_thread
from conversations.search import near_words, signatures, vocabulary
from conversations.search.query import Query
from conversations.search.vectors import QueryEmbedding

logger = logging.getLogger(__name__)

SECONDS_FOR_QUERY = 3


async def embed_query(
    owner_id: int, text: str, *, seconds: float = SECONDS_FOR_QUERY, model: ModelSpec | None = None
) -> QueryEmbedding | None:
    """Return the text's embedding, or None if there is no model or it gives none in time.

    A caller that has checked where the text may go passes that `model`. Otherwise it is the site's.
    """
    spec = model or await embeddings.ready_model()
    if spec is None or seconds <= 0 or not text.strip():
        return None
    try:
        async with asyncio.timeout(seconds):
            return await _embed(spec, owner_id, Query.parse(text), seconds)
    except ModelFailure as error:
        logger.warning("Searching by words alone: %s", error.failure.cause)
    except TimeoutError:
        logger.warning("Searching by words alone: no embedding within %.1f seconds", seconds)
    return None


async def _embed(spec: ModelSpec, owner_id: int, query: Query, seconds: float) -> QueryEmbedding:
    spellings = vocabulary.spellings_of(query.words) if embeddings.knows_words(spec) else []
    [vector], word_vectors = await embeddings.embed_with_words(
        spec,
        [query.text],
        vocabulary.as_written(spellings),
        kind="query",
        seconds=seconds,
        owner_id=owner_id,
    )
    passages, known_words = await asyncio.gather(
        signatures.of_passages(owner_id, spec.key, len(vector)),
        signatures.of_words(owner_id, spec.key, len(vector)),
    )

    def compare() -> QueryEmbedding:
        near = None
        if embeddings.knows_words(spec):
            sought = dict(zip(spellings, word_vectors, strict=True))
            near = near_words.find(owner_id, known_words, sought)
        return QueryEmbedding(spec.key, vector, passages.labels, passages.distances(vector), near)

    return await in_page_thread(compare)
