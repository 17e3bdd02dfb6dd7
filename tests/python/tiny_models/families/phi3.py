import math

import numpy as np

from ..family import GROUPED, Family, head_size, layer_names


def long_rope(count, name="type"):
    short, long = np.linspace(1, 1.4, count), np.geomspace(1.1, 30, count)
    tables = {"short_factor": short.tolist(), "long_factor": long.tolist()}
    return {"rope_scaling": {name: "longrope", **tables}}


def add_tensors(layout, config):
    hidden, width, head = config["hidden_size"], config["intermediate_size"], head_size(config)
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    layout.ends(config)
    for layer in layer_names(config):
        layout.layer_norms(layer, config)
        layout.linear(f"{layer}.self_attn.qkv_proj", (heads + 2 * kv_heads) * head, hidden)
        layout.linear(f"{layer}.self_attn.o_proj", hidden, heads * head)
        layout.linear(f"{layer}.mlp.gate_up_proj", 2 * width, hidden)
        layout.linear(f"{layer}.mlp.down_proj", hidden, width)


def gguf_keys(config):
    original = config["original_max_position_embeddings"]
    keys = {
        "rope.dimension_count": int(head_size(config) * config.get("partial_rotary_factor", 1)),
        "rope.scaling.original_context_length": original,
    }
    if config.get("rope_scaling"):
        stretch = config["max_position_embeddings"] / original
        keys["rope.scaling.attn_factor"] = math.sqrt(1 + math.log(stretch) / math.log(original))
    return keys


def to_gguf(config, weights):
    rope = config.get("rope_scaling")
    kinds = ("long", "short") if rope else ()
    return weights | {f"rope_factors_{k}.weight": np.float32(rope[f"{k}_factor"]) for k in kinds}


# The tests' tokens outgrow the original context, so the oracles take the long table too.
PHI3 = Family(
    "phi3",
    {
        "architectures": ["Phi3ForCausalLM"],
        **GROUPED,
        "hidden_size": 120,
        "head_dim": ...,
        "pad_token_id": None,
        "original_max_position_embeddings": 64,
        "sliding_window": 41,
    },
    add_tensors,
    options=[
        {"sliding_window": None},
        {"partial_rotary_factor": 0.5},
        long_rope(10),
        long_rope(10) | {"original_max_position_embeddings": 2048},
        {"rope_scaling": long_rope(10, "rope_type")["rope_scaling"] | {"attention_factor": 1.4}},
    ],
    published={
        "Phi-3.5-mini": long_rope(10) | {"sliding_window": 262144, "attention_bias": False},
        "Phi-4-mini": long_rope(8)
        | {"partial_rotary_factor": 0.8, "tie_word_embeddings": True, "sliding_window": 262144}
        | {"full_attn_mod": 1, "interpolate_factor": 1, "lm_head_bias": False, "mlp_bias": False},
        "Phi-4": {"sliding_window": None, "original_max_position_embeddings": 2048},
    },
    gguf_keys=gguf_keys,
    to_gguf=to_gguf,
    gguf_options=[long_rope(8) | {"partial_rotary_factor": 0.8}],
    for_llama_cpp={"sliding_window": None},  # it ignores the window
)
