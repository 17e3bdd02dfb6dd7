"""`samebits agree` on a mock endpoint whose answers are planted."""

import collections
import itertools
import json

import pytest
from cli_helpers import from_jsonl, to_jsonl
from mock_endpoint import MockEndpoint


@pytest.fixture
def agree(samebits, tmp_path):
    """Runs the cases against `answer(call)`. Returns the result, and the calls that were made."""

    def run(cases, answer, *flags, status=0, **settings):
        path = tmp_path / "cases.jsonl"
        path.write_text(cases if isinstance(cases, str) else to_jsonl(cases))
        with MockEndpoint(answer=answer, **settings) as mock:
            return samebits("agree", mock.url, path, *flags, status=status), mock.calls

    return run


def in_turn(answers):
    """Gives each prompt its answers one after another, and then again."""
    turns = {prompt: itertools.cycle(texts) for prompt, texts in answers.items()}
    return lambda call: next(turns[call.prompt])


def numbered(count):
    return [{"prompt": f"q{n}", "expected": 1} for n in range(count)]


GRADED = [
    # grader, expected, text, the answer that it holds, whether that is right
    ("exact", "Paris", " Paris\n", "Paris", True),
    ("exact", "Paris", "paris", "paris", False),
    ("exact", 7, "7", "7", True),
    ("regex", r"(?i)\bis ([ab])\b", "It is C. No, it IS B.", "B", True),
    ("regex", r"^\d+$", "12 or 13", None, False),
    ("number", 1234.5, "First 7, then $1,234.50.", "1234.5", True),
    ("number", "-5", "It fell to \u2212$5", "-5", True),
    ("number", 5, "10-5", "5", True),
    ("number", 70000, r"\boxed{70{,}000}", "70000", True),
    ("number", 3, "1,2,3", "3", True),
    ("number", 0.05, "about .050", "0.05", True),
    ("number", 1e-5, "0.00001", "0.00001", True),
    ("number", 0, "-000.0", "0", True),
    ("number", 2500, "2.5e3", "2500", True),
    ("number", "1" * 20, "1" * 19 + "2", "1" * 19 + "2", False),
    ("number", 18, "18, not 180", "180", False),
    ("number", 1, "none", None, False),
    (
        "json",
        {"a": 1, "b": ["é"]},
        '```json\n{"b": ["é"], "a": 1.0}\n```',
        '{"a":1,"b":["é"]}',
        True,
    ),
    ("json", "[1, 2]", "See [0] or {this}: [2, 1].", "[2,1]", False),
    ("json", [1], '{"cut": [1], "sho', None, False),
    ("auto", True, "true", "true", True),
    ("auto", "2+2=<<2+2=4>>4\n#### 1,000", "So 1000.", "1000", True),
    ("auto", "#### Title 2", "2", "2", False),
    ("none", None, "anything ", "anything", None),
]


def test_graders_find_the_answer_in_a_text(agree):
    cases = [{"prompt": str(n), "grader": g, "expected": e} for n, (g, e, *_) in enumerate(GRADED)]
    result, _ = agree(cases, lambda call: GRADED[int(call.prompt)][2], "-k", 1, "--json")
    report = json.loads(result.stdout)
    outcomes = [case["runs"][0] for case in report["cases"]]
    assert [(o["text"], o["answer"], o["correct"]) for o in outcomes] == [g[2:] for g in GRADED]
    assert report["score"] == pytest.approx([g[4] for g in GRADED].count(True) / (len(GRADED) - 1))
    assert report["agreement"] is report["rerun_deviation"] is None


def test_score_agreement_and_flaky_cases_are_those_planted(agree, samebits, tmp_path):
    answers = {"q0": ["1"], "q1": ["1", "It is 1.0"], "q2": ["2", "3"], "q3": ["1", "1", "1", "?"]}
    output = tmp_path / "results.json"
    result, calls = agree(numbered(4), in_turn(answers), "-k", 4, "--concurrency", 1, "-o", output)
    report = json.loads(output.read_text())
    assert report["score"] == 11 / 16 and report["run_scores"] == [0.75, 0.75, 0.75, 0.5]
    assert (report["agreement"], report["same_text"]) == (0.5, 0.25)
    assert report["agreement_interval"] == pytest.approx([0.15, 0.85], abs=1e-3)
    assert report["rerun_deviation"] == 0.125
    assert report["flaky"] == [report["cases"][3]["id"]]
    assert "  line 4: q3\n    3 x 1 (right), 1 x no answer\n" in result.stdout
    assert "16 requests of up to 512 tokens" in result.stderr
    assert all(call.body["temperature"] == 0 and "seed" not in call.body for call in calls)
    orders = [tuple(call.prompt for call in calls[at : at + 4]) for at in range(0, 16, 4)]
    assert all(sorted(order) == list(answers) for order in orders) and len(set(orders)) > 1


