"""load_weights: the same model as from disk, and all or nothing."""

import threading

import numpy as np
import pytest
import torch
from tiny_models import FAMILIES, QUANTISABLE, make_config, make_weights, write_model

from samebits import LLM, ArgumentError, FormatError, UnsupportedError

PROMPT = list(range(90))  # two pages lie before the last snapshot of a recurrent model
NORM, EMBEDDINGS = "model.norm.weight", "model.embed_tokens.weight"


def answer(llm):
    return llm.generate(PROMPT, max_tokens=4, temperature=1)


def state_dict(family="llama", seed=1, **config):
    return make_weights(make_config(family, **config), seed)


@pytest.mark.parametrize("family", FAMILIES)
def test_new_weights_act_as_their_checkpoint_and_no_old_key_is_reused(tmp_path, family):
    llm = LLM(write_model(tmp_path / "old", family), threads=1)
    on_disk = LLM(write_model(tmp_path / "new", family, seed=1), threads=1)
    old = answer(llm)
    assert answer(llm) == old and llm.counters()["prefix_cache_hit_tokens"] >= 64

    assert llm.load_weights(state_dict(family)) == llm.fingerprint == on_disk.fingerprint
    new = answer(llm)
    assert new == answer(on_disk) and new[0].digest != old[0].digest
    assert llm.counters()["prefix_cache_hit_tokens"] == 0
    assert (
        llm.chat([{"role": "user", "content": "a"}], max_tokens=1)[0].fingerprint == llm.fingerprint
    )


def test_a_config_saved_as_utf_16_takes_new_weights(tmp_path):
    config = write_model(tmp_path / "old") / "config.json"
    config.write_text(config.read_text(), "utf-16")
    on_disk = LLM(write_model(tmp_path / "new", seed=1), threads=1)
    assert LLM(config.parent, threads=1).load_weights(state_dict()) == on_disk.fingerprint


@pytest.mark.parametrize("dtype", ["auto", "f32", "bf16", "q8_0"])
@pytest.mark.parametrize(
    ("stored", "torch_type"),
    [("F32", torch.float32), ("F16", torch.half), ("BF16", torch.bfloat16)],
)
def test_pytorch_tensors_convert_as_files_do(tmp_path, dtype, stored, torch_type):
    llm = LLM(write_model(tmp_path / "old", **QUANTISABLE), dtype=dtype, threads=1)
    folder = write_model(tmp_path / "new", seed=1, dtype=stored, **QUANTISABLE)
    parameters = (
        (name, torch.nn.Parameter(torch.from_numpy(values).to(torch_type).t().contiguous().t()))
        for name, values in state_dict(**QUANTISABLE).items()
    )
    assert llm.load_weights(parameters) == LLM(folder, dtype=dtype, threads=1).fingerprint


def test_layout_byte_order_and_a_tied_head_do_not_matter_and_the_tensors_are_copied(tmp_path):
    llm = LLM(write_model(tmp_path, "qwen3", seed=1), threads=1)
    before, weights = answer(llm), state_dict("qwen3")
    weights[EMBEDDINGS] = weights["lm_head.weight"] = np.asfortranarray(weights[EMBEDDINGS])
    weights[NORM] = weights[NORM].astype(">f4")
    llm.load_weights(weights)
    for values in weights.values():
        values[:] = 0
    assert answer(llm) == before


@pytest.mark.parametrize(
    ("changes", "kind", "message"),
    [
        ({NORM: ...}, FormatError, "model.norm.weight is missing"),
        ({NORM: np.ones(3, "f4")}, FormatError, r"shape \[3\], but the config calls for \[78\]"),
        ({NORM: np.ones(78)}, UnsupportedError, "has the type float64"),
        ({NORM: torch.ones(78, dtype=torch.int8)}, UnsupportedError, "has the type int8"),
        ({NORM: torch.ones(78, device="meta")}, FormatError, "model.norm.weight cannot be read"),
        ({NORM: torch.ones(78).to_sparse()}, FormatError, "model.norm.weight cannot be read"),
        ({NORM: None}, TypeError, "must be a tensor or an array"),
        ({"lora_A.weight": np.ones(3, "f4")}, UnsupportedError, "lora_A.weight has no place"),
        (
            {"model.layers.1.mlp.down_proj.weight": np.full((78, 275), np.nan, "f4")},
            FormatError,
            "down_proj.weight holds a value that is infinite or NaN",
        ),
    ],
)
def test_a_bad_state_dict_leaves_the_old_weights_whole(tiny, changes, kind, message):
    llm = LLM(tiny, threads=1, prefix_cache=False)
    before = answer(llm)
    weights = {name: value for name, value in (state_dict() | changes).items() if value is not ...}
    with pytest.raises(kind, match=message):
        llm.load_weights(weights)
    assert answer(llm) == before


def test_each_call_runs_on_one_set_of_weights_while_another_thread_swaps_them(tmp_path):
    llm, states = LLM(write_model(tmp_path), threads=1), [state_dict(seed=1), state_dict(seed=2)]
    expected = {llm.load_weights(state): answer(llm) for state in states}
    stream = llm.stream(PROMPT, max_tokens=4, temperature=1)
    swapper = threading.Thread(target=lambda: [llm.load_weights(state) for state in states * 10])
    swapper.start()
    results = [answer(llm) for _ in range(20)]
    swapper.join()
    llm.load_weights(states[0])
    assert [list(stream)[-1].completion] == list(expected.values())[1]
    assert all(result == expected[result[0].fingerprint] for result in results)


def test_closing_in_mid_swap_is_not_undone(tiny):
    llm = LLM(tiny, threads=1)

    def pairs():
        llm.close()
        yield from state_dict().items()

    with pytest.raises(ArgumentError, match="closed"):
        llm.load_weights(pairs())
    assert "closed" in repr(llm)
