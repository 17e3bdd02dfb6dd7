"""The worked example of docs/numerics.md. It and specified_numerics.py use that page alone.

python tests/python/specified_example.py bf16
"""

import sys

import numpy as np
import specified_numerics as numerics
from specified_numerics import f32
from xxhash import xxh3_128_intdigest

MATRICES = {"f32": numerics.FloatMatrix, "bf16": numerics.Bf16Matrix, "q8_0": numerics.Q8Matrix}
LAYER_SHAPES = {"q": (5, 32, 32), "k": (6, 16, 32), "v": (7, 16, 32), "o": (10, 32, 32)}
LAYER_SHAPES |= {"gate": (13, 288, 32), "up": (14, 288, 32), "down": (15, 32, 288)}


def stream(start, count):
    z = start + np.arange(1, count + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
    z = (z ^ z >> 27) * 0x94D049BB133111EB
    return z ^ z >> 31


def weights(part, kind, layer, rows, columns, size):
    s = 1
    for n in part, kind, layer, 0, np.arange(rows, dtype=np.uint64)[:, None]:
        s = stream(s, 1) ^ n
    return size * ((f32(stream(stream(s, 1), columns) >> 40) - 2**23) * 2**-23)


def gain(part, layer, size):
    return weights(part, 1, layer, 32, 1, size)[:, 0]


def next_logits(dtype, cache, tokens):
    """`cache` holds each layer's keys and values, and takes those of these tokens."""

    def matrix(part, rows, columns, layer=0, spread=4):
        size = spread / np.sqrt(f32(columns))
        return MATRICES[dtype](weights(part, 0, layer, rows, columns, size))

    positions = len(cache[0][0]) + np.arange(len(tokens))
    frequencies = 1 / numerics.power(10000, np.arange(0, 16, 2, f32) / 16)
    x = matrix(0, 267, 32).values[tokens]
    for layer in 0, 1:
        w = {name: matrix(*shape, layer, 1.75).multiply for name, shape in LAYER_SHAPES.items()}
        h = numerics.rms_norm(x, gain(4, layer, 0.375) + 1, 1e-5)
        q, k, v = (w[name](h).reshape(len(x), -1, 16) for name in "qkv")
        q, k = (numerics.rope(heads, positions, frequencies, 1) for heads in (q, k))
        if dtype != "f32":
            k, v = (f32(np.float16(np.clip(heads, -65504, 65504))) for heads in (k, v))
        cache[layer] = np.concatenate([cache[layer], [k, v]], 1)
        x = x + w["o"](numerics.attention(q, *cache[layer], positions, 0.25).reshape(len(x), -1))
        h = numerics.rms_norm(x, gain(12, layer, 0.375) + 1, 1e-5)
        x = x + w["down"](numerics.silu(w["gate"](h)) * w["up"](h))
    return matrix(3, 267, 32).multiply(numerics.rms_norm(x[-1:], gain(2, 0, 1.75), 1e-5))[0]


def digest(dtype):
    tokens = (stream(1, 261) >> 32) * 267 >> 32
    cache, hashed = [np.zeros((2, 0, 1, 16), f32)] * 2, b""
    for _ in range(4):
        logits = next_logits(dtype, cache, tokens)
        tokens = [int(logits.argmax())]
        hashed += tokens[0].to_bytes(4, "little")
        hashed += xxh3_128_intdigest(logits.astype("<f4").tobytes()).to_bytes(16, "little")
    return f"{xxh3_128_intdigest(hashed):032x}"


if __name__ == "__main__":
    print(digest(sys.argv[1]))
