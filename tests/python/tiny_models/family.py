"""What a file in families/ says of its family, and the pieces that most are made of."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

LLAMA_STYLE = {
    "hidden_size": 77,
    "intermediate_size": 275,
    "num_hidden_layers": 2,
    "num_attention_heads": 7,
    "num_key_value_heads": 1,
    "head_dim": 18,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-5,
    "rope_theta": 5000.0,
    "tie_word_embeddings": False,
}
GROUPED = {**LLAMA_STYLE, "hidden_size": 78, "num_attention_heads": 6, "num_key_value_heads": 2}

SLIDING, FULL = "sliding_attention", "full_attention"
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}


@dataclass(frozen=True)
class Family:
    """Functions are given the text model's config. An override of `...` removes a key."""

    name: str  # its model_type
    config: dict  # with sizes that are multiples of no tile, and windows under 100
    add_tensors: Callable  # (layout, config), under the names of a text-only checkpoint

    # Overrides. Each option must change the logits. The others are the keys and quirks of published
    # checkpoints, by their names, which must not be refused.
    options: list = field(default_factory=list)
    published: dict = field(default_factory=dict)

    # The config of a multimodal model, less its text_config. Where transformers has no text-only
    # class, write_model() wraps by default.
    wrapper: dict | None = None
    always_wrapped: bool = False
    prepare_oracle: Callable | None = None  # (model), to change what transformers has loaded

    in_gguf: bool = True  # whether llama.cpp has an architecture for it
    gguf_architecture: str | Callable | None = None  # None: the same name; or (config) -> name
    gguf_names_as: str | None = None  # the architecture to name tensors by, if `gguf` lacks its own
    gguf_keys: Callable = lambda config: {}  # beside the usual ones, where None removes
    # (config, weights) -> weights, as llama.cpp's converter changes them. It may rename them, and
    # those that it does not give GGUF's names get them from the `gguf` package.
    to_gguf: Callable = lambda config, weights: weights
    for_gguf: dict = field(default_factory=dict)  # overrides under which GGUF can say it all
    gguf_options: list = field(default_factory=list)  # further overrides that it can say
    same_bits_in_gguf: bool = True  # or else within 1e-3
    for_llama_cpp: dict = field(default_factory=dict)  # what llama.cpp needs besides
    for_converter: dict | None = None  # None: the converter that the tests install lacks the family


class Tensor(NamedTuple):
    """Its shape, and the normal distribution that suits its values."""

    shape: tuple
    deviation: float
    mean: float = 0.0
    either_sign: bool = False  # 1 or -1 is added to each value


def head_size(config):
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def layer_names(config):
    return [f"model.layers.{i}" for i in range(config["num_hidden_layers"])]


class Layout(dict):
    """Tensors by name."""

    def linear(self, name, outputs, inputs, bias=False, gain=1.0, transposed=False):
        shape = (inputs, outputs) if transposed else (outputs, inputs)
        self[f"{name}.weight"] = Tensor(shape, gain / inputs**0.5)
        if bias:
            self[f"{name}.bias"] = Tensor((outputs,), 0.25)

    def norm(self, name, size, mean=1, bias=False):
        self[f"{name}.weight"] = Tensor((size,), 0.25, mean)
        if bias:
            self[f"{name}.bias"] = Tensor((size,), 0.25)

    def final_norm(self, name, size, mean=1, bias=False):
        """With gains of either sign, or a tied head would only echo its input."""
        self.norm(name, size, mean, bias)
        self[f"{name}.weight"] = Tensor((size,), 0.25, mean - 1, either_sign=True)

    def ends(self, config, gain_mean=1, tied=False):
        """The embeddings, the final norm and the head. `tied` is the family's default."""
        hidden = config["hidden_size"]
        self.linear("model.embed_tokens", config["vocab_size"], hidden, gain=2)
        self.final_norm("model.norm", hidden, gain_mean)
        if not config.get("tie_word_embeddings", tied):
            self.linear("lm_head", config["vocab_size"], hidden, gain=2)

    def layer_norms(self, layer, config, names=("input", "post_attention"), gain_mean=1):
        for name in names:
            self.norm(f"{layer}.{name}_layernorm", config["hidden_size"], gain_mean)

    def attention(self, name, config, head=None, qkv_bias=False, norm_mean=None):
        """With a `norm_mean`, each head of Q and K has a norm."""
        hidden, heads = config["hidden_size"], config["num_attention_heads"]
        head = head or head_size(config)
        kv_heads = config.get("num_key_value_heads", heads)
        bias = config.get("attention_bias", False)
        for part, count in (("q", heads), ("k", kv_heads), ("v", kv_heads)):
            self.linear(f"{name}.{part}_proj", count * head, hidden, bias or qkv_bias)
        self.linear(f"{name}.o_proj", hidden, heads * head, bias)
        if norm_mean is not None:
            self.norm(f"{name}.q_norm", head, norm_mean)
            self.norm(f"{name}.k_norm", head, norm_mean)

    def mlp(self, name, hidden, width, bias=False):
        self.linear(f"{name}.gate_proj", width, hidden, bias)
        self.linear(f"{name}.up_proj", width, hidden, bias)
        self.linear(f"{name}.down_proj", hidden, width, bias)

    def dense_mlp(self, layer, config):
        sizes = config["hidden_size"], config["intermediate_size"]
        self.mlp(f"{layer}.mlp", *sizes, config.get("mlp_bias"))

    def llama(self, config, tied=False, **attention):
        self.ends(config, tied=tied)
        for layer in layer_names(config):
            self.layer_norms(layer, config)
            self.attention(f"{layer}.self_attn", config, **attention)
            self.dense_mlp(layer, config)


def changed(weights, pattern, change):
    """The weights, with `change` applied to those in whose names the pattern is found."""
    return {
        name: change(each) if re.search(pattern, name) else each for name, each in weights.items()
    }


def with_rope_pairs(config, weights):
    """Q and K as GGUF has them for Llama, with the pairs that RoPE turns side by side."""

    def pair(values):
        halves = values.reshape(-1, 2, head_size(config) // 2, *values.shape[1:])
        return halves.swapaxes(1, 2).reshape(values.shape)

    return changed(weights, r"\.[qk]_proj", pair)
