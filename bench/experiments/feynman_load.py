"""Runs the prompt among changing neighbours, through `samebits batch`."""

from __future__ import annotations

import json
import random
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROMPT = "Tell me about Richard Feynman"
FIRST_BATCH_SIZES = (1, 3, 8, 12, 16, 24, 36)
LARGEST_BATCH = 48
PROMPT_ROOM = 128  # tokens of KV for a prompt and its template

TASKS = ("Explain", "Write a poem about", "List five facts about", "Tell a child about")
TOPICS = ("tides", "the printing press", "prime numbers", "sourdough", "volcanoes", "jazz", "chess")


class EngineError(Exception):
    """samebits failed, or did not do the work that it was asked for."""


@dataclass(frozen=True)
class Answer:
    text: str
    token_ids: tuple[int, ...]
    digest: str


@dataclass(frozen=True)
class Round:
    """One run of `samebits batch`."""

    batch_size: int
    runs: int
    neighbours: int
    seed: int  # of the neighbours and their order


@dataclass(frozen=True)
class Engine:
    program: Path
    model: str
    fingerprint: str
    has_chat_template: bool
    flags: tuple[str, ...]


def call(program: Path, *arguments: str) -> Any:
    """The command's JSON. Its progress and errors go to our stderr."""
    result = subprocess.run([str(program), *arguments, "--json"], stdout=subprocess.PIPE)
    if result.returncode != 0:
        raise EngineError(f"samebits {arguments[0]} ended with status {result.returncode}")
    return json.loads(result.stdout)


def _loads() -> Iterator[tuple[int, int]]:
    """Batch sizes, each with a number of neighbours. The first run is alone. The other rounds hold
    more requests than fit in a step, so that runs start at different times, as places fall free."""
    for size in FIRST_BATCH_SIZES:
        yield size, size if size > 1 else 0
    dice = random.Random(0)
    while True:
        size = dice.randint(2, LARGEST_BATCH)
        yield size, 1 + size // 8


def plan_rounds(runs: int) -> list[Round]:
    rounds: list[Round] = []
    for size, neighbours in _loads():
        if runs <= 0:
            break
        rounds.append(Round(size, min(size, runs), neighbours, seed=len(rounds)))
        runs -= size
    return rounds


def _line(engine: Engine, name: str, prompt: str, **parameters: object) -> dict[str, object]:
    url, body = "/v1/completions", {"prompt": prompt, **parameters}
    if engine.has_chat_template:
        messages = [{"role": "user", "content": prompt}]
        url, body = "/v1/chat/completions", {"messages": messages, **parameters}
    return {"custom_id": name, "method": "POST", "url": url, "body": body}


def _requests(engine: Engine, load: Round, tokens: int) -> list[dict[str, object]]:
    dice = random.Random(load.seed)
    greedy = {"temperature": 0, "max_tokens": tokens, "ignore_eos": True, "return_token_ids": True}
    lines = [_line(engine, f"run-{i}", PROMPT, **greedy) for i in range(load.runs)]
    for i in range(load.neighbours):
        prompt = f"{dice.choice(TASKS)} {dice.choice(TOPICS)}."
        length = dice.randint(1, max(1, tokens // 2))
        name = f"neighbour-{load.seed}-{i}"
        lines.append(_line(engine, name, prompt, temperature=0.8, max_tokens=length))
    dice.shuffle(lines)
    return lines


def _answer(result: Any) -> Answer:
    choice = result["response"]["body"]["choices"][0]
    message = choice.get("message", {})
    parts = (message.get("reasoning_content"), message.get("content"), choice.get("text"))
    return Answer("".join(filter(None, parts)), tuple(choice["token_ids"]), choice["digest"])


def run_round(engine: Engine, numerics: str, load: Round, tokens: int) -> list[Answer]:
    with tempfile.TemporaryDirectory(prefix="feynman-") as folder:
        requests, results = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
        lines = _requests(engine, load, tokens)
        requests.write_text("".join(json.dumps(line) + "\n" for line in lines))
        summary = call(
            engine.program,
            *("batch", str(requests), "-o", str(results), "-m", engine.model, *engine.flags),
            *(f"--numerics={numerics}", "--no-prefix-cache", "--max-batch", str(load.batch_size)),
            *("--kv-tokens", str(load.batch_size * (tokens + PROMPT_ROOM))),
            "--speculate=0",  # so that the load alone decides the size of a step
        )
        replies = [json.loads(line) for line in results.read_bytes().splitlines()]

    answers = [_answer(reply) for reply in replies if reply["custom_id"].startswith("run-")]
    if [len(answer.token_ids) for answer in answers] != [tokens] * load.runs:
        raise EngineError(f"a run has fewer than {tokens} tokens: the model's context is too short")
    if summary["prefix_cache_hit_tokens"] or summary["batch_sequences_max"] < min(2, load.runs):
        raise EngineError("the runs were served from the cache, or not batched")
    return answers
