"""samebits fliprate, on endpoints with planted faults, on local models and on saved gaps."""

import json
import math
import re

import numpy as np
import pytest
from cli_helpers import completion, first_choice, from_jsonl, to_jsonl
from mock_endpoint import MockEndpoint
from servers import Server
from tiny_models import write_model

TEXT = " ".join(f"The river ran under stone {i * i}." for i in range(60))


@pytest.fixture(scope="module")
def fliprate(samebits):
    def run(*arguments, **options):
        return json.loads(samebits("fliprate", "--json", *arguments, **options).stdout)

    return run


@pytest.fixture(scope="module")
def tiny_f32(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("models") / "tiny")


def prompts(count):
    return "".join(f"Question {i}\n" for i in range(count))


def ask(fliprate, url, count, *flags, **options):
    return fliprate(url, "--prompts", "-", *flags, stdin=prompts(count), **options)


def holds(report, name, truth):
    low, high = report[f"{name}_interval"]
    return low <= truth <= high


@pytest.mark.slow
@pytest.mark.parametrize("logprobs", ["given", "refused"])
def test_a_planted_flip_rate_is_recovered(fliprate, logprobs):
    """Either run of a pair may flip. One request at a time gives each its planted number."""
    with MockEndpoint(flip_rate=0.02, logprobs=logprobs) as mock:
        report = ask(fliprate, mock.url, 80, "--runs=4", "--max-tokens=24", "--concurrency=1")
    assert report["requests"] == 320 and report["pairs"] == 240
    assert holds(report, "measured_rate", 2 * 0.02 * 0.98)
    assert not holds(report, "measured_rate", 0.02) and not holds(report, "measured_rate", 0.08)
    assert ("no_logprobs" in report["warnings"]) == (logprobs == "refused")
    assert (report["predicted_rate"] is None) == (logprobs == "refused")


def test_planted_noise_is_recovered_and_predicts_the_flips(fliprate):
    with MockEndpoint(noise=lambda call: call.number, sigma=0.05) as mock:
        report = ask(fliprate, mock.url, 60, "--runs=4", "--max-tokens=24", "--concurrency=1")
    gap_error = 0.05 * math.sqrt(2) * math.sqrt(2 / math.pi)  # both runs have noise
    assert holds(report, "gap_error", gap_error)
    assert holds(report, "gap_density", -math.expm1(-0.25) / 0.25)
    assert holds(report, "ratio", 1)
    assert report["warnings"] == {}
    ends = [report["survival"][name][-1] for name in ("predicted", "measured")]
    assert ends[0][0] == 24 and ends[0][1] == pytest.approx(ends[1][1], abs=0.1)


def test_a_steady_endpoint_gets_the_rule_of_three_within_the_budget(samebits):
    with MockEndpoint() as mock:
        result = samebits("fliprate", mock.url, "--max-requests=50", "--max-tokens=10", "--json")
    report = json.loads(result.stdout)
    assert "budget: at most 48 requests" in result.stderr and len(mock.calls) == 48
    assert report["tokens"] == 16 * 2 * 10 and report["flips"] == report["predicted_rate"] == 0
    assert report["measured_rate_interval"] == pytest.approx([0, 3 / 320])


@pytest.mark.parametrize(
    ("fault", "warning"),
    [
        ({"noise": lambda call: call.number, "sigma": 0.7}, "large_noise"),
        ({"temperature": 0.2}, "unexplained_flips"),
    ],
)
def test_it_warns_where_the_formula_breaks(samebits, fault, warning):
    with MockEndpoint(**fault) as mock:
        flags = ["--runs=3", "--max-tokens=16", "--concurrency=1", "--json"]
        report = json.loads(samebits("fliprate", mock.url, *flags).stdout)
    assert list(report["warnings"]) == [warning]


@pytest.mark.parametrize("texts", [("one", "one more"), ("one more", "one"), ("", "one")])
def test_an_answer_that_ends_early_has_flipped(fliprate, texts):
    with MockEndpoint(answer=lambda call: texts[call.number], logprobs="ignored") as mock:
        report = ask(fliprate, mock.url, 1, "--runs=2")
    assert report["flips"] == 1 and report["measured_rate_interval"] == [None, None]


