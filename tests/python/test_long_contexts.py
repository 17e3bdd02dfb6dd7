"""A model's whole context, under limits on memory and beside other clients."""

import json
import subprocess

import pytest
from cli_helpers import PROGRAM, always_says
from locations import is_sanitized
from servers import COMPLETIONS, Server, wait_until
from tiny_models import write_model

LONG = 2**20
NARROW = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 8}
# Half a megabyte of keys and values for each token, from 1 MB of weights.
WIDE = {"hidden_size": 1, "intermediate_size": 1, "num_hidden_layers": 32, "head_dim": 1024}

needs_ulimit = pytest.mark.skipif(is_sanitized(), reason="a sanitizer maps terabytes")


def with_heads(folder, heads, **config):
    heads = {"num_attention_heads": heads, "num_key_value_heads": heads}
    return write_model(folder, max_position_embeddings=LONG, **heads, **config)


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    return with_heads(tmp_path_factory.mktemp("narrow"), 1, **NARROW, edit=always_says(ord("z")))


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return with_heads(tmp_path_factory.mktemp("wide"), 2, **WIDE)


def limited(limit, *arguments):
    command = ["sh", "-c", f'ulimit {limit} && exec "$@" --threads=1', "sh", PROGRAM, *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600)


@pytest.mark.slow
def test_prompts_and_answers_go_on_to_the_models_own_context(samebits, narrow):
    assert json.loads(samebits("info", "-m", narrow, "--json").stdout)["context"] == LONG
    flags = ["--raw", "--max-tokens=20", "--threads=1"]
    assert samebits("run", "-m", narrow, *flags, "x" * 8300).stdout == "z" * 20 + "\n"


def test_the_context_changes_no_bit_under_any_rope_scaling(samebits, tmp_path):
    scaling = {"rope_type": "yarn", "factor": 64.0, "original_max_position_embeddings": 2048}
    model = write_model(tmp_path, rope_scaling=scaling)
    assert json.loads(samebits("info", "-m", model, "--json").stdout)["context"] == 64 * 2048
    run = ["run", "-m", model, "--raw", "--json", "--max-tokens=8", "abc"]
    own, short = (json.loads(samebits(*run, *flags).stdout) for flags in ([], ["--context=64"]))
    assert own["choices"] == short["choices"]


@needs_ulimit
@pytest.mark.parametrize("limit", ["-v 400000", "-d 400000"])
def test_a_model_runs_under_a_limit_that_holds_a_sliver_of_its_context(samebits, wide, limit):
    info = json.loads(limited(limit, "info", "-m", wide, "--json").stdout)
    assert (info["context"], info["memory_bytes"]) == (LONG, 400000 * 1024)
    assert 0.3 < info["kv_tokens"] * info["kv_bytes_per_token"] / info["memory_bytes"] < 0.75

    run = ["run", "-m", wide, "--raw", "--json", "--max-tokens=4"]
    fills_the_pool = "x" * (info["kv_tokens"] - 3)
    whole = limited(limit, *run, fills_the_pool)
    assert whole.returncode == 0, whole.stderr
    assert json.loads(whole.stdout) == json.loads(samebits(*run, fills_the_pool).stdout)

    refused = limited(limit, *run, fills_the_pool + "x")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert f"kv_tokens is {info['kv_tokens']}" in refused.stderr


@needs_ulimit
def test_sliding_layers_run_a_prompt_whose_keys_would_not_fit(tmp_path):
    sizes = WIDE | {"num_hidden_layers": 8, "head_dim": 512, "sliding_window": 40}
    model = with_heads(tmp_path, 2, family="mistral", **sizes)
    info = json.loads(limited("-v 200000", "info", "-m", model, "--json").stdout)
    assert info["kv_bytes"] < info["memory_bytes"] < 3200 * info["kv_bytes_per_token"]

    run = [
        "run",
        "-m",
        model,
        "--raw",
        "--json",
        "--max-tokens=4",
        "--prefill-chunk=64",
        "x" * 3200,
    ]
    answer = limited("-v 200000", *run)
    assert answer.returncode == 0, answer.stderr
    assert json.loads(answer.stdout)["usage"]["prompt_tokens"] == 3200


