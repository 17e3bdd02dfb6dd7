from ..family import Family, changed


def add_tensors(layout, config):
    hidden = config["n_embd"]
    inner = config.get("n_inner") or 4 * hidden
    layout.linear("transformer.wte", config["vocab_size"], hidden, gain=2)
    layout.linear("transformer.wpe", config["n_positions"], hidden, gain=2)
    layout.final_norm("transformer.ln_f", hidden, bias=True)
    if not config.get("tie_word_embeddings", True):
        layout.linear("lm_head", config["vocab_size"], hidden, gain=2)
    for i in range(config["n_layer"]):
        layer = f"transformer.h.{i}"
        layout.norm(f"{layer}.ln_1", hidden, bias=True)
        layout.norm(f"{layer}.ln_2", hidden, bias=True)
        layout.linear(f"{layer}.attn.c_attn", 3 * hidden, hidden, True, transposed=True)
        layout.linear(f"{layer}.attn.c_proj", hidden, hidden, True, transposed=True)
        layout.linear(f"{layer}.mlp.c_fc", inner, hidden, True, transposed=True)
        layout.linear(f"{layer}.mlp.c_proj", hidden, inner, True, transposed=True)


def gguf_keys(config):
    return {
        "block_count": config["n_layer"],
        "context_length": config["n_positions"],
        "embedding_length": config["n_embd"],
        "feed_forward_length": 4 * config["n_embd"],
        "attention.head_count": config["n_head"],
        "attention.layer_norm_epsilon": 1e-5,
    }


GPT2 = Family(
    "gpt2",
    {
        "architectures": ["GPT2LMHeadModel"],
        "n_embd": 75,
        "n_head": 3,
        "n_layer": 2,
        "n_positions": 2048,
    },
    add_tensors,
    options=[
        {"activation_function": "gelu"},
        {"activation_function": "relu", "n_inner": 111},
        {"scale_attn_weights": False},
        {"scale_attn_by_inverse_layer_idx": True},
        {"layer_norm_epsilon": 0.01},
        {"tie_word_embeddings": False},
    ],
    gguf_keys=gguf_keys,
    to_gguf=lambda config, weights: changed(weights, r"\.h\.", lambda values: values.T),
    for_converter={"n_embd": 256, "n_head": 8, "n_ctx": 2048, "layer_norm_epsilon": 1e-5},
)
