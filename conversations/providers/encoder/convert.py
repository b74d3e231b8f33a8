"""The process that installs the model: `python -m conversations.providers.encoder.convert FOLDER`.

It downloads the model and converts it to CTranslate2's 8-bit form. That takes over a gigabyte of
memory for a moment, so it is kept out of the server. Reports leave as JSON lines on standard
output. The process exits when its input closes.
"""

import hashlib
import json
import os
import re
import shutil
import sys
import threading
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.utils import tqdm

from conversations.providers.encoder import files
from conversations.providers.encoder.files import Download

_MAX_RESTARTS = 1
_LAYERS = 12
_HEADS = 12
_LAYER_NORM_EPSILON = 1e-12
# The whitening is fitted on all of the tokenizer's Hebrew words, and about as many Latin ones.
_LATIN_WORDS = 2_400


class DamagedDownload(Exception):
    """A downloaded file is not the one that was expected."""


def report(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def _is_intact(path: Path, download: Download) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == download.sha256


def find_or_download(download: Download, folder: Path, bytes_before: int) -> Path:
    """Return the file from Hugging Face's cache if it is there, or else download it to `folder`."""
    cached = try_to_load_from_cache(files.HUB_ID, download.name)
    if isinstance(cached, str) and _is_intact(Path(cached), download):
        return Path(cached)
    path = folder / download.name
    if path.exists() and _is_intact(path, download):
        return path

    class ProgressMeter(tqdm):
        """Stands in for the hub's progress bars, and reports the bar that is furthest along."""

        furthest = 0

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **{**kwargs, "disable": True})
            self.done = 0
            self.restarts = 0

        def update(self, n: float | None = 1) -> None:
            # The bar goes back when a cut download cannot resume. The hub's client would start
            # such a download again for ever.
            if n and n < 0:
                self.restarts += 1
                if self.restarts > _MAX_RESTARTS:
                    raise ConnectionError("The download keeps being cut off.")
            self.done += int(n or 0)
            ProgressMeter.furthest = min(max(ProgressMeter.furthest, self.done), download.size)
            report(done=bytes_before + ProgressMeter.furthest)

    # A download that was killed leaves such a file, which the hub's client never reuses.
    for leftover in folder.glob("**/*.incomplete"):
        leftover.unlink()
    report(done=bytes_before)
    hf_hub_download(files.HUB_ID, download.name, local_dir=folder, tqdm_class=ProgressMeter)
    if not _is_intact(path, download):
        path.unlink()
        raise DamagedDownload(download.name)
    return path


def convert_weights(source: Path, folder: Path) -> None:
    """Write the BERT encoder in `source` to `folder`, with 8-bit weights."""
    from ctranslate2.specs import common_spec, transformer_spec
    from safetensors.numpy import load_file

    weights = load_file(source)

    def set_linear(spec: Any, *names: str) -> None:
        spec.weight = np.concatenate([weights[f"{name}.weight"] for name in names])
        spec.bias = np.concatenate([weights[f"{name}.bias"] for name in names])

    def set_norm(spec: Any, name: str) -> None:
        spec.gamma = weights[f"{name}.LayerNorm.weight"]
        spec.beta = weights[f"{name}.LayerNorm.bias"]

    encoder = transformer_spec.TransformerEncoderSpec(
        _LAYERS,
        _HEADS,
        pre_norm=False,
        activation=common_spec.Activation.GELU,
        layernorm_embedding=True,
        num_source_embeddings=2,
        embeddings_merge=common_spec.EmbeddingsMerge.ADD,
    )
    encoder.scale_embeddings = False
    encoder.embeddings[0].weight = weights["embeddings.word_embeddings.weight"]
    encoder.embeddings[1].weight = weights["embeddings.token_type_embeddings.weight"]
    encoder.position_encodings.encodings = weights["embeddings.position_embeddings.weight"]
    set_norm(encoder.layernorm_embedding, "embeddings")
    for number, layer in enumerate(encoder.layer):
        name = f"encoder.layer.{number}"
        projections = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
        set_linear(layer.self_attention.linear[0], *projections)
        set_linear(layer.self_attention.linear[1], f"{name}.attention.output.dense")
        set_norm(layer.self_attention.layer_norm, f"{name}.attention.output")
        set_linear(layer.ffn.linear_0, f"{name}.intermediate.dense")
        set_linear(layer.ffn.linear_1, f"{name}.output.dense")
        set_norm(layer.ffn.layer_norm, f"{name}.output")

    model = transformer_spec.TransformerEncoderModelSpec(encoder)
    model.config.layer_norm_epsilon = _LAYER_NORM_EPSILON
    # CTranslate2 requires a vocabulary, but is only ever given ids.
    model.register_vocabulary([str(number) for number in range(model.get_vocabulary_size())])
    model.validate()
    model.optimize(quantization="int8")
    model.save(str(folder))


def fit_whitening(folder: Path) -> None:
    """Store a whitening that is fitted on the tokenizer's own words, and so on no user's text."""
    from conversations.providers.encoder.model import Model, Whitening

    model = Model(folder)
    pieces = model.tokenizer.id_to_piece(list(range(model.tokenizer.get_piece_size())))
    hebrew = [piece[1:] for piece in pieces if re.fullmatch("▁[א-ת]+", piece)]
    latin = [piece[1:] for piece in pieces if re.fullmatch("▁[a-z]+", piece)]
    # Unlike `random`, a checksum picks the same sample in every version of Python.
    latin.sort(key=lambda word: zlib.crc32(word.encode()))
    batches = model.embed_in_batches(hebrew + latin[:_LATIN_WORDS])
    Whitening.fit(np.concatenate([vectors for _positions, vectors in batches])).save(folder)


def install(folder: Path) -> None:
    """Make `folder`, in one step at the end, unless another process has made it meanwhile."""
    downloads = folder.with_suffix(".download")
    unfinished = folder.with_suffix(".unfinished")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if folder.exists():
            return
        tokenizer = find_or_download(files.TOKENIZER, downloads, 0)
        weights = find_or_download(files.WEIGHTS, downloads, files.TOKENIZER.size)
        report(stage="preparing", done=files.DOWNLOAD_SIZE)
        unfinished.mkdir(exist_ok=True)
        shutil.copyfile(tokenizer, unfinished / files.TOKENIZER.name)
        convert_weights(weights, unfinished)
        fit_whitening(unfinished)
        unfinished.rename(folder)
        if downloads.exists():
            shutil.rmtree(downloads)


def _exit_when_input_closes() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main(folder: Path) -> None:
    threading.Thread(target=_exit_when_input_closes, daemon=True).start()
    if sys.platform != "win32":
        os.nice(10)
    try:
        install(folder)
    except DamagedDownload as error:
        report(stage="damaged", error=str(error))
    except Exception as error:
        # The hub's client wraps a network's error in one that says less.
        cause = error.__cause__ or error
        report(error=f"{type(cause).__name__}: {cause}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
