"""`samebits probe` on our own server, and on mock servers with one planted fault each."""

import json
import re

import pytest
from mock_endpoint import MockEndpoint
from servers import Server

TRIAL = 14  # requests, the last four of a round's trials under load
ROUND = 4 * TRIAL


@pytest.fixture
def probe(samebits):
    def run(url, *flags, status=1):
        length = [] if "--max-tokens" in flags else ["--max-tokens", 8]
        arguments = ["probe", url, *length, "--json", *flags]
        return json.loads(samebits(*arguments, status=status).stdout)

    return run


def is_loaded(call):
    """Whether a call belongs to a round's load, which a mock can then hold as one batch."""
    return call.number % ROUND >= ROUND - 16


def batches(**settings):
    return MockEndpoint(gather=lambda call: 16 if is_loaded(call) else None, **settings)


def row(report, name):
    return next(row for row in report["conditions"] if row["name"] == name)


@pytest.mark.slow
@pytest.mark.threaded
def test_it_finds_nothing_on_our_server(probe, tiny):
    with Server(tiny) as server:
        report = probe(server.url, "--rounds", 2, "--max-tokens", 24, status=0)
        metrics = server.metrics()
    assert metrics["batch_sequences_max"] > 1 and metrics["prefix_cache_hit_tokens_total"] > 0
    assert report["deterministic"] and report["logprobs"]
    assert (report["distinct_completions"], report["causes"]) == (1, [])


@pytest.mark.slow
def test_it_finds_load_under_drift(probe, tiny):
    with Server(tiny, "--numerics", "drift", "--no-prefix-cache") as server:
        report = probe(server.url, "--rounds", 2, "--max-tokens", 48)
    assert not report["deterministic"] and report["causes"] == ["load"]


def alternate(call):
    return f"fp_{call.number % 2}"


def deploy(call):
    return f"fp_{call.number >= ROUND}"


FAULTS = {
    "load": {"noise": lambda call: "batched" if call.company else None},
    "cache": {"noise": lambda call: None if call.cached else "cold"},
    "seed": {"honours_seed": False},
    "backend": {"fingerprint": alternate, "noise": alternate},
    "backend, after a deployment": {"fingerprint": deploy, "noise": deploy},
    "unexplained": {"answer": lambda call: f"{call.number} is new"},
    "unexplained, in streams": {"noise": lambda call: call.body["stream"]},
    "unexplained, after a silent deployment": {"noise": deploy},
}


@pytest.mark.parametrize("logprobs", ["given", "ignored"])
@pytest.mark.parametrize("fault", FAULTS)
def test_one_planted_fault_gets_its_one_name(probe, fault, logprobs):
    with batches(sigma=5, logprobs=logprobs, **FAULTS[fault]) as mock:
        report = probe(mock.url, "--rounds", 2)
    assert report["causes"] == [fault.split(",")[0]]
    assert report["distinct_completions"] > 1
    assert (len(mock.calls), mock.most_in_flight) == (2 * ROUND, 16)


@pytest.mark.parametrize("reports_cache", [True, False])
def test_load_that_evicts_the_cache_is_not_blamed(probe, reports_cache):
    def holds_one_prompt(call):
        call.cached = call.number > 0 and mock.calls[call.number - 1].prompt == call.prompt
        return call.cached

    with batches(noise=holds_one_prompt, reports_cache=reports_cache) as mock:
        report = probe(mock.url, "--rounds", 2)
    assert report["causes"] == ["cache"]
    assert row(report, "load")["largest_difference"] > 0


def test_logprobs_show_drift_where_the_text_agrees(probe):
    with batches(sigma=1e-9, **FAULTS["load"]) as mock:
        report = probe(mock.url, "--rounds", 1)
        assert probe(mock.url, "--rounds", 1, "--no-logprobs", status=0)["deterministic"]
    assert (report["distinct_completions"], report["causes"]) == (1, ["load"])
    assert row(report, "load")["only_logprobs_differ"] == 15
    assert 0 < row(report, "load")["largest_difference"] < 1e-8


