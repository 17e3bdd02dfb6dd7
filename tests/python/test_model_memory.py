"""Loading takes little more memory than the weights, and weights that do not fit are refused."""

import json
import re

import numpy as np
import pytest
from cli_helpers import edit_json
from locations import is_sanitized
from tiny_models import QUANTISABLE, write_model
from tiny_models.gguf_files import write_gguf

pytestmark = pytest.mark.slow

EMBEDDINGS = "model.embed_tokens.weight"
MB = 10**6


def write_large_model(folder, size, hidden, edit=None):
    """About `size` bytes, nearly all of them embeddings that are a hole in the file."""

    def move_embeddings_last(weights):
        weights[EMBEDDINGS] = weights.pop(EMBEDDINGS)
        if edit:
            edit(weights)

    sizes = {"hidden_size": hidden, "intermediate_size": 32, "num_hidden_layers": 1}
    write_model(folder, "qwen3", edit=move_embeddings_last, **QUANTISABLE | sizes)
    path = folder / "model.safetensors"
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    offset = header[EMBEDDINGS]["data_offsets"][0]
    rows = (size - offset) // (4 * hidden)
    end = offset + 4 * hidden * rows
    header[EMBEDDINGS] |= {"shape": [rows, hidden], "data_offsets": [offset, end]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text + content[start:])
        file.truncate(8 + len(text) + end)
    edit_json(folder / "config.json", vocab_size=rows)
    return folder


@pytest.mark.parametrize("excess", [1000 * MB, -20 * MB], ids=["larger", "leaves no room"])
def test_a_model_that_does_not_fit_is_refused_with_both_sizes(samebits, tmp_path, excess):
    memory = json.loads(samebits("info", "--json").stdout)["memory_bytes"]
    if memory > 500_000 * MB:
        pytest.skip("this machine has room for the largest such model")

    def spoil(weights):
        """If the check is missed, the load fails here rather than fill the machine."""
        weights[EMBEDDINGS][0, 0] = np.nan

    model = write_large_model(tmp_path, memory + excess, 8192, spoil)
    message = samebits("run", "-m", model, "--threads", 1, "Hello", status=2).stderr
    (model / "model.safetensors").unlink()  # a copy of the folder would fill its hole
    sizes = re.search(r"need (\d+) MB as f32.* only (\d+) of the (\d+) MB of memory", message)
    assert sizes, message
    needed, free, whole = map(int, sizes.groups())
    assert needed == pytest.approx((memory + excess) // MB, abs=2)
    assert 0 < free <= whole == memory // MB


@pytest.mark.skipif(is_sanitized(), reason="a sanitizer takes memory of its own")
@pytest.mark.parametrize(("stored", "dtype"), [(None, "auto"), (None, "q8_0"), ("F16", "auto")])
def test_the_peak_is_little_more_than_the_weights(samebits, tmp_path, stored, dtype):
    model = write_large_model(tmp_path / "model", 160 * MB, 2048)
    if stored:
        model = write_gguf(tmp_path / "model.gguf", model, stored)
    work = ["--prompt", 1, "--generate", 1, "--repeat", 1, "--threads", 2, "--dtype", dtype]
    report = json.loads(samebits("bench", "-m", model, *work, "--json").stdout)
    assert report["weight_bytes"] > 40 * MB
    assert report["peak_resident_bytes"] < 1.15 * report["weight_bytes"] + 30 * MB
