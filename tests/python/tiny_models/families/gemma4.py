import numpy as np

from ..family import FULL, GROUPED, SLIDING, Family, Tensor, layer_names
from ..tokenizer import VOCABULARY_SIZE
from .gemma3 import NORMS


def ropes(**full):
    proportional = {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 900.0}
    return {SLIDING: {"rope_type": "default", "rope_theta": 300.0}, FULL: proportional | full}


def head_shape(config, i):
    """The layer's head size, and its number of KV heads."""
    usual = config["head_dim"], config["num_key_value_heads"]
    if "per_layer_config" in config:
        own = {int(key): value for key, value in config["per_layer_config"].items()}.get(i, {})
        return own.get("head_dim", usual[0]), own.get("num_key_value_heads", usual[1])
    if config["layer_types"][i] == SLIDING:
        return usual
    fewer = config.get("attention_k_eq_v") and config.get("num_global_key_value_heads")
    return config["global_head_dim"], fewer or usual[1]


def mlp_size(config, i):
    borrows = i >= config["num_hidden_layers"] - config.get("num_kv_shared_layers", 0)
    return config["intermediate_size"] * (2 if borrows and config.get("use_double_wide_mlp") else 1)


def add_experts(layout, layer, config):
    hidden, count, size = (
        config[k] for k in ("hidden_size", "num_experts", "moe_intermediate_size")
    )
    for name in ("pre_feedforward_layernorm_2", *(f"post_feedforward_layernorm_{i}" for i in "12")):
        layout.norm(f"{layer}.{name}", hidden)
    layout.linear(f"{layer}.router.proj", count, hidden, gain=2)
    layout[f"{layer}.router.scale"] = Tensor((hidden,), 2, hidden**0.5)
    layout[f"{layer}.router.per_expert_scale"] = Tensor((count,), 0.25, 1)
    layout[f"{layer}.experts.gate_up_proj"] = Tensor((count, 2 * size, hidden), hidden**-0.5)
    layout[f"{layer}.experts.down_proj"] = Tensor((count, hidden, size), size**-0.5)


def add_tensors(layout, config):
    """As in the published checkpoints, layers that borrow a cache still have K and V."""
    hidden, per_layer = config["hidden_size"], config.get("hidden_size_per_layer_input")
    layout.ends(config, tied=True)
    if per_layer:
        width = config["num_hidden_layers"] * per_layer
        layout.linear("model.embed_tokens_per_layer", config["vocab_size"], width, gain=2)
        layout.linear("model.per_layer_model_projection", width, hidden)
        layout.norm("model.per_layer_projection_norm", per_layer)
    for i, layer in enumerate(layer_names(config)):
        head, kv_heads = head_shape(config, i)
        layout.layer_norms(layer, config, NORMS)
        own = config | {"num_key_value_heads": kv_heads}
        layout.attention(f"{layer}.self_attn", own, head, norm_mean=0.5)  # nothing else scales them
        if config.get("attention_k_eq_v") and config["layer_types"][i] == FULL:
            del layout[f"{layer}.self_attn.v_proj.weight"]
        layout.mlp(f"{layer}.mlp", hidden, mlp_size(config, i))
        layout[f"{layer}.layer_scalar"] = Tensor((1,), 0.1, 0.8)
        if config.get("enable_moe_block"):
            add_experts(layout, layer, config)
        if per_layer:
            layout.linear(f"{layer}.per_layer_input_gate", per_layer, hidden)
            layout.linear(f"{layer}.per_layer_projection", hidden, per_layer)
            layout.norm(f"{layer}.post_per_layer_input_norm", hidden)


def gguf_keys(config):
    layers = range(config["num_hidden_layers"])
    full, sliding = config["global_head_dim"], config["head_dim"]
    sizes = ("attention.key_length", "attention.value_length", "rope.dimension_count")
    return {
        **dict.fromkeys(sizes, full),
        **{f"{name}_swa": sliding for name in sizes},
        "attention.head_count_kv": [head_shape(config, i)[1] for i in layers],
        "feed_forward_length": [mlp_size(config, i) for i in layers],
        "attention.sliding_window_pattern": [kind == SLIDING for kind in config["layer_types"]],
        "attention.shared_kv_layers": config.get("num_kv_shared_layers", 0),
        "embedding_length_per_layer_input": config.get("hidden_size_per_layer_input", 0),
        "expert_used_count": config.get("top_k_experts"),
        "rope.freq_base": config["rope_parameters"][FULL]["rope_theta"],
        "rope.freq_base_swa": config["rope_parameters"][SLIDING]["rope_theta"],
    }