def test_the_rounds_before_a_failure_are_reported_and_saved(fliprate, tmp_path):
    saved = tmp_path / "gaps.jsonl"
    with MockEndpoint(refuse=lambda call: (403, "No credit") if call.number > 9 else None) as mock:
        report = ask(fliprate, mock.url, 3, "--max-tokens=4", "--save", saved, status=2)
    assert report["runs"] == 3 and len(from_jsonl(saved.read_text())) == 6


@pytest.mark.slow
@pytest.mark.threaded
def test_a_planted_temperature_is_recovered_on_the_reference(samebits, fliprate, tiny):
    """The endpoint replays what the model says at 0.07, under seeds that the search never uses."""
    count, runs, planted = 16, 6, 0.07
    lines = [
        completion(i, f"Question {i // runs}", temperature=planted, seed=1000 + i, max_tokens=12)
        for i in range(count * runs)
    ]
    results = samebits("batch", "-m", tiny, "-", "--threads=1", stdin=to_jsonl(lines)).stdout
    answers = {}
    for line, result in zip(lines, from_jsonl(results), strict=True):
        answers.setdefault(line["body"]["prompt"], []).append(first_choice(result)["text"])

    flags = ["--raw", "--runs", runs, "--max-tokens=12", "--reference", tiny, "--threads=1"]
    with MockEndpoint(answer=lambda call: answers[call.prompt].pop(), logprobs="ignored") as mock:
        report = ask(fliprate, mock.url, count, *flags, "--dtype=bf16")
    low, high = report["background_temperature_interval"]
    assert planted / 4 < low <= planted <= high < planted * 4
    fit = report["background_fit"]
    assert fit["distance"] == min(trial["distance"] for trial in fit["trials"])


def test_nothing_varies_on_samebits_serve(fliprate, tiny):
    with Server(tiny) as server:
        report = ask(fliprate, server.url, 8, "--runs=3", "--max-tokens=12")
    assert report["flips"] == 0 and report["gap_error"] == 0 and report["gap_density"] > 0


