"""Writes BF16 GGUF files with a real model's shape and random weights.

Speed depends on shapes alone, so both engines can be timed on one file that needs no download.
"""

import itertools
import math
import string
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from bench.programs import Json
from tests.python.tiny_models import tensors_of
from tests.python.tiny_models.gguf_files import Type, gguf_tensors, write_tensors
from tests.python.tiny_models.tokenizer import byte_alphabet

VOCABULARY = 151_936
QWEN3_0_6B: Json = {
    "model_type": "qwen3",
    "vocab_size": VOCABULARY,
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 40_960,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1e6,
    "tie_word_embeddings": True,
}
# Qwen3-0.6B's attention, and as many active weights in a layer: about 1 GB in Q8_0.
QWEN3_MOE = QWEN3_0_6B | {
    "model_type": "qwen3_moe",
    "num_hidden_layers": 10,
    "intermediate_size": 384,
    "moe_intermediate_size": 384,
    "num_experts": 64,
    "num_experts_per_tok": 8,
}
# Three layers of Qwen3-8B, with a small vocabulary so that the head does not outweigh them.
QWEN3_8B_WIDE = QWEN3_0_6B | {
    "vocab_size": 16_384,
    "hidden_size": 4096,
    "intermediate_size": 12_288,
    "num_hidden_layers": 3,
    "num_attention_heads": 32,
}
QWEN3_5_0_8B: Json = {
    "model_type": "qwen3_5_text",
    "vocab_size": 248_320,
    "hidden_size": 1024,
    "intermediate_size": 3584,
    "num_hidden_layers": 24,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 256,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 16,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_conv_kernel_dim": 4,
    "max_position_embeddings": 262_144,
    "rms_norm_eps": 1e-6,
    "rope_parameters": {
        "rope_theta": 1e7,
        "partial_rotary_factor": 0.25,
        "mrope_section": [11, 11, 10],
    },
    "tie_word_embeddings": True,
}


def add_tokenizer(writer: gguf.GGUFWriter, size: int) -> None:
    """Byte-level BPE of the real size, so that loading it costs what the real one does."""
    alphabet = sorted(byte_alphabet())
    spellings = (itertools.product(string.ascii_lowercase, repeat=n) for n in (2, 3, 4))
    count = size - len(alphabet) - 1
    words = ["".join(word) for word in itertools.islice(itertools.chain(*spellings), count)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list([*alphabet, *words, "<|endoftext|>"])
    writer.add_token_types([gguf.TokenType.NORMAL] * (size - 1) + [gguf.TokenType.CONTROL])
    writer.add_token_merges([f"{word[:-1]} {word[-1]}" for word in words])
    writer.add_eos_token_id(size - 1)
    writer.add_add_bos_token(False)


def write(
    path: Path,
    tokenizer: Callable[[gguf.GGUFWriter, int], None] = add_tokenizer,
    config: Json = QWEN3_0_6B,
    store: Callable[[Any], tuple[Any, Any]] = lambda bits: (bits, Type.BF16),
) -> None:
    # Every matrix is a window on one pool of numbers, which saves time and memory.
    random = np.random.default_rng(0)
    numbers = random.standard_normal(config["vocab_size"] * config["hidden_size"], dtype=np.float32)
    pool = ((numbers * np.float32(0.02)).view(np.uint32) >> 16).astype(np.uint16)

    def values(name: str, shape: tuple[int, ...]) -> Any:
        if len(shape) == 1:
            return np.ones(shape, np.float32)
        if name.endswith(("mlp.gate.weight", "conv1d.weight")):
            return random.standard_normal(shape, dtype=np.float32) / 32
        start = random.integers(len(pool) - math.prod(shape), endpoint=True)
        return pool[start : start + math.prod(shape)].reshape(shape)

    weights = {name: values(name, tensor.shape) for name, tensor in tensors_of(config).items()}
    tensors = gguf_tensors(config, weights)
    partial = path.with_suffix(".partial")
    write_tensors(partial, config, tensors, store, add_tokenizer=tokenizer)
    partial.rename(path)
