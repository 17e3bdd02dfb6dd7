import math
import re

from ..family import GROUPED, Family, Tensor
from ..recurrent import add_mamba, mamba_to_gguf, scan_keys

KINDS = {"mamba": "M", "linear_attention": "M", "attention": "*", "mlp": "-", "moe": "E"}
MAMBA = {"mamba_num_heads": 6, "mamba_head_dim": 37, "n_groups": 2, "ssm_state_size": 19}
MAMBA |= {"conv_kernel": 4}
EXPERTS = {"hybrid_override_pattern": "ME*ME", "n_routed_experts": 8, "num_experts_per_tok": 3}
EXPERTS |= {"moe_intermediate_size": 43, "moe_shared_expert_intermediate_size": 51}
EXPERTS |= {"routed_scaling_factor": 1.5, "norm_topk_prob": True}
EXPERTS |= {"n_group": 1, "topk_group": 1, "n_shared_experts": 1}


def pattern(config):
    kinds = config.get("layers_block_type")
    return "".join(KINDS[kind] for kind in kinds) if kinds else config["hybrid_override_pattern"]


def sizes(config):
    return [config[name] for name in MAMBA]


def add_mlp(layout, name, hidden, width, bias=False):
    layout.linear(f"{name}.up_proj", width, hidden, bias)
    layout.linear(f"{name}.down_proj", hidden, width, bias)


def add_experts(layout, name, config):
    hidden, count, bias = config["hidden_size"], config["n_routed_experts"], config.get("mlp_bias")
    layout.linear(f"{name}.gate", count, hidden)
    layout[f"{name}.gate.e_score_correction_bias"] = Tensor((count,), 0.2)
    if latent := config.get("moe_latent_size"):
        layout.linear(f"{name}.fc1_latent_proj", latent, hidden, bias)
        layout.linear(f"{name}.fc2_latent_proj", hidden, latent, bias)
    for i in range(count):
        add_mlp(layout, f"{name}.experts.{i}", latent or hidden, config["moe_intermediate_size"])
    width = config["moe_shared_expert_intermediate_size"]
    add_mlp(layout, f"{name}.shared_experts", hidden, width, bias)


def add_tensors(layout, config):
    hidden = config["hidden_size"]
    layout.ends(config)
    layout["backbone.embeddings.weight"] = layout.pop("model.embed_tokens.weight")
    layout["backbone.norm_f.weight"] = layout.pop("model.norm.weight")
    for i, kind in enumerate(pattern(config)):
        layout.norm(f"backbone.layers.{i}.norm", hidden)
        name = f"backbone.layers.{i}.mixer"
        if kind == "M":
            add_mamba(layout, name, hidden, sizes(config), config.get("use_conv_bias", True))
        elif kind == "*":
            layout.attention(name, config)
        elif kind == "E":
            add_experts(layout, name, config)
        else:
            add_mlp(layout, name, hidden, config["intermediate_size"], config.get("mlp_bias"))


def gguf_keys(config):
    kinds = pattern(config)
    widths = {"-": config["intermediate_size"], "E": config.get("moe_intermediate_size")}
    return scan_keys(*sizes(config)) | {
        "block_count": len(kinds),
        "feed_forward_length": [widths.get(kind, 0) for kind in kinds],
        "attention.head_count_kv": [config["num_key_value_heads"] * (k == "*") for k in kinds],
        "attention.layer_norm_rms_epsilon": config["layer_norm_epsilon"],
        "attention.layer_norm_epsilon": config["layer_norm_epsilon"],
        "expert_count": config.get("n_routed_experts"),
        "expert_shared_count": config.get("n_shared_experts"),
        "expert_shared_feed_forward_length": config.get("moe_shared_expert_intermediate_size"),
        "expert_weights_norm": config.get("norm_topk_prob"),
        "expert_weights_scale": config.get("routed_scaling_factor"),
        "expert_group_count": config.get("n_group"),
        "expert_group_used_count": config.get("topk_group"),
        "moe_latent_size": config.get("moe_latent_size"),
    }


def to_gguf(config, weights):
    def rename(name):
        name = re.sub(r"backbone(.*)mixer\.experts", r"model\1mlp.experts", name)
        return name.replace("correction_bias", "correction.bias")

    weights = mamba_to_gguf(weights, "mixer", config["n_groups"])
    return {rename(name): each for name, each in weights.items()}


NEMOTRON_H = Family(
    "nemotron_h",
    {"architectures": ["NemotronHForCausalLM"], **GROUPED | MAMBA, "layer_norm_epsilon": 1e-4}
    | {"num_hidden_layers": 5, "hybrid_override_pattern": "M-*M-"}
    | {"rms_norm_eps": ..., "rope_theta": ...},
    add_tensors,
    options=[
        {"time_step_limit": [0.2, 0.6], "use_conv_bias": False},
        {"layers_block_type": ["attention", "mlp", "mamba"], "mlp_hidden_act": "silu"},
        EXPERTS,
        EXPERTS | {"moe_latent_size": 29, "mlp_bias": True, "n_group": 4, "topk_group": 2},
    ],
    published={
        "NVIDIA-Nemotron-3-Nano-30B-A3B": EXPERTS
        | {"partial_rotary_factor": 1.0, "rope_theta": 10000, "sliding_window": None}
        | {"time_step_limit": [0.0, math.inf], "mamba_proj_bias": False, "use_bias": False}
        | {"mamba_hidden_act": "silu", "mlp_hidden_act": "relu2", "expand": 2, "chunk_size": 128}
    },
    gguf_architecture=lambda config: "nemotron_h_moe" if "E" in pattern(config) else "nemotron_h",
    gguf_keys=gguf_keys,
    to_gguf=to_gguf,
    gguf_options=[EXPERTS, EXPERTS | {"moe_latent_size": 29, "n_group": 4, "topk_group": 2}],
    same_bits_in_gguf=False,
    for_converter=EXPERTS | {"rms_norm_eps": 1e-4, "mamba_num_heads": 4, "mamba_head_dim": 64},
)
