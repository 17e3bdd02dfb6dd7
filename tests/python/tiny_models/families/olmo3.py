from ..family import FULL, GROUPED, SLIDING, YARN, Family, head_size, layer_names

PUBLISHED_YARN = YARN | {"attention_factor": 1.138629436111989, "beta_fast": 32.0, "beta_slow": 1.0}


def add_tensors(layout, config):
    layout.ends(config)
    for layer in layer_names(config):
        layout.layer_norms(layer, config, ("post_attention", "post_feedforward"))
        layout.attention(f"{layer}.self_attn", config)
        layout.norm(f"{layer}.self_attn.q_norm", config["num_attention_heads"] * head_size(config))
        layout.norm(f"{layer}.self_attn.k_norm", config["num_key_value_heads"] * head_size(config))
        layout.dense_mlp(layer, config)


def gguf_keys(config):
    pattern = [(i + 1) % 4 != 0 for i in range(config["num_hidden_layers"])]
    return {"attention.sliding_window_pattern": pattern}


OLMO3 = Family(
    "olmo3",
    {
        "architectures": ["Olmo3ForCausalLM"],
        **GROUPED,
        "num_hidden_layers": 4,
        "rope_theta": 500000.0,
        "sliding_window": 39,
    },
    add_tensors,
    options=[
        {"rope_scaling": YARN},
        {"layer_types": [FULL, SLIDING, FULL, SLIDING], "attention_bias": True},
        {
            "rope_theta": ...,
            "rope_parameters": {
                FULL: YARN | {"rope_theta": 9000.0},
                SLIDING: {"rope_type": "default", "rope_theta": 100.0},
            },
        },
    ],
    published={
        "Olmo-3-7B": {"rope_scaling": PUBLISHED_YARN, "layer_types": [SLIDING] * 3 + [FULL]}
    },
    gguf_architecture="olmo2",
    gguf_keys=gguf_keys,
    gguf_options=[{"rope_scaling": YARN}],
    for_llama_cpp={"hidden_size": 6 * 18},
    for_converter={"rope_scaling": PUBLISHED_YARN},
)
