"""The forward pass of docs/spec/numerics.md, for Gemma 4, gpt-oss and DeepSeek V3."""

import numpy as np
import specified_numerics as numerics
from specified_model import MATRICES, LlamaStyle, rope_terms
from specified_numerics import f32, log64


def best(merits, count):
    """The indices of each row's highest, in ascending order."""
    return np.sort(np.argsort(-merits, kind="stable")[..., :count])


def take(values, indices):
    return np.take_along_axis(values, indices, -1)


def mix(h, chosen, shares, run_expert):
    y = np.zeros_like(h)
    for expert in np.unique(chosen):
        rows, places = np.nonzero(chosen == expert)
        y[rows] += run_expert(expert, h[rows]) * shares[rows, places, None]
    return y


class Sparse(LlamaStyle):
    def multiply(self, values, x, bias=None):
        return MATRICES[self.dtype](values).multiply(x, bias)

    def router(self, name, x):
        matrix = numerics.FloatMatrix(self.weights[f"{name}.weight"])
        return matrix.multiply(x, self.weights.get(f"{name}.bias"))


class GptOss(Sparse):
    def attention(self, layer, h):
        name, size = f"model.layers.{layer}.self_attn", self.config["head_dim"]
        terms = rope_terms(f32(self.config["rope_theta"]), size, self.config["rope_scaling"])
        q, k, v = (self.linear(f"{name}.{p}_proj", h).reshape(len(h), -1, size) for p in "qkv")
        q, k = (numerics.rope(x, self.positions, *terms) for x in (q, k))
        window = None if layer % 2 else self.config["sliding_window"]
        sinks = self.weights[f"{name}.sinks"]
        u = self.attend(layer, q, k, v, 1 / np.sqrt(f32(size)), window=window, sinks=sinks)
        return self.linear(f"{name}.o_proj", u)

    def mlp(self, name, h):
        def project(part, expert, x):
            values, bias = (self.weights[f"{name}.experts.{part}{s}"] for s in ("", "_bias"))
            return self.multiply(values[expert].T, x, bias[expert])

        def run_expert(expert, x):
            both = project("gate_up_proj", expert, x)
            g, u = np.minimum(both[:, 0::2], 7), np.clip(both[:, 1::2], -7, 7)
            return project("down_proj", expert, g / (1 + numerics.exp(-g * f32(1.702))) * (u + 1))

        logits = self.router(f"{name}.router", h)
        chosen = best(logits, self.config["num_experts_per_tok"])
        return mix(h, chosen, numerics.softmax(take(logits, chosen)), run_expert)


class DeepSeek(Sparse):
    def latent(self, name, x):
        return numerics.rms_norm(x, self.weights[f"{name}_layernorm.weight"], 1e-6)

    def by_head(self, matrices, x):
        return np.stack([self.multiply(w, x[:, i]) for i, w in enumerate(matrices)], 1)

    def attention(self, layer, h):
        config, name = self.config, f"model.layers.{layer}.self_attn"
        rank, plain, size = (
            config[k] for k in ("kv_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim")
        )
        frequencies, _ = rope_terms(f32(config["rope_theta"]), size, config["rope_scaling"])
        m = 0.1 * log64(config["rope_scaling"]["factor"]) + 1  # mscale and mscale_all_dim are 1

        def turn(x):
            halves = np.concatenate([x[..., 0::2], x[..., 1::2]], -1)
            return numerics.rope(halves, self.positions, frequencies, f32(1))

        c, r = np.split(self.linear(f"{name}.kv_a_proj_with_mqa", h)[:, None], [rank], -1)
        c = self.latent(f"{name}.kv_a", c)
        q = self.latent(f"{name}.q_a", self.linear(f"{name}.q_a_proj", h))
        q = self.linear(f"{name}.q_b_proj", q).reshape(len(h), -1, plain + size)
        both = self.weights[f"{name}.kv_b_proj.weight"].reshape(q.shape[1], -1, rank)
        keys, values = both[:, :plain].swapaxes(1, 2), both[:, plain:]
        q = np.concatenate([self.by_head(keys, q[..., :plain]), turn(q[..., plain:])], -1)
        key = np.concatenate([c, turn(r)], -1)
        a = self.attend(layer, q, key, c, f32(m * m / np.sqrt(plain + size)))
        a = self.by_head(values, a.reshape(len(h), -1, rank))
        return self.linear(f"{name}.o_proj", a.reshape(len(h), -1))

    def mlp(self, name, h):
        config, dense = self.config, super().mlp
        if f"{name}.gate.weight" not in self.weights:
            return dense(name, h)
        scores = numerics.sigmoid(self.router(f"{name}.gate", h))
        merits = scores + self.weights[f"{name}.gate.e_score_correction_bias"]
        groups = merits.reshape(len(h), config["n_group"], -1)
        kept = best(np.sort(groups)[..., -2:].sum(-1), config["topk_group"])
        is_kept = (kept[:, None] == np.arange(config["n_group"])[:, None]).any(-1, keepdims=True)
        merits = np.where(is_kept, groups, -np.inf).reshape(len(h), -1)
        chosen = best(merits, config["num_experts_per_tok"])
        shares = take(scores, chosen)
        shares = (
            shares / (sum(shares.T) + f32(1e-20))[:, None] * f32(config["routed_scaling_factor"])
        )
        routed = mix(h, chosen, shares, lambda i, x: dense(f"{name}.experts.{i}", x))
        return dense(f"{name}.shared_experts", h) + routed


