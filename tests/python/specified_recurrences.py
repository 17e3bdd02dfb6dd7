"""The recurrent mixers of docs/spec/numerics.md, in models that have no other."""

import numpy as np
import specified_numerics as numerics
from specified_numerics import chain, f32, f64, fma, silu


def softplus(x):
    e = f32(numerics.weight(-abs(x)))
    t, s = e / (2 + e), 1 / f32(15)
    for k in range(13, 0, -2):
        s = fma(s, t * t, 1 / f32(k))
    return fma(t + t, s, np.maximum(x, 0))


def convolution(x, w, bias=None):
    """x is [position, channel], and w [channel, tap]."""
    padded = np.concatenate([np.zeros((w.shape[1] - 1, x.shape[1]), f32), x])
    y = chain(np.lib.stride_tricks.sliding_window_view(padded, w.shape[1], 0), w)
    return y if bias is None else y + bias


def scan(q, k, v, b, g, delta_rule):
    """q and k are [position, group, i], v [position, head, j], and b and g [position, head]."""
    q, k = (x.repeat(v.shape[1] // x.shape[1], 1)[:, :, None] for x in (q, k))
    state, y = np.zeros((*v.shape[1:], k.shape[-1]), f32), np.empty_like(v)  # [head, j, i]
    for p, (step, decay) in enumerate(zip(b[..., None], g[..., None], strict=True)):
        u = step * (fma(-decay, chain(k[p], state), v[p]) if delta_rule else v[p])
        state = fma(k[p], u[..., None], fma(decay[..., None], state, 2.0**-56))
        y[p] = chain(q[p], state)
    return y


class Mixer:
    """`weights` are those of one mixer, under the names that follow its own."""

    def __init__(self, weights, eps):
        self.weights, self.eps = weights, eps

    def linear(self, name, x):
        return numerics.FloatMatrix(self.weights[f"{name}.weight"]).multiply(x)

    def convolve(self, name, x):
        return convolution(
            x, self.weights[f"{name}.weight"][:, 0], self.weights.get(f"{name}.bias")
        )

    def decay(self, steps):
        return f32(numerics.weight(f32(-numerics.exp64(f64(self.weights["A_log"]))) * steps))

    def delta_rule(self, h, heads, groups, key_size):
        def inverse_length(x):
            squares = numerics.row_sum(x, lambda p, piece: fma(piece, piece, p))
            return 1 / np.sqrt(squares + f32(1e-6))

        qkv = silu(self.convolve("conv1d", self.linear("in_proj_qkv", h)))
        q, k, v = np.split(qkv, [groups * key_size, 2 * groups * key_size], 1)
        q, k = (x.reshape(len(h), groups, -1) for x in (q, k))
        q, k = q * (inverse_length(q) * (1 / np.sqrt(f32(key_size)))), k * inverse_length(k)
        b = 1 / (1 + numerics.exp(-self.linear("in_proj_b", h)))
        g = self.decay(softplus(self.linear("in_proj_a", h) + self.weights["dt_bias"]))
        y = scan(q, k, v.reshape(len(h), heads, -1), b, g, delta_rule=True)
        y = numerics.rms_norm(y, self.weights["norm.weight"], self.eps).reshape(len(h), -1)
        return self.linear("out_proj", silu(self.linear("in_proj_z", h)) * y)

    def mamba(self, h, heads, groups, key_size, limits):
        gains = self.weights["norm.weight"]
        z, xbc, steps = np.split(self.linear("in_proj", h), [len(gains), -heads], 1)
        xbc = silu(self.convolve("conv1d", xbc))
        v, k, q = np.split(xbc, [len(gains), len(gains) + groups * key_size], 1)
        q, k = (x.reshape(len(h), groups, -1) for x in (q, k))
        v = v.reshape(len(h), heads, -1)
        b = np.clip(softplus(steps + self.weights["dt_bias"]), *f32(limits))
        y = scan(q, k, v, b, self.decay(b), delta_rule=False) + v * self.weights["D"][:, None]
        y = (silu(z) * y.reshape(z.shape)).reshape(len(h), groups, -1)
        y = numerics.rms_norm(y, gains.reshape(groups, -1), self.eps)
        return self.linear("out_proj", y.reshape(z.shape))

    def short_convolution(self, h):
        b, c, x = np.split(self.linear("in_proj", h), 3, 1)
        return self.linear("out_proj", self.convolve("conv", x * b) * c)
