"""docs/spec/numerics.md in NumPy, written from that page and not from the C code.

Arrays are f32 unless the page says otherwise, and operations work along the last axis.
"""

import math

import numpy as np

f32, f64 = np.float32, np.float64
hexadecimal = float.fromhex

BLOCK = SPLIT = 256
LN2_HIGH, LN2_LOW = hexadecimal("0x1.62e42feep-1"), hexadecimal("0x1.a39ef35793c76p-33")
TWO_OVER_PI = 0xA2F9836E4E441529FC2757D1F534DDC0DB6295993C439041FE5163ABDEBBC561  # times 2^256


def fma(a, b, c):
    """The f64 product is exact. Its sum is rounded to odd, so that rounding again is harmless."""
    product, c = np.multiply(a, b, dtype=f64), f64(c)
    total = product + c
    part = total - product
    error = (product - (total - part)) + (c - part)
    odd = (total.view(np.int64) - (error * total < 0)) | (error != 0)
    return odd.view(f64).astype(f32)


def chain(x, w, order=None):
    """x[..., k] against w[..., k], from +0."""
    total = f32(0)
    for k in order or range(x.shape[-1]):
        total = fma(x[..., k], w[..., k], total)
    return total


def exp(x):
    x = np.clip(x, -104, 89)
    n = fma(x, hexadecimal("0x1.715476p+0"), 3 << 22) - f32(3 << 22)
    r = fma(n, hexadecimal("0x1.05c610p-29"), fma(n, hexadecimal("-0x1.62e430p-1"), x))
    p = hexadecimal("0x1.a01a02p-13")
    for c in "0x1.6c16c2p-10", "0x1.111112p-7", "0x1.555556p-5", "0x1.555556p-3", "0x.8", "1", "1":
        p = fma(p, r, hexadecimal(c))
    with np.errstate(over="ignore"):
        return np.ldexp(f64(p), n.astype(int)).astype(f32)


def _expm1(r):
    s = 1
    for k in range(16, 1, -1):
        s = 1 + r * s / k
    return r * s


def exp64(x):
    x = np.clip(x, -750, 710)
    n = np.floor(x * hexadecimal("0x1.71547652b82fep+0") + 0.5)
    return np.ldexp(1 + _expm1(x - n * LN2_HIGH - n * LN2_LOW), n.astype(int))


def log64(x):
    m, e = np.frexp(f64(x))
    m, e = np.where(m < 0.75, 2 * m, m), e - (m < 0.75)
    t, s = (m - 1) / (m + 1), 0
    for k in range(25, 0, -2):
        s = 1 / k + t * t * s
    return e * LN2_HIGH + (2 * t * s + e * LN2_LOW)


def power(x, y):
    return f32(exp64(f64(y) * log64(x)))


def tanh(x):
    t = 2 * np.minimum(abs(f64(x)), 20)
    e = np.where(t < 0.5, _expm1(t), exp64(t) - 1)
    return f32(np.copysign(e / (e + 2), x))


def erf(x):
    a, s = np.minimum(abs(f64(x)), 4), 1
    for k in range(121, 1, -2):
        s = 1 + 2 * (a * a) / k * s
    return f32(np.copysign(hexadecimal("0x1.20dd750429b6dp+0") * a * s * exp64(-(a * a)), x))


def _reduce(x):
    if x < 0.75:
        return 0, x
    fraction, exponent = math.frexp(x)
    m, e = int(fraction * 2**24), exponent - 24
    t = m * (TWO_OVER_PI >> 256 - (e + 126)) % 2**128
    bits = ((t >> 62) + 2**63) % 2**64 - 2**63
    return (t + 2**125) >> 126, float(bits) * hexadecimal("0x1.921fb54442d18p-64")


def sin_cos(x):
    """For x ≥ 0."""
    quadrant, r = np.vectorize(_reduce, [int, f64])(f64(x))
    s = c = 1
    for k in range(15, 1, -2):
        s = 1 - r * r / (k * (k - 1)) * s
        c = 1 - r * r / ((k - 1) * (k - 2)) * c
    choices = [r * s, c, -(r * s), -c]
    return f32(np.choose(quadrant % 4, choices)), f32(np.choose((quadrant + 1) % 4, choices))


def to_bf16(x):
    """Rounded, and with the floor of 2^-56."""
    bits = np.ascontiguousarray(x).view(np.uint32)
    x = (bits + 0x7FFF + (bits >> 16 & 1) & 0xFFFF0000).view(f32)
    return np.where(abs(x) < 2**-56, x * 0, x)


class FloatMatrix:
    """f32 or f16 weights, one row for each output."""

    def __init__(self, values):
        self.values = values

    def block(self, x, inputs):
        return chain(x[:, None, inputs], self.values[:, inputs])

    def multiply(self, x, bias=None):
        starts = range(0, x.shape[1], BLOCK)
        first, *others = (self.block(x, slice(start, start + BLOCK)) for start in starts)
        y = sum(others, first)
        return y if bias is None else y + bias


class Bf16Matrix(FloatMatrix):
    def __init__(self, values):
        super().__init__(to_bf16(values))

    def block(self, x, inputs):
        x = to_bf16(x[:, None, inputs])
        count = x.shape[-1]
        order = [k ^ 1 for k in range(count + count % 2) if k ^ 1 < count]
        return chain(x, self.values[:, inputs], order)


