"""Hugging Face folders: what does and does not change a model, and how bad ones are refused."""

import json
import os

import numpy as np
import pytest
from forward_pass import describe, logits, mean_kl_divergence, refusal
from tiny_models import QUANTISABLE, make_config, make_weights, write_model

EMBEDDINGS = "model.embed_tokens.weight"
UP = "model.layers.1.mlp.up_proj.weight"


def put(name, values):
    return lambda weights: weights.update({name: np.float32(values)})


def set_last(name, value):
    return lambda weights: weights[name].put(-1, value)


def rename(old, new):
    def edit(weights):
        for name in list(weights):
            weights[name.replace(old, new)] = weights.pop(name)

    return edit


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model")


def write_header(path, header, data):
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def edit_header(folder, edit):
    path = folder / "model.safetensors"
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    edit(header)
    write_header(path, header, content[start:])


def test_every_stored_weight_counts_as_a_parameter(tmp_path):
    weights = make_weights(make_config("qwen3_moe"))
    described = describe(write_model(tmp_path, "qwen3_moe"))
    assert described["parameters"] == sum(values.size for values in weights.values())


def test_tensors_need_no_alignment(model):
    before = describe(model)
    for padding in ("", "x"):
        edit_header(model, lambda header, text=padding: header.update(__metadata__={"": text}))
        assert describe(model) == before


@pytest.mark.slow
def test_the_hash_sees_every_tensor(tmp_path):
    names = make_weights(make_config("qwen3_moe", num_experts=3, attention_bias=True))
    edits = [None, *(set_last(name, 0.125) for name in names)]
    options = {"num_experts": 3, "attention_bias": True}
    hashes = {
        describe(write_model(tmp_path, "qwen3_moe", edit=e, **options))["hash"] for e in edits
    }
    assert len(hashes) == len(edits)


@pytest.mark.parametrize(
    ("family", "change"),
    [
        ("llama", {"rope_theta": 5001}),
        ("llama", {"rms_norm_eps": 2e-5}),
        ("llama", {"hidden_act": "relu"}),
        ("llama", {"max_position_embeddings": 2047}),
        ("mistral", {"sliding_window": 46}),
        ("qwen3_moe", {"num_experts_per_tok": 2}),
        ("qwen3_moe", {"norm_topk_prob": False}),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
        ("gemma3_text", {"rope_local_base_freq": 301}),
        ("gemma3_text", {"query_pre_attn_scalar": 14}),
        ("gemma3_text", {"attn_logit_softcapping": 50}),
        ("gemma3_text", {"final_logit_softcapping": 30}),
    ],
    ids=str,
)
def test_the_hash_sees_the_config(tmp_path, family, change):
    before = describe(write_model(tmp_path, family))["hash"]
    assert describe(write_model(tmp_path, family, **change))["hash"] != before


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {"rope_theta": 5000.00001, "use_cache": False, "rope_scaling": None}),
        ("llama", {"rope_theta": ..., "rope_parameters": {"rope_theta": 5000}}),
        ("llama", {"edit": put("model.layers.0.self_attn.rotary_emb.inv_freq", [1, 2])}),
        ("gpt2", {"edit": put("transformer.h.0.attn.masked_bias", -1e4)}),
        ("gpt2", {"edit": rename("transformer.", "")}),
        ("qwen3", {"edit": rename(EMBEDDINGS, "lm_head.weight")}),
        ("qwen3", {"edit": lambda all: all.update({"lm_head.weight": all[EMBEDDINGS]})}),
    ],
)
def test_another_spelling_is_the_same_model(tmp_path, family, options):
    before = describe(write_model(tmp_path, family))
    assert describe(write_model(tmp_path, family, **options)) == before


def test_a_stored_head_that_differs_is_used(tmp_path):
    def negate(weights):
        weights["lm_head.weight"] = -weights[EMBEDDINGS]

    tied = logits(write_model(tmp_path, "qwen3"))
    assert np.array_equal(logits(write_model(tmp_path, "qwen3", edit=negate)), -tied)


def test_mistral3_ties_its_head_unless_it_says_otherwise(tmp_path):
    def drop_head(weights):
        del weights["lm_head.weight"]

    def headless(**config):
        return write_model(tmp_path, "ministral3", wrapped=True, edit=drop_head, **config)

    assert describe(headless(tie_word_embeddings=...))["architecture"] == "ministral3"
    assert "lm_head.weight is missing" in refusal(headless(tie_word_embeddings=False))


