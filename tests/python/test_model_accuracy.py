"""Logprobs against transformers, in cases that test_families.py leaves out and on real models."""

import numpy as np
import pytest
from forward_pass import logits, logprob_errors, reference_logits
from locations import download_model
from tiny_models import write_model
from tiny_models.families.llama import LLAMA3


@pytest.mark.slow
@pytest.mark.parametrize("stored", ["F16", "BF16"])
@pytest.mark.parametrize("family", ["gpt2", "gemma3_text", "qwen3_moe"])
def test_narrow_weights_under_f32_match_transformers(tmp_path, family, stored):
    write_model(tmp_path, family, dtype=stored)
    assert logprob_errors(logits(tmp_path, dtype="f32"), reference_logits(tmp_path)).max() < 1e-3


def test_a_window_that_is_switched_off_is_ignored(tmp_path):
    plain = logits(write_model(tmp_path, "qwen2"))
    write_model(tmp_path, "qwen2", sliding_window=8, max_window_layers=0)
    assert np.array_equal(logits(tmp_path), plain)


@pytest.mark.slow
def test_attention_soft_cap(tmp_path, monkeypatch):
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
    assert logprob_errors(ours, logits(write_model(tmp_path, "gemma3_text"))).max() > 0.1


@pytest.mark.slow
def test_long_positions_match_transformers(tmp_path):
    tokens = np.random.default_rng(1).integers(256, size=2048)
    write_model(tmp_path, "llama", rope_scaling=LLAMA3)
    errors = logprob_errors(logits(tmp_path, tokens), reference_logits(tmp_path, tokens))
    assert errors.max() < 1e-3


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


@pytest.mark.real_model
@pytest.mark.peer
def test_real_granite():
    assert_close_under_f32(download_model("ibm-granite/granite-4.0-350m"))


def test_real_demo_model(demo_model):
    tokens, exact = assert_close_under_f32(demo_model)
    ours = logprob_errors(logits(demo_model, tokens, "bf16"), exact).mean()
    theirs = logprob_errors(reference_logits(demo_model, tokens, "bfloat16", "sdpa"), exact).mean()
    print(f"bf16: mean error {ours:.2g}, transformers {theirs:.2g}")
    assert ours <= theirs
