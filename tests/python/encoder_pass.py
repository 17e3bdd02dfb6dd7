"""Runs an embedder or a reranker through tests/drivers/encode.c."""

import json
import subprocess

import numpy as np
from locations import BUILD


def run_driver(model, steps=()):
    lines = "".join(json.dumps(step) + "\n" for step in steps)
    command = [BUILD / "encode", model]
    return subprocess.run(command, input=lines, capture_output=True, text=True, timeout=600)


def ask(model, inputs, step=8, **options):
    """An input is a text or a pair. The answer to each has its tokens and result, or an error."""
    asked = [{"texts": [each] if isinstance(each, str) else each, **options} for each in inputs]
    done = run_driver(model, [asked[i : i + step] for i in range(0, len(asked), step)])
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def results_of(answers):
    assert all("result" in answer for answer in answers), answers
    return np.array([answer["result"] for answer in answers], np.uint32).view(np.float32)


def encode(model, inputs, **options):
    return results_of(ask(model, inputs, **options))


def refusal(model):
    done = run_driver(model)
    assert done.returncode == 1
    return done.stderr
