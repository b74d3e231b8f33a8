"""The real built-in embedding model, in its worker process."""

import asyncio

import numpy as np
import psutil
import pytest

from conversations.providers import embeddings
from conversations.providers.failures import Cause, ModelFailure
from tests.support.server import run

pytestmark = pytest.mark.any_database

LONG_TEXT = "The invoices wait in a queue until the bank answers. " * 20


def embed(spec, texts, words=(), *, kind="query", seconds=60, owner_id=None):
    return embeddings.embed_with_words(
        spec, texts, list(words), kind=kind, seconds=seconds, owner_id=owner_id
    )


def worker_process():
    children = psutil.Process().children()
    [worker] = [child for child in children if "encoder.worker" in " ".join(child.cmdline())]
    return worker


def test_texts_and_words_are_nearest_to_their_translations(builtin_encoder):
    english = ["The meeting was put off until the morning", "My dog is ill", "Hi"]
    hebrew = ["הפגישה נדחתה לבוקר", "הכלב שלי חולה", "היי"]
    texts, words = run(
        embed(builtin_encoder, english + hebrew, ["dog", "money", "wine", "כלב", "כסף", "יין"])
    )
    for vectors in (texts, words):
        assert vectors.dtype == np.float32
        assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-4)
        assert (vectors[:3] @ vectors[3:].T).argmax(axis=1).tolist() == [0, 1, 2]
    assert abs(words[0] @ words[1]) < 0.2, "Unrelated words are far apart once whitened"
    assert worker_process().memory_info().rss < 350e6


def test_empty_huge_and_broken_texts_are_embedded(builtin_encoder):
    texts, words = run(embed(builtin_encoder, ["", "\ud800\0", LONG_TEXT, LONG_TEXT * 1000]))
    assert np.isfinite(texts).all()
    assert texts[2] @ texts[3] == pytest.approx(1, abs=1e-4)
    assert words.shape == (0, 384)


def test_a_query_waits_neither_for_passages_nor_for_another_users_queries(builtin_encoder):
    async def scenario():
        others = [embed(builtin_encoder, [LONG_TEXT] * 2000, kind="document")]
        others += [embed(builtin_encoder, [LONG_TEXT], owner_id=1) for _ in range(200)]
        tasks = [asyncio.create_task(other) for other in others]
        await asyncio.sleep(0)
        await embed(builtin_encoder, ["hello"], owner_id=2)
        unfinished = [task for task in tasks if task.cancel()]
        # This would time out if the cancelled requests were still being worked on.
        await embed(builtin_encoder, ["hello"], owner_id=1, kind="document")
        return len(unfinished)

    assert run(scenario()) > 150


def test_it_answers_rightly_after_a_timeout_and_after_being_killed(builtin_encoder):
    expected, _words = run(embed(builtin_encoder, ["hello"]))
    with pytest.raises(ModelFailure) as timeout:
        run(embed(builtin_encoder, [LONG_TEXT] * 100, seconds=0.001))
    assert timeout.value.failure.cause == Cause.TIMEOUT
    assert np.allclose(run(embed(builtin_encoder, ["hello"]))[0], expected)

    async def kill_during_a_request():
        request = asyncio.create_task(embed(builtin_encoder, [LONG_TEXT] * 2000))
        await asyncio.sleep(0)
        worker_process().kill()
        await request

    with pytest.raises(ModelFailure, match="stopped"):
        run(kill_during_a_request())
    assert np.allclose(run(embed(builtin_encoder, ["hello"]))[0], expected)
