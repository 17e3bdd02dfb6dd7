import numpy as np

from ..family import GROUPED, YARN, Family, Tensor, layer_names


def is_sparse(config, i):
    if "mlp_layer_types" in config:
        return config["mlp_layer_types"][i] == "sparse"
    return i >= config["first_k_dense_replace"]


def add_attention(layout, name, config):
    hidden, heads, rank = (
        config[k] for k in ("hidden_size", "num_attention_heads", "kv_lora_rank")
    )
    plain, turned, value = (config[f"{k}_head_dim"] for k in ("qk_nope", "qk_rope", "v"))
    bias = config.get("attention_bias", False)
    if query_rank := config["q_lora_rank"]:
        layout.linear(f"{name}.q_a_proj", query_rank, hidden, bias)
        layout.norm(f"{name}.q_a_layernorm", query_rank)
        layout.linear(f"{name}.q_b_proj", heads * (plain + turned), query_rank)
    else:
        layout.linear(f"{name}.q_proj", heads * (plain + turned), hidden)
    layout.linear(f"{name}.kv_a_proj_with_mqa", rank + turned, hidden, bias)
    layout.norm(f"{name}.kv_a_layernorm", rank)
    layout.linear(f"{name}.kv_b_proj", heads * (plain + value), rank)
    layout.linear(f"{name}.o_proj", hidden, heads * value, bias)


def add_tensors(layout, config):
    hidden, count = config["hidden_size"], config["n_routed_experts"]
    size = config["moe_intermediate_size"]
    layout.ends(config)
    for i, layer in enumerate(layer_names(config)):
        layout.layer_norms(layer, config)
        add_attention(layout, f"{layer}.self_attn", config)
        if not is_sparse(config, i):
            layout.dense_mlp(layer, config)
            continue
        layout.linear(f"{layer}.mlp.gate", count, hidden)
        layout[f"{layer}.mlp.gate.e_score_correction_bias"] = Tensor((count,), 0.2)
        layout.mlp(f"{layer}.mlp.shared_experts", hidden, size * config["n_shared_experts"])
        for expert in range(count):
            layout.mlp(f"{layer}.mlp.experts.{expert}", hidden, size)
    for i in range(config.get("num_nextn_predict_layers", 0)):
        layout.norm(f"model.layers.{config['num_hidden_layers'] + i}.enorm", hidden)


def gguf_keys(config):
    rank, turned = config["kv_lora_rank"], config["qk_rope_head_dim"]
    all_dimensions = (config.get("rope_scaling") or {}).get("mscale_all_dim")
    return {
        "vocab_size": config["vocab_size"],
        "leading_dense_block_count": config["first_k_dense_replace"],
        "attention.head_count_kv": 1,
        "attention.q_lora_rank": config["q_lora_rank"] or 0,
        "attention.kv_lora_rank": rank,
        "attention.key_length": rank + turned,
        "attention.value_length": rank,
        "attention.key_length_mla": config["qk_nope_head_dim"] + turned,
        "attention.value_length_mla": config["v_head_dim"],
        "rope.dimension_count": turned,
        "rope.scaling.yarn_log_multiplier": all_dimensions and 0.1 * all_dimensions,
        "expert_count": config["n_routed_experts"],
        "expert_shared_count": config["n_shared_experts"],
        "expert_group_count": config["n_group"],
        "expert_group_used_count": config["topk_group"],
        "expert_gating_func": 2,
        "expert_weights_scale": config["routed_scaling_factor"],
        "expert_weights_norm": config["norm_topk_prob"] or None,
    }


def to_gguf(config, weights):
    converted = {}
    for name, values in weights.items():
        if "kv_b_proj" in name:
            heads = values.reshape(config["num_attention_heads"], -1, config["kv_lora_rank"])
            keys, heads = np.split(heads, [config["qk_nope_head_dim"]], axis=1)
            converted[name.replace("kv_b", "k_b")] = keys.swapaxes(1, 2)
            converted[name.replace("kv_b", "v_b")] = heads
        elif "enorm" not in name:
            converted[name.replace("correction_bias", "correction.bias")] = values
    return converted


LATENT = {
    **{key: value for key, value in GROUPED.items() if key != "head_dim"},
    "num_hidden_layers": 3,
    "num_key_value_heads": 6,
    "q_lora_rank": 37,
    "kv_lora_rank": 45,
    "qk_nope_head_dim": 19,
    "qk_rope_head_dim": 10,
    "v_head_dim": 23,
    "first_k_dense_replace": 1,
    "n_routed_experts": 12,
    "n_shared_experts": 1,
    "moe_intermediate_size": 43,
    "num_experts_per_tok": 3,
    "norm_topk_prob": True,
    "routed_scaling_factor": 1.8,
}
SCALED = {"rope_scaling": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}}
K_SIZES = {"num_key_value_heads": 8, "q_lora_rank": 256, "kv_lora_rank": 256, "head_dim": ...}
K_SIZES |= {"qk_nope_head_dim": 32, "v_head_dim": 32}
K_SIZES |= {"num_hidden_layers": 2, "routed_scaling_factor": 0.5}  # rounding flips some choices
PUBLISHED = {"attention_bias": False, "hidden_act": "silu", "topk_method": "noaux_tc"}
PUBLISHED |= {"num_nextn_predict_layers": 1}

DEEPSEEK_V3 = Family(
    "deepseek_v3",
    {"architectures": ["DeepseekV3ForCausalLM"], **LATENT, "n_group": 4, "topk_group": 2},
    add_tensors,
    options=[
        {"q_lora_rank": None},
        {"rope_interleave": False},
        {"attention_bias": True},
        {"rope_scaling": YARN | {"mscale": 1.2, "mscale_all_dim": 0.7}},
        {"topk_group": 3},
        {"norm_topk_prob": False},
        {"n_shared_experts": 2, "first_k_dense_replace": 0},
    ],
    published={
        "V3": PUBLISHED
        | {"ep_size": 1, "moe_layer_freq": 1, "scoring_func": "sigmoid", "rope_theta": 10000}
        | {
            "rope_scaling": {"type": "yarn", "factor": 40, "beta_fast": 32, "beta_slow": 1}
            | {"mscale": 1.0, "mscale_all_dim": 1.0, "original_max_position_embeddings": 64}
        }
    },
    gguf_architecture="deepseek2",
    gguf_keys=gguf_keys,
    to_gguf=to_gguf,
    gguf_options=[SCALED, {"q_lora_rank": None, "norm_topk_prob": False, "n_shared_experts": 2}],
    for_converter=K_SIZES | SCALED | {"scoring_func": "sigmoid"},
)

GLM4_MOE_LITE = Family(
    "glm4_moe_lite",
    {"architectures": ["Glm4MoeLiteForCausalLM"], **LATENT, "n_group": 1, "topk_group": 1},
    add_tensors,
    options=[{"mlp_layer_types": ["sparse", "dense", "sparse"]}],
    published={"GLM-4.7-Flash": PUBLISHED | {"partial_rotary_factor": 1.0, "rope_scaling": None}},
    gguf_architecture="deepseek2",
    gguf_keys=gguf_keys,
    to_gguf=to_gguf,
    for_converter=K_SIZES,
)
