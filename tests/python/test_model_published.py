"""Small models with the keys and quirks of popular checkpoints, which must not be refused."""

import json

import numpy as np
import pytest
from cli_helpers import chat, completion, first_choice, from_jsonl, to_jsonl
from forward_pass import describe, logits, logprob_errors, reference_logits
from tiny_models import PLAIN_ADDED_TOKENS, TOKENIZER_SIZE, write_model
from tiny_models.gguf_files import write_gguf

SAVED = {"attention_dropout": 0.0, "initializer_range": 0.02, "torch_dtype": "bfloat16"}
SAVED |= {"transformers_version": "4.51.0", "use_cache": True, "rope_scaling": None}
LLAMA = {"attention_bias": False, "mlp_bias": False, "pretraining_tp": 1, "hidden_act": "silu"}
QWEN = {"use_sliding_window": False, "sliding_window": None, "max_window_layers": 1}
GEMMA = {"attn_logit_softcapping": None, "final_logit_softcapping": None}
GEMMA |= {"hidden_activation": "gelu_pytorch_tanh", "cache_implementation": "hybrid"}
LLAMA3 = {"rope_type": "llama3", "factor": 32.0, "original_max_position_embeddings": 8192}
LLAMA3 |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
LONG = {"max_position_embeddings": 131072}

CONFIGS = {
    "Llama 2, TinyLlama": (
        "llama",
        LLAMA | {"head_dim": ..., "hidden_size": 84, "rope_theta": ...},
    ),
    "Llama 3.2 from Unsloth": (
        "llama",
        LLAMA | LONG | {"rope_scaling": LLAMA3, "eos_token_id": [1, 2], "unsloth_fixed": True},
    ),
    "SmolLM2": ("llama", LLAMA | {"is_llama_config": True, "rope_interleaved": False}),
    "Mistral Nemo": ("mistral", {"sliding_window": None, "max_position_embeddings": 1024000}),
    "DeepSeek-R1-Distill-Qwen": ("qwen2", QWEN | {"sliding_window": 16, "use_mrope": False}),
    "DeepSeek-R1-0528-Qwen3": (
        "qwen3",
        QWEN | LONG | {"rope_scaling": YARN | {"attn_factor": 0.878}},
    ),
    "Qwen3-30B-A3B": (
        "qwen3_moe",
        QWEN | {"mlp_only_layers": [], "output_router_logits": False, "router_aux_loss_coef": 1e-3},
    ),
    "Gemma 3 270M": (
        "gemma3_text",
        GEMMA
        | {"sliding_window_pattern": ..., "_sliding_window_pattern": 6}
        | {"layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
        | {"use_bidirectional_attention": False, "tie_word_embeddings": ...},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CONFIGS)
def test_the_config_means_what_it_does_in_transformers(tmp_path, name):
    family, keys = CONFIGS[name]
    write_model(tmp_path, family, **SAVED | keys)
    assert logprob_errors(logits(tmp_path), reference_logits(tmp_path)).max() < 1e-3


@pytest.mark.parametrize(
    ("family", "keys"),
    [
        ("llama", {"vocab_size": 277, "rope.dimension_count": 18}),
        ("llama", {"expert_count": 0, "expert_used_count": 0}),
        ("llama", {"rope.scaling.type": "none", "rope.scaling.finetuned": False}),
        ("qwen2", {"use_parallel_residual": True}),
        ("qwen3_moe", {"expert_shared_feed_forward_length": 0}),
    ],
    ids=str,
)
def test_gguf_keys_without_effect_are_skipped(tmp_path, family, keys):
    folder = write_model(tmp_path / "model", family)
    assert describe(write_gguf(tmp_path / "model.gguf", folder, keys=keys)) == describe(folder)


def test_a_token_past_the_embeddings_fails_only_where_it_is_used(samebits, tmp_path):
    """The text-only Gemma 3 models have no row for the image token of their tokenizer."""
    write_model(tmp_path, "gemma3_text", vocab_size=TOKENIZER_SIZE - 1)
    schema = {"name": "answer", "schema": {"type": "boolean"}}
    requests = [
        completion("plain", logprobs=5),
        chat(
            "constrained",
            [{"role": "user", "content": "Yes?"}],
            response_format={"type": "json_schema", "json_schema": schema},
        ),
        completion("past", PLAIN_ADDED_TOKENS[-1]),
    ]
    output = samebits("batch", "-m", tmp_path, "-", stdin=to_jsonl(requests), status=None).stdout
    plain, constrained, past = from_jsonl(output)
    assert np.isfinite(first_choice(plain)["logprobs"]["token_logprobs"]).all()
    assert json.loads(first_choice(constrained)["message"]["content"]) in (True, False)
    assert past["response"]["status_code"] == 400
    assert str(TOKENIZER_SIZE - 1) in past["response"]["body"]["error"]["message"]