def gguf_name(name):
    if name.endswith("router.scale"):
        return f"blk.{name.split('.')[2]}.ffn_gate_inp.scale"
    if name.endswith("per_expert_scale"):
        return f"blk.{name.split('.')[2]}.ffn_down_exps.scale"
    return name if name.endswith((".weight", ".bias")) else f"{name}.weight"


def to_gguf(config, weights):
    pairs = config["global_head_dim"] // 2
    turned = int(pairs * config["rope_parameters"][FULL]["partial_rotary_factor"])
    divisors = np.float32([1] * turned + [1e30] * (pairs - turned))
    return {gguf_name(name): each for name, each in weights.items()} | {
        "rope_freqs.weight": divisors
    }


DENSE = {
    **{key: value for key, value in GROUPED.items() if key != "rope_theta"},
    "intermediate_size": 91,
    "num_hidden_layers": 4,
    "layer_types": [SLIDING, FULL] * 2,
    "global_head_dim": 42,
    "sliding_window": 37,
    "rope_parameters": ropes(),
    "tie_word_embeddings": True,
}
KEYS_ARE_VALUES = {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
SHARING = {"num_kv_shared_layers": 2, "use_double_wide_mlp": True}
PER_LAYER = {"hidden_size_per_layer_input": 13, "vocab_size_per_layer_input": VOCABULARY_SIZE}
EXPERTS = {"enable_moe_block": True, "num_experts": 7, "top_k_experts": 3}
EXPERTS |= {"moe_intermediate_size": 43}
PUBLISHED = {"attention_bias": False, "hidden_activation": "gelu_pytorch_tanh"}
PUBLISHED |= {"final_logit_softcapping": 30.0, "use_bidirectional_attention": "vision"}
PUBLISHED |= {"num_kv_shared_layers": 0, "use_double_wide_mlp": False}
NO_EXPERTS = {"enable_moe_block": False, "num_experts": None, "top_k_experts": None}
NO_EXPERTS |= {"expert_intermediate_size": None}

CAPPED = {"final_logit_softcapping": 30.0}  # as llama.cpp assumes where a file does not say
SMALL = PUBLISHED | NO_EXPERTS | PER_LAYER | SHARING | {"use_bidirectional_attention": None}
SMALL |= {"attention_k_eq_v": False, "num_global_key_value_heads": None}
MOE = PUBLISHED | KEYS_ARE_VALUES | EXPERTS

GEMMA4 = Family(
    "gemma4_text",
    {"architectures": ["Gemma4ForCausalLM"], **DENSE, "hidden_size_per_layer_input": 0},
    add_tensors,
    options=[
        KEYS_ARE_VALUES,
        SHARING,
        PER_LAYER,
        EXPERTS,
        {"final_logit_softcapping": 5.0},
        {"rope_parameters": ropes(partial_rotary_factor=0.6, factor=3.0)},
        {"rope_parameters": ...},
        {"per_layer_config": {"1": {"head_dim": 22}, "3": {"head_dim": 22}}},
    ],
    published={"E2B": SMALL, "26B-A4B": MOE, "31B": PUBLISHED | NO_EXPERTS | KEYS_ARE_VALUES},
    wrapper={"model_type": "gemma4", "vision_config": None, "audio_config": None},
    gguf_architecture="gemma4",
    gguf_keys=gguf_keys,
    to_gguf=to_gguf,
    for_llama_cpp=CAPPED,
    gguf_options=[SMALL, MOE],
)

GEMMA4_UNIFIED = Family(
    "gemma4_unified_text",
    {"architectures": ["Gemma4UnifiedForCausalLM"], **DENSE, **KEYS_ARE_VALUES},
    add_tensors,
    published={"12B": PUBLISHED},
    wrapper={"model_type": "gemma4_unified", "vision_config": None, "audio_config": None},
    gguf_architecture="gemma4",
    gguf_keys=gguf_keys,
    to_gguf=to_gguf,
    for_llama_cpp=CAPPED,
)
