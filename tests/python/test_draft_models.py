"""--draft, as users run it: the same bytes, with guesses that were right and wrong."""

import json
import subprocess
import sys

import pytest
from cli_helpers import chat, completion, to_jsonl
from locations import ROOT
from tiny_models import QUANTISABLE, write_model

ROW = {"type": "array", "items": {"type": "integer"}, "minItems": 12}
FORM = {"type": "json_schema", "json_schema": {"name": "row", "schema": ROW}}
LINES = {
    "schema": chat("a", [{"role": "user", "content": "Hi"}], response_format=FORM, max_tokens=80),
    "penalties": completion("b", max_tokens=150, temperature=0, frequency_penalty=1, logprobs=2),
    "sampled": completion("c", max_tokens=80, temperature=0.7, top_p=0.9, n=2, min_tokens=60),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("draft") / "model", **QUANTISABLE)


@pytest.mark.parametrize("name", LINES)
def test_a_quantised_copy_changes_no_byte_of_a_batch(samebits, model, tmp_path, name):
    output, lines = tmp_path / "out.jsonl", to_jsonl([LINES[name]])
    flags = ["--draft", model, "--draft-dtype=q8_0", "--threads=2", "-o", output, "--json"]
    summary = json.loads(samebits("batch", "-m", model, "-", *flags, stdin=lines).stdout)
    assert summary["draft_model_accepted_tokens"] > 0 and summary["draft_model_rejected_tokens"] > 0
    plain = samebits("batch", "-m", model, "-", "--speculate=0", "--threads=1", stdin=lines)
    assert output.read_text("utf-8") == plain.stdout


def test_selftest_adds_a_schedule_for_a_draft_of_another_family_and_size(samebits, model, tmp_path):
    other = write_model(tmp_path / "other", "qwen3", vocab_size=640)
    flags = ["--draft", other, "--threads=1", "--json"]
    cases = json.loads(samebits("selftest", "-m", model, *flags).stdout)["cases"]
    assert [case["result"] for case in cases if case["name"] == "draft-model"] == ["passed"]


def test_what_cannot_draft_is_refused_by_name(samebits, model, tmp_path):
    other = write_model(tmp_path / "other")
    tokenizer = json.loads((other / "tokenizer.json").read_text("utf-8"))
    ids = tokenizer["model"]["vocab"]
    ids["a"], ids["b"] = ids["b"], ids["a"]
    (other / "tokenizer.json").write_text(json.dumps(tokenizer))
    for flags, words in [
        (["--draft", other], "the draft model has another vocabulary"),
        (["--draft", tmp_path / "missing"], "the draft model: "),
        (["--draft", model, "--speculate=0"], "speculate turns drafts off"),
        (["--draft-dtype=q8_0"], "--draft-dtype needs --draft"),
    ]:
        assert words in samebits("run", "-m", model, "Hi", *flags, status=2).stderr


@pytest.mark.slow
def test_the_benchmark_runs(model):
    flags = ["--model", model, "--draft", model, "--rounds=1", "--tokens=20"]
    report = subprocess.check_output([sys.executable, "-m", "bench.speed.draft", *flags], cwd=ROOT)
    assert report.count(b"tokens/s") == 7
