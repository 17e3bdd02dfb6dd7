"""All that the writers know of each architecture: its config, its tensors and its form in GGUF."""

import re
from typing import NamedTuple

from .tokenizer import END_OF_TEXT, IM_END, VOCABULARY_SIZE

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

FAMILIES = {
    "gpt2": {
        "architectures": ["GPT2LMHeadModel"],
        "n_embd": 75,
        "n_head": 3,
        "n_layer": 2,
        "n_positions": 2048,
    },
    "llama": {"architectures": ["LlamaForCausalLM"], **GROUPED},
    "mistral": {"architectures": ["MistralForCausalLM"], **GROUPED, "sliding_window": 45},
    "qwen2": {"architectures": ["Qwen2ForCausalLM"], **LLAMA_STYLE},
    "qwen3": {"architectures": ["Qwen3ForCausalLM"], **GROUPED, "tie_word_embeddings": True},
    "qwen3_moe": {
        "architectures": ["Qwen3MoeForCausalLM"],
        **GROUPED,
        "num_experts": 7,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": 43,
        "norm_topk_prob": True,
    },
    "gemma3_text": {
        "architectures": ["Gemma3ForCausalLM"],
        **GROUPED,
        "num_hidden_layers": 3,
        "tie_word_embeddings": True,
        "query_pre_attn_scalar": 13,
        "sliding_window": 37,
        "sliding_window_pattern": 3,
        "rope_local_base_freq": 300.0,
    },
}

# Overrides under which every row of a Llama-style model is a whole number of 32-element blocks.
QUANTISABLE = {
    "hidden_size": 96,
    "intermediate_size": 288,
    "moe_intermediate_size": 64,
    "head_dim": 16,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
}


# Where GGUF's name for a family is another.
GGUF_ARCHITECTURES = {"mistral": "llama", "qwen3_moe": "qwen3moe", "gemma3_text": "gemma3"}

# Each key of GGUF, and the keys of config.json that it may come from.
GGUF_KEYS = {
    "block_count": ["num_hidden_layers", "n_layer"],
    "context_length": ["max_position_embeddings", "n_positions"],
    "embedding_length": ["hidden_size", "n_embd"],
    "feed_forward_length": ["intermediate_size"],
    "attention.head_count": ["num_attention_heads", "n_head"],
    "attention.head_count_kv": ["num_key_value_heads"],
    "attention.key_length": ["head_dim"],
    "attention.value_length": ["head_dim"],
    "attention.layer_norm_rms_epsilon": ["rms_norm_eps"],
    "attention.sliding_window": ["sliding_window"],
    "attention.sliding_window_pattern": ["sliding_window_pattern"],
    "rope.freq_base": ["rope_theta"],
    "rope.freq_base_swa": ["rope_local_base_freq"],
    "expert_count": ["num_experts"],
    "expert_used_count": ["num_experts_per_tok"],
    "expert_feed_forward_length": ["moe_intermediate_size"],
    "final_logit_softcapping": ["final_logit_softcapping"],
}


def make_config(family, **overrides):
    """A config.json. An override of `...` removes the key."""
    config = {
        "model_type": family,
        "vocab_size": VOCABULARY_SIZE,
        "bos_token_id": END_OF_TEXT,
        "eos_token_id": IM_END,
        **FAMILIES[family],
        **overrides,
    }
    return {key: value for key, value in config.items() if value is not ...}


class Tensor(NamedTuple):
    """Its shape, and the normal distribution that suits its values."""

    shape: tuple
    deviation: float
    mean: float = 0.0
    either_sign: bool = False  # 1 or -1 is added to each value


class _Layout(dict):
    def linear(self, name, outputs, inputs, bias=False, gain=1.0, transposed=False):
        shape = (inputs, outputs) if transposed else (outputs, inputs)
        self[f"{name}.weight"] = Tensor(shape, gain / inputs**0.5)
        if bias:
            self[f"{name}.bias"] = Tensor((outputs,), 0.25)

    def norm(self, name, size, mean, bias=False):
        self[f"{name}.weight"] = Tensor((size,), 0.25, mean)
        if bias:
            self[f"{name}.bias"] = Tensor((size,), 0.25)

    def final_norm(self, name, size, mean, bias=False):
        """With gains of either sign, or a tied head would only echo its input."""
        self.norm(name, size, mean, bias)
        self[f"{name}.weight"] = Tensor((size,), 0.25, mean - 1, either_sign=True)

    def mlp(self, name, hidden, width, bias=False):
        self.linear(f"{name}.gate_proj", width, hidden, bias)
        self.linear(f"{name}.up_proj", width, hidden, bias)
        self.linear(f"{name}.down_proj", hidden, width, bias)


