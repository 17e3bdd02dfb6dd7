"""bench/speed/engine.py still runs. Its figures are not judged."""

import json
import subprocess
import sys

import pytest
from locations import ROOT

from bench.programs import Samebits
from bench.speed import engine_scaling

pytestmark = pytest.mark.slow


def test_every_comparison_gives_a_ratio_for_each_round(tiny):
    parts = ["speculation", "sampling", "invariance", "crowding"]
    flags = ["--model", tiny, "--rounds=1", "--json", *(f"--only={part}" for part in parts)]
    command = [sys.executable, "-m", "bench.speed.engine", *flags]
    report = json.loads(subprocess.check_output(command, cwd=ROOT))
    rounds = {part: [len(each["ratios"]) for each in report[part].values()] for part in parts}
    assert list(rounds.values()) == [[1] * 4, [3], [1] * 3, [1] * 4]


def test_the_trivial_model_answers_batch_lines_and_connections(tmp_path):
    engine_scaling.write_trivial_model(tmp_path / "model")
    samebits = Samebits(["-m", str(tmp_path / "model"), "--threads=1"], tmp_path)
    for measure in engine_scaling.time_batch, engine_scaling.time_server:
        assert measure(samebits, 20)[1] > 20 * engine_scaling.PAGE_BYTES
