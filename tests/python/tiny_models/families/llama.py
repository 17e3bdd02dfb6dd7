import numpy as np

from ..family import GROUPED, YARN, Family, Layout, with_rope_pairs

LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 64}
LLAMA3 |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
SAVED = {"attention_bias": False, "mlp_bias": False, "pretraining_tp": 1, "hidden_act": "silu"}


def to_gguf(config, weights):
    weights, rope = with_rope_pairs(config, weights), config.get("rope_scaling") or {}
    if rope.get("rope_type") != "llama3":
        return weights
    size = config["head_dim"]
    wavelengths = 2 * np.pi * config.get("rope_theta", 1e4) ** (np.arange(0, size, 2) / size)
    turns = rope.get("original_max_position_embeddings", 8192) / wavelengths
    kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return weights | {"rope_freqs.weight": np.float32(1 / (kept + (1 - kept) / rope["factor"]))}


LLAMA = Family(
    "llama",
    {"architectures": ["LlamaForCausalLM"], **GROUPED},
    Layout.llama,
    options=[
        {"attention_bias": True},
        {"mlp_bias": True},
        {"tie_word_embeddings": True},
        {"hidden_act": "gelu_fast", "rms_norm_eps": 0.01},
        {"hidden_size": 84, "head_dim": ..., "num_key_value_heads": ..., "rope_theta": ...},
        {"rope_scaling": {"type": "linear", "factor": 2.5}},
        {"rope_scaling": LLAMA3},
        {"rope_theta": ..., "rope_parameters": {**LLAMA3, "rope_theta": 700.0}},
        {"rope_theta": ..., "rope_parameters": {"rope_theta": 700.0}},
        {"rope_scaling": YARN},
        {"rope_scaling": {"type": "yarn", "factor": 3.0}},
        {"rope_scaling": {**YARN, "truncate": False, "beta_fast": 8, "beta_slow": 2}},
        {"rope_scaling": {**YARN, "attention_factor": 0.8}},
        {"rope_scaling": {**YARN, "mscale": 2.0, "mscale_all_dim": 0.5}},
    ],
    published={
        "Llama 2, TinyLlama": SAVED | {"head_dim": ..., "hidden_size": 84, "rope_theta": ...},
        "Llama 3.2 from Unsloth": SAVED
        | {"rope_scaling": LLAMA3 | {"factor": 32.0, "original_max_position_embeddings": 8192}}
        | {"max_position_embeddings": 131072, "eos_token_id": [1, 2], "unsloth_fixed": True},
        "SmolLM2": SAVED | {"is_llama_config": True, "rope_interleaved": False},
    },
    to_gguf=to_gguf,
    gguf_options=[
        {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True},
        {"rope_scaling": {"rope_type": "linear", "factor": 2.5}},
    ],
    for_converter={},
)
