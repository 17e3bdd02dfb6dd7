"""Asks "Tell me about Richard Feynman" many times at temperature 0, among changing neighbours and
batch sizes: under drift, which sums as ordinary engines do, and then under contract 1. Exits with
1 if contract 1 gives more than one answer or digest."""

from __future__ import annotations

import argparse
import dataclasses
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.experiments.feynman_keep import run_or_recall
from bench.experiments.feynman_load import (
    PROMPT,
    Answer,
    Engine,
    EngineError,
    Round,
    call,
    plan_rounds,
    run_round,
)
from bench.experiments.feynman_report import Outcome, describe, plural, summarise
from bench.programs import DEMO_MODEL, SAMEBITS

FALLBACK_MODEL = "openai-community/gpt2"
FULL_SIZE, DEMO_SIZE = (100, 1000), (40, 200)
TITLES = {"drift": "drift (sums follow the batch)", "1": "contract 1"}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Example: bench/feynman --demo")
    add = parser.add_argument
    add("--demo", action="store_true", help="{} runs of {} tokens".format(*DEMO_SIZE))
    add("--runs", type=positive, help=f"times to ask (default {FULL_SIZE[0]})")
    add("--tokens", type=positive, help=f"tokens in each answer (default {FULL_SIZE[1]})")
    add("--numerics", choices=TITLES, help="run only this side")
    add("-m", "--model", help=f"default: {DEMO_MODEL}, or else {FALLBACK_MODEL}")
    add("--dtype", help="as for samebits")
    add("--threads", help="as for samebits")
    add("--isa", help="as for samebits")
    add("--jobs", type=positive, default=1, help="engines at once (default 1)")
    add("--keep", type=Path, metavar="FOLDER", help="save each round there, and skip saved ones")
    add("--json", action="store_true", help="print JSON, with every digest and split")
    arguments = parser.parse_args()
    runs, tokens = DEMO_SIZE if arguments.demo else FULL_SIZE
    arguments.runs, arguments.tokens = arguments.runs or runs, arguments.tokens or tokens
    return arguments


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def open_model(arguments: argparse.Namespace) -> tuple[Engine, Any]:
    """Fetches the model if need be, and returns it with what `samebits info` says."""
    program = SAMEBITS
    if not program.exists():
        raise EngineError(f"{program} is missing: run `make` first")
    settings = {name: getattr(arguments, name) for name in ("dtype", "threads", "isa")}
    flags = tuple(f"--{name}={value}" for name, value in settings.items() if value)
    call(program, "info", *flags)  # a bad flag is no reason to try another model
    model = arguments.model or DEMO_MODEL
    try:
        info = call(program, "info", "-m", model, *flags)
    except EngineError:
        if arguments.model:
            raise
        note(f"{DEMO_MODEL} cannot be had, so {FALLBACK_MODEL} is used instead.")
        model = FALLBACK_MODEL
        info = call(program, "info", "-m", model, *flags)
    return Engine(program, model, info["fingerprint"], info["chat_template"], flags), info


def run_side(engine: Engine, numerics: str, arguments: argparse.Namespace) -> Outcome:
    def answers_of(load: Round) -> list[Answer]:
        job = engine, numerics, load, arguments.tokens
        return run_or_recall(arguments.keep, *job) if arguments.keep else run_round(*job)

    answers: list[Answer] = []
    rounds = plan_rounds(arguments.runs)
    start = time.monotonic()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for index, new in enumerate(pool.map(answers_of, rounds)):
            answers += new
            so_far = summarise(numerics, answers, time.monotonic() - start)
            note(
                f"  [{numerics}] batches of {rounds[index].batch_size:2}: "
                f"{len(answers):3}/{arguments.runs} runs, "
                f"{plural(so_far.distinct_answers, 'answer')}, {so_far.seconds:.0f} s"
            )
    return so_far


def experiment(arguments: argparse.Namespace) -> list[Outcome]:
    engine, info = open_model(arguments)
    if not arguments.json:
        print(f'"{PROMPT}": {arguments.runs} runs of {arguments.tokens} tokens at temperature 0')
        threads = plural(info["threads"], "thread")
        print(f"{info['model']} ({info['dtype']}), {info['kernels']}, {threads}\n", flush=True)
    outcomes = []
    for numerics in [arguments.numerics] if arguments.numerics else TITLES:
        outcomes.append(run_side(engine, numerics, arguments))
        if not arguments.json:
            print(f"\n{describe(outcomes[-1], TITLES[numerics])}\n", flush=True)
    if arguments.json:
        report = {key: info[key] for key in ("model", "dtype", "kernels", "threads")}
        report.update(prompt=PROMPT, runs=arguments.runs, tokens=arguments.tokens)
        report["results"] = {side.numerics: dataclasses.asdict(side) for side in outcomes}
        print(json.dumps(report))
    return outcomes


def main() -> int:
    try:
        outcomes = experiment(parse_arguments())
    except (EngineError, OSError) as error:
        note(f"feynman: {error}")
        return 3
    except KeyboardInterrupt:
        return 130
    for outcome in outcomes:
        if outcome.numerics == "1" and max(outcome.distinct_answers, outcome.distinct_digests) > 1:
            note("feynman: contract 1 gave more than one result, which is a bug in samebits")
            return 1
    return 0
