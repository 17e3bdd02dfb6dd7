"""bench/feynman, at a small size."""

import json
import os
import subprocess
import sys

import pytest
from cli_helpers import PROGRAM
from locations import ROOT
from tiny_models import write_model

from bench.experiments import feynman_report

pytestmark = pytest.mark.slow


def feynman(*arguments, status=0, **environment):
    result = subprocess.run(
        [sys.executable, ROOT / "bench/feynman", "--threads=1", *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **environment},
    )
    assert result.returncode == status, result.stderr
    return result


def wrap_program(folder, edit):
    """A build folder whose samebits has its arguments rewritten by `edit`, an expression of `a`."""
    script = folder / "samebits"
    arguments = f"[{str(PROGRAM)!r}, *({edit} for a in sys.argv[1:])]"
    script.write_text(
        f"#!{sys.executable}\nimport os, sys\nos.execv({str(PROGRAM)!r}, {arguments})"
    )
    script.chmod(0o755)
    return str(folder)


def test_contract_1_gives_one_digest_and_drift_several(tiny):
    results = json.loads(feynman("-m", tiny, "--runs=14", "--tokens=40", "--json").stdout)[
        "results"
    ]
    assert results["1"]["answer_counts"] == [14] and results["1"]["splits"] == []
    assert results["1"]["distinct_digests"] == 1 < results["drift"]["distinct_digests"]


def test_an_engine_that_drifts_under_contract_1_fails(tiny, tmp_path):
    build = wrap_program(tmp_path, "a.replace('--numerics=1', '--numerics=drift')")
    arguments = ["-m", tiny, "--runs=14", "--tokens=40", "--numerics=1"]
    result = feynman(*arguments, status=1, SAMEBITS_BUILD=build)
    assert "more than one result" in result.stderr


def test_a_longer_run_takes_up_the_rounds_that_were_kept(tiny, tmp_path):
    kept = tmp_path / "kept"
    arguments = ["-m", tiny, "--tokens=8", "--numerics=1", "--jobs=2", "--keep", kept, "--json"]
    feynman(*arguments, "--runs=4")
    before = {path: path.stat().st_mtime_ns for path in kept.iterdir()}
    result = json.loads(feynman(*arguments, "--runs=104").stdout)["results"]["1"]
    assert result["answer_counts"] == [104] and result["distinct_digests"] == 1
    assert len(before) == 2 and before == {path: path.stat().st_mtime_ns for path in before}
    other = feynman(*arguments, "--runs=4", "--dtype=f32").stdout
    assert json.loads(other)["results"]["1"]["digests"].keys() != result["digests"].keys()


def test_the_demo_falls_back_to_a_model_that_can_be_had(tmp_path):
    base = write_model(tmp_path / "base", "gpt2", template=None)
    models = {"HuggingFaceTB/SmolLM2-135M-Instruct": "/missing", "openai-community/gpt2": str(base)}
    build = wrap_program(tmp_path, f"{models}.get(a, a)")
    result = feynman("--demo", "--runs=4", "--tokens=8", SAMEBITS_BUILD=build)
    assert "openai-community/gpt2 is used instead" in result.stderr
    assert "contract 1: 1 distinct answer and 1 distinct digest in 4 runs" in result.stdout


def test_answers_that_were_cut_short_are_not_counted(tmp_path):
    model = write_model(tmp_path, max_position_embeddings=64)
    assert "context" in feynman("-m", model, "--runs=1", "--tokens=64", status=3).stderr


def test_splits_name_the_token_and_the_words():
    def answers(count, text, *ids):
        return [feynman_report.Answer(text, ids, text)] * count

    runs = answers(1, "born in New York", 1, 2, 4, 5) + answers(3, "born in Queens, NY", 1, 2, 3, 6)
    runs += answers(2, "born in Queens too", 1, 2, 3, 7)
    outcome = feynman_report.summarise("drift", runs, 0)
    assert outcome.answer_counts == [3, 2, 1]
    first, second = outcome.splits
    assert (first.token, first.after, second.token) == (3, "born in", 4)
    assert [(b.runs, b.words) for b in first.branches] == [(5, "Queens"), (1, "New York")]
    assert "3 went on with 'Queens, NY'" in feynman_report.describe(outcome, "drift")
