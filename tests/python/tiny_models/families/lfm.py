import re

import numpy as np

from ..family import FULL, GROUPED, SLIDING, Family, Tensor, changed, head_size, layer_names
from ..recurrent import add_convolution

CONFIG = {key: value for key, value in GROUPED.items() if key != "rms_norm_eps"} | {
    "norm_eps": 1e-4,
    "num_hidden_layers": 3,
    "layer_types": ["conv", FULL, "conv"],
    "conv_L_cache": 3,
    "tie_word_embeddings": True,
}
LFM2_SIZES = {"hidden_size": 84, "head_dim": ...}
EXPERTS = {"num_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 43}
ROPES = {
    SLIDING: {"rope_type": "default", "rope_theta": 700.0},
    FULL: {"rope_type": "proportional", "rope_theta": 5000.0, "partial_rotary_factor": 0.5},
}


def layer_types(config):
    layers = range(config["num_hidden_layers"])
    if "full_attn_idxs" in config:
        return [FULL if i in config["full_attn_idxs"] else "conv" for i in layers]
    return config.get("layer_types") or [["conv", "conv", FULL, "conv", SLIDING][i] for i in layers]


def mlp_width(config):
    width = config.get("block_ff_dim", config.get("intermediate_size"))
    if not config.get("block_auto_adjust_ff_dim", config["model_type"] == "lfm2"):
        return width
    width = int(config.get("block_ffn_dim_multiplier", 1) * int(2 * width / 3))
    return width + -width % config.get("block_multiple_of", 256)


def add_mlp(layout, name, hidden, width):
    layout.linear(f"{name}.w1", width, hidden)
    layout.linear(f"{name}.w3", width, hidden)
    layout.linear(f"{name}.w2", hidden, width)


def add_experts(layout, name, config):
    hidden, count = config["hidden_size"], config["num_experts"]
    layout.linear(f"{name}.gate", count, hidden)
    if config.get("use_expert_bias", True):
        layout[f"{name}.expert_bias"] = Tensor((count,), 0.2)
    for i in range(count):
        add_mlp(layout, f"{name}.experts.{i}", hidden, config["moe_intermediate_size"])


def add_attention(layout, name, config):
    layout.attention(name, config, norm_mean=1)
    if config["model_type"] != "lfm3":
        for old, new in {
            "o_proj": "out_proj",
            "q_norm": "q_layernorm",
            "k_norm": "k_layernorm",
        }.items():
            layout[f"{name}.{new}.weight"] = layout.pop(f"{name}.{old}.weight")
    elif config.get("use_attention_gate", True):
        layout.linear(f"{name}.gate_proj", config["num_attention_heads"], config["hidden_size"])


def add_tensors(layout, config):
    hidden = config["hidden_size"]
    tied = config.get("tie_embedding", config.get("tie_word_embeddings", True))
    layout.ends(config | {"tie_word_embeddings": tied})
    layout["model.embedding_norm.weight"] = layout.pop("model.norm.weight")
    norms = ["operator", "ffn"]
    if config.get("use_sandwich_norm", config["model_type"] == "lfm3"):
        norms += ["post_operator", "post_ffn"]
    for i, (layer, kind) in enumerate(zip(layer_names(config), layer_types(config), strict=True)):
        for norm in norms:
            layout.norm(f"{layer}.{norm}_norm", hidden)
        if kind == "conv":
            layout.linear(f"{layer}.conv.in_proj", 3 * hidden, hidden)
            add_convolution(layout, f"{layer}.conv.conv", hidden, config["conv_L_cache"])
            layout.linear(f"{layer}.conv.out_proj", hidden, hidden)
        else:
            add_attention(layout, f"{layer}.self_attn", config)
        if config["model_type"] == "lfm2_moe" and i >= config["num_dense_layers"]:
            add_experts(layout, f"{layer}.feed_forward", config)
        else:
            add_mlp(layout, f"{layer}.feed_forward", hidden, mlp_width(config))


def gguf_keys(config):
    kv_heads = [config["num_key_value_heads"] * (kind != "conv") for kind in layer_types(config)]
    return {
        "attention.head_count_kv": kv_heads,
        "attention.layer_norm_rms_epsilon": config["norm_eps"],
        "feed_forward_length": mlp_width(config),
        "shortconv.l_cache": config["conv_L_cache"],
    }


def moe_keys(config):
    keys = {"leading_dense_block_count": config["num_dense_layers"], "expert_gating_func": 2}
    return gguf_keys(config) | keys


def lfm3_keys(config):
    return gguf_keys(config) | {
        "attention.sliding_window_pattern": [kind == SLIDING for kind in layer_types(config)],
        "rope.dimension_count": head_size(config),
        "rope.freq_base": config["rope_parameters"][FULL]["rope_theta"],
        "rope.freq_base_swa": config["rope_parameters"][SLIDING]["rope_theta"],
    }


def to_gguf(config, weights):
    weights = changed(weights, r"conv\.conv", np.squeeze)
    return {name.replace("expert_bias", "expert_bias.bias"): each for name, each in weights.items()}


def moe_to_gguf(config, weights):
    pattern = r"model\.(?=layers.*experts)"
    return {re.sub(pattern, "", name): each for name, each in to_gguf(config, weights).items()}


# The `gguf` package has no names for LFM3.
LFM3_NAMES = {"embed_tokens": "token_embd", "embedding_norm": "output_norm", "layers": "blk"}
LFM3_NAMES |= {"post_operator_norm": "post_attention_norm", "post_ffn_norm": "post_ffw_norm"}
LFM3_NAMES |= {"operator_norm": "attn_norm", "conv.conv": "shortconv.conv"}
LFM3_NAMES |= {f"conv.{part}_proj": f"shortconv.{part}_proj" for part in ("in", "out")}
LFM3_NAMES |= {f"self_attn.{part}_proj": f"attn_{part}" for part in ("q", "k", "v", "gate")}
LFM3_NAMES |= {f"self_attn.{part}_norm": f"attn_{part}_norm" for part in "qk"}
LFM3_NAMES |= {"self_attn.o_proj": "attn_output", "feed_forward.w1": "ffn_gate"}
LFM3_NAMES |= {"feed_forward.w3": "ffn_up", "feed_forward.w2": "ffn_down", "model.": ""}


def lfm3_to_gguf(config, weights):
    pattern = re.compile("|".join(map(re.escape, LFM3_NAMES)))
    pairs = np.arange(head_size(config) // 2)
    turning = int(config["rope_parameters"][FULL]["partial_rotary_factor"] * len(pairs))
    return {"rope_freqs.weight": np.float32(np.where(pairs < turning, 1, 1e30))} | {
        pattern.sub(lambda found: LFM3_NAMES[found[0]], name): each
        for name, each in to_gguf(config, weights).items()
    }


LFM2 = Family(
    "lfm2",
    {"architectures": ["Lfm2ForCausalLM"], **CONFIG | LFM2_SIZES, "block_multiple_of": 23},
    add_tensors,
    options=[
        {"block_auto_adjust_ff_dim": False, "conv_L_cache": 5},
        {"block_ff_dim": 300, "block_ffn_dim_multiplier": 1.15, "tie_embedding": False},
        {"layer_types": ..., "full_attn_idxs": [2]},
    ],
    published={
        "LFM2-350M": {"block_dim": 84, "block_ff_dim": 400, "intermediate_size": ...}
        | {"block_ffn_dim_multiplier": 1.0, "block_multiple_of": 256, "block_norm_eps": 1e-5}
        | {"block_use_swiglu": True, "conv_bias": False, "conv_dim": 84, "use_pos_enc": True}
        | {"layer_types": ..., "full_attn_idxs": [1], "num_heads": 6, "tie_word_embeddings": ...}
    },
    wrapper={
        "model_type": "lfm2_vl",
        "architectures": ["Lfm2VlForConditionalGeneration"],
        "projector_hidden_size": 16,
        "vision_config": {"model_type": "siglip2_vision_model", "hidden_size": 16}
        | {"intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2},
    },
    gguf_keys=gguf_keys,
    to_gguf=to_gguf,
)

LFM2_MOE = Family(
    "lfm2_moe",
    {"architectures": ["Lfm2MoeForCausalLM"], **CONFIG | LFM2_SIZES | EXPERTS}
    | {"num_dense_layers": 1},
    add_tensors,
    options=[
        {"use_expert_bias": False, "num_dense_layers": 0},
        {"norm_topk_prob": False, "routed_scaling_factor": 0.7},
    ],
    gguf_architecture="lfm2moe",
    gguf_keys=moe_keys,
    to_gguf=moe_to_gguf,
    for_converter={},
)

LFM3 = Family(
    "lfm3",
    {"architectures": ["Lfm3ForCausalLM"], **CONFIG, "rope_theta": ..., "rope_parameters": ROPES}
    | {"num_hidden_layers": 4, "layer_types": ["conv", FULL, "conv", SLIDING]}
    | {"conv_L_cache": 7, "sliding_window": 45, "pad_token_id": 0},
    add_tensors,
    options=[
        {"use_sandwich_norm": False, "use_attention_gate": False},
        {"num_hidden_layers": 5, "layer_types": ..., "rope_parameters": ...},
    ],
    wrapper={
        "model_type": "lfm3_vl",
        "architectures": ["Lfm3VlForConditionalGeneration"],
        "projector_hidden_size": 16,
        "vision_config": {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
        | {"num_attention_heads": 2, "num_key_value_heads": 2},
    },
    gguf_names_as="lfm2",
    gguf_keys=lfm3_keys,
    to_gguf=lfm3_to_gguf,
    gguf_options=[{"use_sandwich_norm": False}],
)
