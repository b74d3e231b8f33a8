"""Runs the converted model. Only child processes import this, since its libraries are large."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import ctranslate2
import numpy as np
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor

from conversations.providers.encoder import files

Vectors = NDArray[np.float32]

# sentence-transformers reads this many tokens of a text, and its vectors must match these.
_WINDOW = 128
# The model's ids for a text's start, its end and an unknown piece. Any other piece's id is the
# tokenizer's plus one.
_START, _END, _UNKNOWN = 0, 2, 3
# A batch is small, since it cannot be interrupted. Larger ones are no quicker on one core.
_TOKENS_IN_BATCH = 128


def _unit(vectors: Vectors) -> Vectors:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


class Model:
    """The tokenizer and the encoder. `callers` threads can use it at once, with one core each."""

    def __init__(self, folder: Path, callers: int = 1) -> None:
        self.tokenizer = SentencePieceProcessor(
            model_proto=(folder / files.TOKENIZER.name).read_bytes()
        )
        self._encoder = ctranslate2.Encoder(
            str(folder), device="cpu", compute_type="int8", inter_threads=callers, intra_threads=1
        )

    def embed_in_batches(self, texts: list[str]) -> Iterator[tuple[list[int], Vectors]]:
        """Yield the positions and the unit vectors of a few texts at a time, shortest first."""
        batch: dict[int, list[int]] = {}
        for position in sorted(range(len(texts)), key=lambda position: len(texts[position])):
            ids = self._ids_of(texts[position])
            if sum(map(len, batch.values())) + len(ids) > _TOKENS_IN_BATCH:
                yield list(batch), self._embed(list(batch.values()))
                batch = {}
            batch[position] = ids
        if batch:
            yield list(batch), self._embed(list(batch.values()))

    def _ids_of(self, text: str) -> list[int]:
        # The tokenizer rejects half of a surrogate pair, so any is replaced here.
        pieces = self.tokenizer.encode(text.encode(errors="replace"))[: _WINDOW - 2]
        return [_START, *(piece + 1 if piece else _UNKNOWN for piece in pieces), _END]

    def _embed(self, batch: list[list[int]]) -> Vectors:
        states = np.asarray(self._encoder.forward_batch(batch).last_hidden_state)
        means = [state[: len(ids)].mean(axis=0) for state, ids in zip(states, batch, strict=True)]
        return _unit(np.stack(means))


@dataclass(frozen=True)
class Whitening:
    """Spreads out the vectors of single words, which the model puts close together.

    After it, a word is near its translations and its other spellings, and far from other words.
    """

    mean: Vectors
    matrix: Vectors

    @classmethod
    def fit(cls, vectors: Vectors) -> "Whitening":
        variances, axes = np.linalg.eigh(np.cov(vectors, rowvar=False))
        # The axes' signs differ between machines. Rotating back by `axes.T` cancels them.
        matrix = axes / np.sqrt(variances + variances.mean()) @ axes.T
        return cls(vectors.mean(axis=0), matrix.astype(np.float32))

    @classmethod
    def load(cls, folder: Path) -> "Whitening":
        with np.load(folder / files.WHITENING) as stored:
            return cls(stored["mean"], stored["matrix"])

    def save(self, folder: Path) -> None:
        np.savez(folder / files.WHITENING, mean=self.mean, matrix=self.matrix)

    def apply(self, vectors: Vectors) -> Vectors:
        return _unit((vectors - self.mean) @ self.matrix)
