"""One narrow layer. Its arithmetic costs so little that bookkeeping has nowhere to hide."""

import array
import json
import math
import random
import struct
from collections.abc import Sequence
from pathlib import Path

WIDTH = 32
LETTERS = tuple(map(chr, range(ord("!"), ord("~") + 1)))


def write_trivial_model(folder: Path, pieces: Sequence[str] = LETTERS, context: int = 256) -> None:
    """`pieces` are its tokens, as byte-level BPE spells them."""
    squares = ["self_attn." + name for name in "qkvo"] + ["mlp.gate", "mlp.up", "mlp.down"]
    norms = ["layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"]
    shapes = {"embed_tokens": [len(pieces), WIDTH]}
    shapes |= {f"layers.0.{name}_proj": [WIDTH, WIDTH] for name in squares}
    shapes |= {name: [WIDTH] for name in norms}
    dice, header, data = random.Random(0), {}, b""
    for name, shape in shapes.items():
        values = array.array("f", [dice.uniform(-1, 1) for _ in range(math.prod(shape))]).tobytes()
        offsets = [len(data), len(data) + len(values)]
        header[f"model.{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        data += values
    text = json.dumps(header).encode()
    config = {"model_type": "llama", "vocab_size": len(pieces), "tie_word_embeddings": True}
    config |= {"hidden_size": WIDTH, "intermediate_size": WIDTH, "max_position_embeddings": context}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 1}
    vocabulary = {piece: token for token, piece in enumerate(pieces)}
    bytewise = {"type": "ByteLevel", "add_prefix_space": False}
    tokenizer = {"pre_tokenizer": bytewise, "decoder": bytewise}
    folder.mkdir()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(
        json.dumps({**tokenizer, "model": {"type": "BPE", "vocab": vocabulary, "merges": []}})
    )
