"""Logprobs against transformers, for every architecture and every option that changes them."""

import json

import numpy as np
import pytest
from forward_pass import TOKENS, describe, logits, logprob_errors, reference_logits
from tiny_models import FAMILIES, write_model

LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}
SLIDING, FULL = "sliding_attention", "full_attention"
WINDOW = {"use_sliding_window": True, "sliding_window": 33}

# Each must change the logprobs, so that ignoring it cannot pass.
OPTIONS = [
    ("gpt2", {"activation_function": "gelu"}),
    ("gpt2", {"activation_function": "relu", "n_inner": 111}),
    ("gpt2", {"scale_attn_weights": False}),
    ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
    ("gpt2", {"layer_norm_epsilon": 0.01}),
    ("gpt2", {"tie_word_embeddings": False}),
    ("llama", {"attention_bias": True}),
    ("llama", {"mlp_bias": True}),
    ("llama", {"tie_word_embeddings": True}),
    ("llama", {"hidden_act": "gelu_fast", "rms_norm_eps": 0.01}),
    ("llama", {"hidden_size": 84, "head_dim": ..., "num_key_value_heads": ..., "rope_theta": ...}),
    ("llama", {"rope_scaling": {"type": "linear", "factor": 2.5}}),
    ("llama", {"rope_scaling": LLAMA3}),
    ("llama", {"rope_theta": ..., "rope_parameters": {**LLAMA3, "rope_theta": 700.0}}),
    ("llama", {"rope_theta": ..., "rope_parameters": {"rope_theta": 700.0}}),
    ("llama", {"rope_scaling": YARN}),
    ("llama", {"rope_scaling": {"type": "yarn", "factor": 3.0}}),
    ("llama", {"rope_scaling": {**YARN, "truncate": False, "beta_fast": 8, "beta_slow": 2}}),
    ("llama", {"rope_scaling": {**YARN, "attention_factor": 0.8}}),
    ("llama", {"rope_scaling": {**YARN, "mscale": 2.0, "mscale_all_dim": 0.5}}),
    ("mistral", {"sliding_window": None}),
    ("mistral", {"sliding_window": 1}),
    ("mistral", {"layer_types": [SLIDING, FULL]}),
    ("qwen2", {**WINDOW, "max_window_layers": 1}),
    ("qwen2", {**WINDOW, "layer_types": [SLIDING, FULL]}),
    ("qwen3", {**WINDOW, "max_window_layers": 0}),
    ("qwen3", {"head_dim": ..., "attention_bias": True}),
    ("qwen3", {"rope_scaling": YARN}),
    ("qwen3_moe", {"norm_topk_prob": ...}),
    ("qwen3_moe", {"mlp_only_layers": [1]}),
    ("qwen3_moe", {"decoder_sparse_step": 2}),
    ("qwen3_moe", {"num_experts": ..., "num_local_experts": 5, "num_experts_per_tok": 1}),
    ("qwen3_moe", WINDOW),
    ("gemma3_text", {"rope_scaling": {"rope_type": "linear", "factor": 8.0}}),
    ("gemma3_text", {"layer_types": [FULL, SLIDING, FULL]}),
    ("gemma3_text", {"final_logit_softcapping": 5.0}),
    ("gemma3_text", {"num_hidden_layers": 7, "sliding_window_pattern": ...}),
    ("gemma3_text", dict.fromkeys(["rope_theta", "rope_local_base_freq", "head_dim"], ...)),
    (
        "gemma3_text",
        {
            "rope_theta": ...,
            "rope_local_base_freq": ...,
            "rope_parameters": {
                FULL: {"rope_type": "linear", "factor": 8.0, "rope_theta": 9000.0},
                SLIDING: {"rope_type": "default", "rope_theta": 100.0},
            },
        },
    ),
]


@pytest.fixture(scope="module")
def plain_logits(tmp_path_factory):
    return {name: logits(write_model(tmp_path_factory.mktemp(name), name)) for name in FAMILIES}


@pytest.mark.slow
@pytest.mark.parametrize("stored", ["F32", "F16", "BF16"])
@pytest.mark.parametrize("family", FAMILIES)
def test_f32_matches_transformers(tmp_path, family, stored):
    write_model(tmp_path, family, dtype=stored)
    ours = logits(tmp_path, dtype="f32")
    assert ours.std() > 1, "the logits are too flat for a mistake to show"
    error = logprob_errors(ours, reference_logits(tmp_path)).max()
    print(f"largest error {error:.2g}")
    assert error < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize(("family", "options"), OPTIONS, ids=str)
def test_option_matches_transformers(tmp_path, plain_logits, family, options):
    write_model(tmp_path, family, **options)
    ours = logits(tmp_path)
    error = logprob_errors(ours, reference_logits(tmp_path)).max()
    assert error < 1e-3
    assert logprob_errors(ours, plain_logits[family]).max() > 10 * error