@needs_ulimit
def test_a_limit_that_barely_holds_the_weights_leaves_a_pool_for_short_requests(tmp_path):
    sizes = {**NARROW, "intermediate_size": 4096}
    model = with_heads(tmp_path, 1, **sizes, edit=always_says(ord("z")))
    result = limited("-d 75000", "run", "-m", model, "--raw", "--max-tokens=100", "abc")
    assert result.stdout == "z" * 100 + "\n", result.stderr


@needs_ulimit
def test_the_default_pool_refuses_only_an_answer_that_is_sure_to_outgrow_it(wide, tmp_path):
    every_token = {"stop_token_ids": list(range(256))}
    cases = [
        ({"max_tokens": 32000, **every_token}, None),
        ({"max_tokens": LONG, "ignore_eos": True, **every_token}, None),
        ({"max_tokens": 32000, "ignore_eos": True}, "lower max_tokens"),
        ({"max_tokens": 32000, "min_tokens": 31000}, "lower min_tokens"),
    ]
    with open(tmp_path / "in.jsonl", "w") as lines:
        for number, (members, _) in enumerate(cases):
            body = {"model": "any", "prompt": "abc", "temperature": 0, **members}
            line = {"custom_id": str(number), "method": "POST", "url": COMPLETIONS, "body": body}
            print(json.dumps(line), file=lines)
    limited("-v 400000", "batch", "-m", wide, lines.name, "-o", tmp_path / "out.jsonl")
    results = (tmp_path / "out.jsonl").read_text().splitlines()
    for line, (_, refusal) in zip(results, cases, strict=True):
        body = json.loads(line)["response"]["body"]
        if refusal:
            assert refusal in body["error"]["message"]
        else:
            assert body["choices"][0]["finish_reason"] == "stop"


@needs_ulimit
def test_a_chosen_pool_takes_no_address_space_until_it_is_used(wide):
    with Server(wide, "--kv-tokens", 2048) as server:
        with open(f"/proc/{server.process.pid}/status") as status:
            (kilobytes,) = (line.split()[1] for line in status if line.startswith("VmData:"))
        assert int(kilobytes) * 1024 < 2**29  # half of the pool


@pytest.mark.threaded
def test_an_answer_of_no_stated_length_runs_while_it_fits_and_then_fails(narrow):
    with Server(narrow, "--kv-tokens", 64) as server:
        request = {"model": "any", "prompt": "abc", "max_tokens": 2**32}
        (choice,) = server.post(COMPLETIONS, {**request, "stop": "z" * 60})["choices"]
        assert choice["finish_reason"] == "stop"
        error = server.request("POST", COMPLETIONS, request).error(400)
        assert "outgrew the KV pool after 62 tokens" in error["message"]
        assert error["code"] == "context_length_exceeded"


@pytest.mark.threaded
@pytest.mark.parametrize("crowd", [{"n": 64}, {"prompt": ["abc"] * 500}], ids=["n", "prompts"])
def test_a_short_request_is_answered_while_a_large_one_fills_the_batch(narrow, crowd):
    request = {"model": "any", "prompt": "abc", "max_tokens": 1}
    with Server(narrow, "--max-batch", 4, "--speculate", 0) as server:
        with server.send(COMPLETIONS, {**request, "max_tokens": LONG // 2, **crowd}):
            wait_until(lambda: server.metrics()["requests_running"] == 4)
            unfinished = 4 + server.metrics()["requests_waiting"]
            assert server.post(COMPLETIONS, request)["choices"][0]["text"] == "z"
            after = server.metrics()
            assert after["requests_running"] + after["requests_waiting"] >= unfinished
        server.wait_for(requests_running=0, requests_waiting=0, kv_tokens_in_use=0)