class Q8Matrix(FloatMatrix):
    def __init__(self, values):
        groups = values.reshape(len(values), -1, 32)
        d = abs(groups).max(-1, keepdims=True) / 127
        scaled = f64(groups * (1 / d))
        levels = np.trunc(scaled + np.copysign(0.5, scaled)).astype(int)
        self.levels = levels.reshape(values.shape)
        self.scales = f32(np.float16(d)).repeat(32, -1).reshape(values.shape)
        super().__init__(self.scales * f32(self.levels))

    def block(self, x, inputs):
        total = f32(0)
        for start in range(x.shape[1])[inputs][::32]:
            run = slice(start, start + 32)
            a = abs(x[:, run]).max(-1, keepdims=True)
            dot = np.rint(x[:, run] * (127 / a)).astype(int) @ self.levels[:, run].T
            total = fma(dot, self.scales[:, start] * (a / 127), total)
        return total


def row_sum(x, add=np.add):
    total = f32(0)
    for block in range(0, x.shape[-1], 4096):
        p = np.zeros((*x.shape[:-1], 32), f32)
        for start in range(block, min(block + 4096, x.shape[-1]), 32):
            piece = x[..., start : start + 32]
            p[..., : piece.shape[-1]] = add(p[..., : piece.shape[-1]], piece)
        for h in 16, 8, 4, 2, 1:
            p = p[..., :h] + p[..., h:]
        total = total + p
    return total


def rms_norm(x, w, eps):
    squares = row_sum(x, lambda p, piece: fma(piece, piece, p))
    return x * (1 / np.sqrt(squares / x.shape[-1] + f32(eps))) * w


def layer_norm(x, w, b, eps):
    return rms_norm(x - row_sum(x) / x.shape[-1], w, eps) + b


def weight(t):
    e = exp(t)
    return np.where(e < 2**-64, 0, e)


def softmax(x):
    e = weight(x - x.max(-1, keepdims=True))
    return e / row_sum(e)


def log_softmax(x):
    shifted = x - x.max(-1, keepdims=True)
    return shifted - f32(log64(row_sum(weight(shifted))))


def sigmoid(x):
    return 1 / (1 + exp(-x))


def silu(x):
    return x / (1 + exp(-x))


def gelu_tanh(x):
    slope = fma(x * x, hexadecimal("-0x1.2444f2p-4"), hexadecimal("-0x1.988454p+0"))
    return x / (1 + exp(x * slope))


def gelu_erf(x):
    return 0.5 * x * (1 + erf(x * f32(hexadecimal("0x1.6a09e6p-1"))))


def gelu_erf_f32(x):
    terms = """-0x1.28aa20p-20 0x1.26dbaap-16 -0x1.68a4f2p-14 -0x1.8f2234p-13 0x1.482d1ep-8
        -0x1.2aa218p-5 -0x1.45eb72p-2 -0x1.9884a0p-1 -0x1.62e430p-1"""
    a = np.minimum(abs(x), f32(6))
    p, *others = map(hexadecimal, terms.split())
    for c in others:
        p = fma(p, a, c)
    return fma(-a, np.where(a < 6, exp(p), f32(0)), np.where(x < 0, f32(0), x))


def soft_cap(x, cap):
    return f32(cap) * tanh(x / f32(cap)) if cap else x


def rope(x, positions, frequencies, magnitude):
    """x is [row, head, element]."""
    s, c = (wave * magnitude for wave in sin_cos(f32(positions)[:, None, None] * frequencies))
    a, b = np.split(x, 2, -1)
    return np.concatenate([a * c - b * s, b * c + a * s], -1)


def _split(q, k, v, visible, scale, cap):
    """(m, l, o) for each row and head. Rows with no visible key get a neutral (−∞, 0, 0)."""
    score = soft_cap(chain(q[:, :, None], k.transpose(1, 0, 2)) * scale, cap)
    m = np.where(visible, score, -np.inf).max(-1, keepdims=True)
    e = np.where(visible, weight(score - m), 0)  # here a zero is as good as skipping
    from_first_visible = (np.arange(len(k)) + visible.argmax(-1, keepdims=True)) % len(k)
    total = row_sum(np.take_along_axis(e, from_first_visible, -1))
    return m, total, chain(e[:, :, None], v.transpose(1, 2, 0))


def attention(q, k, v, positions, scale, window=None, cap=None, sinks=None):
    """q is [row, head, element]; k and v are [position, KV head, element]."""
    k, v = (x.repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
    distance = positions[:, None, None] - np.arange(len(k))
    visible = (distance >= 0) & (distance < (window or len(k)))
    best, total, out = np.finfo(f32).min, f32(0), f32(0)
    ranges = (slice(start, start + SPLIT) for start in range(0, len(k), SPLIT))
    splits = [_split(q, k[keys], v[keys], visible[..., keys], scale, cap) for keys in ranges]
    if sinks is not None:
        splits.append((sinks[:, None], f32(1), f32(0)))
    for m, part, o in splits:
        new = np.maximum(best, m)
        a, b = weight(best - new), weight(m - new)
        best, total, out = new, total * a + part * b, out * a + o * b
    return out / total
