from ..family import GROUPED, Family, Tensor, changed, layer_names
from .qwen import EXPERTS, add_qwen3

VISION = {"hidden_size": 8, "intermediate_size": 8, "depth": 1, "num_heads": 1}
VISION |= {"out_hidden_size": 78, "num_position_embeddings": 4, "deepstack_visual_indexes": [0]}
SECTIONS = {"rope_type": "default", "mrope_section": [3, 3, 3], "mrope_interleaved": True}


def gguf_keys(config):
    return {"rope.dimension_sections": [*config["rope_scaling"]["mrope_section"], 0]}


QWEN3_VL = Family(
    "qwen3_vl_text",
    {**GROUPED, "rope_scaling": SECTIONS},
    add_qwen3,
    options=[{"rope_theta": ..., "attention_bias": True}],
    published={"Qwen3-VL-2B": {"tie_word_embeddings": True, "rope_theta": 5000000}},
    wrapper={"model_type": "qwen3_vl", "vision_config": VISION},
    always_wrapped=True,
    gguf_architecture="qwen3vl",
    gguf_keys=gguf_keys,
)


def add_moe(layout, config):
    """With the experts stacked and transposed, as they are published."""
    hidden, width, count = (
        config[k] for k in ("hidden_size", "moe_intermediate_size", "num_experts")
    )
    layout.ends(config)
    for i, layer in enumerate(layer_names(config)):
        layout.layer_norms(layer, config)
        layout.attention(f"{layer}.self_attn", config, norm_mean=1)
        if i in config.get("mlp_only_layers", []):
            layout.dense_mlp(layer, config)
            continue
        layout.linear(f"{layer}.mlp.gate", count, hidden)
        layout[f"{layer}.mlp.experts.gate_up_proj"] = Tensor(
            (count, hidden, 2 * width), hidden**-0.5
        )
        layout[f"{layer}.mlp.experts.down_proj"] = Tensor((count, width, hidden), width**-0.5)


def moe_to_gguf(config, weights):
    weights = changed(weights, r"\.experts\.", lambda values: values.swapaxes(1, 2))
    width = config["moe_intermediate_size"]
    for i, layer in enumerate(layer_names(config)):
        both = weights.pop(f"{layer}.mlp.experts.gate_up_proj")
        weights[f"blk.{i}.ffn_gate_exps.weight"] = both[:, :width]
        weights[f"blk.{i}.ffn_up_exps.weight"] = both[:, width:]
        weights[f"blk.{i}.ffn_down_exps.weight"] = weights.pop(f"{layer}.mlp.experts.down_proj")
    return weights


QWEN3_VL_MOE = Family(
    "qwen3_vl_moe_text",
    {**GROUPED, **EXPERTS, "rope_scaling": SECTIONS},
    add_moe,
    options=[{"mlp_only_layers": [0]}],
    published={"Qwen3-VL-30B-A3B": {"norm_topk_prob": True, "decoder_sparse_step": 1}},
    wrapper={"model_type": "qwen3_vl_moe", "vision_config": VISION},
    always_wrapped=True,
    gguf_architecture="qwen3vlmoe",
    gguf_keys=gguf_keys,
    to_gguf=moe_to_gguf,
)
