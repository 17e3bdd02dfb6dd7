"""The golden models. Between them they have the first architectures and every tokenizer step."""

from golden.model_files import FLOAT_TYPES, QUANTISED_TYPES, Model
from golden.vocabularies import JSON_TOKENIZERS as JSON
from golden.vocabularies import GgufTokenizer

GPT2 = {"model_type": "gpt2", "n_embd": 32, "n_head": 2, "n_layer": 2, "n_positions": 128}
EXPERTS = {"num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
ORIGINAL = "original_max_position_embeddings"
YARN = {"rope_type": "yarn", "factor": 4.0, ORIGINAL: 256}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1, "high_freq_factor": 4}


def config(family, width=32, **options):
    """What is left out takes its default, which is thereby frozen too."""
    return {
        "model_type": family,
        "hidden_size": width,
        "intermediate_size": max(width, 96),
        "num_hidden_layers": 2,
        "num_attention_heads": width // 16,
        "num_key_value_heads": 1,
        "head_dim": 16,
        "max_position_embeddings": 1024,
        **options,
    }


def gguf(model, pre, types=("Q8_0",), keys=None, **options):
    width = model.get("hidden_size", 32)
    epsilon = "layer_norm_epsilon" if model is GPT2 else "layer_norm_rms_epsilon"
    sizes = {
        "block_count": 2,
        "context_length": model.get("n_positions", 1024),
        "embedding_length": width,
        "feed_forward_length": model.get("intermediate_size", 128),
        "attention.head_count": width // 16,
        "attention.head_count_kv": model.get("num_key_value_heads", 2),
        f"attention.{epsilon}": 1e-5,
    }
    return Model(model, GgufTokenizer(pre), types, sizes | (keys or {}), **options)


# Each of these continues vocabularies.SAMPLE, which is longer than their windows.
ARCHITECTURES = {
    "gpt2": Model(GPT2, JSON["gpt2"], ("F32",)),
    "gpt2-options": Model(
        GPT2
        | {"n_inner": 70, "activation_function": "relu", "tie_word_embeddings": False}
        | {"scale_attn_weights": False, "scale_attn_by_inverse_layer_idx": True},
        JSON["prefix-space"],
        ("F16",),
    ),
    "llama": Model(config("llama"), JSON["llama2"], ("F32",)),
    "llama-options": Model(
        config(
            "llama",
            attention_bias=True,
            mlp_bias=True,
            hidden_act="gelu",
            tie_word_embeddings=True,
            rope_theta=500000.0,
            rope_scaling=LLAMA3 | {ORIGINAL: 256},
        ),
        JSON["llama3"],
    ),
    "mistral": Model(config("mistral", sliding_window=9), JSON["tekken"]),
    "qwen2": Model(
        config(
            "qwen2",
            use_sliding_window=True,
            sliding_window=9,
            max_window_layers=1,
            rope_scaling=YARN,
        ),
        JSON["qwen2"],
    ),
    "qwen3": Model(
        config(
            "qwen3",
            layer_types=["sliding_attention", "full_attention"],
            use_sliding_window=True,
            sliding_window=9,
            rope_parameters=YARN
            | {"rope_theta": 700.0, "mscale": 1.5, "mscale_all_dim": 0.5, "truncate": False},
        ),
        JSON["digits"],
        ("F16",),
    ),
    "qwen3_moe": Model(config("qwen3_moe", **EXPERTS, mlp_only_layers=[0]), JSON["metaspace"]),
    "gemma3_text": Model(
        config(
            "gemma3_text",
            sliding_window=9,
            sliding_window_pattern=2,
            query_pre_attn_scalar=13,
            attn_logit_softcapping=2.0,
            final_logit_softcapping=3.0,
            rope_scaling={"rope_type": "linear", "factor": 8.0},
        ),
        JSON["gemma"],
    ),
    **{
        f"split-{name}": Model(config("llama"), JSON[name])
        for name in ["gpt-4o", "kimi-k2", "deepseek-v3"]
    },
    "gpt2.gguf": gguf(GPT2, "gpt-2", ("F16",)),
    "llama.gguf": gguf(config("llama", rope_scaling=LLAMA3), "llama-bpe", ("BF16",)),
    "qwen2.gguf": gguf(
        config("qwen2"),
        "qwen2",
        keys={"rope.scaling.type": "yarn", "rope.scaling.factor": 4.0},
    ),
    "qwen3.gguf": gguf(config("qwen3", tie_word_embeddings=True), "tekken", ("Q4_0",)),
    "qwen3moe.gguf": gguf(
        config("qwen3_moe", **EXPERTS),
        "smollm",
        keys={"expert_count": 5, "expert_used_count": 2, "expert_feed_forward_length": 32},
    ),
    "gemma3.gguf": gguf(
        config("gemma3_text"),
        "default",
        keys={
            "attention.sliding_window": 9,
            "attention.sliding_window_pattern": 2,
            "final_logit_softcapping": 3.0,
            "rope.freq_base": 1e6,
            "rope.scaling.factor": 8.0,
        },
    ),
    "every-type.gguf": gguf(config("llama", 256), "llama-bpe", (*QUANTISED_TYPES, *FLOAT_TYPES)),
}

# These have the templates, and are flat so that a request can make them say anything.
CHAT = {
    "plain": Model(config("llama"), JSON["gpt2"], templates=("plain",), flat=True),
    "hermes": Model(config("qwen3"), JSON["qwen2"], templates=("hermes",), flat=True),
    "llama3": Model(config("llama"), JSON["llama3"], templates=("llama",), flat=True),
    "tags": Model(config("qwen3"), JSON["qwen2"], templates=("tags",), flat=True),
    "language": Model(config("llama"), JSON["gpt2"], templates=("language",), flat=True),
    "language-shown": Model(
        config("llama"),
        JSON["gpt2"],
        templates=("language",),
        template_ending="{{ part }}",
        flat=True,
    ),
    "mistral.gguf": gguf(
        config("llama"), "default", ("F16",), templates=("mistral", "mistral-tools"), flat=True
    ),
}

MODELS = ARCHITECTURES | CHAT


def write_model(folder, name):
    """Returns its path, and writes it unless it is there."""
    if not (folder / name).exists():
        MODELS[name].write(folder / name)
    return folder / name
