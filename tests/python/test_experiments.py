"""bench/experiments/published.py, against the figures that the docs quote."""

import subprocess
import sys

import pytest
from locations import ROOT
from tiny_models import write_model


@pytest.mark.slow
def test_the_experiments_print_what_the_docs_show(tmp_path):
    """A tiny model stands in for GPT-2, so only the other three experiments compare."""
    text = tmp_path / "book.txt"
    text.write_text(" ".join(f"The river ran under stone {i * i}." for i in range(60)))
    command = [sys.executable, "-m", "bench.experiments.published", text, "--figures", tmp_path]
    command += ["--model", write_model(tmp_path / "tiny")]
    rows = subprocess.check_output(command, encoding="utf-8", cwd=ROOT).splitlines()

    ours = [row.split(" | ")[-1].removesuffix(" |") for row in rows]
    assert ours[2:6] == ["275", "2^-52", "within 2.2%", "23.8% against 39.9%"]
    assert ours[-2:] == ["139, 8.2%", "210, 27.7%"]
    for figure in ("survival.svg", "gaps.svg", "formula.svg"):
        assert b"nan" not in (tmp_path / figure).read_bytes()
