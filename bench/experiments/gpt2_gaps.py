"""The two GPT-2 runs behind published.py. Each leaves a file, and is not done twice."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.programs import ask_command

WINDOW, SKIPPED, TOP = 128, 4, 20


def run_name(model: str, text: Path, windows: int) -> str:
    """So that a kept file never stands in for another run."""
    return hashlib.sha256(f"{model} {windows} ".encode() + text.read_bytes()).hexdigest()[:12]


def bf16_against_f32(model: str, text: Path, windows: int, work: Path) -> tuple[Any, list[Any]]:
    """The report of `samebits fliprate`, and the gaps that it saved for each window."""
    gaps = work / f"gaps-{run_name(model, text, windows)}.jsonl"
    source: list[object] = ["--from", gaps]
    if not gaps.exists():
        source = ["-m", model, "--dtype", "bf16", "--against-dtype", "f32", text, "--save", gaps]
        source += ["--window", WINDOW, "--windows", windows, "--skip", SKIPPED]
    report = ask_command("fliprate", *source, "--json")
    return report, [json.loads(line) for line in gaps.read_text().splitlines()]


def top_logprobs(model: str, text: Path, windows: int, work: Path) -> NDArray[np.float64]:
    """The largest f32 logprobs at each position of the windows that fliprate takes, in order."""
    tokens = ask_command("tokenize", "-m", model, stdin=text.read_bytes())
    available = len(tokens) // WINDOW
    count = min(windows, available)
    requests = work / "requests.jsonl"
    results = work / f"top-{run_name(model, text, windows)}.jsonl"
    with requests.open("w") as file:
        for i in range(count):
            start = i * available // count * WINDOW
            body = {"prompt": tokens[start : start + WINDOW], "max_tokens": 0}
            print(json.dumps({"custom_id": i, "body": body | {"prompt_logprobs": TOP}}), file=file)
    ask_command(
        "batch", "-m", model, "--dtype", "f32", requests, "-o", results, "--resume", "--json"
    )

    rows = []
    with results.open() as file:
        for line in file:
            choice = json.loads(line)["response"]["body"]["choices"][0]
            for position in choice["prompt_logprobs"][SKIPPED:]:
                logprobs = sorted((entry["logprob"] for entry in position.values()), reverse=True)
                rows.append(logprobs[:TOP])
    return np.array(rows)
