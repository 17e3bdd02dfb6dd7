import numpy as np

from ..family import FULL, GROUPED, SLIDING, Family, changed, layer_names, with_rope_pairs
from .gemma3 import NORMS

VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
VISION |= {"num_attention_heads": 1, "pos_emb_height": 2, "pos_emb_width": 2}


def add_tensors(layout, config):
    queries = config["num_attention_heads"] * config["head_dim"]
    layout.ends(config)
    for layer in layer_names(config):
        layout.layer_norms(layer, config, NORMS, gain_mean=0)
        layout.attention(f"{layer}.self_attn", config)
        layout.linear(f"{layer}.self_attn.gate_proj", queries, config["hidden_size"])
        layout.dense_mlp(layer, config)


def gguf_keys(config):
    layers = config["num_hidden_layers"]
    return {
        "logit_scale": config["output_multiplier"],
        "attention.sliding_window_pattern": [(layers - 1 - i) % 4 != 0 for i in range(layers)],
    }


def to_gguf(config, weights):
    weights = changed(with_rope_pairs(config, weights), "layernorm", lambda gain: gain + 1)
    ones = np.ones(config["head_dim"], np.float32)
    for i, layer in enumerate(layer_names(config)):
        weights[f"blk.{i}.attn_gate.weight"] = weights.pop(f"{layer}.self_attn.gate_proj.weight")
        weights[f"blk.{i}.attn_q_norm.weight"] = ones * np.float32(config["qk_scale_factor"])
        weights[f"blk.{i}.attn_k_norm.weight"] = ones
    return weights


MUSE_GLIMMER = Family(
    "muse_glimmer_text",
    {
        **GROUPED,
        "num_hidden_layers": 3,
        "sliding_window": 43,
        "qk_scale_factor": 1.7,
        "output_multiplier": 0.9,
        "final_logit_softcapping": 7.0,
    },
    add_tensors,
    options=[
        {"post_norm_eps": 0.05},
        {"hidden_activation": "gelu_pytorch_tanh", "attention_bias": True},
        {"layer_types": [FULL, SLIDING, FULL], "layer_rope_theta": [5000.0, 0, 5000.0]},
        dict.fromkeys(["qk_scale_factor", "output_multiplier", "final_logit_softcapping"], ...),
    ],
    wrapper={
        "model_type": "muse_glimmer",
        "vision_config": VISION,
        "out_hidden_size": 32,
        "projector_hidden_size": 8,
    },
    always_wrapped=True,
    gguf_architecture="muse-glimmer",
    gguf_names_as="gemma3",
    gguf_keys=gguf_keys,
    to_gguf=to_gguf,
)
