"""Many clients at once change no answer, and every record of that load verifies."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from locations import is_sanitized
from servers import CHAT, COMPLETIONS, RESPONSES, Server, chat
from tiny_models import write_model

pytestmark = [pytest.mark.threaded, pytest.mark.slow]

CLIENTS = 64
REQUESTS_EACH = 1 if is_sanitized() else 2
WORDS = ["the", "water", "is", "still", "on", "a", "lake", "naïve", "雪", "in", "winter", "here"]
SCHEMA = {
    "type": "object",
    "properties": {"depth": {"type": "integer"}, "frozen": {"type": "boolean"}},
    "required": ["depth", "frozen"],
    "additionalProperties": False,
}


def make_request(rng, openings):
    text = rng.choice(openings) + " ".join(rng.choices(WORDS, k=rng.randint(1, 25)))
    length = rng.randint(20, 120)
    common = {"seed": rng.getrandbits(63), "stream": rng.random() < 0.5}
    common |= rng.choice([{"temperature": 0}, {}, {"temperature": 0.7, "top_p": 0.9}])
    if rng.random() < 0.15:
        return RESPONSES, {"model": "any", "input": text, "max_output_tokens": length, **common}
    common |= {"max_tokens": length}
    common |= rng.choice([{}, {}, {"n": 3}, {"top_k": 20, "presence_penalty": 1}, {"stop": "e"}])
    if rng.random() < 0.3:  # these repeat themselves, but not reliably, which invites drafts
        common |= {"logit_bias": {"97": 100, "98": 98, "99": 97}}
    if rng.random() < 0.4:
        extra = rng.choice([{}, {"logprobs": 2}, {"logprobs": 1, "echo": True, "stream": False}])
        prompt = rng.choice([text, [text, text[::-1]], list(text.encode())])
        return COMPLETIONS, {"model": "any", "prompt": prompt, **common, **extra}
    strict = {"type": "json_schema", "json_schema": {"name": "x", "strict": True, "schema": SCHEMA}}
    extra = rng.choice([{}, {"logprobs": True, "top_logprobs": 3}, {"response_format": strict}])
    return CHAT, chat(text, **common, **extra)


def make_requests():
    rng = random.Random(3)
    openings = [" ".join(rng.choices(WORDS, k=30)) + ". " for _ in range(3)] + [""]
    return [make_request(rng, openings) for _ in range(REQUESTS_EACH * CLIENTS)]


REQUESTS = make_requests()


def digests(server, request):
    """Each choice's digest, from a whole reply or from a stream."""
    path, body = request
    reply = server.request("POST", path, body)
    assert reply.status == 200, reply.body
    parts = reply.events() if body["stream"] else [reply.json()]
    if path == RESPONSES:
        return {0: parts[-1].get("response", parts[-1])["digest"]}
    choices = [choice for part in parts if part != "[DONE]" for choice in part["choices"]]
    found = {choice["index"]: choice["digest"] for choice in choices if choice["finish_reason"]}
    assert len(found) >= body.get("n", 1)
    return found


def walk_away(server, rng):
    """Asks for a long answer, and leaves before or while it comes."""
    path, body = rng.choice([each for each in REQUESTS if each[0] == CHAT])
    body = {**body, "max_tokens": 400, "n": 2, "ignore_eos": "response_format" not in body}
    with server.send(path, body) as connection:
        if body["stream"]:
            connection.recv(1)
        time.sleep(rng.uniform(0, 0.02))


def under_load(server, seed):
    order = random.Random(seed).sample(range(len(REQUESTS)), len(REQUESTS))

    def client(number):
        rng = random.Random(seed * CLIENTS + number)
        answers = {}
        for index in order[number::CLIENTS]:
            time.sleep(rng.uniform(0, 0.05))
            if rng.random() < 0.25:
                walk_away(server, rng)
            answers[index] = digests(server, REQUESTS[index])
        return answers

    with ThreadPoolExecutor(CLIENTS) as pool:
        answers = {k: v for each in pool.map(client, range(CLIENTS)) for k, v in each.items()}
    server.wait_for(requests_in_progress=0, requests_running=0, kv_tokens_in_use=0)
    return [answers[index] for index in range(len(REQUESTS))], server.metrics()


def alone(model, *flags):
    with Server(model, "--no-prefix-cache", "--max-batch", 1, "--speculate", 0, *flags) as server:
        return [digests(server, request) for request in REQUESTS]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    narrow = {"hidden_size": 24, "head_dim": 12, "num_attention_heads": 2, "num_key_value_heads": 1}
    folder = tmp_path_factory.mktemp("load") / "tiny"
    return write_model(folder, max_position_embeddings=768, intermediate_size=75, **narrow)


@pytest.fixture(scope="module")
def loaded_runs(model):
    """Two lives of a server that share nothing but the model and the audit log."""
    log = model.parent / "audit.jsonl"
    with Server(model, "--audit-log", log, "--threads", 2, "--kv-tokens", 1024) as server:
        first = under_load(server, 0)
    had_avx512 = any('kernels="avx512' in name for name in first[1])
    flags = ["--isa", "avx2" if had_avx512 else "scalar", "--threads", 3, "--kv-tokens", 1536]
    with Server(
        model, "--audit-log", log, "--prefill-chunk", 37, "--speculate", 0, *flags
    ) as server:
        return [first, under_load(server, 1)], log


def test_every_answer_has_the_digest_that_it_has_alone(model, loaded_runs):
    expected = alone(model)
    assert len({answer[0] for answer in expected}) == len(REQUESTS)
    for answers, _ in loaded_runs[0]:
        assert answers == expected


def test_the_metrics_show_that_the_load_was_real(loaded_runs):
    kernels = {name for _, metrics in loaded_runs[0] for name in metrics if "kernels=" in name}
    assert len(kernels) == 2 or 'kernels="scalar"' in kernels.pop()
    for _, metrics in loaded_runs[0]:
        assert metrics["batch_sequences_max"] > 6  # more than any one request brings
        assert metrics["mixed_steps_total"] > 0
        assert metrics["prefix_cache_hit_tokens_total"] > 0
        assert metrics["preemptions_total"] > 0
        assert metrics['http_responses_total{status="499"}'] > 0


def test_one_server_accepted_and_rejected_drafts_and_the_other_made_none(loaded_runs):
    (_, speculating), (_, plain) = loaded_runs[0]
    for name in ["draft_accepted_tokens_total", "draft_rejected_tokens_total"]:
        assert speculating[name] > 0 == plain[name]


def test_under_drift_the_same_load_changes_answers(model):
    with Server(model, "--numerics", "drift", "--kv-tokens", 1024) as server:
        answers, _ = under_load(server, 0)
    assert answers != alone(model, "--numerics", "drift")


def test_verify_accepts_every_record_of_the_load(samebits, loaded_runs):
    runs, log = loaded_runs
    report = json.loads(samebits("verify", log, "--json", "--threads", 1).stdout)
    counts = report["counts"]
    assert counts["match"] >= len(runs) * len(REQUESTS)
    assert counts["incomplete"] > 0
    written = sum(metrics["audit_records_total"] for _, metrics in runs)
    assert counts["match"] + counts["incomplete"] == written == len(report["records"])
