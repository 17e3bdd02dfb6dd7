from functools import partial

from ..family import FULL, GROUPED, LLAMA_STYLE, SLIDING, YARN, Family, Layout, layer_names

WINDOW = {"use_sliding_window": True, "sliding_window": 33}
SAVED = {"use_sliding_window": False, "sliding_window": None, "max_window_layers": 1}
EXPERTS = {"num_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 43}


def add_qwen3(layout, config):
    layout.llama(config, head=config.get("head_dim", 128), norm_mean=1)


def add_qwen3_moe(layout, config):
    hidden = config["hidden_size"]
    layout.ends(config)
    for i, layer in enumerate(layer_names(config)):
        layout.layer_norms(layer, config)
        layout.attention(f"{layer}.self_attn", config, norm_mean=1)
        if i in config.get("mlp_only_layers", []) or (i + 1) % config.get("decoder_sparse_step", 1):
            layout.dense_mlp(layer, config)
            continue
        experts = config.get("num_experts") or config["num_local_experts"]
        layout.linear(f"{layer}.mlp.gate", experts, hidden)
        for j in range(experts):
            layout.mlp(f"{layer}.mlp.experts.{j}", hidden, config["moe_intermediate_size"])


QWEN2 = Family(
    "qwen2",
    {"architectures": ["Qwen2ForCausalLM"], **LLAMA_STYLE},
    partial(Layout.llama, qkv_bias=True),
    options=[{**WINDOW, "max_window_layers": 1}, {**WINDOW, "layer_types": [SLIDING, FULL]}],
    published={"DeepSeek-R1-Distill-Qwen": SAVED | {"sliding_window": 16, "use_mrope": False}},
    for_llama_cpp={"hidden_size": 7 * 18},
    for_converter={},
)

QWEN3 = Family(
    "qwen3",
    {"architectures": ["Qwen3ForCausalLM"], **GROUPED, "tie_word_embeddings": True},
    add_qwen3,
    options=[
        {**WINDOW, "max_window_layers": 0},
        {"head_dim": ..., "attention_bias": True},
        {"rope_scaling": YARN},
    ],
    published={
        "DeepSeek-R1-0528-Qwen3": SAVED
        | {"rope_scaling": YARN | {"original_max_position_embeddings": 32768, "attn_factor": 0.878}}
        | {"max_position_embeddings": 131072}
    },
    gguf_options=[{"rope_scaling": {"rope_type": "yarn", "factor": 4.0}}],
    for_converter={},
)

QWEN3_MOE = Family(
    "qwen3_moe",
    {"architectures": ["Qwen3MoeForCausalLM"], **GROUPED, **EXPERTS, "norm_topk_prob": True},
    add_qwen3_moe,
    options=[
        {"norm_topk_prob": ...},
        {"mlp_only_layers": [1]},
        {"decoder_sparse_step": 2},
        {"num_experts": ..., "num_local_experts": 5, "num_experts_per_tok": 1},
        WINDOW,
    ],
    published={
        "Qwen3-30B-A3B": SAVED
        | {"mlp_only_layers": [], "output_router_logits": False, "router_aux_loss_coef": 1e-3}
    },
    gguf_architecture="qwen3moe",
    for_converter={},
)