class Gemma4(Sparse):
    """With experts, per-layer embeddings and shared caches, and layers of alternating types."""

    def attention(self, layer, h):
        config, name = self.config, f"model.layers.{layer}.self_attn"
        kind = config["layer_types"][layer]
        sliding, rope = kind == "sliding_attention", config["rope_parameters"][kind]
        size = config["head_dim" if sliding else "global_head_dim"]
        frequencies, _ = rope_terms(f32(rope["rope_theta"]), size, None)
        frequencies[int(f32(rope.get("partial_rotary_factor", 1)) * size) // 2 :] = 0

        def heads(part):
            return self.linear(f"{name}.{part}_proj", h).reshape(len(h), -1, size)

        def turn(part, x):
            x = self.norm(f"{name}.{part}_norm", x)
            return numerics.rope(x, self.positions, frequencies, f32(1))

        q, window = turn("q", heads("q")), config["sliding_window"] if sliding else None
        if layer >= config["num_hidden_layers"] - config["num_kv_shared_layers"]:
            a = numerics.attention(q, *self.cache[layer - 2], self.positions, f32(1), window)
        else:
            k = heads("k")
            v = numerics.rms_norm(heads("v") if sliding else k, f32(1), config["rms_norm_eps"])
            a = self.attend(layer, q, turn("k", k), v, f32(1), window=window)
        return self.linear(f"{name}.o_proj", a.reshape(len(h), -1))

    def experts(self, layer, x):
        def run_expert(i, h):
            both = self.multiply(self.weights[f"{layer}.experts.gate_up_proj"][i], h)
            gate, up = np.split(both, 2, -1)
            down = self.weights[f"{layer}.experts.down_proj"][i]
            return self.multiply(down, numerics.gelu_tanh(gate) * up)

        h = numerics.rms_norm(x, self.weights[f"{layer}.router.scale"], self.config["rms_norm_eps"])
        logits = self.router(f"{layer}.router.proj", h * (1 / np.sqrt(f32(x.shape[-1]))))
        chosen = best(logits, self.config["top_k_experts"])
        shares = take(numerics.softmax(logits), chosen)
        scales = self.weights[f"{layer}.router.per_expert_scale"][chosen]
        h = self.norm(f"{layer}.pre_feedforward_layernorm_2", x)
        return mix(h, chosen, shares / sum(shares.T)[:, None] * scales, run_expert)

    def layer_inputs(self, tokens, x):
        size = self.config["hidden_size_per_layer_input"]
        p = self.linear("model.per_layer_model_projection", x) * (1 / np.sqrt(f32(x.shape[-1])))
        p = self.norm("model.per_layer_projection_norm", p.reshape(len(x), -1, size))
        e = self.matrix("model.embed_tokens_per_layer").values[tokens] * np.sqrt(f32(size))
        return (p + e.reshape(p.shape)) * f32(0.5**0.5)

    def forward(self, tokens):
        embeddings = self.matrix("model.embed_tokens")
        x = embeddings.values[tokens] * np.sqrt(f32(self.config["hidden_size"]))
        inputs = self.layer_inputs(tokens, x)
        for i in range(self.config["num_hidden_layers"]):
            layer = f"model.layers.{i}"
            u = self.attention(i, self.norm(f"{layer}.input_layernorm", x))
            x = x + self.norm(f"{layer}.post_attention_layernorm", u)
            after = f"{layer}.post_feedforward_layernorm"
            u = self.mlp(f"{layer}.mlp", self.norm(f"{layer}.pre_feedforward_layernorm", x))
            u = self.norm(f"{after}_1", u) + self.norm(f"{after}_2", self.experts(layer, x))
            x = x + self.norm(after, u)
            u = numerics.gelu_tanh(self.linear(f"{layer}.per_layer_input_gate", x)) * inputs[:, i]
            u = self.linear(f"{layer}.per_layer_projection", u)
            x = x + self.norm(f"{layer}.post_per_layer_input_norm", u)
            x = x * self.weights[f"{layer}.layer_scalar"]
        logits = embeddings.multiply(self.norm("model.norm", x[-1:]))
        cap = f32(self.config["final_logit_softcapping"])
        return (2 * numerics.sigmoid(logits * (2 / cap)) - 1) * cap
