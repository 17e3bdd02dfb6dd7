"""What test_families.py leaves out for recurrent layers: long memory, exact bits and refusals."""

import numpy as np
import pytest
import specified_numerics as numerics
from forward_pass import TOKENS, describe, logits, logprob_errors, reference_logits, refusal
from specified_recurrences import Mixer
from tiny_models import TOKENIZER_SIZE, make_config, make_weights, write_model
from tiny_models.families.qwen4 import multipliers
from tiny_models.gguf_files import write_gguf

LONG = np.random.default_rng(1).integers(TOKENIZER_SIZE, size=600)
NO_ATTENTION = {
    "qwen3_5_text": {"full_attention_interval": 9},
    "qwen4_exp_text": {"full_attention_interval": 9},
    "granitemoehybrid": {"layer_types": ["mamba"] * 3},
    "nemotron_h": {"hybrid_override_pattern": "M-M"},
}


@pytest.mark.parametrize("family", NO_ATTENTION)
def test_the_state_alone_carries_a_token_for_hundreds_more(tmp_path, family):
    write_model(tmp_path, family, **NO_ATTENTION[family])
    tokens = LONG[:300]
    other = np.concatenate([LONG[-10:], tokens[10:]])
    assert logprob_errors(logits(tmp_path, other), logits(tmp_path, tokens))[-1].max() > 1e-2


@pytest.mark.peer
@pytest.mark.parametrize("family", [*NO_ATTENTION, "qwen3_5_moe_text", "lfm2", "lfm2_moe", "lfm3"])
def test_hundreds_of_tokens_match_transformers(tmp_path, family):
    write_model(tmp_path, family)
    error = logprob_errors(logits(tmp_path, LONG), reference_logits(tmp_path, LONG)).max()
    print(f"largest error {error:.2g}")
    assert error < 1e-3


def without_mlps(weights):
    for name in weights:
        if name.endswith(("down_proj.weight", "w2.weight")):
            weights[name][:] = 0


# One layer of each mixer: the config, the names of its norms and mixer, and how it is run.
SPECIFIED = {
    "qwen3_5_text": (
        {"num_hidden_layers": 1},
        ("model.embed_tokens", "input_layernorm", "linear_attn", "model.norm"),
        lambda mixer, h: mixer.delta_rule(h, heads=6, groups=2, key_size=19),
    ),
    "nemotron_h": (
        {"hybrid_override_pattern": "M", "time_step_limit": [0.1, 0.9], "layer_norm_epsilon": 1e-5},
        ("backbone.embeddings", "norm", "mixer", "backbone.norm_f"),
        lambda mixer, h: mixer.mamba(h, heads=6, groups=2, key_size=19, limits=[0.1, 0.9]),
    ),
    "lfm2": (
        {"num_hidden_layers": 1, "layer_types": ["conv"], "norm_eps": 1e-5, "tie_embedding": False},
        ("model.embed_tokens", "operator_norm", "conv", "model.embedding_norm"),
        Mixer.short_convolution,
    ),
}


@pytest.mark.parametrize("family", SPECIFIED)
def test_the_specification_gives_the_same_bits(tmp_path, family):
    overrides, (embeddings, norm, mixer, final_norm), run = SPECIFIED[family]
    write_model(tmp_path, family, edit=without_mlps, **overrides)
    weights, tokens = make_weights(make_config(family, **overrides)), TOKENS[:40]
    layer = embeddings.split(".")[0] + ".layers.0"

    def normalise(name, x):
        gains = weights[f"{name}.weight"]
        return numerics.rms_norm(x, gains + 1 if family == "qwen3_5_text" else gains, 1e-5)

    own = {name.removeprefix(f"{layer}.{mixer}."): each for name, each in weights.items()}
    x = weights[f"{embeddings}.weight"][tokens]
    x = x + run(Mixer(own, 1e-5), normalise(f"{layer}.{norm}", x))
    expected = numerics.FloatMatrix(weights["lm_head.weight"]).multiply(normalise(final_norm, x))
    assert logits(tmp_path, tokens, chunk=7).tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("family", "overrides", "words"),
    [
        ("qwen3_5_text", {"attention_bias": True}, "attention_bias is not supported"),
        ("qwen3_5_text", {"hidden_act": "gelu"}, "hidden_act of a model with recurrent layers"),
        ("qwen3_5_text", {"layer_types": ["sliding_attention"] * 3}, '"sliding_attention" is not'),
        ("qwen3_5_text", {"linear_num_key_heads": 4}, "6 recurrent heads cannot form 4"),
        ("qwen3_5_text", {"linear_conv_kernel_dim": 17}, "convolution's length is 17"),
        ("qwen4_exp_text", {"ple_layer_ids": [1, 3]}, "ple_layer_ids may name only one"),
        ("qwen4_exp_text", {"ple_layer_ids": [2]}, "only a recurrent layer may embed n-grams"),
        ("qwen4_text", {"indexer_budget": 81}, "compression ratio that divides its budget"),
        ("qwen4_text", {"indexer_head_dim": 4}, "size of RoPE in the indexer"),
        ("lfm2", {"conv_bias": True}, "conv_bias is not supported"),
        ("granitemoehybrid", {"mamba_proj_bias": True}, "mamba_proj_bias is not supported"),
        ("nemotron_h", {"time_step_limit": [2, 1]}, "limits of the time step"),
        ("nemotron_h", {"hybrid_override_pattern": "MX"}, "entry 1 of hybrid_override_pattern"),
    ],
)
def test_an_unsupported_variant_is_refused_by_name(tmp_path, family, overrides, words):
    assert words in refusal(write_model(tmp_path, family, **overrides))


def test_a_state_that_would_grow_is_refused(tmp_path):
    def edit(tensors):
        tensors["blk.0.ssm_a"][1] = 0.5

    folder = write_model(tmp_path / "model", "nemotron_h")
    assert "blk.0.ssm_a" in refusal(write_gguf(tmp_path / "model.gguf", folder, edit=edit))


def test_stored_hash_constants_must_be_those_of_the_config(tmp_path):
    name = "model.layers.2.ple.ple_embedding.layer_multipliers"
    stored = {name: np.int64(multipliers(make_config("qwen4_exp_text")))}
    describe(write_model(tmp_path, "qwen4_exp_text", edit=lambda weights: weights.update(stored)))
    stored[name][1] += 2
    write_model(tmp_path, "qwen4_exp_text", edit=lambda weights: weights.update(stored))
    assert f"{name} differs" in refusal(tmp_path)
