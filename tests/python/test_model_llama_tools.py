"""Files written by llama.cpp's own converter, quantiser and splitter."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
from encoder_pass import ask
from encoder_tokenizers import SCRIPTS
from forward_pass import TOKENS, describe, logits, logprob_errors, mean_kl_divergence
from llama_cpp_pass import llama_cpp_logits
from locations import ENCODER_FILES, download_model
from tiny_models import FAMILIES, make_config, write_model
from tiny_models.families.gpt_oss import WHOLE_BOUNDS
from tiny_models.mxfp4 import write_mxfp4_model

pytestmark = pytest.mark.peer

K_SIZES = {"hidden_size": 256, "intermediate_size": 512, "moe_intermediate_size": 256}
K_SIZES |= {"num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": 32}

OPTIONS = {
    name: K_SIZES | family.for_gguf | family.for_converter
    for name, family in FAMILIES.items()
    if family.for_converter is not None
}

# About twice the KL divergence that each recipe causes in the tiny Llama.
RECIPES = {"Q8_0": 0.005, "Q6_K": 0.03, "Q5_K_M": 0.1, "Q5_0": 0.15, "Q5_1": 0.12}
RECIPES |= {"Q4_K_M": 0.4, "Q4_0": 0.55, "Q4_1": 0.5, "IQ4_NL": 0.4}
RECIPES |= {"IQ4_XS": 0.4, "Q3_K_S": 2, "IQ3_S": 2, "Q2_K": 5}


@pytest.fixture(scope="module")
def tools():
    folder = Path(os.environ.get("SAMEBITS_LLAMA_TOOLS", ""))
    if not (folder / "convert_hf_to_gguf.py").exists():
        pytest.skip("SAMEBITS_LLAMA_TOOLS does not name the folder of llama.cpp's programs")
    return folder


@pytest.fixture(scope="module")
def converter(tools):
    """As a module, since starting it anew for every model would take most of the time."""
    spec = importlib.util.spec_from_file_location("converter", tools / "convert_hf_to_gguf.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def convert(converter, monkeypatch, tmp_path):
    def run(folder, tiny=True, stored="bf16"):
        path = tmp_path / f"{stored}.gguf"
        arguments = ["", str(folder), "--outtype", stored, "--outfile", str(path)]
        monkeypatch.setattr(sys, "argv", arguments)
        if tiny:  # it knows tokenizers by a list of hashes
            monkeypatch.setattr(converter.TextModel, "get_vocab_base_pre", lambda *_: "gpt-2")
            plain = converter.TextModel._set_vocab_gpt2
            monkeypatch.setattr(converter.TextModel, "_set_vocab_glm", plain)
        converter.main()
        return path

    return run


def quantise(tools, source, recipe):
    path = source.with_name(f"{recipe}.gguf")
    command = [tools / "llama-quantize", source, path, recipe, "2"]
    subprocess.run(command, check=True, capture_output=True)
    return path


@pytest.mark.parametrize("family", OPTIONS)
def test_every_architecture_converts_and_quantises(tools, convert, tmp_path, family):
    folder = write_model(tmp_path / "model", family, dtype="BF16", **OPTIONS[family])
    path = convert(folder)
    if FAMILIES[family].same_bits_in_gguf:
        assert describe(path)["hash"] == describe(folder)["hash"]
        assert logits(path).tobytes() == logits(folder).tobytes()
    else:
        assert logprob_errors(logits(path, dtype="f32"), logits(folder, dtype="f32")).max() < 1e-3
    layers = make_config(family, **OPTIONS[family]).get("num_hidden_layers", 2)
    limit = 0.4 if layers < 4 else 1.5  # errors grow with depth
    assert 0 < mean_kl_divergence(logits(quantise(tools, path, "Q4_K_M")), logits(folder)) < limit


@pytest.mark.parametrize(
    "scaling",
    [
        {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0},
        {"rope_type": "yarn"},
        {"rope_type": "yarn", "attention_factor": 1.5, "beta_fast": 8.0, "beta_slow": 2.0},
        {"rope_type": "yarn", "attn_factor": 0.8},
    ],
    ids=str,
)
def test_rope_scaling_survives_conversion(convert, tmp_path, scaling):
    # For llama3 the converter takes the original context to be 8192, whatever the config says.
    scaling = {"factor": 8.0, "original_max_position_embeddings": 8192, **scaling}
    folder = write_model(tmp_path / "model", dtype="BF16", rope_scaling=scaling)
    converted = logits(convert(folder), dtype="f32")
    assert logprob_errors(converted, logits(folder, dtype="f32")).max() < 1e-3
    unscaled = logits(write_model(folder, dtype="BF16"), dtype="f32")
    assert logprob_errors(converted, unscaled).max() > 0.1


def test_every_recipe_of_supported_types_answers(tools, convert, tmp_path):
    source = convert(write_model(tmp_path / "model", dtype="BF16", **K_SIZES))
    exact = logits(source, dtype="f32")
    for recipe, limit in RECIPES.items():
        path = quantise(tools, source, recipe)
        assert describe(path)["dtype"] == recipe.replace("K_M", "K").replace("K_S", "K").lower()
        assert 0 < mean_kl_divergence(logits(path), exact) < limit, recipe


def test_mxfp4_is_the_same_model_in_both_formats(convert, tmp_path):
    folder = write_mxfp4_model(tmp_path / "model", dtype="BF16", **WHOLE_BOUNDS)
    path = convert(folder)
    assert describe(path) == describe(folder)
    exact = logits(path, dtype="f32")
    ours = logprob_errors(logits(path), exact).mean()
    theirs = logprob_errors(llama_cpp_logits(path, TOKENS), exact).mean()
    print(f"mean errors {ours:.2g} and {theirs:.2g}")
    assert theirs < 2 * ours, "both round the activations, and nothing else may differ"


def test_a_split_model(tools, convert, tmp_path):
    whole = convert(write_model(tmp_path / "model", dtype="BF16"))
    command = [tools / "llama-gguf-split", "--split-max-tensors", "8", whole, tmp_path / "part"]
    subprocess.run(command, check=True, capture_output=True)
    assert describe(tmp_path / "part-00001-of-00003.gguf") == describe(whole)


def test_the_demo_model_converts_and_answers(tools, convert, samebits, demo_model):
    path = convert(demo_model, tiny=False)
    assert describe(path) == describe(demo_model)
    question = "What is the capital of France?"
    answer = samebits("run", "-m", quantise(tools, path, "Q4_0"), "--max-tokens", 16, question)
    assert "Paris" in answer.stdout


@pytest.mark.real_model
def test_a_converted_embedder_gives_the_bits_of_its_folder(convert):
    folder = download_model("sentence-transformers/all-MiniLM-L6-v2", ENCODER_FILES)
    answers = ask(convert(folder, tiny=False, stored="f32"), SCRIPTS[:3])
    assert answers == ask(folder, SCRIPTS[:3])
    assert all("result" in answer for answer in answers)
