"""Comparisons in which two settings of samebits take turns on one model."""

import argparse
import contextlib
import functools
import json
import os
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from typing import Any

from bench.programs import CHAT, Json, Samebits, usable_cores
from bench.speed.engine_tasks import COPY_AND_EDIT, PROSE
from bench.speed.paced import Paced

Run = Callable[[], float]  # makes one run, and returns its tokens a second

WORK: dict[str, tuple[object, ...]] = {
    "prefill": ("--prompt", 128, "--generate", 0),
    "1 stream": ("--prompt", 0, "--generate", 32),
    "16 streams": ("--prompt", 0, "--generate", 6, "--parallel", 16),
}


def take_turns(base: Run, other: Run, rounds: int) -> Json:
    """The ratio is the median over rounds, in which each side goes first every other time."""
    pairs = []
    for number in range(rounds):
        rates = {run: run() for run in ([other, base] if number % 2 else [base, other])}
        pairs.append((rates[base], rates[other]))
    ratios = [second / first for first, second in pairs]
    return {
        "base_tokens_per_s": statistics.median(first for first, _ in pairs),
        "tokens_per_s": statistics.median(second for _, second in pairs),
        "ratio": statistics.median(ratios),
        "ratios": ratios,
    }


@contextlib.contextmanager
def paced(samebits: Samebits, *flags: object) -> Iterator[Run]:
    """A live `samebits bench`, which times either prefill or decoding."""
    with contextlib.ExitStack() as stack:
        engine = Paced(stack, samebits.command("bench", "--paced", *flags))

        def run() -> float:
            report = engine.measure()
            return float(report["prefill_tokens_per_s"] or report["decode_tokens_per_s"])

        yield run


def with_flags(samebits: Samebits, rounds: int, work: tuple[object, ...], *flags: object) -> Json:
    with paced(samebits, *work) as base, paced(samebits, *work, *flags) as other:
        return take_turns(base, other, rounds)


def answer(url: str, path: str, body: Json, digests: set[str]) -> float:
    start = time.perf_counter()
    address = url.removesuffix("/v1") + path
    with urllib.request.urlopen(address, json.dumps(body).encode()) as response:
        reply = json.load(response)
    digests.add(reply["choices"][0]["digest"])
    return float(reply["usage"]["completion_tokens"]) / (time.perf_counter() - start)


def speculation(samebits: Samebits, options: argparse.Namespace) -> Json:
    """Each prompt is cached first, so that the time is that of decoding."""
    tasks: dict[str, tuple[str, dict[str, Any]]] = {}
    for name, prompt in COPY_AND_EDIT.items():
        tasks[f"copy and edit: {name}"] = "/v1/completions", {"prompt": prompt, "max_tokens": 90}
    for name, prompt in PROSE.items():
        messages = [{"role": "user", "content": prompt}]
        tasks[f"prose: {name}"] = CHAT, {"messages": messages, "max_tokens": 120}
    results = {}
    with samebits.serve("--speculate", 0) as plain, samebits.serve() as drafting:
        for name, (path, body) in tasks.items():
            digests: set[str] = set()
            runs = []
            for url in plain.url, drafting.url:
                answer(url, path, {**body, "max_tokens": 1}, set())
                runs.append(
                    functools.partial(answer, url, path, {**body, "temperature": 0}, digests)
                )
            results[name] = take_turns(runs[0], runs[1], options.rounds)
            if len(digests) != 1:
                raise SystemExit(f"speculation changed an answer ({name})")
    return results


def sampling(samebits: Samebits, options: argparse.Namespace) -> Json:
    flags = ("--temperature", 0.8, "--top-p", 0.95)
    return {"16 streams": with_flags(samebits, 3 * options.rounds, WORK["16 streams"], *flags)}


def invariance(samebits: Samebits, options: argparse.Namespace) -> Json:
    results = {}
    for name, work in WORK.items():
        with paced(samebits, *work, "--numerics", "drift") as drift, paced(samebits, *work) as one:
            results[name] = take_turns(drift, one, options.rounds)
    return results


def beside_a_neighbour(run: Run, cores: int) -> float:
    """The rate, scaled up by the share of the cores that a busy process took meanwhile."""
    before, start = os.times(), time.perf_counter()
    with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) as neighbour:
        try:
            rate = run()
        finally:
            neighbour.kill()
    seconds, after = time.perf_counter() - start, os.times()
    taken = sum(after[2:4]) - sum(before[2:4])  # the user and system time of children
    return rate / (1 - taken / (seconds * cores))


def crowding(samebits: Samebits, options: argparse.Namespace) -> Json:
    cores = usable_cores()
    results = {}
    for name in "prefill", "1 stream":
        work = (*WORK[name], "--threads", cores)
        twice = (*WORK[name], "--threads", 2 * cores)
        with paced(samebits, *work) as base, paced(samebits, *twice) as crowded:
            results[f"{name}, twice the threads"] = take_turns(base, crowded, options.rounds)
        with paced(samebits, *work) as run:
            crowded = functools.partial(beside_a_neighbour, run, cores)
            results[f"{name}, a busy neighbour"] = take_turns(run, crowded, options.rounds)
    return results
