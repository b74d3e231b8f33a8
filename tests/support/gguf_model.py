"""Converts a small Llama-style model from the hub to GGUF, which llama.cpp and Ollama read.

The hub's copy is in safetensors, and llama.cpp's own converter needs PyTorch. To convert
a model by hand, run `python -m tests.support.gguf_model HUB_ID FILE`.
"""

import argparse
import hashlib
import json
from pathlib import Path

import gguf
import numpy as np
import safetensors
from filelock import FileLock
from huggingface_hub import cached_assets_path, snapshot_download


def cached(folder):
    """Return the path of the model in `folder` as GGUF, which is kept in Hugging Face's cache.

    It is converted again when the model's revision or this file changes.
    """
    version = hashlib.sha256(folder.name.encode() + Path(__file__).read_bytes()).hexdigest()
    cache = cached_assets_path("chatsite", "tests", "gguf")
    path = cache / f"{version[:12]}.gguf"
    with FileLock(cache / "lock"):
        if not path.exists():
            for outdated in cache.glob("*.gguf"):
                outdated.unlink()
            convert(folder, cache / "unfinished")
            (cache / "unfinished").rename(path)
    return path


def convert(folder, target):
    """Write the model in `folder` to the file `target`."""
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    _add_tokenizer(writer, folder)
    _add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    # This adds the merges, the special tokens' ids and the chat template.
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _add_weights(writer, folder, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in safetensors.deserialize((folder / "model.safetensors").read_bytes()):
        assert tensor["dtype"] == "BF16"
        # NumPy has no bfloat16, which is the upper half of a float32.
        halves = np.frombuffer(tensor["data"], np.uint16).reshape(tensor["shape"])
        weights = (halves.astype(np.uint32) << 16).view(np.float32)
        if "q_proj" in name:
            weights = _interleave(weights, config["num_attention_heads"])
        elif "k_proj" in name:
            weights = _interleave(weights, config["num_key_value_heads"])
        # With eight bits a weight, the model is quicker to copy, load and run.
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else None
        if kind:
            weights = gguf.quantize(weights, kind)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights, raw_dtype=kind)


def _interleave(weights, heads):
    """Reorder each head's rows. llama.cpp rotates neighbouring pairs, and the hub two halves."""
    rows, columns = weights.shape
    return weights.reshape(heads, 2, -1, columns).swapaxes(1, 2).reshape(rows, columns)


def main():
    parser = argparse.ArgumentParser(description="Download a SmolLM2 model, and write it as GGUF.")
    parser.add_argument("hub_id", help="such as HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("file", type=Path)
    options = parser.parse_args()
    patterns = ["*config.json", "tokenizer.json", "merges.txt", "model.safetensors"]
    convert(Path(snapshot_download(options.hub_id, allow_patterns=patterns)), options.file)


if __name__ == "__main__":
    main()
