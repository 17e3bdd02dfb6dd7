from ..family import FULL, GROUPED, SLIDING, Family, Tensor, layer_names

YARN = {"rope_type": "yarn", "factor": 32.0, "original_max_position_embeddings": 64}
YARN |= {"beta_fast": 32.0, "beta_slow": 1.0, "truncate": False}
# llama.cpp rounds the bounds of YaRN's ramp, which the model does not. Here they are 0 and 2.996.
WHOLE_BOUNDS = {"rope_scaling": YARN | {"original_max_position_embeddings": 107}}


def add_tensors(layout, config):
    hidden, size = config["hidden_size"], config["intermediate_size"]
    count = config["num_local_experts"]
    layout.ends(config)
    for layer in layer_names(config):
        layout.layer_norms(layer, config)
        layout.attention(f"{layer}.self_attn", config)
        layout[f"{layer}.self_attn.sinks"] = Tensor((config["num_attention_heads"],), 2, 2)
        layout.linear(f"{layer}.mlp.router", count, hidden, bias=True)
        experts = f"{layer}.mlp.experts"
        # Large enough for the clamps to act.
        layout[f"{experts}.gate_up_proj"] = Tensor((count, hidden, 2 * size), 4 * hidden**-0.5)
        layout[f"{experts}.gate_up_proj_bias"] = Tensor((count, 2 * size), 0.5)
        layout[f"{experts}.down_proj"] = Tensor((count, size, hidden), size**-0.5 / 8)
        layout[f"{experts}.down_proj_bias"] = Tensor((count, hidden), 0.25)


def to_gguf(config, weights):
    converted = {}
    for name, values in weights.items():
        if ".experts." not in name:
            converted[f"{name}.weight" if name.endswith("sinks") else name] = values
            continue
        stem, suffix = name.removesuffix("_bias"), ".bias" if name.endswith("_bias") else ".weight"
        rows = values if suffix == ".bias" else values.swapaxes(1, 2)
        if "gate_up" in stem:
            converted[stem.replace("gate_up", "gate") + suffix] = rows[:, 0::2]
            converted[stem.replace("gate_up", "up") + suffix] = rows[:, 1::2]
        else:
            converted[stem + suffix] = rows
    return converted


GPT_OSS = Family(
    "gpt_oss",
    {
        "architectures": ["GptOssForCausalLM"],
        **GROUPED,
        "intermediate_size": 43,
        "num_local_experts": 7,
        "num_experts_per_tok": 3,
        "attention_bias": True,
        "sliding_window": 37,
        "rope_scaling": YARN,
    },
    add_tensors,
    options=[
        {"swiglu_limit": 3.0},
        {"swiglu_alpha": 1.0},
        {"layer_types": [FULL, SLIDING]},
        {"attention_bias": False},
        {"rope_scaling": ..., "rope_theta": ...},
    ],
    published={
        "20b": {"experts_per_token": 3, "hidden_act": "silu", "initial_context_length": 64}
        | {"layer_types": [SLIDING, FULL], "output_router_logits": False, "rope_theta": 150000}
        | {"router_aux_loss_coef": 0.9, "swiglu_limit": 7.0}
    },
    gguf_architecture="gpt-oss",
    gguf_keys=lambda config: {
        "expert_count": config["num_local_experts"],
        "expert_feed_forward_length": config["intermediate_size"],
    },
    to_gguf=to_gguf,
    for_llama_cpp=WHOLE_BOUNDS,
    for_converter={},
)