@pytest.mark.slow
@pytest.mark.parametrize(("family", "options"), OPTIONS, ids=str)
def test_option_changes_the_logits(tmp_path, plain_logits, family, options):
    """Needs no oracle, so it takes every option through the sanitizers."""
    ours = logits(write_model(tmp_path, family, **options), TOKENS[:64])
    assert np.isfinite(ours).all() and not np.array_equal(ours, plain_logits[family][:64])


def test_a_window_that_is_switched_off_is_ignored(tmp_path, plain_logits):
    write_model(tmp_path, "qwen2", sliding_window=8, max_window_layers=0)
    assert np.array_equal(logits(tmp_path), plain_logits["qwen2"])


@pytest.mark.slow
def test_attention_soft_cap(tmp_path, monkeypatch, plain_logits):
    """transformers has the formula, but its Gemma 3 does not pass the config's cap to it."""
    from transformers.models.gemma3 import modeling_gemma3

    attend = modeling_gemma3.eager_attention_forward
    monkeypatch.setattr(
        modeling_gemma3,
        "eager_attention_forward",
        lambda *arguments, **options: attend(*arguments, **{**options, "softcap": 2.0}),
    )
    ours = logits(write_model(tmp_path, "gemma3_text", attn_logit_softcapping=2.0))
    assert logprob_errors(ours, reference_logits(tmp_path)).max() < 1e-3
    assert logprob_errors(ours, plain_logits["gemma3_text"]).max() > 0.1


@pytest.mark.slow
def test_long_positions_match_transformers(tmp_path):
    tokens = np.random.default_rng(1).integers(256, size=2048)
    write_model(tmp_path, "llama", rope_scaling=LLAMA3)
    errors = logprob_errors(logits(tmp_path, tokens), reference_logits(tmp_path, tokens))
    assert errors.max() < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_bf16_is_no_further_from_f32_than_transformers_bf16(tmp_path, family):
    write_model(tmp_path, family, dtype="BF16")
    exact = reference_logits(tmp_path)
    theirs = logprob_errors(reference_logits(tmp_path, dtype="bfloat16"), exact)
    assert 0 < logprob_errors(logits(tmp_path), exact).mean() <= theirs.mean()


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_a_folder_saved_by_transformers_is_the_same_model(tmp_path, family):
    from transformers import AutoModelForCausalLM

    written = write_model(tmp_path / "written", family)
    model = AutoModelForCausalLM.from_pretrained(written)
    model.save_pretrained(tmp_path / "saved", max_shard_size="200KB")
    model.save_pretrained(tmp_path / "as_in_memory", save_original_format=False)
    assert describe(tmp_path / "saved") == describe(written)
    assert describe(tmp_path / "as_in_memory") == describe(written)


@pytest.mark.slow
def test_multimodal_gemma3_loads_as_its_text_model(tmp_path):
    from transformers import Gemma3Config, Gemma3ForCausalLM, Gemma3ForConditionalGeneration

    text = write_model(tmp_path / "text", "gemma3_text")
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "image_size": 32}
    config = Gemma3Config(
        text_config=json.loads((text / "config.json").read_text()),
        vision_config={**vision, "num_attention_heads": 1},
        mm_tokens_per_image=4,
    )
    model = Gemma3ForConditionalGeneration(config)
    weights = Gemma3ForCausalLM.from_pretrained(text).model.state_dict()
    model.model.language_model.load_state_dict(weights)
    for original in (True, False):
        model.save_pretrained(tmp_path / str(original), save_original_format=original)
        assert describe(tmp_path / str(original)) == describe(text)


def real_tokens(folder):
    from tokenizers import Tokenizer

    text = (
        "Floating-point addition is not associative, so a sum depends on the order of its terms. "
        "A matrix product that splits its work by the size of the batch therefore gives each "
        "request slightly different logits, and sooner or later a different token.\n\n"
        "def mean(values):\n    return sum(values) / len(values)\n\n"
        "In 1985 the IEEE 754 standard fixed how +, −, × and ÷ round. Größe: 3.14159 — 数値計算."
    )
    return Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids


def assert_close_under_f32(folder):
    tokens = real_tokens(folder)
    exact = reference_logits(folder, tokens)
    errors = logprob_errors(logits(folder, tokens, "f32"), exact)
    print(f"f32: mean error {errors.mean():.2g}, largest {errors.max():.2g}")
    assert errors.mean() < 2e-4
    assert errors.max() < 1e-2
    return tokens, exact


def test_real_gpt2(gpt2_model):
    assert_close_under_f32(gpt2_model)


def test_real_demo_model(demo_model):
    tokens, exact = assert_close_under_f32(demo_model)
    ours = logprob_errors(logits(demo_model, tokens, "bf16"), exact).mean()
    theirs = logprob_errors(reference_logits(demo_model, tokens, "bfloat16", "sdpa"), exact).mean()
    print(f"bf16: mean error {ours:.2g}, transformers {theirs:.2g}")
    assert ours <= theirs
