"""The worked example of docs/spec/numerics.md, written from that page alone.

Run it to print the golden digests. It is an independent check of the page, so it shares no code
with specified_numerics.py. It covers only what the example needs: values of ordinary size, no
window, no bias, and rows of at most 4,096 elements.
"""

import itertools
import math
import struct

import numpy as np
import xxhash

DTYPES = ("f32", "bf16", "q8_0")
VOCABULARY, WIDTH, HIDDEN, HEAD_SIZE, LAYERS = 267, 32, 288, 16, 2
BLOCK = SPLIT = 256

f32, f64, hexf = np.float32, np.float64, float.fromhex


def fma(a, b, c):
    """a*b + c with one rounding. The product is exact in f64, and the sum is rounded to odd."""
    product, c = f64(a) * f64(b), f64(c)
    total = product + c
    part = total - product
    error = (product - (total - part)) + (c - part)  # Knuth's two-sum: exact
    toward_zero = total.view(np.int64) - (error * total < 0)
    return (toward_zero | (error != 0)).view(f64).astype(f32)


# Elementary functions. Python's floats are f64.

H, G = hexf("0x1.62e42feep-1"), hexf("0x1.a39ef35793c76p-33")
TWO_OVER_PI = 0xA2F9836E4E441529FC2757D1F534DDC0DB6295993C439041  # floor(2/pi * 2^192)


def exp(x):
    x = np.clip(x, f32(-104), f32(89))
    n = fma(x, hexf("0x1.715476p+0"), hexf("0x1.8p23")) - f32(hexf("0x1.8p23"))
    r = fma(n, hexf("0x1.05c610p-29"), fma(n, hexf("-0x1.62e430p-1"), x))
    p = hexf("0x1.a01a02p-13")
    for c in "0x1.6c16c2p-10", "0x1.111112p-7", "0x1.555556p-5", "0x1.555556p-3", "0x0.8", "1", "1":
        p = fma(p, r, hexf(c))
    return np.ldexp(f64(p), n.astype(np.int32)).astype(f32)


def exp64(x):
    n = math.floor(x * hexf("0x1.71547652b82fep+0") + 0.5)
    r, s = x - n * H - n * G, 1.0
    for k in range(16, 1, -1):
        s = 1 + r * s / k
    return math.ldexp(1 + r * s, n)


def log64(x):
    m, e = math.frexp(x)
    if m < 0.75:
        m, e = 2 * m, e - 1
    t, s = (m - 1) / (m + 1), 0.0
    for k in range(25, 0, -2):
        s = 1 / k + t * t * s
    return e * H + (2 * t * s + e * G)


def cos_sin(x):
    """For an f32 x that is not negative."""
    q, r = 0, float(x)
    if r >= 0.75:
        fraction, exponent = math.frexp(r)
        m, e = int(fraction * 2**24), exponent - 24
        t = m * (TWO_OVER_PI >> (192 - (e + 126))) % 2**128
        q = (t + 2**125) >> 126
        signed = ((t >> 62) + 2**63) % 2**64 - 2**63
        r = float(signed) * hexf("0x1.921fb54442d18p-64")

    def series(first_k):
        s = 1.0
        for k in range(first_k, 1, -2):
            s = 1 - r * r / (k * (k - 1)) * s
        return s

    sine, cosine = r * series(15), series(14)
    by_quadrant = (sine, cosine, -sine, -cosine)
    return by_quadrant[(q + 1) % 4], by_quadrant[q % 4]


# Matmul. Activations are [token, input] and weights are [output, input].


def to_bf16(x):
    bits = x.view(np.uint32)
    x = ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(f32)
    return np.where(abs(x) < 2.0**-56, np.copysign(f32(0), x), x)


def groups(x):
    """The groups of 32 in each row, and each group's largest magnitude."""
    x = x.reshape(len(x), -1, 32)
    return x, abs(x).max(axis=-1, keepdims=True)


