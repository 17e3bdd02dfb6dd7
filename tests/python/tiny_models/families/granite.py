import numpy as np

from ..family import GROUPED, YARN, Family, Layout, Tensor, layer_names, with_rope_pairs
from ..recurrent import add_mamba, mamba_to_gguf, scan_keys

SCALES = {"embedding_multiplier": 3, "attention_multiplier": 0.35}
SCALES |= {"residual_multiplier": 0.63, "logits_scaling": 1.3}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 39, "mamba_expand": 2, "mamba_n_groups": 2}
MAMBA |= {"mamba_d_state": 19, "mamba_d_conv": 4}
EXPERTS = {"num_local_experts": 7, "num_experts_per_tok": 3, "intermediate_size": 43}
DENSE = {"layer_types": ["attention"] * 3, "position_embedding_type": "rope"}


def gguf_keys(config):
    return {
        "embedding_scale": float(config["embedding_multiplier"]),
        "attention.scale": config["attention_multiplier"],
        "residual_scale": config["residual_multiplier"],
        "logit_scale": float(config["logits_scaling"]),
    }


GRANITE = Family(
    "granite",
    {"architectures": ["GraniteForCausalLM"], **GROUPED, **SCALES},
    Layout.llama,
    options=[dict.fromkeys(SCALES, ...), {"attention_bias": True, "mlp_bias": True}],
    gguf_keys=gguf_keys,
    to_gguf=with_rope_pairs,
    gguf_options=[{"rope_scaling": YARN, "tie_word_embeddings": True}],
    for_converter={},
)


def mamba_sizes(config):
    return [
        config[f"mamba_{key}"] for key in ("n_heads", "d_head", "n_groups", "d_state", "d_conv")
    ]


def add_experts(layout, name, config):
    count, hidden = config["num_local_experts"], config["hidden_size"]
    width = config["intermediate_size"]
    layout.linear(f"{name}.router.layer", count, hidden)
    layout[f"{name}.input_linear.weight"] = Tensor((count, 2 * width, hidden), hidden**-0.5)
    layout[f"{name}.output_linear.weight"] = Tensor((count, hidden, width), width**-0.5)


def add_granite4(layout, config):
    hidden, width = config["hidden_size"], config["shared_intermediate_size"]
    layout.ends(config)
    for layer, kind in zip(layer_names(config), config["layer_types"], strict=True):
        layout.layer_norms(layer, config)
        if kind == "mamba":
            conv_bias = config.get("mamba_conv_bias", True)
            add_mamba(layout, f"{layer}.mamba", hidden, mamba_sizes(config), conv_bias)
        else:
            layout.attention(f"{layer}.self_attn", config)
        layout.linear(f"{layer}.shared_mlp.input_linear", 2 * width, hidden)
        layout.linear(f"{layer}.shared_mlp.output_linear", hidden, width)
        if config["num_local_experts"]:
            add_experts(layout, f"{layer}.block_sparse_moe", config)


def granite4_keys(config):
    keys = gguf_keys(config)
    keys["rope.scaling.finetuned"] = config["position_embedding_type"] == "rope"
    if experts := config["num_local_experts"]:
        keys["expert_count"] = experts
        keys["expert_shared_feed_forward_length"] = config["shared_intermediate_size"]
    else:
        keys["feed_forward_length"] = config["shared_intermediate_size"]
    if "mamba" in config["layer_types"]:
        kv_heads = [config["num_key_value_heads"] * (k != "mamba") for k in config["layer_types"]]
        keys |= scan_keys(*mamba_sizes(config)) | {"attention.head_count_kv": kv_heads}
    return keys


def granite4_to_gguf(config, weights):
    weights = mamba_to_gguf(with_rope_pairs(config, weights), "mamba", config["mamba_n_groups"])
    suffixes = {"shared_mlp": ""}
    if config["num_local_experts"]:
        suffixes = {"shared_mlp": "_shexp", "block_sparse_moe": "_exps"}
    for i, layer in enumerate(layer_names(config)):
        for module, suffix in suffixes.items():
            gate, up = np.split(weights.pop(f"{layer}.{module}.input_linear.weight"), 2, axis=-2)
            down = weights.pop(f"{layer}.{module}.output_linear.weight")
            for name, values in {"gate": gate, "up": up, "down": down}.items():
                weights[f"blk.{i}.ffn_{name}{suffix}.weight"] = values
    return weights


GRANITE4 = Family(
    "granitemoehybrid",
    {
        "architectures": ["GraniteMoeHybridForCausalLM"],
        **GROUPED | SCALES | MAMBA,
        "shared_intermediate_size": 213,
        "num_hidden_layers": 3,
        "layer_types": ["mamba", "attention", "mamba"],
        "position_embedding_type": "nope",
        "num_local_experts": 0,
        "num_experts_per_tok": 0,
    },
    add_granite4,
    options=[
        EXPERTS,
        {"position_embedding_type": "rope"},
        {"mamba_conv_bias": False, "mamba_n_groups": 1, "time_step_limit": [0.2, 0.6]},
    ],
    published={
        "granite-4.0-350m": DENSE
        | {"init_method": "mup", "normalization_function": "rmsnorm"}
        | {"rope_theta": 10000000, "rope_scaling": None, "tie_word_embeddings": True}
        | {"hidden_size": 84, "head_dim": ..., "mamba_d_head": 42, "router_aux_loss_coef": 0.01},
        "saved by transformers 5": {"time_step_limit": [0.0, {"__float__": "Infinity"}]},
    },
    gguf_architecture=lambda c: "granitehybrid" if "mamba" in c["layer_types"] else "granite",
    gguf_keys=granite4_keys,
    to_gguf=granite4_to_gguf,
    gguf_options=[EXPERTS, DENSE],
    same_bits_in_gguf=False,
    for_converter={"shared_intermediate_size": 512, "mamba_d_head": 128},
)