def test_new_fingerprints_with_the_same_answers_are_reported_and_are_no_drift(probe):
    with MockEndpoint(fingerprint=alternate) as mock:
        report = probe(mock.url, "--rounds", 1, status=0)
    found = [(backend["fingerprint"], backend["answers"]) for backend in report["backends"]]
    assert found == [("fp_0", ROUND // 2), ("fp_1", ROUND // 2)]


def test_one_stray_answer_spends_the_reserve_and_names_nothing(samebits, tmp_path):
    def answer(call):
        return "born in " + ("New York City" if call.number == ROUND - 1 else "Queens, New York")

    (tmp_path / "prompts").write_text("Feynman?")
    with MockEndpoint(answer=answer, logprobs="ignored") as mock:
        flags = ["--rounds", 1, "--prompts", tmp_path / "prompts"]
        result = samebits("probe", mock.url, *flags, status=1)
    assert f"at most {2 * ROUND} requests" in result.stderr and len(mock.calls) == 2 * ROUND
    assert "Suspected: load" in result.stdout and "Cause:" not in result.stdout
    assert "rests on the text alone" in result.stdout
    assert (
        '  at word 3, after "born in"\n'
        '    63 went on with " Queens, New York" (returning 8, alone 16, streamed 8, load 31)\n'
        '    1 went on with " New York City" (load 1)\n'
    ) in result.stdout
    # 8 trials of 9 comparisons, and 7 between trials: five words each, but three in the stray one.
    assert f"1 in {79 * 5 - 2} words before diverging" in result.stdout


def test_with_no_flip_it_gives_the_rule_of_three(probe):
    with MockEndpoint() as mock:
        flips = probe(mock.url, "--rounds", 1, status=0)["flips"]
    assert (flips["seen"], flips["compared"], flips["unit"]) == (0, 4 * 9 * 8, "token")
    assert flips["upper_bound"] == pytest.approx(3 / flips["compared"])


def test_a_second_probe_still_has_cold_prompts(probe):
    with MockEndpoint(**FAULTS["cache"]) as mock:
        probe(mock.url, "--rounds", 1)
        report = probe(mock.url, "--rounds", 2)
    assert report["causes"] == ["cache"]
    assert row(report, "returning")["largest_difference"] == 0


@pytest.mark.parametrize("content", ["Be brief.", [{"type": "text", "text": "Be brief."}]])
def test_the_tag_goes_before_the_first_message(samebits, content):
    messages = [{"role": "system", "content": content}, {"role": "user", "content": "Hi"}]
    with MockEndpoint() as mock:
        flags = ["--prompts", "-", "--max-requests", TRIAL, "--max-tokens", 1]
        samebits("probe", mock.url, *flags, stdin=json.dumps({"messages": messages}))
    sent = [call.body["messages"] for call in mock.calls]
    assert sent[0] == sent[1] == sent[2] and all(rest == messages for rest in sent[3:])
    assert re.search(r"\[[0-9a-f]{8}\] .*Be brief", str(sent[0][0]))


def test_max_requests_shrinks_the_plan(samebits):
    with MockEndpoint() as mock:
        result = samebits("probe", mock.url, "--max-requests", 30, "--max-tokens", 2)
        assert "at most 28 requests of up to 2 tokens" in result.stderr
        refused = samebits("probe", mock.url, "--max-requests", TRIAL - 1, status=2)
    assert "takes 14 requests" in refused.stderr and len(mock.calls) == 28


def test_a_server_that_refuses_a_seed_cannot_repeat_a_sample(probe):
    with MockEndpoint(refuse=lambda call: "seed" in call.body and (422, "seed: unknown")) as mock:
        report = probe(mock.url, "--rounds", 1)
    assert report["causes"] == ["seed"] and "refuses a seed" in report["evidence"][2]["summary"]


def test_finished_rounds_survive_a_failure(probe):
    def refuse(call):
        return call.number > ROUND + 5 and (503, "down", {"Retry-After": 0})

    with MockEndpoint(refuse=refuse) as mock:
        report = probe(mock.url, status=3)
    assert not report["complete"] and row(report, "cold")["compared"] == 4


def test_empty_answers_do_not_pass_for_determinism(samebits):
    with MockEndpoint(answer=lambda call: "") as mock:
        result = samebits("probe", mock.url, "--max-requests", TRIAL, status=2)
    assert "every answer was empty" in result.stderr and not result.stdout
