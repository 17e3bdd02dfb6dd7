"""The docs are enough to reproduce the bits: other implementations of them get our answers."""

import re

import numpy as np
import pytest
import specified_example
import specified_numerics
from cli_helpers import completion, from_jsonl, to_jsonl
from locations import ROOT
from specified_model import Gpt2, LlamaStyle
from specified_numerics import f32
from specified_sampling import generate
from specified_sparse import DeepSeek, Gemma4, GptOss
from tiny_models import QUANTISABLE, encode, make_config, make_weights, write_model
from tiny_models.families import deepseek_v3, gemma4

GEMMA = {
    "num_hidden_layers": 2,
    "sliding_window_pattern": 2,
    "hidden_activation": "gelu",
    "attn_logit_softcapping": 7.0,
    "final_logit_softcapping": 11.0,
    "rope_scaling": {"rope_type": "linear", "factor": 3.0},
}
LONGER = {"factor": 7.3, "original_max_position_embeddings": 280}
LLAMA = {
    "tie_word_embeddings": True,
    "attention_bias": True,
    "rope_scaling": {
        "rope_type": "llama3",
        "low_freq_factor": 1.1,
        "high_freq_factor": 9,
        **LONGER,
    },
}
EXPERTS = {
    **QUANTISABLE,
    "moe_intermediate_size": 288,
    "tie_word_embeddings": True,
    "rope_scaling": {"rope_type": "yarn", **LONGER},
}

TIED = {"tie_word_embeddings": True}
GEMMA4 = gemma4.SMALL | gemma4.EXPERTS | gemma4.KEYS_ARE_VALUES | {"hidden_activation": "gelu_new"}
SPECIFIED = {"gpt2": Gpt2, "gemma4_text": Gemma4, "gpt_oss": GptOss, "deepseek_v3": DeepSeek}

# Family, stored type, the type that it runs in, and config. Most MLPs are wider than a block.
MODELS = [
    ("gpt2", "F32", "f32", {}),
    ("qwen3", "BF16", "bf16", {"vocab_size": 4201}),  # longer than a block of a row sum
    ("llama", "BF16", "bf16", LLAMA),
    ("gemma3_text", "F16", "f16", GEMMA),
    ("qwen3_moe", "F32", "q8_0", EXPERTS),
    ("gemma4_text", "F32", "f32", GEMMA4),
    ("gpt_oss", "BF16", "bf16", TIED),
    ("deepseek_v3", "F16", "f16", TIED | deepseek_v3.SCALED | {"num_hidden_layers": 2}),
]
PROMPT = np.random.default_rng(1).integers(0, 270, 261).tolist()  # longer than a split
COMMON = {"max_tokens": 4, "ignore_eos": True, "logprobs": 0, "return_token_ids": True}
REQUESTS = [
    {"temperature": 0, "seed": 0},
    {
        "temperature": 1.3,
        "seed": -5,
        "n": 2,
        "top_k": 40,
        "top_p": 0.7,
        "min_p": 0.01,
        "logprobs_mode": "processed",
    },
    {
        "temperature": 0.9,
        "seed": 2**40,
        "logit_bias": {"7": 6.5, "9": 6},
        "repetition_penalty": 1.2,
        "frequency_penalty": 0.7,
        "presence_penalty": 0.4,
    },
]


def as_stored(values, stored):
    encoded = encode(values, stored)
    return (encoded.astype(np.uint32) << 16).view(f32) if stored == "BF16" else f32(encoded)


@pytest.mark.parametrize("fma", [specified_example.fma, specified_numerics.fma])
def test_the_reference_fma_rounds_once(fma):
    # The exact result is just above the middle of two floats, and its nearest f64 is the middle.
    a, b, c = f32([1 + 2**-12]), f32([1 + 2**-12]), f32([2**-80])
    assert fma(a, b, c) == 1 + 2**-11 + 2**-23
    assert fma(a, b, -c) == f32(np.float64(a) * b + c) == 1 + 2**-11


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["f32", "bf16", "q8_0"])
def test_the_numerics_page_alone_gives_a_golden_digest(dtype):
    digest = specified_example.digest(dtype)
    golden = (ROOT / "src/selftest/golden_digests.h").read_text()
    assert f'{{"example-{dtype}", "{digest}"}}' in golden
    assert re.search(f"`example-{dtype}`.*`{digest}`", (ROOT / "docs/spec/numerics.md").read_text())


@pytest.mark.slow
@pytest.mark.parametrize(("family", "stored", "dtype", "overrides"), MODELS)
def test_the_docs_give_every_bit(samebits, tmp_path, family, stored, dtype, overrides):
    config = make_config(family, **overrides)
    weights = {name: as_stored(values, stored) for name, values in make_weights(config).items()}
    model = SPECIFIED.get(family, LlamaStyle)(config, weights, dtype)
    requests, cache = [COMMON | request for request in REQUESTS], {}
    logits = model.next_logits(cache, PROMPT)
    expected = [
        generate(model, cache, logits, PROMPT, request, choice)
        for request in requests
        for choice in range(request.get("n", 1))
    ]

    folder = write_model(tmp_path / "model", family, dtype=stored, **overrides)
    lines = to_jsonl(completion(i, PROMPT, **request) for i, request in enumerate(requests))
    flags = ["-m", folder, "--dtype", "q8_0" if dtype == "q8_0" else "auto"]

    def answers(*more_flags):
        results = from_jsonl(samebits("batch", "-", *flags, *more_flags, stdin=lines).stdout)
        return [
            (choice["token_ids"], list(f32(choice["logprobs"]["token_logprobs"])), choice["digest"])
            for result in results
            for choice in result["response"]["body"]["choices"]
        ]

    assert answers() == expected
    assert answers("--numerics", "drift") != expected