def test_local_gaps_and_flips_are_those_of_the_api(samebits, fliprate, tiny_f32, tmp_path):
    saved = tmp_path / "gaps.jsonl"
    flags = ["--dtype=bf16", "--window=100", "--windows=5", "--skip=3", "--threads=1"]
    report = fliprate("-m", tiny_f32, "-", *flags, "--save", saved, stdin=TEXT)
    ids = json.loads(samebits("tokenize", "-m", tiny_f32, TEXT).stdout)
    starts = [i * (len(ids) // 100) // 5 * 100 for i in range(5)]
    lines = [completion(s, ids[s : s + 100], max_tokens=0, prompt_logprobs=5) for s in starts]

    def rows(dtype):
        results = samebits("batch", "-m", tiny_f32, "-", "--dtype", dtype, stdin=to_jsonl(lines))
        return [
            {token: entry["logprob"] for token, entry in row.items()}
            for result in from_jsonl(results.stdout)
            for row in first_choice(result)["prompt_logprobs"][3:]
        ]

    gaps, changes, flips = [], [], []
    for exact, rounded in zip(rows("f32"), rows("bf16"), strict=True):
        first, second = sorted(exact, key=exact.get, reverse=True)[:2]
        gaps.append(exact[first] - exact[second])
        changes.append(rounded[first] - rounded[second] - gaps[-1])
        flips.append(max(rounded, key=rounded.get) != first)
    pairs = from_jsonl(saved.read_text())
    assert [g for pair in pairs for g in pair["gaps"]] == pytest.approx(gaps, abs=1e-5)
    assert [c for pair in pairs for c in pair["changes"]] == pytest.approx(changes, abs=1e-5)
    assert [t in pair["flips"] for pair in pairs for t in range(97)] == flips and any(flips)

    near = np.array(gaps) < 0.5
    assert report["gap_error"] == pytest.approx(np.abs(changes)[near].mean(), rel=1e-3)
    assert report["gap_density"] == pytest.approx(4 * np.mean(np.array(gaps) < 0.25))
    again = fliprate("--from", saved)
    assert again == {name: report[name] for name in again}


def test_drift_is_noise_and_the_contract_is_none(samebits, fliprate, tiny):
    flags = ["-m", tiny, "-", "--windows=2", "--threads=1"]
    report = fliprate(*flags, "--numerics=drift", stdin=TEXT)
    assert report["gap_error"] > 0
    assert (report["against"]["dtype"], report["against"]["numerics"]) == ("bf16", "1")
    same = samebits("fliprate", *flags, "--against-dtype=bf16", stdin=TEXT, status=2)
    assert "no bit can differ" in same.stderr


def pair(group, gaps, changes, flips=()):
    return {"group": group, "gaps": gaps, "changes": changes, "flips": list(flips)}


def test_survival_and_flakes_by_hand(samebits, fliprate):
    """Two exact ties halve the first prompt's survival twice; the second has none."""
    lines = to_jsonl(
        [
            pair("tied", [9, 0, 9, 0], [0, -0.01], [1]),
            pair("safe", [9, None], [0, None]),
            pair("tied", [9, 0, 9, 0], [0, 0.01, 0, 0.01]),
            pair("safe", [9, 9], [0, 0]),
        ]
    )
    report = fliprate("--from", "-", "--length=20", stdin=lines)
    assert (report["groups"], report["tokens"], report["measured_rate"]) == (2, 10, 0.1)
    assert report["flake_rate"] == pytest.approx(1 - math.exp(-2))
    survival = report["survival"]
    assert survival["each"][0]["predicted"] == [[0, 1], [2, 0.5], [4, 0.25]]
    assert survival["predicted"] == [[0, 1], [2, 0.75], [4, 0.625]]
    assert survival["measured"] == [[0, 1], [2, 0.75], [4, 0.75]]
    summary = samebits("fliprate", "--from", "-", "--length=20", stdin=lines).stdout
    assert re.search(r"flake rate +86.5% for 20 tokens", summary) and "Warning" in summary


def test_rounded_logprobs_get_a_warning(fliprate):
    lines = to_jsonl(pair(str(i), [0, 0.125, 3, 4, 5], [0.125] * 5) for i in range(8))
    assert list(fliprate("--from", "-", stdin=lines)["warnings"]) == ["coarse_logprobs"]


def test_the_page_holds_a_prompt_as_data(fliprate, tmp_path):
    name, page = "</script><img src=x>", tmp_path / "page.html"
    report = fliprate("--from", "-", "--html", page, stdin=to_jsonl([pair(name, [1], [0])]))
    text = page.read_text()
    data = re.search(r'id="report">(.*?)</script>', text, re.DOTALL)[1]
    assert json.loads(data) == report and "<img" not in text


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "stdin is empty"),
        ("{", "line 1"),
        ({"group": "a"}, 'the arrays "gaps"'),
        (pair("a", [-1], [0]), "gaps[0] must be"),
        (pair("a", [1], ["x"]), "changes[0] must be"),
        (pair("a", [1], [0, 0]), "more changes than gaps"),
        (pair("a", [1, 1], [0], [1]), "flips[0] must be"),
        (pair("a", [1], [0], [-1]), "flips[0] must be"),
        (pair("a", [], []), "no token to compare"),
    ],
)
def test_a_bad_file_of_gaps_is_refused(samebits, line, words):
    assert words in samebits("fliprate", "--from", "-", stdin=to_jsonl([line]), status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "give a URL"),
        ("{text} --from {text}", "give a URL"),
        ("{text}", "or -m MODEL"),
        ("{url} --window 64", "--window does not go with a URL"),
        ("{url} --runs 8 --prompts {text} --max-requests 7", "needs 8 requests"),
        ("{url} --save {text}/gaps", "book.txt/gaps"),
        ("{url} --reference {text}/model", "book.txt/model"),
        ("{url} --reference {model} --numerics drift", "must not vary"),
        ("-m {model} {text} --runs 3", "--runs does not go with a text"),
        ("-m {model} {text} --save {text}", "would overwrite the input"),
        ("-m {model} {text} --window 2000", "and a --window has 2000"),
        ("-m {model} {text} --window 4", "leaves nothing"),
    ],
)
def test_bad_usage_is_refused_before_any_work(samebits, tiny, tmp_path, arguments, words):
    text = tmp_path / "book.txt"
    text.write_text(TEXT)
    with MockEndpoint() as mock:
        given = [word.format(url=mock.url, model=tiny, text=text) for word in arguments.split()]
        assert words in samebits("fliprate", *given, status=2).stderr
    assert not mock.calls and text.read_text() == TEXT
