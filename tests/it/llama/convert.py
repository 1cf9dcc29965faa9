"""Downloads a Llama-style model from Hugging Face, and writes it as the file that llama.cpp loads.

Usage: convert.py MODEL FILE. llama.cpp's own converter needs PyTorch, and is in no package.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any, Iterator

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

QUANTIZED = gguf.GGMLQuantizationType.Q8_0


def document(model: str, name: str) -> Any:
    return json.loads(Path(hf_hub_download(model, name)).read_text(encoding="utf-8"))


def tensors(path: str) -> Iterator[tuple[str, Any]]:
    """The weights of a safetensors file: a header's length, the header, and then the numbers."""
    data = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if name == "__metadata__":
            continue
        if entry["dtype"] != "BF16":
            sys.exit(f"error: {name} is {entry['dtype']}, and only BF16 is read")
        first, last = entry["data_offsets"]
        # A bfloat16 is the upper half of a float32.
        halves = data[start + first : start + last].view("<u2")
        yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def interleaved(weights: Any, heads: int) -> Any:
    """Pairs row i of each head with row i + half, since llama.cpp rotates neighbouring rows."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def add_shape(writer: Any, config: Any) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer: Any, config: Any, tokenizer: Any, template: str) -> None:
    numbers = tokenizer["model"]["vocab"]
    tokens = sorted(numbers, key=numbers.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)


def add_weights(writer: Any, config: Any, path: str) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in tensors(path):
        if heads := rotated.get(name.split(".")[-2]):
            weights = interleaved(weights, heads)
        kind = QUANTIZED if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        new_name = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(new_name, gguf.quantize(weights, kind), raw_dtype=kind)


def main(model: str, file: str) -> None:
    config = document(model, "config.json")
    template = document(model, "tokenizer_config.json")["chat_template"]
    writer = gguf.GGUFWriter(file, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, config, document(model, "tokenizer.json"), template)
    add_weights(writer, config, hf_hub_download(model, "model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
