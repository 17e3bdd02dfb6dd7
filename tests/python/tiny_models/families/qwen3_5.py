import re

import numpy as np

from ..family import FULL, GROUPED, YARN, Family, changed, layer_names
from ..recurrent import add_convolution, add_decay, scan_keys, scan_to_gguf

LINEAR = "linear_attention"
ROPE = {"rope_type": "default", "rope_theta": 5000.0, "partial_rotary_factor": 0.25}
ROPE |= {"mrope_interleaved": True, "mrope_section": [1, 1, 1]}
CONFIG = {key: value for key, value in GROUPED.items() if key != "rope_theta"} | {
    "num_hidden_layers": 3,
    "full_attention_interval": 2,
    "head_dim": 24,
    "rope_parameters": ROPE,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 19,
    "linear_value_head_dim": 37,
    "linear_conv_kernel_dim": 4,
}
EXPERTS = {"num_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 43}
EXPERTS |= {"shared_expert_intermediate_size": 51, "intermediate_size": ...}
VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
VISION |= {"out_hidden_size": 78, "num_position_embeddings": 4}
PUBLISHED = {"attn_output_gate": True, "mlp_only_layers": [], "mamba_ssm_dtype": "float32"}
PUBLISHED |= {"mtp_num_hidden_layers": 1, "mtp_use_dedicated_embeddings": False}
PUBLISHED |= {"layer_types": [LINEAR, FULL, LINEAR], "tie_word_embeddings": True}
SQUARE_STATE = {"linear_key_head_dim": 32, "linear_value_head_dim": 32}  # llama.cpp has no other


def sizes(config):
    names = "num_value_heads", "value_head_dim", "num_key_heads", "key_head_dim", "conv_kernel_dim"
    return [config[f"linear_{name}"] for name in names]


def recurrent_layers(config):
    if "layer_types" in config:
        return [kind == LINEAR for kind in config["layer_types"]]
    period = config.get("full_attention_interval", 4)
    return [(i + 1) % period != 0 for i in range(config["num_hidden_layers"])]


def add_delta(layout, name, config):
    hidden, (heads, head, groups, key, taps) = config["hidden_size"], sizes(config)
    channels = 2 * groups * key + heads * head
    for part, outputs in {"qkv": channels, "z": heads * head, "b": heads, "a": heads}.items():
        layout.linear(f"{name}.in_proj_{part}", outputs, hidden)
    add_convolution(layout, f"{name}.conv1d", channels, taps)
    add_decay(layout, name, heads)
    layout.norm(f"{name}.norm", head)
    layout.linear(f"{name}.out_proj", hidden, heads * head)


def add_experts(layout, name, config):
    hidden = config["hidden_size"]
    layout.linear(f"{name}.gate", config["num_experts"], hidden)
    for i in range(config["num_experts"]):
        layout.mlp(f"{name}.experts.{i}", hidden, config["moe_intermediate_size"])
    layout.mlp(f"{name}.shared_expert", hidden, config["shared_expert_intermediate_size"])
    layout.linear(f"{name}.shared_expert_gate", 1, hidden)


def add_blocks(layout, config):
    for layer, recurs in zip(layer_names(config), recurrent_layers(config), strict=True):
        if recurs:
            add_delta(layout, f"{layer}.linear_attn", config)
        else:
            layout.attention(f"{layer}.self_attn", config, norm_mean=0)
            gated = 2 * config["num_attention_heads"] * config["head_dim"]
            layout.linear(f"{layer}.self_attn.q_proj", gated, config["hidden_size"])
        if "num_experts" in config:
            add_experts(layout, f"{layer}.mlp", config)
        else:
            layout.dense_mlp(layer, config)


def add_tensors(layout, config):
    layout.ends(config, gain_mean=0)
    for layer in layer_names(config):
        layout.layer_norms(layer, config, gain_mean=0)
    add_blocks(layout, config)


def gguf_keys(config):
    rope = config["rope_parameters"]
    return scan_keys(*sizes(config)) | {
        "full_attention_interval": config.get("full_attention_interval", 4),
        "attention.recurrent_layers": recurrent_layers(config) if "layer_types" in config else None,
        "rope.dimension_count": int(config["head_dim"] * rope["partial_rotary_factor"]),
        "rope.dimension_sections": [*rope["mrope_section"], 0],
        "expert_shared_feed_forward_length": config.get("shared_expert_intermediate_size"),
    }


def interleave_heads(config, weights):
    heads, head, groups, key, _ = sizes(config)
    by_head = np.arange(heads).reshape(groups, -1).T.ravel()
    by_value = (by_head[:, None] * head + np.arange(head)).ravel()
    by_channel = np.concatenate([np.arange(2 * groups * key), 2 * groups * key + by_value])
    weights = changed(weights, r"in_proj_[ab]|A_log|dt_bias", lambda rows: rows[by_head])
    weights = changed(weights, "in_proj_z", lambda rows: rows[by_value])
    weights = changed(weights, r"in_proj_qkv|attn\.conv1d", lambda rows: rows[by_channel])
    return changed(weights, "out_proj", lambda matrix: matrix[:, by_value].copy())


def join_projections(weights):
    """As later converters do."""
    for source in [name for name in weights if "in_proj_qkv" in name]:
        layer = re.search(r"\d+", source)[0]
        for name, parts in {"attn_qkv_gate": ("qkv", "z"), "ssm_beta_alpha": "ba"}.items():
            matrices = [weights.pop(source.replace("qkv", part)) for part in parts]
            weights[f"blk.{layer}.{name}.weight"] = np.concatenate(matrices)


def to_gguf(config, weights):
    weights = scan_to_gguf(interleave_heads(config, weights))
    weights = changed(weights, r"(?<!linear_attn\.)norm\.weight", lambda gains: gains + 1)
    weights = changed(weights, "shared_expert_gate", np.squeeze)
    if config.get("joined_in_gguf"):
        join_projections(weights)
    return weights


COMMON = {
    "add_tensors": add_tensors,
    "gguf_keys": gguf_keys,
    "to_gguf": to_gguf,
    "same_bits_in_gguf": False,
    "for_llama_cpp": SQUARE_STATE,
    "for_converter": SQUARE_STATE
    | {
        "num_hidden_layers": 4,
        "full_attention_interval": 4,
        "shared_expert_intermediate_size": 256,
    },
}

QWEN3_5 = Family(
    "qwen3_5_text",
    {"architectures": ["Qwen3_5ForCausalLM"], **CONFIG},
    options=[
        {"layer_types": [FULL, LINEAR, LINEAR], "linear_conv_kernel_dim": 2},
        {"linear_num_key_heads": 6, "full_attention_interval": ..., "num_hidden_layers": 4},
        {"rope_parameters": ROPE | YARN | {"partial_rotary_factor": 0.5}},
    ],
    published={"Qwen3.5-0.8B": PUBLISHED},
    wrapper={
        "model_type": "qwen3_5",
        "architectures": ["Qwen3_5ForConditionalGeneration"],
        "vision_config": VISION,
    },
    gguf_architecture="qwen35",
    gguf_options=[{"joined_in_gguf": True, "layer_types": [LINEAR, LINEAR, FULL]}],
    **COMMON,
)

QWEN3_5_MOE = Family(
    "qwen3_5_moe_text",
    {"architectures": ["Qwen3_5MoeForCausalLM"], **CONFIG, **EXPERTS},
    wrapper={
        "model_type": "qwen3_5_moe",
        "architectures": ["Qwen3_5MoeForConditionalGeneration"],
        "vision_config": VISION,
    },
    gguf_architecture="qwen35moe",
    **COMMON,
)
