"""Someone else's failure, or a setting that a model forces, is never taken for a result."""

import json

import pytest
from mock_endpoint import MockEndpoint

ONE_TRIAL = ["--max-tokens", 4, "--max-requests", 14, "--json"]
AT_ONCE = {"retry-after-ms": 1}
STREAMED = 6  # the number of a trial's streamed call


@pytest.mark.parametrize(
    ("status", "headers"),
    [
        *((status, {}) for status in (408, 409, 500, 501, 524, 529)),
        (400, {"x-should-retry": "true"}),
    ],
)
def test_what_the_openai_client_tries_again_is_tried_again(samebits, status, headers):
    failure = (status, "busy", {**headers, **AT_ONCE, "Retry-After": 200})
    with MockEndpoint(refuse=lambda call: call.number == 2 and failure) as mock:
        result = samebits("probe", mock.url, *ONE_TRIAL, timeout=100)
    assert json.loads(result.stdout)["retries"] == 1
    assert f"HTTP status {status}; trying again in 0.001 s: busy" in result.stderr


@pytest.mark.parametrize("headers", [{"x-should-retry": "false", **AT_ONCE}, {"Retry-After": 3600}])
def test_a_server_may_rule_out_another_try(samebits, headers):
    with MockEndpoint(refuse=lambda call: (429, "no credit", headers)) as mock:
        assert "no credit" in samebits("ties", mock.url, status=3).stderr
    assert len(mock.calls) == 1


def test_a_quota_is_waited_out_however_many_tries_that_takes(samebits):
    with MockEndpoint(refuse=lambda call: call.number < 20 and (429, "quota", AT_ONCE)) as mock:
        assert json.loads(samebits("probe", mock.url, *ONE_TRIAL).stdout)["retries"] == 20


def half(finish_reason, **more):
    choice = {"message": {"content": " the"}, "finish_reason": finish_reason, **more}
    return json.dumps({"choices": [choice]})


BEGUN = 'data: {"choices": [{"delta": {"content": " the"}}]}\n\n'
DONE = "data: [DONE]\n\n"
BROKEN = {
    "an error": '{"error": {"code": 502, "message": "the provider failed"}}',
    "a quota": '{"error": {"code": 429, "message": "slow down"}}',
    "only padding": "\n \n",
    "half the JSON": half("stop")[:30],
    "finish_reason error": half("error"),
    "no resources": half("insufficient_system_resource"),
    "a filter": half("content_filter"),
    "no finish_reason": half(None),
    "an error in the choice": half("stop", error={"message": "lost"}),
    "stream, cut": BEGUN,
    "stream, closed by a gateway": BEGUN + DONE,
    "stream, with an error field": BEGUN + 'error: {"message": "lost"}\n\n' + DONE,
    "stream, with a late 400": BEGUN + 'data: {"error": {"code": 400}}\n\n' + DONE,
}


@pytest.mark.parametrize("fault", BROKEN)
def test_an_answer_that_broke_off_is_asked_again_and_is_no_drift(samebits, fault):
    number = STREAMED if fault.startswith("stream") else 4
    with MockEndpoint(body=lambda call: BROKEN[fault] if call.number == number else None) as mock:
        report = json.loads(samebits("probe", mock.url, *ONE_TRIAL).stdout)
    assert report["deterministic"] and (report["requests"], report["retries"]) == (14, 1)


def test_nor_is_it_a_flip_or_a_disagreement(samebits):
    with MockEndpoint(body=lambda call: half(None) if call.number % 4 == 0 else None) as mock:
        flags = ["--max-tokens", 4, "--concurrency", 1, "--runs", 3, "--json", "--prompts", "-"]
        case = '{"prompt": "a", "grader": "none"}'
        assert json.loads(samebits("agree", mock.url, *flags, stdin=case).stdout)["same_text"] == 1
        assert json.loads(samebits("fliprate", mock.url, *flags, stdin=case).stdout)["flips"] == 0


def test_a_server_that_never_gives_a_finish_reason_is_still_measured(samebits):
    with MockEndpoint(body=lambda call: None if call.body["stream"] else half(None)) as mock:
        result = samebits(
            "agree", mock.url, "-", "--concurrency=1", stdin='{"prompt":"a","answer":1}'
        )
    assert "gives no finish_reason" in result.stderr and len(mock.calls) == 3 + 5


def test_an_error_under_a_200_that_will_last_ends_the_run_at_once(samebits):
    with MockEndpoint(body=lambda call: '{"error": {"code": 402, "message": "pay"}}') as mock:
        assert "error 402 from" in samebits("probe", mock.url, status=2).stderr
    assert len(mock.calls) == 1


def only_samples(call):
    return call.body.get("temperature", 1) != 1 and (400, "'temperature' does not support 0")


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--extra", '{"temperature": null}']])
def test_without_temperature_0_only_seeded_requests_are_judged(samebits, flags):
    def probe(status, **settings):
        with MockEndpoint(refuse=only_samples, **settings) as mock:
            arguments = ["--rounds", 2, "--max-tokens", 8, "--json", *flags]
            result = samebits("probe", mock.url, *arguments, status=status)
        assert "temperature 0, so every request gets a seed" in result.stderr
        assert all("seed" in call.body for call in mock.calls[1:])
        return json.loads(result.stdout)

    assert probe(0)["only_seeded"]
    assert probe(1, honours_seed=False)["causes"] == ["seed"]
    assert probe(1, noise=lambda call: None if call.cached else "cold")["causes"] == ["cache"]


def test_without_temperature_0_or_a_seed_there_is_no_verdict(samebits):
    def refuse(call):
        return only_samples(call) or ("seed" in call.body and (400, "unknown member: seed"))

    with MockEndpoint(refuse=refuse) as mock:
        result = samebits("probe", mock.url, status=2)
    assert "refuses temperature 0 and no seed can be sent" in result.stderr and not result.stdout


def test_the_other_commands_explain_a_refused_temperature_too(samebits):
    with MockEndpoint(refuse=only_samples) as mock:
        flags = ["--max-requests", 8, "--max-tokens", 8, "--json"]
        flips = json.loads(samebits("fliprate", mock.url, *flags).stdout)
        assert "refuses temperature 0" in samebits("ties", mock.url, *flags).stderr
        case = '{"prompt": "a", "answer": 1}'
        assert "--temperature 1" in samebits("agree", mock.url, "-", stdin=case, status=2).stderr
    assert (flips["only_seeded"], flips["flips"], flips["predicted_rate"]) == (True, 0, None)


@pytest.mark.parametrize(("name", "values"), [("provider", ["One", "Two"]), ("text_rules", [2, 3])])
def test_another_provider_or_other_text_rules_are_another_backend(samebits, name, values):
    def side(call):
        return values[call.number % 2]

    with MockEndpoint(labels=lambda call: {name: side(call)}, noise=side, sigma=5) as mock:
        flags = [mock.url, "--max-tokens", 8, "--json"]
        probe = json.loads(samebits("probe", *flags, "--rounds", 2, status=1).stdout)
        flags += ["--runs", 4, "--concurrency", 1, "--prompts", "-"]
        agree, flips = (
            json.loads(samebits(command, *flags, stdin='{"prompt": "a", "answer": 1}').stdout)
            for command in ("agree", "fliprate")
        )
    assert probe["causes"] == ["backend"]
    assert [backend[name] for backend in probe["backends"]] == values
    assert (agree["backends"], flips["pairs_across_backends"]) == (2, 3)
