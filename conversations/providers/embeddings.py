"""Turns texts into vectors, through a provider or a local model, and keeps that model ready."""

import asyncio
import time
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Literal

import numpy as np
from django.conf import settings
from django.utils.translation import gettext as _
from numpy.typing import NDArray
from pydantic_ai.embeddings import Embedder, EmbeddingModel

from conversations.exceptions import Invalid, Unavailable
from conversations.models import ProviderKind, SearchByMeaning
from conversations.providers import clients
from conversations.providers.catalog import Catalog
from conversations.providers.encoder import client, files, upkeep
from conversations.providers.endpoint import Endpoint
from conversations.providers.failures import ModelFailure, explain
from conversations.providers.spec import ModelSpec
from conversations.runtime import tasks
from conversations.runtime.threads import in_thread

Kind = Literal["query", "document"]
Vectors = NDArray[np.float32]

BUILTIN_ENCODER = ModelSpec(files.KEY, Endpoint(ProviderKind.BUILTIN))

# A server reads the choice of model more often than it expires, so no search has to read it.
_SECONDS_BETWEEN_READS = 2
_SECONDS_TO_REMEMBER = 5


def is_builtin_encoder(spec: ModelSpec) -> bool:
    """Whether this is the one model that runs without the `semantic` extra."""
    return spec.is_builtin and spec.name == files.HUB_ID


def knows_words(spec: ModelSpec) -> bool:
    """Whether `embed_with_words` can be given words for this model.

    Only the built-in model can, and only when `encoder` runs it. The `semantic` extra runs it
    where `encoder` has no wheel, and on an offline site, whose copy lacks a file for converting.
    """
    if not is_builtin_encoder(spec) or not files.is_supported():
        return False
    return not _has_semantic_extra() or files.may_download() or files.is_installed()


def can_run_here(spec: ModelSpec) -> bool:
    """Whether the model needs no library that is missing."""
    return not spec.is_builtin or knows_words(spec) or _has_semantic_extra()


@cache
def _has_semantic_extra() -> bool:
    return find_spec("sentence_transformers") is not None


def require_embedding_support(spec: ModelSpec) -> None:
    """Raise Invalid if the provider has no embeddings, or the model needs the `semantic` extra.

    The built-in model passes even where it cannot run, since search then works by words.
    """
    if spec.endpoint.kind == ProviderKind.ANTHROPIC:
        raise Invalid(_("Anthropic has no embedding model."))
    if not is_builtin_encoder(spec) and not can_run_here(spec):
        raise Invalid(_("A local embedding model needs an extra: pip install '.[semantic]'."))


def chosen_model() -> ModelSpec | None:
    """Return the site's embedding model, ready or not. Queries the database."""
    if settings.CHATSITE_EMBEDDING_MODEL:
        return Catalog.load().embedding_model_in_setting
    return BUILTIN_ENCODER if SearchByMeaning.load().enabled else None


@dataclass(frozen=True)
class _Choice:
    """What `chosen_model` returned, when, and under which value of the setting."""

    spec: ModelSpec | None
    read_at: float
    setting: str

    @property
    def is_fresh(self) -> bool:
        is_recent = time.monotonic() - self.read_at < tasks.scaled(_SECONDS_TO_REMEMBER)
        return is_recent and self.setting == settings.CHATSITE_EMBEDDING_MODEL


_choice: _Choice | None = None
# Whether this process is running `keep_ready_forever`.
_is_kept_ready = False


async def _read_choice() -> ModelSpec | None:
    global _choice
    setting = settings.CHATSITE_EMBEDDING_MODEL
    _choice = _Choice(await in_thread(chosen_model), time.monotonic(), setting)
    return _choice.spec


async def _recent_choice() -> ModelSpec | None:
    return _choice.spec if _choice and _choice.is_fresh else await _read_choice()


def _is_ready(spec: ModelSpec) -> bool:
    if knows_words(spec):
        return files.is_installed() and not client.has_just_failed_to_load()
    return can_run_here(spec)


async def ready_model() -> ModelSpec | None:
    """Return the site's embedding model if it can answer now. It is cheap, and never downloads."""
    spec = await _recent_choice()
    return spec if spec and _is_ready(spec) else None