def test_yarn_added_to_either_spelling_extends_the_context(tmp_path):
    yarn = {"type": "yarn", "factor": 4.0}
    old = describe(write_model(tmp_path, rope_scaling=yarn))
    write_model(tmp_path, rope_scaling=yarn, rope_theta=..., rope_parameters={"rope_theta": 5000})
    assert describe(tmp_path) == old
    assert old["max_context"] == 4 * 2048


def test_dtype_converts_at_load(tmp_path):
    f32 = write_model(tmp_path / "f32", **QUANTISABLE)
    stored_bf16 = describe(write_model(tmp_path / "bf16", dtype="BF16", **QUANTISABLE))
    exact, q8 = describe(f32), describe(f32, "q8_0")
    assert [exact["dtype"], stored_bf16["dtype"], q8["dtype"]] == ["f32", "bf16", "q8_0"]
    assert exact["weight_bytes"] > stored_bf16["weight_bytes"] > q8["weight_bytes"]
    assert exact["kv_bytes_per_token"] == 2 * q8["kv_bytes_per_token"]
    assert describe(f32, "bf16")["weight_bytes"] == stored_bf16["weight_bytes"]
    for dtype in ("bf16", "q8_0"):
        assert 0 < mean_kl_divergence(logits(f32, dtype=dtype), logits(f32)) < 0.005


