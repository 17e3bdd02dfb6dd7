"""gpt-oss as it is published: its experts in MXFP4, as pairs of tensors of bytes."""

import json

import numpy as np
import pytest
from forward_pass import describe, logits, logprob_errors, reference_logits, refusal
from tiny_models.mxfp4 import write_mxfp4_model
from tiny_models.tokenizer import write_json

CODES = "model.layers.1.mlp.experts.down_proj_blocks"
SCALES = CODES.replace("_blocks", "_scales")


@pytest.mark.slow
def test_it_matches_transformers_and_stays_compact(tmp_path):
    folder = write_mxfp4_model(tmp_path)
    ours = logits(folder, dtype="f32")
    assert describe(folder)["dtype"] == "mxfp4"
    assert 0 < logprob_errors(logits(folder), ours).mean() < 0.2
    assert np.array_equal(logits(folder, threads=3, chunk=7), logits(folder))
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"]["dequantize"] = True
    write_json(folder / "config.json", config)
    assert logprob_errors(ours, reference_logits(folder)).max() < 1e-3


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        (SCALES, lambda each: each[:, 1:], "must have 16 bytes for each byte of"),
        (CODES, lambda each: each[..., 1:], "must have 16 bytes for each byte of"),
        (SCALES, lambda each: each | 255, "infinite or NaN"),
        (SCALES, np.float32, f"tensor {CODES} has the type U8"),
    ],
)
def test_a_bad_pair_is_refused(tmp_path, name, change, words):
    def edit(weights):
        weights[name] = change(weights[name])

    assert words in refusal(write_mxfp4_model(tmp_path, edit))
