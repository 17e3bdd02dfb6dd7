"""src/model/forward.c for Llama-style models. Parameters have Hugging Face's names.

Sequences lie end to end in the rows, as in a step of the engine, so no padding is computed. A
blueprint is the JSON of sb_blueprint_read().
"""

from collections.abc import Sequence
from types import SimpleNamespace

import torch
from torch import Tensor, nn

from samebits._c import ffi
from samebits.torch._layers import Matrix, RMSNorm, Rotation, activate, attend


class Attention(nn.Module):
    def __init__(self, blueprint: SimpleNamespace, window: int) -> None:
        super().__init__()
        self.head_size, scale = blueprint.head_size, blueprint.attention_scale
        self.options = {"head_size": self.head_size, "scale": scale, "window": window}
        hidden_size, q_size = blueprint.hidden_size, blueprint.heads * blueprint.head_size
        kv_size = blueprint.kv_heads * blueprint.head_size
        self.q_proj = Matrix(q_size, hidden_size, blueprint.qkv_bias)
        self.k_proj = Matrix(kv_size, hidden_size, blueprint.qkv_bias)
        self.v_proj = Matrix(kv_size, hidden_size, blueprint.qkv_bias)
        self.o_proj = Matrix(hidden_size, q_size, blueprint.attention_output_bias)
        self.q_norm, self.k_norm = (
            RMSNorm(self.head_size, blueprint.norm_epsilon)
            if blueprint.normalises_heads
            else nn.Identity()
            for _ in range(2)
        )

    def forward(self, x: Tensor, lengths: Sequence[int], rotate: Rotation, cache: int) -> Tensor:
        q = rotate(self.q_norm(self.q_proj(x).view(len(x), -1, self.head_size))).flatten(1)
        k = rotate(self.k_norm(self.k_proj(x).view(len(x), -1, self.head_size))).flatten(1)
        options = ffi.new("sb_attention_options *", {**self.options, "cache": cache})
        y: Tensor = self.o_proj(attend(q, k, self.v_proj(x), lengths, options))
        return y


class MLP(nn.Module):
    def __init__(self, blueprint: SimpleNamespace) -> None:
        super().__init__()
        self.activation = blueprint.activation
        self.gate_proj = Matrix(blueprint.mlp_size, blueprint.hidden_size, blueprint.mlp_bias)
        self.up_proj = Matrix(blueprint.mlp_size, blueprint.hidden_size, blueprint.mlp_bias)
        self.down_proj = Matrix(blueprint.hidden_size, blueprint.mlp_size, blueprint.mlp_bias)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.down_proj(activate(self.activation, self.gate_proj(x)) * self.up_proj(x))
        return y


class Layer(nn.Module):
    def __init__(self, blueprint: SimpleNamespace, window: int) -> None:
        super().__init__()
        self.self_attn = Attention(blueprint, window)
        self.mlp = MLP(blueprint)
        self.input_layernorm = RMSNorm(blueprint.hidden_size, blueprint.norm_epsilon)
        self.post_attention_layernorm = RMSNorm(blueprint.hidden_size, blueprint.norm_epsilon)

    def forward(self, x: Tensor, lengths: Sequence[int], rotate: Rotation, cache: int) -> Tensor:
        x = x + self.self_attn(self.input_layernorm(x), lengths, rotate, cache)
        x = x + self.mlp(self.post_attention_layernorm(x))
        return x


class Decoder(nn.Module):
    def __init__(self, blueprint: SimpleNamespace) -> None:
        super().__init__()
        self.windows = blueprint.windows
        self.embed_tokens = Matrix(blueprint.vocabulary_size, blueprint.hidden_size)
        self.layers = nn.ModuleList(Layer(blueprint, window) for window in self.windows)
        self.norm = RMSNorm(blueprint.hidden_size, blueprint.norm_epsilon)
        self.ropes = {
            bool(window): blueprint.sliding_rope if window else blueprint.rope
            for window in self.windows
        }

    def forward(self, token_ids: Tensor, lengths: Sequence[int], cache: int) -> Tensor:
        """What the head reads. `cache` is the sb_element that keys and values are rounded to."""
        positions = torch.cat([torch.arange(length) for length in lengths])
        rotations = {slides: Rotation(rope, positions) for slides, rope in self.ropes.items()}
        x = self.embed_tokens.embed(token_ids)
        for layer, window in zip(self.layers, self.windows, strict=True):
            x = layer(x, lengths, rotations[bool(window)], cache)
        y: Tensor = self.norm(x)
        return y
