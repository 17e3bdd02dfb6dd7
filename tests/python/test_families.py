"""Every family in tiny_models/families/, against transformers, its own GGUF file and llama.cpp."""

import functools
import itertools
import json

import numpy as np
import pytest
from forward_pass import (
    TOKENS,
    describe,
    exit_status,
    load_reference,
    logits,
    logprob_errors,
    reference_logits,
)
from llama_cpp_pass import llama_cpp_logits
from tiny_models import FAMILIES, write_model
from tiny_models.gguf_files import write_gguf

SAVED = {"attention_dropout": 0.0, "initializer_range": 0.02, "torch_dtype": "bfloat16"}
SAVED |= {"transformers_version": "4.51.0", "use_cache": True}


def cases(list_overrides):
    """(family, overrides), for each in a list, or in a dict by name."""
    found = []
    for name, family in FAMILIES.items():
        listed = list_overrides(family)
        for label, overrides in listed.items() if isinstance(listed, dict) else enumerate(listed):
            found.append(pytest.param(name, overrides, id=f"{name}-{label}"))
    return pytest.mark.parametrize(("family", "overrides"), found)


every_family = pytest.mark.parametrize("family", FAMILIES)
every_option = cases(lambda family: family.options)
every_gguf = cases(
    lambda family: [family.for_gguf | each for each in [{}, *family.gguf_options] if family.in_gguf]
)


@pytest.fixture(scope="module")
def plain_logits(tmp_path_factory):
    return functools.cache(lambda name: logits(write_model(tmp_path_factory.mktemp(name), name)))


def largest_error(folder):
    """Returns our logits too."""
    ours = logits(folder, dtype="f32")
    error = logprob_errors(ours, reference_logits(folder)).max()
    print(f"largest error {error:.2g}")
    return error, ours


@pytest.mark.slow
@every_family
def test_f32_matches_transformers(tmp_path, family):
    error, ours = largest_error(write_model(tmp_path, family))
    assert ours.std() > 1, "the logits are too flat for a mistake to show"
    assert error < 1e-3


@pytest.mark.slow
@every_option
def test_an_option_matches_transformers(tmp_path, plain_logits, family, overrides):
    error, ours = largest_error(write_model(tmp_path, family, **overrides))
    assert error < 1e-3
    assert logprob_errors(ours, plain_logits(family)).max() > 10 * error


@pytest.mark.slow
@every_option
def test_an_option_changes_the_logits_and_the_hash(tmp_path, plain_logits, family, overrides):
    """Needs no oracle, so it takes every option through the sanitizers."""
    plain = write_model(tmp_path / "plain", family)
    changed = write_model(tmp_path / "changed", family, **overrides)
    ours = logits(changed)
    assert np.isfinite(ours).all() and not np.array_equal(ours, plain_logits(family))
    assert describe(changed)["hash"] != describe(plain)["hash"]


@pytest.mark.slow
@cases(lambda family: family.published)
def test_a_published_config_means_what_it_does_in_transformers(tmp_path, family, overrides):
    assert largest_error(write_model(tmp_path, family, **SAVED | overrides))[0] < 1e-3


@pytest.mark.slow
@every_family
def test_bf16_is_no_further_from_f32_than_transformers_bf16(tmp_path, family):
    write_model(tmp_path, family, dtype="BF16")
    exact = reference_logits(tmp_path)
    theirs = logprob_errors(reference_logits(tmp_path, dtype="bfloat16"), exact)
    assert 0 < logprob_errors(logits(tmp_path), exact).mean() <= theirs.mean()


def assert_saved_alike(tmp_path, written, expected):
    model = load_reference(written)
    model.save_pretrained(tmp_path / "saved", max_shard_size="200KB")
    model.save_pretrained(tmp_path / "as_in_memory", save_original_format=False)
    assert describe(tmp_path / "saved") == describe(tmp_path / "as_in_memory") == expected


@pytest.mark.slow
@every_family
def test_a_folder_saved_by_transformers_is_the_same_model(tmp_path, family):
    written = write_model(tmp_path / "written", family)
    assert_saved_alike(tmp_path, written, describe(written))


@pytest.mark.slow
@pytest.mark.parametrize("family", [name for name in FAMILIES if FAMILIES[name].wrapper])
def test_a_multimodal_model_loads_as_its_text_half(tmp_path, family):
    text = write_model(tmp_path / "text", family, wrapped=False)
    whole = write_model(tmp_path / "whole", family, wrapped=True)
    assert_saved_alike(tmp_path, whole, describe(text))


@pytest.mark.threaded
@every_family
def test_shards_threads_and_chunks_change_nothing(tmp_path, family):
    whole = write_model(tmp_path / "whole", family)
    sharded = write_model(tmp_path / "sharded", family, shards=3)
    assert describe(sharded, threads=3) == describe(whole)
    assert np.array_equal(logits(sharded, threads=3, chunk=7), logits(whole))


@pytest.mark.parametrize("stored", ["F32", "BF16"])
@every_gguf
def test_both_formats_give_the_same_model(tmp_path, family, overrides, stored):
    folder = write_model(tmp_path / "model", family, dtype=stored, **overrides)
    path = write_gguf(tmp_path / "model.gguf", folder, stored)
    if FAMILIES[family].same_bits_in_gguf:
        assert describe(path, threads=2)["hash"] == describe(folder)["hash"]
        assert logits(path).tobytes() == logits(folder).tobytes()
    else:
        assert logprob_errors(logits(path, dtype="f32"), logits(folder, dtype="f32")).max() < 1e-3


@pytest.mark.peer
@every_gguf
def test_llama_cpp_agrees_on_the_same_file(tmp_path, family, overrides):
    folder = write_model(tmp_path / "model", family, **overrides | FAMILIES[family].for_llama_cpp)
    path = write_gguf(tmp_path / "model.gguf", folder)
    error = logprob_errors(logits(path), llama_cpp_logits(path, TOKENS)).mean()
    print(f"mean error {error:.2g}")
    assert error < 0.01


@pytest.mark.slow
@every_family
def test_a_size_that_makes_no_sense_is_refused_or_harmless(tmp_path, family):
    path = write_model(tmp_path, family, wrapped=False) / "config.json"
    config = json.loads(path.read_text())
    sizes = [key for key, value in config.items() if type(value) is int and "token_id" not in key]
    statuses = {}
    for key, size in itertools.product(sizes, (0, 1, 2**32 - 1)):
        path.write_text(json.dumps(config | {key: size}))
        statuses[key, size] = exit_status(tmp_path)
    assert set(statuses.values()) - {0} == {2}, statuses