def test_q8_0_keeps_rows_that_are_not_whole_blocks(model):
    assert describe(model, "q8_0") == describe(model)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model_type": "mamba"}, '"mamba" is not supported; these are: gpt2, llama, mistral'),
        ({"model_type": ...}, "model_type is missing"),
        ({"model_type": "gemma3"}, "text_config is missing"),
        ({"hidden_size": ...}, "hidden_size is missing"),
        ({"hidden_size": "78"}, "hidden_size must be a whole number"),
        ({"hidden_size": -1}, "hidden_size must be a whole number"),
        ({"hidden_size": 10**30}, "hidden_size must be a whole number"),
        ({"hidden_size": 80}, "has the shape [277, 78], but the config calls for [277, 80]"),
        ({"num_hidden_layers": 1}, "tensor model.layers.1.input_layernorm.weight has no place"),
        ({"num_hidden_layers": 3}, "tensor model.layers.2.input_layernorm.weight is missing"),
        ({"num_hidden_layers": 10**6}, "number of layers is 1000000"),
        ({"num_attention_heads": 0}, "number of heads is 0"),
        ({"num_key_value_heads": 4}, "6 heads cannot share 4"),
        ({"head_dim": 17}, "even head size"),
        ({"head_dim": 4096}, "head size is 4096"),
        ({"num_attention_heads": 1024, "head_dim": 1024}, "all heads together is 1048576"),
        ({"intermediate_size": 2**20}, "MLP size is 1048576"),
        ({"model_type": "qwen3_moe", "num_experts_per_tok": 128}, "experts for a token is 128"),
        ({"model_type": "qwen3_moe", "moe_intermediate_size": 2**16}, "together is 524288"),
        ({"rms_norm_eps": -1}, "epsilon"),
        ({"rope_theta": 1e60}, "RoPE base"),
        ({"hidden_act": "mish"}, 'hidden_act "mish" is not supported'),
        ({"quantization_config": {"quant_method": "awq"}}, "quantization_config (awq)"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ({"rope_interleaved": True}, "rope_interleaved"),
        ({"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, '"dynamic" is not supported'),
        ({"rope_scaling": {"type": "linear"}}, "factor is missing"),
        ({"rope_scaling": {"type": "linear", "factor": 0}}, "RoPE factor"),
        ({"rope_scaling": {"type": "llama3", "factor": 2}}, "low_freq_factor is missing"),
        ({"rope_scaling": {"type": "yarn", "factor": 2, "long_mscale": 1}}, "long_mscale"),
        ({"rope_scaling": "yarn"}, "rope_scaling must be an object"),
        ({"layer_types": ["full_attention"]}, "each of the 2 layers"),
        ({"layer_types": ["linear_attention"] * 2}, "layer_types may hold only"),
        ({"layer_types": ["sliding_attention"] * 2}, "sliding window is 0"),
    ],
    ids=lambda value: "" if isinstance(value, str) else str(value),
)
def test_a_bad_config_is_refused(model, change, words):
    (model / "config.json").write_text(json.dumps(make_config("llama", **change)))
    assert words in refusal(model)


@pytest.mark.parametrize(
    ("edit", "dtype", "words"),
    [
        (set_last(UP, np.nan), "auto", f"tensor {UP} holds a value that is infinite or NaN"),
        (set_last(UP, -np.inf), "q8_0", f"tensor {UP} holds a value that is infinite or NaN"),
        (set_last("model.norm.weight", np.inf), "auto", "model.norm.weight holds a value that"),
        (set_last(UP, 3.4e38), "bf16", f"tensor {UP} holds a value too large for bf16"),
        (set_last(UP, 1e7), "q8_0", f"tensor {UP} holds a value too large for q8_0"),
        (lambda weights: weights.pop("lm_head.weight"), "auto", "lm_head.weight is missing"),
        (put("model.layers.0.self_attn.q_proj.bias", [0] * 96), "auto", "q_proj.bias has no place"),
        (dict.clear, "auto", "holds no weights"),
    ],
)
def test_bad_weights_are_refused(tmp_path, edit, dtype, words):
    assert words in refusal(write_model(tmp_path, edit=edit, **QUANTISABLE), dtype)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"dtype": "F8_E4M3"}, "type F8_E4M3, which is not supported; these are: f32, f16, bf16\n"),
        ({"dtype": "F16"}, "do not match its shape"),
        ({"dtype": 7}, "needs a valid dtype"),
        ({"shape": [78, 275]}, "has the shape [78, 275]"),
        ({"shape": [-275, -78]}, "needs a valid dtype, shape"),
        ({"shape": [1] * 100}, "needs a valid dtype, shape"),
        ({"shape": [2**62, 2**62]}, "overflows"),
        ({"data_offsets": [8, 4]}, "needs a valid dtype, shape and data_offsets"),
        ({"data_offsets": [0, 275 * 78 * 4]}, "an overlap"),
        ({"data_offsets": [2**63 - 1 - 275 * 78 * 4, 2**63 - 1]}, "truncated"),
    ],
    ids=str,
)
def test_a_bad_header_is_refused(model, change, words):
    edit_header(model, lambda header: header[UP].update(change))
    assert words in refusal(model)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda content: b"", "truncated"),
        (lambda content: content[:100], "truncated"),
        (lambda content: content[:-1], "truncated"),
        (lambda content: content + b"\0", "1 bytes after its last tensor"),
        (lambda content: content[:8] + b"!" + content[9:], "invalid JSON"),
        (lambda content: b"\2\0\0\0\0\0\0\0[]", "is not an object"),
        (lambda content: b"<!DOCTYPE html>", "is not a safetensors file"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_damaged_file_is_refused(model, damage, words):
    path = model / "model.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    message = refusal(model)
    assert words in message
    assert str(path) in message


def test_missing_files_are_named(model):
    weights = model / "model.safetensors"
    assert "name the model's folder" in refusal(weights)
    weights.unlink()
    assert "has no weights" in refusal(model)
    (model / "pytorch_model.bin").touch()
    assert "pickle format is not supported" in refusal(model)
    os.mkfifo(weights)
    assert "not a regular file" in refusal(model)
    (model / "config.json").write_text("{")
    assert "config.json: invalid JSON" in refusal(model)
    (model / "config.json").unlink()
    assert "has no config.json" in refusal(model)
    assert "No such file" in refusal(model / "absent")


def test_a_bad_index_is_refused(tmp_path):
    index = write_model(tmp_path, shards=2) / "model.safetensors.index.json"
    first, second = sorted(tmp_path.glob("*.safetensors"))
    second.write_bytes(first.read_bytes())
    assert "is stored twice" in refusal(tmp_path)
    second.unlink()
    assert f"cannot open {second}" in refusal(tmp_path)
    index.write_text(json.dumps({"weight_map": {UP: "../model.safetensors"}}))
    assert "in the same folder" in refusal(tmp_path)
    index.write_text("[]")
    assert "has no weight_map" in refusal(tmp_path)
