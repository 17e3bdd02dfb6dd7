"""Failed allocations from a model's files to a reply. tests/drivers/out_of_memory.c judges them.

A sample of the allocations is failed, or with SAMEBITS_EVERY_ALLOCATION=1 each of them.
"""

import itertools
import json
import os
import subprocess

import call_forms
import pytest
from cli_helpers import completion, to_jsonl
from exchanges import (
    CHAT,
    COMPLETIONS,
    FLAT_TOOLS,
    HELLO,
    RESPONSES,
    TEMPLATES,
    TOOLS,
    Api,
    write_scripted_model,
)
from golden import encoders
from locations import BUILD, is_sanitized
from seed_examples import CONVERSATION, ITEMS, SAMPLING, STOPS, WRAPPINGS_REQUEST
from tiny_models import TOKENIZER_SIZE, write_model
from tiny_models.encoders import LOGIT_SCORE, write_encoder
from tiny_models.gguf_files import write_gguf

STRIDE = 1 if os.environ.get("SAMEBITS_EVERY_ALLOCATION") else 61 if is_sanitized() else 13
SMALL = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 4}
SMALL |= {"num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 1024}
EXPERTS = {"num_experts": 3, "moe_intermediate_size": 4}

SCHEMA = {"type": "array", "items": {"type": "number", "maximum": 2.5}, "minItems": 1}
FORMAT = {"type": "json_schema", "json_schema": {"strict": True, "schema": SCHEMA}}
CALLING = {"tools": TOOLS[1:], "tool_choice": "required", "max_tokens": 40}
REQUESTS = {
    "tools": (CHAT, {"messages": CONVERSATION, **CALLING}),
    "schema": (CHAT, {"messages": HELLO, "response_format": FORMAT, "max_tokens": 6}),
    "choices": (
        CHAT,
        {"messages": HELLO, "n": 2, "logprobs": True, "top_logprobs": 1, "max_tokens": 3}
        | SAMPLING,
    ),
    "echo": (
        COMPLETIONS,
        {"prompt": ["é a", [1, 200]], "echo": True, "logprobs": 1, "prompt_logprobs": 1}
        | {"max_tokens": 3, **STOPS},
    ),
    "responses": (
        RESPONSES,
        {"input": ITEMS, "tools": FLAT_TOOLS[1:], "top_logprobs": 1, "max_output_tokens": 3},
    ),
    "wrappings": WRAPPINGS_REQUEST,
}
NEIGHBOURS = [
    (CHAT, {"messages": HELLO, "max_tokens": 12, "ignore_eos": True, "stream": True}),
    (COMPLETIONS, {"prompt": "a", "max_tokens": 8, "ignore_eos": True, "n": 2, **SAMPLING}),
]


def sweep(model, *requests):
    """The driver's counts, and the first request's clean reply followed by its record."""
    command = [BUILD / "out_of_memory", model, str(STRIDE)]
    for url, body in requests:
        command += [url, body if isinstance(body, str) else json.dumps(body)]
    environment = {**os.environ, "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stderr
    counts, clean = result.stdout.split("\n", 1)
    assert json.loads(counts)["refused"] > 0
    return json.loads(counts), clean


def sweep_among_others(model, request):
    counts, clean = sweep(model, request, *NEIGHBOURS)
    assert counts["neighbours_kept"] > counts["neighbours_refused"]
    return clean


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("small"), template=TEMPLATES["hermes"], **SMALL)


@pytest.mark.parametrize("is_gguf", [False, True], ids=["safetensors", "gguf"])
@pytest.mark.parametrize("family", ["qwen3_moe", "gemma3_text"])
def test_from_the_files_to_the_record(tmp_path, family, is_gguf):
    sizes = SMALL | (EXPERTS if family == "qwen3_moe" else {})
    model = write_model(tmp_path, family, dtype="BF16", shards=1 if is_gguf else 2, **sizes)
    if is_gguf:
        model = write_gguf(tmp_path / "model.gguf", model, "F16")
    assert '"digest"' in sweep(model, (CHAT, {"messages": HELLO, "max_tokens": 2}))[1]


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("name", REQUESTS)
def test_an_answer_among_others(small, name, stream):
    url, body = REQUESTS[name]
    assert '"digest"' in sweep_among_others(small, (url, {**body, "stream": stream}))


@pytest.mark.parametrize("form", ["hermes", "fallback"])
def test_a_call_that_is_read_from_free_text(tmp_path, form):
    pieces = ["<tool_call>", '{"arguments": {"days": 1.5},', ' "name": "weather"}', "</tool_call>"]
    model = write_scripted_model(tmp_path, TEMPLATES[form], pieces)
    body = {"messages": CONVERSATION, "tools": [{"function": {"name": "weather"}}]}
    neighbour = (COMPLETIONS, {"prompt": "a", "max_tokens": 4, "ignore_eos": True})
    clean = sweep(model, (CHAT, {**body, "temperature": 0}), neighbour)[1]
    assert '"finish_reason":"tool_calls"' in clean


@pytest.mark.parametrize("form", ["qwen-coder", "lfm"])
def test_an_enforced_call_in_another_notation(tmp_path, form):
    model = write_model(tmp_path, template=call_forms.template(form), **SMALL)
    tool = {"name": "f", "parameters": {"properties": {"a": {"enum": ["b", 1]}}, "required": ["a"]}}
    body = {
        "messages": CONVERSATION,
        "tools": [tool],
        "tool_choice": {"type": "function", "name": "f"},
    }
    body |= {"temperature": 0, "logit_bias": {ord("t"): -50, TOKENIZER_SIZE - 4: -50}}
    assert '"finish_reason":"tool_calls"' in sweep(model, (CHAT, {**body, "max_tokens": 100}))[1]


@pytest.mark.parametrize("form", ["record", "events", "altered"])
def test_a_verdict_among_others(small, form):
    url, body = REQUESTS["choices" if form == "events" else "responses"]
    with Api(small) as api:
        record = api.send(url, body).record
        if form == "events":
            del record["response"]
            record["events"] = [{"data": data} for data in api.stream(url, body)]
    if form == "altered":
        record["response"]["token_ids"][1] ^= 1
    verdict = json.loads(sweep_among_others(small, ("/v1/verify", record)))
    assert verdict["result"] == ("differs" if form == "altered" else "match")


@pytest.mark.parametrize(
    ("url", "body", "words"),
    [
        ("/tokenize", {"messages": CONVERSATION, "tools": TOOLS}, '"tokens"'),
        ("/detokenize", {"tokens": [195, 169]}, "é"),
        (CHAT, '{"messages": [{"role": "user"},]}', "invalid JSON"),
        (CHAT, {"messages": HELLO, "unknown": 1}, "unsupported_parameter"),
    ],
)
def test_other_routes_and_refusals_among_others(small, url, body, words):
    assert words in sweep_among_others(small, (url, body))


def test_a_batch_stops_for_memory_and_resumes_to_the_same_bytes(samebits, small, tmp_path):
    source, output = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    source.write_text(to_jsonl([completion(f"line-{i}", max_tokens=2 * i + 1) for i in range(6)]))
    flags = ["batch", "-m", small, "--threads=1", "--max-batch=1", source]
    expected, stops = samebits(*flags).stdout, set()
    for successes in itertools.count(0, STRIDE):
        output.write_text("")
        command = [BUILD / "starved_batch", str(successes), *flags, "-o", output]
        result = subprocess.run(command, capture_output=True, text=True)
        written = output.read_text()
        assert result.returncode == (0 if written == expected else 3), result.stderr
        assert expected.startswith(written)
        if "--resume" in result.stderr:
            line = written.count("\n") + 1
            assert f"in.jsonl:{line}: out of memory" in result.stderr
            stops.add(line)
            samebits(*flags, "-o", output, "--resume")
            assert output.read_text() == expected
        if result.stdout == "none failed\n":
            break
    assert max(stops) > 1


@pytest.mark.parametrize(
    ("model", "case"), [("embedder", "texts"), ("embedder", "ids"), ("reranker", "best")]
)
def test_vectors_and_scores_from_the_files_to_the_verdict(tmp_path, model, case):
    path = encoders.write_model(tmp_path, model)
    clean = sweep(path, encoders.CASES[model][case])[1]
    record = clean[clean.index('{"version"') :]
    assert json.loads(sweep(path, ("/v1/verify", record))[1])["result"] == "match"


def test_a_pair_that_is_cut_inside_a_template(tmp_path):
    folder = write_encoder(tmp_path, "qwen3", reranker=True, modules=[LOGIT_SCORE], limit=50)
    body = {"query": "a", "documents": ["<|im_end|> b" * 9], "truncate": True}
    assert "relevance_score" in sweep(folder, ("/v1/rerank", body))[1]
