from ..family import FULL, GROUPED, SLIDING, Family, Layout, layer_names, with_rope_pairs

PIXTRAL = {"model_type": "pixtral", "hidden_size": 8, "intermediate_size": 8, "head_dim": 8}
PIXTRAL |= {"num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32}
MISTRAL3 = {"model_type": "mistral3", "vision_config": PIXTRAL}

MISTRAL = Family(
    "mistral",
    {"architectures": ["MistralForCausalLM"], **GROUPED, "sliding_window": 45},
    Layout.llama,
    options=[{"sliding_window": None}, {"sliding_window": 1}, {"layer_types": [SLIDING, FULL]}],
    published={"Mistral Nemo": {"sliding_window": None, "max_position_embeddings": 1024000}},
    wrapper=MISTRAL3,
    gguf_architecture="llama",
    to_gguf=with_rope_pairs,
    for_gguf={"sliding_window": None},
    for_converter={},
)

ROPE = {"rope_type": "yarn", "rope_theta": 5000.0, "factor": 64.0, "llama_4_scaling_beta": 0.1}
ROPE |= {"original_max_position_embeddings": 32, "mscale": 1.0, "mscale_all_dim": 1.0}


def ministral_keys(config):
    rope = config["rope_parameters"]
    return {
        "attention.temperature_scale": rope["llama_4_scaling_beta"],
        "rope.scaling.yarn_log_multiplier": rope["mscale_all_dim"],
    }


MINISTRAL3 = Family(
    "ministral3",
    {
        "architectures": ["Ministral3ForCausalLM"],
        **GROUPED,
        "rope_theta": ...,
        "rope_parameters": ROPE,
    },
    Layout.llama,
    options=[{"rope_parameters": ROPE | {"llama_4_scaling_beta": 0.0}}, {"sliding_window": 35}],
    published={
        "Ministral-3-3B": {"sliding_window": None, "tie_word_embeddings": True}
        | {"rope_parameters": ROPE | {"type": "yarn", "beta_fast": 32.0, "beta_slow": 1.0}}
    },
    wrapper=MISTRAL3,
    gguf_architecture="mistral3",
    gguf_keys=ministral_keys,
    to_gguf=with_rope_pairs,
    gguf_options=[{"rope_parameters": ROPE | {"mscale_all_dim": 0.5}}],
    for_converter={},
)


def add_mixtral(layout, config):
    hidden, width = config["hidden_size"], config["intermediate_size"]
    layout.ends(config)
    for layer in layer_names(config):
        layout.layer_norms(layer, config)
        layout.attention(f"{layer}.self_attn", config)
        layout.linear(f"{layer}.block_sparse_moe.gate", config["num_local_experts"], hidden)
        for j in range(config["num_local_experts"]):
            expert = f"{layer}.block_sparse_moe.experts.{j}"
            layout.linear(f"{expert}.w1", width, hidden)
            layout.linear(f"{expert}.w2", hidden, width)
            layout.linear(f"{expert}.w3", width, hidden)


MIXTRAL = Family(
    "mixtral",
    {
        "architectures": ["MixtralForCausalLM"],
        **GROUPED,
        "intermediate_size": 43,
        "num_local_experts": 5,
        "num_experts_per_tok": 2,
    },
    add_mixtral,
    options=[{"sliding_window": 35}, {"num_experts_per_tok": 3, "rope_theta": ...}],
    published={
        "Mixtral-8x7B": {"sliding_window": None, "head_dim": ..., "hidden_size": 84}
        | {"output_router_logits": False, "router_aux_loss_coef": 0.02}
    },
    gguf_architecture="llama",
    gguf_keys=lambda config: {"expert_count": config["num_local_experts"]},
    to_gguf=with_rope_pairs,
    for_converter={},
)