class Matrix:
    def __init__(self, w, dtype):
        self.dtype = dtype
        self.rows = to_bf16(w) if dtype == "bf16" else w
        if dtype == "q8_0":
            grouped, a = groups(w)
            d = a / f32(127)
            unrounded = f64(grouped * (f32(1) / d))
            self.level = np.trunc(unrounded + np.copysign(0.5, unrounded)).astype(np.int32)
            self.scale = d.astype(np.float16).astype(f32)
            self.rows = (self.scale * f32(self.level)).reshape(w.shape)

    def factors(self, x, start, end):
        """What each fma of one block's chain multiplies, in order."""
        if self.dtype == "q8_0":
            x, a = groups(x)
            q, s = np.rint(x * (f32(127) / a)).astype(np.int32), a / f32(127)
            for run in range(start // 32, end // 32):
                yield q[:, run] @ self.level[:, run].T, self.scale[:, run].T * s[:, run]
        elif self.dtype == "bf16":
            x = to_bf16(x)
            for k in range(start, end):
                yield x[:, k ^ 1, None], self.rows[:, k ^ 1]  # the odd element first
        else:
            for k in range(start, end):
                yield x[:, k, None], self.rows[:, k]

    def __call__(self, x):
        y = None
        for start in range(0, x.shape[1], BLOCK):
            total = f32(0)
            for a, b in self.factors(x, start, min(start + BLOCK, x.shape[1])):
                total = fma(a, b, total)
            y = total if y is None else y + total
        return y


# Row sums, RoPE and attention.


def row_sum(x, step=lambda x, p: p + x):
    p = np.zeros((len(x), 32), f32)
    for start in range(0, x.shape[1], 32):
        piece = x[:, start : start + 32]
        p[:, : piece.shape[1]] = step(piece, p[:, : piece.shape[1]])
    for h in 16, 8, 4, 2, 1:
        p = p[:, :h] + p[:, h:]
    return f32(0) + p


def rms_norm(x, gain):
    squares = row_sum(x, lambda x, p: fma(x, x, p))
    return x * (f32(1) / np.sqrt(squares / f32(x.shape[1]) + f32(1e-5))) * gain


def weight(t):
    e = exp(t)
    return np.where(e < 2.0**-64, f32(0), e)


def rope(head, positions):
    powers = [exp64(2 * i / HEAD_SIZE * log64(10000.0)) for i in range(HEAD_SIZE // 2)]
    frequency = f32(1) / f32(powers)
    c, s = map(f32, np.vectorize(cos_sin)(f32(positions)[:, None] * frequency))
    a, b = np.hsplit(head, 2)
    return np.hstack([a * c - b * s, b * c + a * s])


def attend_split(q, keys, values, visible):
    """A hidden key gets a weight of zero, which equals skipping it while all values are finite."""
    score = o = f32(0)
    for i in range(HEAD_SIZE):
        score = fma(q[:, i, None], keys[:, i], score)
    score = np.where(visible, score * f32(0.25), f32(-np.inf))
    m = score.max(axis=1, keepdims=True)
    e = weight(score - m)
    for j, value in enumerate(values):
        o = fma(e[:, j, None], value, o)
    return m, row_sum(e), o


def attention(q, positions, keys, values):
    for start in range(0, len(keys), SPLIT):
        j = np.arange(start, min(start + SPLIT, len(keys)))
        rows = positions >= start  # the queries that see a key of this split
        m, total, o = attend_split(q[rows], keys[j], values[j], j <= positions[rows, None])
        if start == 0:
            top, totals, outputs = m, total, o
        else:
            n = np.maximum(top[rows], m)
            a, b = weight(top[rows] - n), weight(m - n)
            totals[rows] = totals[rows] * a + total * b
            outputs[rows] = outputs[rows] * a + o * b
            top[rows] = n
    return outputs / totals


# The example.


def stream(s):
    """SplitMix64."""
    while True:
        s = (s + 0x9E3779B97F4A7C15) % 2**64
        z = (s ^ s >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


def random_rows(part, kind, layer, rows, columns, size):
    numbers = []
    for row in range(rows):
        s = 1
        for n in part, kind, layer, 0, row:
            s = next(stream(s)) ^ n
        row_stream = stream(next(stream(s)))
        numbers.append([(next(row_stream) >> 40) - 2**23 for _ in range(columns)])
    return f32(size) * (f32(numbers) * f32(2.0**-23))


def matrix(dtype, part, layer, rows, columns, size=1.75):
    size = f32(size) / np.sqrt(f32(columns))
    return Matrix(random_rows(part, 0, layer, rows, columns, size), dtype)


def gain(part, layer, size):
    return random_rows(part, 1, layer, WIDTH, 1, size)[:, 0]


class Layer:
    def __init__(self, dtype, layer):
        self.attention_gain, self.mlp_gain = (gain(p, layer, 0.375) + f32(1) for p in (4, 12))
        self.q, self.o = (matrix(dtype, p, layer, WIDTH, WIDTH) for p in (5, 10))
        self.k, self.v = (matrix(dtype, p, layer, HEAD_SIZE, WIDTH) for p in (6, 7))
        self.gate, self.up = (matrix(dtype, p, layer, HIDDEN, WIDTH) for p in (13, 14))
        self.down = matrix(dtype, 15, layer, WIDTH, HIDDEN)
        self.keys = self.values = np.empty((0, HEAD_SIZE), f32 if dtype == "f32" else np.float16)

    def __call__(self, x):
        """Takes the tokens that follow those in the cache."""
        positions = len(self.keys) + np.arange(len(x))
        h = rms_norm(x, self.attention_gain)
        self.keys = np.vstack([self.keys, rope(self.k(h), positions)], dtype=self.keys.dtype)
        self.values = np.vstack([self.values, self.v(h)], dtype=self.values.dtype)
        queries = [rope(q, positions) for q in np.hsplit(self.q(h), WIDTH // HEAD_SIZE)]
        heads = [attention(q, positions, self.keys, self.values) for q in queries]
        x = x + self.o(np.hstack(heads))
        h = rms_norm(x, self.mlp_gain)
        gate = self.gate(h)
        return x + self.down(gate / (f32(1) + exp(-gate)) * self.up(h))


def digest(dtype):
    embeddings, head = (matrix(dtype, p, 0, VOCABULARY, WIDTH, size=4) for p in (0, 3))
    layers = [Layer(dtype, layer) for layer in range(LAYERS)]
    final_gain = gain(2, 0, 1.75)
    tokens = [(r >> 32) * VOCABULARY >> 32 for r in itertools.islice(stream(1), 261)]
    record = b""
    for _ in range(4):
        x = embeddings.rows[tokens]
        for layer in layers:
            x = layer(x)
        logits = head(rms_norm(x[-1:], final_gain))[0]
        tokens = [logits.argmax()]
        logits_hash = xxhash.xxh3_128_intdigest(logits.astype("<f4").tobytes())
        record += struct.pack("<I", tokens[0]) + logits_hash.to_bytes(16, "little")
    return xxhash.xxh3_128_hexdigest(record)


def main():
    for dtype in DTYPES:
        print(f"example-{dtype} {digest(dtype)}")


if __name__ == "__main__":
    main()
