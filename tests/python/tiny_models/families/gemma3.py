from ..family import FULL, GROUPED, SLIDING, Family, changed, layer_names

NORMS = ("input", "post_attention", "pre_feedforward", "post_feedforward")
LINEAR = {"rope_type": "linear", "factor": 8.0}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "image_size": 32}


def add_tensors(layout, config):
    layout.ends(config, gain_mean=0, tied=True)
    for layer in layer_names(config):
        layout.layer_norms(layer, config, NORMS, gain_mean=0)
        layout.attention(f"{layer}.self_attn", config, config.get("head_dim", 256), norm_mean=0)
        layout.dense_mlp(layer, config)


GEMMA3 = Family(
    "gemma3_text",
    {
        "architectures": ["Gemma3ForCausalLM"],
        **GROUPED,
        "num_hidden_layers": 3,
        "tie_word_embeddings": True,
        "query_pre_attn_scalar": 13,
        "sliding_window": 37,
        "sliding_window_pattern": 3,
        "rope_local_base_freq": 300.0,
    },
    add_tensors,
    options=[
        {"rope_scaling": LINEAR},
        {"layer_types": [FULL, SLIDING, FULL]},
        {"final_logit_softcapping": 5.0},
        {"num_hidden_layers": 7, "sliding_window_pattern": ...},
        dict.fromkeys(["rope_theta", "rope_local_base_freq", "head_dim"], ...),
        {
            "rope_theta": ...,
            "rope_local_base_freq": ...,
            "rope_parameters": {
                FULL: LINEAR | {"rope_theta": 9000.0},
                SLIDING: {"rope_type": "default", "rope_theta": 100.0},
            },
        },
    ],
    published={
        "Gemma 3 270M": {"attn_logit_softcapping": None, "final_logit_softcapping": None}
        | {"hidden_activation": "gelu_pytorch_tanh", "cache_implementation": "hybrid"}
        | {"sliding_window_pattern": ..., "_sliding_window_pattern": 6}
        | {"layer_types": [SLIDING, FULL, SLIDING]}
        | {"use_bidirectional_attention": False, "tie_word_embeddings": ...}
    },
    wrapper={
        "model_type": "gemma3",
        "vision_config": VISION | {"num_attention_heads": 1},
        "mm_tokens_per_image": 4,
    },
    gguf_architecture="gemma3",
    to_gguf=lambda config, weights: changed(weights, r"norm\.weight", lambda gain: gain + 1),
    for_gguf={"query_pre_attn_scalar": 18},
    gguf_options=[
        {"rope_scaling": LINEAR},
        {"num_hidden_layers": 7, "sliding_window_pattern": ...},
        {"final_logit_softcapping": 5.0},
        {"num_hidden_layers": 62, "query_pre_attn_scalar": 78 // 6},
    ],
    # The converter drops the pattern and the sliding layers' base.
    for_converter={"query_pre_attn_scalar": 32, "num_hidden_layers": 6, "sliding_window_pattern": 6}
    | {"rope_local_base_freq": 10000.0, "rope_scaling": LINEAR},
)
