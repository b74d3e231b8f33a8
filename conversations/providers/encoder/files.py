"""What the built-in embedding model is downloaded as, and where it is kept once converted."""

import os
import shutil
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

HUB_ID = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
KEY = f"builtin:{HUB_ID}"
DIMENSIONS = 384


@dataclass(frozen=True)
class Download:
    name: str
    size: int
    # Stored vectors are compared with later ones, so only these exact files will do.
    sha256: str


WEIGHTS = Download(
    "model.safetensors",
    470_641_600,
    "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
)
TOKENIZER = Download(
    "sentencepiece.bpe.model",
    5_069_051,
    "cfc8146abe2a0488e9e2a0c56de7952f7c11ab059eca145a0a727afce0db2865",
)
DOWNLOAD_SIZE = WEIGHTS.size + TOKENIZER.size
WHITENING = "whitening.npz"


@cache
def is_supported() -> bool:
    """Whether the model's libraries are installed. Some platforms have no wheel for them."""
    return all(find_spec(name) for name in ("ctranslate2", "safetensors", "sentencepiece"))


def model_folder() -> Path:
    """Return the converted model's folder, which exists only when it is complete.

    It is in Hugging Face's cache, so it stays out of backups, and sites on one machine share it.
    Raise the number in its name whenever the conversion changes.
    """
    # The library reads the environment when it is imported, which must be after `.env` is loaded.
    from huggingface_hub.constants import HF_ASSETS_CACHE

    return Path(HF_ASSETS_CACHE).absolute() / "chatsite" / "multilingual-minilm-1"


def is_installed() -> bool:
    # Unlike Path's method, this does not raise if the cache may not be read.
    return os.path.isdir(model_folder())  # noqa: PTH112


def may_download() -> bool:
    from huggingface_hub.constants import HF_HUB_OFFLINE

    return not HF_HUB_OFFLINE


def remove() -> None:
    """Delete the converted model. It is renamed first, so a part never counts as installed."""
    unwanted = model_folder().with_suffix(".removed")
    shutil.rmtree(unwanted, ignore_errors=True)
    shutil.rmtree(model_folder().rename(unwanted))
