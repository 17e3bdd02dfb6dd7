"""Random models as Hugging Face folders, written with NumPy alone."""

import json
import re
from pathlib import Path

import numpy as np

from .architectures import FAMILIES, make_config, tensors_of
from .tokenizer import CHATML, write_json, write_tokenizer

TEXT_HALF = "model.language_model."


def make_weights(config, seed=0):
    """Tensor names to f32 arrays."""
    random, weights = np.random.default_rng(seed), {}
    for name, tensor in tensors_of(config).items():
        weights[name] = random.normal(tensor.mean, tensor.deviation, tensor.shape).astype(
            np.float32
        )
        if tensor.either_sign:
            weights[name] += random.choice(np.float32([-1, 1]), tensor.shape)
    return weights


def encode(values, dtype):
    """An array whose bytes are the values as "F32", "F16" or "BF16"."""
    if dtype != "BF16":
        return values.astype({"F32": "<f4", "F16": "<f2"}[dtype])
    bits = np.ascontiguousarray(values, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype("<u2")


def write_safetensors(path, weights, dtype="F32"):
    header, data = {"__metadata__": {"format": "pt"}}, bytearray()
    for name, values in weights.items():
        start = len(data)
        kind = {"uint8": "U8", "int64": "I64"}.get(values.dtype.name, dtype)
        data += (encode(values, dtype) if kind == dtype else values).tobytes()
        header[name] = {"dtype": kind, "shape": values.shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    Path(path).write_bytes(len(text).to_bytes(8, "little") + text + data)


def write_weights(folder, weights, dtype="F32", shards=1):
    if shards == 1:
        write_safetensors(folder / "model.safetensors", weights, dtype)
        return
    files = [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)]
    places = {name: files[i % shards] for i, name in enumerate(weights)}
    for file in files:
        shard = {name: values for name, values in weights.items() if places[name] == file}
        write_safetensors(folder / file, shard, dtype)
    write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": places})


def wrap(config, weights):
    """The config and weights of the multimodal model, without its other half."""
    outer = {key: config[key] for key in ("tie_word_embeddings", "eos_token_id") if key in config}
    outer |= FAMILIES[config["model_type"]].wrapper | {"text_config": config}
    return outer, {re.sub(r"^model\.", TEXT_HALF, name): each for name, each in weights.items()}


def write_model(
    folder,
    family="llama",
    *,
    seed=0,
    dtype="F32",
    shards=1,
    template=CHATML,
    edit=None,
    wrapped=None,
    **config,
):
    """Writes a whole model, and returns its folder. Other keywords override config.json's keys.

    `edit` is called with the weights before they are written.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    config = make_config(family, **config)
    weights = make_weights(config, seed)
    if edit:
        edit(weights)
    if FAMILIES[family].always_wrapped if wrapped is None else wrapped:
        config, weights = wrap(config, weights)
    write_json(folder / "config.json", config)
    write_weights(folder, weights, dtype.upper(), shards)
    write_tokenizer(folder, template)
    return folder
