import numpy as np

from ..family import GROUPED, YARN, Family, Layout, layer_names, with_rope_pairs

SCALES = {"embedding_multiplier": 3, "attention_multiplier": 0.35}
SCALES |= {"residual_multiplier": 0.63, "logits_scaling": 1.3}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 39, "mamba_expand": 2, "mamba_n_groups": 1}
MAMBA |= {"mamba_d_state": 16, "mamba_d_conv": 4}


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


def add_granite4(layout, config):
    hidden, width = config["hidden_size"], config["shared_intermediate_size"]
    layout.ends(config)
    for layer in layer_names(config):
        layout.layer_norms(layer, config)
        layout.attention(f"{layer}.self_attn", config)
        layout.linear(f"{layer}.shared_mlp.input_linear", 2 * width, hidden)
        layout.linear(f"{layer}.shared_mlp.output_linear", hidden, width)


def granite4_keys(config):
    return gguf_keys(config) | {
        "feed_forward_length": config["shared_intermediate_size"],
        "rope.scaling.finetuned": config["position_embedding_type"] == "rope",
    }


def granite4_to_gguf(config, weights):
    weights = with_rope_pairs(config, weights)
    for layer in layer_names(config):
        gate, up = np.split(weights.pop(f"{layer}.shared_mlp.input_linear.weight"), 2)
        down = weights.pop(f"{layer}.shared_mlp.output_linear.weight")
        for name, values in {"gate": gate, "up": up, "down": down}.items():
            weights[f"{layer}.mlp.{name}_proj.weight"] = values
    return weights


GRANITE4 = Family(
    "granitemoehybrid",
    {
        "architectures": ["GraniteMoeHybridForCausalLM"],
        **GROUPED | SCALES | MAMBA,
        "shared_intermediate_size": 213,
        "layer_types": ["attention"] * 2,
        "position_embedding_type": "rope",
        "num_local_experts": 0,
        "num_experts_per_tok": 0,
    },
    add_granite4,
    options=[{"position_embedding_type": "nope"}],
    published={
        "granite-4.0-350m": {"init_method": "mup", "normalization_function": "rmsnorm"}
        | {"rope_theta": 10000000, "rope_scaling": None, "tie_word_embeddings": True}
        | {"hidden_size": 84, "head_dim": ..., "mamba_d_head": 42, "router_aux_loss_coef": 0.01}
    },
    gguf_architecture="granite",
    gguf_keys=granite4_keys,
    to_gguf=granite4_to_gguf,
    gguf_options=[{"position_embedding_type": "nope"}],
    for_converter={"shared_intermediate_size": 512, "mamba_d_head": 128},
)
