"""What makes a folder or a file another model than the weights that would be read."""

import json

import gguf
import numpy as np
import pytest
from forward_pass import describe, refusal
from tiny_models import write_model, write_safetensors


def add_adapter(folder):
    settings = {"peft_type": "LORA", "r": 2, "lora_alpha": 4, "target_modules": ["q_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(settings))
    module = "base_model.model.model.layers.0.self_attn.q_proj"
    weights = {f"{module}.lora_A.weight": (2, 78), f"{module}.lora_B.weight": (108, 2)}
    weights = {name: np.ones(shape) for name, shape in weights.items()}
    write_safetensors(folder / "adapter_model.safetensors", weights)
    return folder


@pytest.mark.parametrize("with_base", [True, False])
def test_a_peft_adapter_is_refused_by_name(samebits, tmp_path, with_base):
    folder = add_adapter(write_model(tmp_path) if with_base else tmp_path)
    result = samebits("run", "-m", folder, "--max-tokens=1", "a", status=2)
    assert "a PEFT adapter (adapter_config.json)" in result.stderr


def test_a_gguf_adapter_is_refused_by_name(samebits, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "tuned.gguf", "llama")
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_tensor("blk.0.attn_q.weight.lora_a", np.ones((2, 32), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert "is an adapter" in samebits("info", "-m", tmp_path / "tuned.gguf", status=2).stderr


@pytest.mark.parametrize(
    "key",
    [{"transformers_weights": "tuned.safetensors"}, {"configuration_files": ["config.4.0.0.json"]}],
    ids=lambda key: next(iter(key)),
)
def test_a_config_that_points_to_other_files_is_refused(tmp_path, key):
    assert next(iter(key)) in refusal(write_model(tmp_path, **key))


def test_a_config_may_name_the_weights_that_are_read_anyway(tmp_path):
    named = write_model(tmp_path / "named", transformers_weights="model.safetensors")
    assert describe(named) == describe(write_model(tmp_path / "plain"))