def test_two_results_are_paired_by_case_in_any_order(agree, samebits, tmp_path):
    def results(name, cases, right, runs):
        answer = lambda call: str(int(int(call.prompt[1:]) in right))  # noqa: E731
        agree(cases, answer, "-k", runs, "-o", tmp_path / name)
        return tmp_path / name

    first = results("a", numbered(20), range(10), 2)
    near = results("b", numbered(21)[::-1], range(1, 13), 3)
    far = results("c", numbered(20), range(16), 1)
    report = json.loads(samebits("agree", first, near, "--json").stdout)
    assert (report["paired"], report["second"]["unpaired"]) == (20, 1)
    assert (report["difference"], report["p_value"], report["rerun_share"]) == (0.1, 0.625, 0)
    assert [case["line"] for case in report["changed"]] == [1, 11, 12, 13]

    first.write_text(first.read_text(), "utf-16")  # as PowerShell's > saves it
    text = samebits("agree", first, far, status=1).stdout
    assert "+30.0 points" in text and "p = 0.031: the scores differ" in text
    other = results("d", [{"prompt": "q99", "expected": 1}], [], 1)
    assert "share no graded case" in samebits("agree", first, other, status=2).stderr
    message = samebits("agree", first, tmp_path / "cases.jsonl", status=2).stderr
    assert "cases.jsonl: these are not results" in message


def test_a_failure_keeps_the_answers_and_resume_asks_only_for_the_rest(agree, samebits, tmp_path):
    output = tmp_path / "results.json"
    flags = ["-k", 2, "--concurrency", 1, "-o", output, "--resume"]

    def run(*more, cases=None, **settings):
        return agree(cases or numbered(3), lambda _: "1 or 2", *flags, *more, **settings)

    result, before = run(status=2, refuse=lambda call: call.number >= 4 and (401, "Key revoked"))
    assert "Key revoked" in result.stderr and "--resume goes on" in result.stderr
    assert "2 answers are missing" in samebits("agree", output, output, status=2).stderr
    kept = output.read_text()
    assert "another max_tokens" in run("--max-tokens", 9, status=2)[0].stderr
    assert "changed or left out" in run("--limit", 2, status=2)[0].stderr
    assert "changed or left out" in run("--system", "Be brief.", status=2)[0].stderr
    assert output.read_text() == kept

    _, after = run()
    asked = collections.Counter(call.prompt for call in before[:4] + after)
    assert asked == {"q0": 2, "q1": 2, "q2": 2} and json.loads(output.read_text())["score"] == 0
    _, again = run(cases=[case | {"expected": 2} for case in numbered(3)])
    assert not again and json.loads(output.read_text())["score"] == 1


def test_a_refused_case_is_wrong_but_refusing_all_is_an_error(agree):
    def refuse(call):
        return call.prompt == "q1" and (400, "Too long")

    result, _ = agree(numbered(2), lambda _: "1", "-k", 2, refuse=refuse)
    assert "50.0%" in result.stdout and "2 of 4 requests, which count as wrong" in result.stdout
    assert "Too long" in agree(numbered(2)[1:], None, refuse=refuse, status=2)[0].stderr


def test_bad_cases_are_named_before_any_request(agree, tmp_path):
    good = '{"id": 1, "question": "q", "answer": "a"}\r\n\r\n'
    for cause, line in {
        'line 3: a case needs "expected"': {"prompt": "q"},
        'line 3: a case needs "prompt"': {"expected": 1},
        "line 3: invalid JSON": "{oops",
        "has the id 1 too": {"id": "1", "prompt": "r", "expected": 1},
        '"grader" must be': {"prompt": "q", "expected": 1, "grader": "fuzzy"},
        "holds no number": {"prompt": "q", "expected": "many", "grader": "number"},
        "not a regular expression": {"prompt": "q", "expected": "(", "grader": "regex"},
    }.items():
        result, calls = agree("\ufeff" + good + to_jsonl([line]), None, status=2)
        assert cause in result.stderr and not calls
    for cause, flags in {
        "needs 5 requests": ["--max-requests", 4],
        "would overwrite the input": ["-o", tmp_path / "cases.jsonl"],
        "cannot create": ["-o", tmp_path / "no" / "folder"],
    }.items():
        result, calls = agree(good, None, *flags, status=2)
        assert cause in result.stderr and not calls


@pytest.mark.slow
def test_repeats_of_a_prompt_get_ids_of_their_own_in_linear_time(agree):
    case = {"prompt": "q", "grader": "none"}
    result, _ = agree([case] * 4, lambda _: "1", "-k", 1, "--json")
    ids = [int(entry["id"], 16) for entry in json.loads(result.stdout)["cases"]]
    assert ids == list(range(ids[0], ids[0] + 4))
    result, _ = agree([case] * 100_000, None, "-k", 1, "--max-requests", 1, status=2)
    assert "needs 100000 requests" in result.stderr.replace(",", "")


def test_gsm8k_reads_as_it_is(agree, test_data):
    text = (test_data / "gsm8k-test-300.jsonl").read_text()
    solutions = {row["question"]: row["answer"] for row in from_jsonl(text)}
    result, _ = agree(text, lambda call: solutions[call.prompt], "-k", 1, "--json")
    report = json.loads(result.stdout)
    numbers = [solution.split("#### ")[1].replace(",", "") for solution in solutions.values()]
    assert [case["expected"] for case in report["cases"]] == numbers and report["score"] == 1


def test_a_local_model_samples_anew_in_each_run_unless_given_a_seed(samebits, tiny):
    def same_text(*flags):
        arguments = ["-m", tiny, "--threads", 1, "--grader", "none", "--max-tokens", 8, *flags]
        result = samebits("agree", "-", "--json", *arguments, stdin=to_jsonl(numbered(3)))
        return json.loads(result.stdout)["same_text"]

    assert same_text("--temperature", 2) == 0
    assert same_text("--temperature", 2, "--seed", 7) == 1