async def _uses_builtin_encoder() -> bool:
    spec = await _read_choice()
    return spec is not None and knows_words(spec)


async def prepare() -> None:
    """If the built-in model is chosen, install and load it now, and return when it can answer.

    Raises EncoderError, whose text names the cause. In a server it returns at once, because
    `keep_ready_forever` does this work there, and knows when to try again after a failure.
    """
    if _is_kept_ready or not await _uses_builtin_encoder():
        return
    if not files.is_installed():
        await upkeep.install(is_wanted=_uses_builtin_encoder, only_if_due=False)
    if files.is_installed():
        await upkeep.load()


async def keep_ready_forever() -> None:
    """Keep the built-in model installed and loaded, ahead of any query, while it is chosen."""
    global _is_kept_ready
    _is_kept_ready = True
    await tasks.repeat(_keep_ready, "Search by meaning", pause=_SECONDS_BETWEEN_READS)


async def _keep_ready() -> None:
    if not await _uses_builtin_encoder():
        client.stop()
        return
    if not files.is_installed():
        # A worker of a model that has been deleted must not outlive it.
        client.stop()
        await upkeep.install(is_wanted=_uses_builtin_encoder, only_if_due=True)
    if files.is_installed() and not client.has_just_failed_to_load():
        await upkeep.load()


@lru_cache(maxsize=2)
def _embedding_model(spec: ModelSpec) -> EmbeddingModel:
    """Build pydantic-ai's embedding model. Imports a large library, so call it in a thread."""
    require_embedding_support(spec)
    if spec.is_builtin:
        from pydantic_ai.embeddings.sentence_transformers import SentenceTransformerEmbeddingModel

        return SentenceTransformerEmbeddingModel(spec.name)
    provider = clients.provider_for(spec.endpoint)
    if spec.endpoint.kind == ProviderKind.GOOGLE:
        from pydantic_ai.embeddings.google import GoogleEmbeddingModel

        return GoogleEmbeddingModel(spec.name, provider=provider)
    from pydantic_ai.embeddings.openai import OpenAIEmbeddingModel

    return OpenAIEmbeddingModel(spec.name, provider=provider)


async def embed(
    spec: ModelSpec, texts: list[str], *, kind: Kind, seconds: float, owner_id: int | None = None
) -> Vectors:
    """Return a matrix with one unit vector for each text.

    Give `owner_id`, so that the built-in model lets users take turns. Raises ModelFailure if the
    request fails or takes longer than `seconds`.
    """
    vectors, _words = await embed_with_words(
        spec, texts, [], kind=kind, seconds=seconds, owner_id=owner_id
    )
    return vectors


async def embed_with_words(
    spec: ModelSpec,
    texts: list[str],
    words: list[str],
    *,
    kind: Kind,
    seconds: float,
    owner_id: int | None = None,
) -> tuple[Vectors, Vectors]:
    """Return the texts' vectors as `embed` does, and the words' whitened vectors.

    A word's vector can be compared only with other words'. Only a model that `knows_words` may be
    given any.
    """
    if words and not knows_words(spec):
        raise ValueError(f"{spec.key} has no vectors for words.")
    try:
        async with asyncio.timeout(seconds):
            if not knows_words(spec):
                vectors = await _embed_through_pydantic_ai(spec, texts, kind)
            elif files.is_installed():
                vectors = await client.worker().embed(texts, words, kind, owner_id)
            else:
                raise Unavailable(_("The model for search by meaning is not ready yet."))
    except Exception as error:
        raise ModelFailure(explain(error, spec.endpoint)) from error
    return vectors[: len(texts)], vectors[len(texts) :]


async def _embed_through_pydantic_ai(spec: ModelSpec, texts: list[str], kind: Kind) -> Vectors:
    if not texts:
        return np.empty((0, 0), np.float32)
    embedder = Embedder(await asyncio.to_thread(_embedding_model, spec))
    result = await embedder.embed(texts, input_type=kind)
    vectors = np.array(result.embeddings, np.float32).reshape(len(texts), -1)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
