"""A family's config, its tensors and its keys in GGUF."""

from .families import FAMILIES
from .family import Layout
from .tokenizer import END_OF_TEXT, IM_END, VOCABULARY_SIZE

# Overrides under which every row of a Llama-style model is a whole number of 32-element blocks.
QUANTISABLE = {
    "hidden_size": 96,
    "intermediate_size": 288,
    "moe_intermediate_size": 64,
    "head_dim": 16,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
}

# The usual keys of GGUF, and the keys of config.json that they come from.
GGUF_KEYS = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.value_length": "head_dim",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "attention.sliding_window": "sliding_window",
    "attention.sliding_window_pattern": "sliding_window_pattern",
    "rope.freq_base": "rope_theta",
    "rope.freq_base_swa": "rope_local_base_freq",
    "expert_count": "num_experts",
    "expert_used_count": "num_experts_per_tok",
    "expert_feed_forward_length": "moe_intermediate_size",
    "final_logit_softcapping": "final_logit_softcapping",
}


def make_config(family, **overrides):
    """A text model's config.json. An override of `...` removes the key."""
    config = {
        "model_type": family,
        "vocab_size": VOCABULARY_SIZE,
        "bos_token_id": END_OF_TEXT,
        "eos_token_id": IM_END,
        **FAMILIES[family].config,
        **overrides,
    }
    return {key: value for key, value in config.items() if value is not ...}


def family_of(config):
    return FAMILIES[config.get("text_config", config)["model_type"]]


def tensors_of(config):
    """The tensors of a Hugging Face checkpoint, by name."""
    layout = Layout()
    family_of(config).add_tensors(layout, config)
    return dict(layout)


def gguf_architecture(config):
    name = family_of(config).gguf_architecture or config["model_type"]
    return name(config) if callable(name) else name


def gguf_metadata(config):
    keys = {key: config[name] for key, name in GGUF_KEYS.items() if config.get(name)}
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if theta := rope.get("rope_theta", config.get("rope_theta")):
        keys["rope.freq_base"] = float(theta)  # which a config may give as an integer
    if rope.get("rope_type") in ("linear", "yarn"):
        keys["rope.scaling.type"] = rope["rope_type"]
        keys["rope.scaling.factor"] = rope["factor"]
        keys["rope.scaling.original_context_length"] = rope.get("original_max_position_embeddings")
    return keys | family_of(config).gguf_keys(config)
