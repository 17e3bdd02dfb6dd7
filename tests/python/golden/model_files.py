"""Writes a model's files, the same bytes under any version of any package.

Weights are bytes of SHAKE-128, times powers of two. tiny_models gives only their names and shapes.
"""

import hashlib
import json
import math
import re
import struct
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

import numpy as np
import tiny_models
from tiny_models.architectures import gguf_architecture
from tiny_models.gguf_files import gguf_tensors, is_always_f32

from golden import FOLDER
from golden.vocabularies import END, GgufTokenizer, JsonTokenizer

# GGUF's number for each type; for a quantised one, a block's weights, bytes, and f16 scales.
FLOAT_TYPES = {"F32": 0, "F16": 1, "BF16": 30}
QUANTISED_TYPES = {
    "Q4_0": (2, 32, 18, [0]),
    "Q4_1": (3, 32, 20, [0, 2]),
    "Q5_0": (6, 32, 22, [0]),
    "Q5_1": (7, 32, 24, [0, 2]),
    "Q8_0": (8, 32, 34, [0]),
    "Q4_K": (12, 256, 144, [0, 2]),
    "Q5_K": (13, 256, 176, [0, 2]),
    "Q6_K": (14, 256, 210, [208]),
    "IQ4_NL": (20, 32, 18, [0]),
}


def seeded_values(seed, shape):
    """Whole numbers from -128 to 127."""
    noise = hashlib.shake_128(seed.encode()).digest(math.prod(shape))
    return np.frombuffer(noise, np.int8).reshape(shape).astype(np.float32)


@dataclass
class Model:
    config: dict
    tokenizer: JsonTokenizer | GgufTokenizer
    types: tuple = ("BF16",)  # in GGUF, the matrices take turns
    gguf_keys: dict = field(default_factory=dict)
    templates: tuple = ()  # the default one, and the one for tools
    template_ending: str = ""
    flat: bool = False  # its logits lie within 0.05 of each other
    seed: int = 1

    def write(self, path):
        (self._write_gguf if path.suffix == ".gguf" else self._write_folder)(path)

    def _noise(self, name, count):
        return hashlib.shake_128(f"{self.seed} {name}".encode()).digest(count)

    def _values(self, name, shape):
        levels = seeded_values(f"{self.seed} {name}", shape)
        if re.search(r"(model.norm|ln_f|output_norm).weight", name):
            return levels * 2 ** (-14 if self.flat else -6)
        return levels * 2**-9 + bool(re.search(r"(norm|ln_\d).weight", name))

    def _config(self):
        """As in real models, a few ids have no text."""
        return {"vocab_size": len(self.tokenizer.vocabulary.tokens) + 3, **self.config}

    def _shapes(self):
        return {name: each.shape for name, each in tiny_models.tensors_of(self._config()).items()}

    def _templates(self):
        paths = [FOLDER / f"templates/{name}.jinja" for name in self.templates]
        return [path.read_text("utf-8") + self.template_ending for path in paths]

    def _write_folder(self, folder):
        folder.mkdir(parents=True)
        settings = {"bos_token": "<s>", "eos_token": "</s>"}
        files = {
            "config": self._config(),
            "generation_config": {"eos_token_id": [self.tokenizer.vocabulary.id(END)]},
            "tokenizer": self.tokenizer.describe(),
            "tokenizer_config": settings
            | dict(zip(["chat_template"], self._templates(), strict=False)),
        }
        for name, content in files.items():
            (folder / f"{name}.json").write_text(json.dumps(content))
        weights = {
            name: self._values(name, shape) for name, shape in sorted(self._shapes().items())
        }
        tiny_models.write_safetensors(folder / "model.safetensors", weights, *self.types)

    def _gguf_shapes(self):
        zeros = {name: np.zeros(shape) for name, shape in self._shapes().items()}
        shapes = {name: each.shape for name, each in gguf_tensors(self.config, zeros).items()}
        return sorted(shapes.items())

    def _gguf_data(self, name, shape, kind):
        if kind in FLOAT_TYPES:
            values = self._values(name, shape) + 2 * (name == "rope_freqs.weight")
            return FLOAT_TYPES[kind], tiny_models.encode(values, kind).tobytes()
        number, weights, size, scales = QUANTISED_TYPES[kind]
        data = bytearray(self._noise(name, math.prod(shape) // weights * size))
        for offset in scales:  # the upper byte keeps its sign, and takes a small exponent
            upper = slice(offset + 1, None, size)
            data[upper] = bytes(byte & 0x83 | 0x08 for byte in data[upper])
        return number, bytes(data)

    def _write_gguf(self, path):
        architecture = gguf_architecture(self.config)
        keys = {"general.architecture": architecture, **self.tokenizer.describe()}
        keys |= {f"{architecture}.{key}": value for key, value in self.gguf_keys.items()}
        template_keys = ["tokenizer.chat_template", "tokenizer.chat_template.tool_use"]
        keys |= dict(zip(template_keys, self._templates(), strict=False))
        shapes, types, data = self._gguf_shapes(), cycle(self.types), b""
        head = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(keys))
        for key, value in keys.items():
            head += _gguf_value(key) + _gguf_kind(value) + _gguf_value(value)
        for name, shape in shapes:
            kind = "F32" if is_always_f32(name, shape) else next(types)
            number, content = self._gguf_data(name, shape, kind)
            entry = f"<I{len(shape)}QIQ", len(shape), *shape[::-1], number, len(data)
            head += _gguf_value(name) + struct.pack(*entry)
            data += _aligned(content)
        path.write_bytes(_aligned(head) + data)


def _aligned(data):
    return data + bytes(-len(data) % 32)


def _gguf_kind(value):
    return struct.pack("<I", {int: 4, float: 6, str: 8, list: 9}[type(value)])


def _gguf_value(value):
    if isinstance(value, list):
        return (
            _gguf_kind(value[0]) + struct.pack("<Q", len(value)) + b"".join(map(_gguf_value, value))
        )
    if isinstance(value, str):
        return struct.pack("<Q", len(value.encode())) + value.encode()
    return struct.pack("<I" if isinstance(value, int) else "<f", value)


def checksum(path):
    files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
