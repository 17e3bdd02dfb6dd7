"""What sb_model_check() tells from a config.json or a GGUF header alone."""

import json
import re

import gguf
import numpy as np
import pytest
from forward_pass import check_without_weights, refusal
from tiny_models import FAMILIES, make_config, write_model
from tiny_models.gguf_files import Type, write_gguf


def cut_after_header(path):
    size = gguf.GGUFReader(path).data_offset
    path.write_bytes(path.read_bytes()[:size])
    return path


def as_integers(values):
    return np.int32(values), Type.I32


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_passes_without_its_weights(tmp_path, family):
    folder = write_model(tmp_path / "model", family, **FAMILIES[family].for_gguf)
    if FAMILIES[family].in_gguf:
        path = cut_after_header(write_gguf(tmp_path / "model.gguf", folder))
        check_without_weights(path)
        assert "truncated" in refusal(path)
    (folder / "model.safetensors").unlink()
    check_without_weights(folder)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"quantization_config": {"quant_method": "fp8"}}, "quantization_config (fp8)"),
        ({"num_key_value_heads": 4}, "6 heads cannot share 4"),
    ],
)
def test_a_config_is_refused(tmp_path, change, words):
    (tmp_path / "config.json").write_text(json.dumps(make_config("llama", **change)))
    assert words in check_without_weights(tmp_path, status=2)


def test_the_refusal_of_an_architecture_has_room_for_every_family(tmp_path):
    folder = tmp_path / ("long" * 30)
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({"model_type": "rwkv7"}))
    message = check_without_weights(folder, status=2).strip()
    _, supported = message.split(
        'config.json: the architecture "rwkv7" is not supported; these are: '
    )
    names = re.sub(r"(\w+)\[_moe]", r"\1, \1_moe", supported).split(", ")
    assert set(names) >= {name.removesuffix("_text") for name in FAMILIES}


@pytest.mark.parametrize("split", [{}, {"split_max_tensors": 8}], ids=["whole", "split"])
@pytest.mark.parametrize(
    ("options", "words"),
    [({"architecture": "rwkv7"}, '"rwkv7" is not'), ({"store": as_integers}, "the type i32")],
)
def test_a_header_is_refused(tmp_path, split, options, words):
    folder = write_model(tmp_path / "model")
    check_without_weights(cut_after_header(write_gguf(tmp_path / "good.gguf", folder, **split)))
    path = cut_after_header(write_gguf(tmp_path / "bad.gguf", folder, **split | options))
    assert words in check_without_weights(path, status=2)


@pytest.mark.parametrize(
    "family", ["gemma4_text", "gemma4_unified_text", "gpt_oss", "deepseek_v3", "glm4_moe_lite"]
)
def test_the_full_sizes_that_transformers_assumes_are_within_the_limits(tmp_path, family):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": family}))
    check_without_weights(tmp_path)
