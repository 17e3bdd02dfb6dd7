"""Variants of the families that are not implemented, or that make no model, are refused by name."""

import pytest
from forward_pass import refusal
from tiny_models import make_config, write_model
from tiny_models.families.gemma4 import PER_LAYER, ropes
from tiny_models.gguf_files import write_gguf
from tiny_models.tokenizer import write_json


@pytest.mark.parametrize(
    ("family", "change", "words"),
    [
        ("gemma4_text", {"use_bidirectional_attention": "all"}, "use_bidirectional_attention"),
        ("gemma4_text", {"num_kv_shared_layers": 3}, "layer 1 shares keys and values, but no"),
        ("gemma4_text", {"num_kv_shared_layers": 4}, "layer 0 shares keys and values, but no"),
        ("gemma4_text", {"rope_parameters": ropes(rope_type="yarn")}, 'rope_type "yarn"'),
        ("gemma4_text", {"rope_parameters": ropes(partial_rotary_factor=2)}, "from 0 to 1"),
        ("gemma4_text", {"rope_scaling": {"rope_type": "linear", "factor": 2}}, "rope_scaling"),
        ("gemma4_text", {"per_layer_config": {"1": {"sliding_window": 4}}}, "per_layer_config"),
        ("gemma4_text", {"per_layer_config": {"9": {"head_dim": 4}}}, "per_layer_config"),
        ("gemma4_text", {"per_layer_config": {"1": {"head_dim": 40}}}, "differ in head_dim"),
        ("gemma4_text", PER_LAYER | {"vocab_size_per_layer_input": 9}, "must equal vocab_size"),
        ("gemma4_text", {"enable_moe_block": True}, "is missing"),
        ("gpt_oss", {"quantization_config": {"quant_method": "awq"}}, "(awq) is not supported"),
        ("gpt_oss", {"swiglu_limit": 0}, "swiglu_limit"),
        ("deepseek_v3", {"quantization_config": {"quant_method": "fp8"}}, "(fp8) is not supported"),
        ("deepseek_v3", {"scoring_func": "softmax"}, "scoring_func"),
        ("deepseek_v3", {"topk_method": "greedy"}, "topk_method"),
        ("deepseek_v3", {"moe_layer_freq": 2}, "moe_layer_freq"),
        ("deepseek_v3", {"n_group": 5}, "12 experts make no 5 equal groups"),
        ("deepseek_v3", {"topk_group": 5}, "number of groups for a token is 5"),
        ("deepseek_v3", {"num_experts_per_tok": 7}, "number of experts for a token is 7"),
        ("deepseek_v3", {"kv_lora_rank": 44}, "has the shape"),
        ("glm4_moe_lite", {"mlp_layer_types": ["dense", "hash", "sparse"]}, "mlp_layer_types"),
        ("glm4_moe_lite", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
    ],
    ids=str,
)
def test_a_config_is_refused(tmp_path, family, change, words):
    write_json(write_model(tmp_path, family) / "config.json", make_config(family, **change))
    assert words in refusal(tmp_path)


@pytest.mark.parametrize(
    ("family", "keys", "dropped", "words"),
    [
        ("deepseek_v3", {"expert_gating_func": 1}, None, "expert_gating_func"),
        ("deepseek_v3", {"expert_gating_func": None}, "blk.1.exp_probs_b.bias", "DeepSeek V2"),
        ("deepseek_v3", {}, "blk.0.attn_k_b.weight", "convert the model again"),
        ("deepseek_v3", {"attention.temperature_scale": 0.1}, None, "temperature_scale"),
        ("gemma4_text", {"attention.value_length_swa": 20}, None, "value_length_swa"),
        ("gemma4_text", {"rope.dimension_count": 20}, None, "rope.dimension_count"),
    ],
    ids=str,
)
def test_a_gguf_file_is_refused(tmp_path, family, keys, dropped, words):
    folder = write_model(tmp_path / "model", family)
    path = write_gguf(tmp_path / "f.gguf", folder, keys=keys, edit=lambda t: t.pop(dropped, None))
    assert words in refusal(path)