def _add_gpt2(layout, config):
    hidden = config["n_embd"]
    inner = config.get("n_inner") or 4 * hidden
    layout.linear("transformer.wte", config["vocab_size"], hidden, gain=2)
    layout.linear("transformer.wpe", config["n_positions"], hidden, gain=2)
    layout.final_norm("transformer.ln_f", hidden, 1, bias=True)
    if not config.get("tie_word_embeddings", True):
        layout.linear("lm_head", config["vocab_size"], hidden, gain=2)
    for i in range(config["n_layer"]):
        layer = f"transformer.h.{i}"
        layout.norm(f"{layer}.ln_1", hidden, 1, bias=True)
        layout.norm(f"{layer}.ln_2", hidden, 1, bias=True)
        layout.linear(f"{layer}.attn.c_attn", 3 * hidden, hidden, True, transposed=True)
        layout.linear(f"{layer}.attn.c_proj", hidden, hidden, True, transposed=True)
        layout.linear(f"{layer}.mlp.c_fc", inner, hidden, True, transposed=True)
        layout.linear(f"{layer}.mlp.c_proj", hidden, inner, True, transposed=True)


def _head_size(config):
    shared_out = config["hidden_size"] // config["num_attention_heads"]
    default = {"qwen3": 128, "gemma3_text": 256}.get(config["model_type"], shared_out)
    return config.get("head_dim", default)


def _add_attention(layout, config, name, gain_mean):
    family, hidden = config["model_type"], config["hidden_size"]
    heads = config["num_attention_heads"]
    head = _head_size(config)
    kv_heads = config.get("num_key_value_heads", heads)
    bias = config.get("attention_bias", False)
    for part, count in (("q", heads), ("k", kv_heads), ("v", kv_heads)):
        layout.linear(f"{name}.{part}_proj", count * head, hidden, bias or family == "qwen2")
    layout.linear(f"{name}.o_proj", hidden, heads * head, bias)
    if family in ("qwen3", "qwen3_moe", "gemma3_text"):
        layout.norm(f"{name}.q_norm", head, gain_mean)
        layout.norm(f"{name}.k_norm", head, gain_mean)


def _has_experts(config, layer):
    return (
        config["model_type"] == "qwen3_moe"
        and layer not in config.get("mlp_only_layers", [])
        and (layer + 1) % config.get("decoder_sparse_step", 1) == 0
    )


def _add_llama_style(layout, config):
    hidden = config["hidden_size"]
    gemma = config["model_type"] == "gemma3_text"
    gain_mean = 0 if gemma else 1
    norms = ["input", "post_attention"] + (["pre_feedforward", "post_feedforward"] if gemma else [])
    layout.linear("model.embed_tokens", config["vocab_size"], hidden, gain=2)
    layout.final_norm("model.norm", hidden, gain_mean)
    if not config.get("tie_word_embeddings", gemma):
        layout.linear("lm_head", config["vocab_size"], hidden, gain=2)
    for i in range(config["num_hidden_layers"]):
        layer = f"model.layers.{i}"
        for norm in norms:
            layout.norm(f"{layer}.{norm}_layernorm", hidden, gain_mean)
        _add_attention(layout, config, f"{layer}.self_attn", gain_mean)
        if not _has_experts(config, i):
            layout.mlp(f"{layer}.mlp", hidden, config["intermediate_size"], config.get("mlp_bias"))
            continue
        experts = config.get("num_experts") or config["num_local_experts"]
        layout.linear(f"{layer}.mlp.gate", experts, hidden)
        for j in range(experts):
            layout.mlp(f"{layer}.mlp.experts.{j}", hidden, config["moe_intermediate_size"])


def tensors_of(config):
    """The tensors of a Hugging Face checkpoint, by name."""
    layout = _Layout()
    (_add_gpt2 if config["model_type"] == "gpt2" else _add_llama_style)(layout, config)
    return dict(layout)


def gguf_architecture(config):
    return GGUF_ARCHITECTURES.get(config["model_type"], config["model_type"])


def gguf_metadata(config):
    keys = {key: config[n] for key, names in GGUF_KEYS.items() for n in names if config.get(n)}
    if "rope.freq_base" in keys:  # which a config may give as an integer
        keys["rope.freq_base"] = float(keys["rope.freq_base"])
    if config["model_type"] == "gpt2":
        keys["feed_forward_length"] = 4 * config["n_embd"]
        keys["attention.layer_norm_epsilon"] = 1e-5
    scaling = config.get("rope_scaling") or {}
    if scaling.get("rope_type") in ("linear", "yarn"):
        keys["rope.scaling.type"] = scaling["rope_type"]
        keys["rope.scaling.factor"] = scaling["factor"]
        keys["rope.scaling.original_context_length"] = scaling.get(
            "original_max_position_embeddings"
        )
    return keys


def as_stored_in_gguf(config, name, values):
    """What llama.cpp's converter makes of one tensor's values."""
    family = config["model_type"]
    if family == "gpt2" and ".h." in name:
        return values.T
    if family == "gemma3_text" and name.endswith("norm.weight"):
        return values + 1
    if gguf_architecture(config) == "llama" and re.search(r"\.[qk]_proj", name):
        halves = values.reshape(-1, 2, _head_size(config) // 2, *values.shape[1:])
        return halves.swapaxes(1, 2).reshape(values.shape)  # RoPE's pairs are side by side
    return values
