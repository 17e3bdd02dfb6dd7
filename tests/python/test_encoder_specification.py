"""The encoders of docs/spec/numerics.md in NumPy, which must give our bits."""

import json

import numpy as np
import pytest
import specified_numerics as numerics
from encoder_pass import ask, results_of
from specified_model import rope_terms
from specified_numerics import SPLIT, chain, f32, fma, weight
from tiny_models.encoders import HIDDEN, LAYERS, write_encoder
from tiny_models.gguf_files import read_safetensors

TEXT = "we rest there, and the sea is wide. " * 40
BUCKET_STARTS = [1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91]


def whole_attention(q, k, v, window=None, bias=None):
    """Each is [row, head, element]. A key that is not seen has the weight 0, which adds nothing."""
    q, k, v = (x.transpose(1, 0, 2) for x in (q * (1 / np.sqrt(f32(q.shape[-1]))), k, v))
    ahead = np.arange(k.shape[1]) - np.arange(k.shape[1])[:, None]
    scores = chain(q[:, :, None], k[:, None])
    if bias is not None:
        scores += bias.T[:, np.searchsorted(BUCKET_STARTS, abs(ahead), "right") + 16 * (ahead > 0)]
    if window:
        scores[:, abs(ahead) >= window] = -np.inf
    values = np.concatenate([v, np.ones_like(v[..., :1])], -1).transpose(0, 2, 1)
    most, totals = np.finfo(f32).min, f32(0)
    for start in range(0, k.shape[1], SPLIT):
        keys = slice(start, start + SPLIT)
        new = np.maximum(most, scores[..., keys].max(-1, keepdims=True))
        weights = f32(weight(scores[..., keys] - new))
        added = chain(weights[:, :, None], values[:, None, :, keys])
        most, totals = new, totals * f32(weight(most - new)) + added
    return (totals[..., :-1] / totals[..., -1:]).transpose(1, 0, 2).reshape(-1, HIDDEN)


def mean(x):
    return sum(x, f32(0))[None] / f32(len(x))


class Model:
    def __init__(self, folder):
        self.config = json.loads((folder / "config.json").read_text())
        weights = read_safetensors(folder / "model.safetensors")
        self.weights = {name.removeprefix("model."): each for name, each in weights.items()}

    def linear(self, name, x):
        matrix = numerics.FloatMatrix(self.weights[f"{name}.weight"])
        return matrix.multiply(x, self.weights.get(f"{name}.bias"))

    def norm(self, name, x):
        w, b = self.weights.get(f"{name}.weight"), self.weights.get(f"{name}.bias", f32(0))
        return x if w is None else numerics.layer_norm(x, w, b, self.epsilon)


class MpNet(Model):
    epsilon = 1e-12

    def result(self, tokens):
        x = self.weights["embeddings.word_embeddings.weight"][tokens]
        x = x + self.weights["embeddings.position_embeddings.weight"][2 : 2 + len(tokens)]
        x = self.norm("embeddings.LayerNorm", x)
        for layer in (f"encoder.layer.{i}" for i in range(LAYERS)):
            qkv = [self.linear(f"{layer}.attention.attn.{p}", x) for p in "qkv"]
            bias = self.weights["encoder.relative_attention_bias.weight"]
            u = whole_attention(*(each.reshape(len(x), 3, -1) for each in qkv), bias=bias)
            x = x + self.linear(f"{layer}.attention.attn.o", u)
            x = self.norm(f"{layer}.attention.LayerNorm", x)
            u = numerics.gelu_erf_f32(self.linear(f"{layer}.intermediate.dense", x))
            x = self.norm(f"{layer}.output.LayerNorm", x + self.linear(f"{layer}.output.dense", u))
        x = mean(x)
        return x / np.sqrt(numerics.row_sum(x, lambda p, piece: fma(piece, piece, p)))


class ModernBertReranker(Model):
    epsilon = 1e-5

    def result(self, tokens):
        x = self.norm("embeddings.norm", self.weights["embeddings.tok_embeddings.weight"][tokens])
        for i in range(LAYERS):
            layer, local = f"layers.{i}", i % self.config["global_attn_every_n_layers"]
            qkv = self.linear(f"{layer}.attn.Wqkv", self.norm(f"{layer}.attn_norm", x))
            q, k, v = np.split(qkv.reshape(len(x), 9, -1), 3, 1)
            theta = f32(self.config["local_rope_theta" if local else "global_rope_theta"])
            terms = np.arange(len(x)), *rope_terms(theta, q.shape[-1], None)
            window = local and self.config["local_attention"] // 2 + 1
            u = whole_attention(numerics.rope(q, *terms), numerics.rope(k, *terms), v, window)
            x = x + self.linear(f"{layer}.attn.Wo", u)
            both = self.linear(f"{layer}.mlp.Wi", self.norm(f"{layer}.mlp_norm", x))
            gate, up = np.split(both, 2, 1)
            x = x + self.linear(f"{layer}.mlp.Wo", numerics.gelu_erf_f32(gate) * up)
        x = numerics.gelu_erf_f32(self.linear("head.dense", mean(self.norm("final_norm", x))))
        return numerics.sigmoid(self.linear("classifier", self.norm("head.norm", x)))


@pytest.mark.parametrize(
    ("family", "specified", "given"),
    [("mpnet", MpNet, TEXT), ("modernbert", ModernBertReranker, ("where", TEXT))],
    ids=["mpnet", "modernbert"],
)
def test_the_specification_gives_our_bits(tmp_path, family, specified, given):
    write_encoder(tmp_path, family, reranker=not isinstance(given, str), limit=SPLIT + 20)
    answers = ask(tmp_path, [given], truncate=True)
    assert len(answers[0]["tokens"]) == SPLIT + 20
    expected = specified(tmp_path).result(answers[0]["tokens"])
    assert results_of(answers).tobytes() == expected.tobytes()
