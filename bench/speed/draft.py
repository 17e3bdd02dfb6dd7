"""What a draft model gains and costs, by alternating runs. It needs an idle machine.

    python -m bench.speed.draft [--only CASE]... [--model MODEL] [--draft MODEL] [--rounds 5]

Both sides have the prompt cached and draft from the context as usual, and must give one digest.
The useless draft is the same model with each token's embedding moved to the next token, so it
costs as much and is as sure of itself. It starts afresh for each answer, which is its worst case.
"""

import argparse
import contextlib
import itertools
import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from bench.programs import CHAT, DEMO_MODEL, SAMEBITS, Json, Samebits, Server
from bench.speed.engine import describe_turns
from bench.speed.engine_tasks import PROSE
from bench.speed.engine_turns import Run, answer, take_turns

Opener = Callable[[], AbstractContextManager[Server]]


@dataclass
class Case:
    prompts: list[str]  # at the same time
    temperature: float = 0
    useless: bool = False


STORY, EXPLANATION = PROSE["story"], PROSE["explanation"]
CASES = {
    "story": Case([STORY]),
    "explanation": Case([EXPLANATION]),
    "sampled-story": Case([STORY], temperature=0.7),
    "sampled-explanation": Case([EXPLANATION], temperature=0.7),
    "two-streams": Case([STORY, EXPLANATION]),
    "eight-streams": Case([STORY, EXPLANATION] * 4, temperature=0.7),
    "useless": Case([STORY], useless=True),
}


def write_useless(model: str, folder: Path) -> None:
    source = subprocess.check_output([SAMEBITS, "pull", "--if-missing", model], text=True).strip()
    shutil.copytree(source, folder)
    with (folder / "model.safetensors").open("r+b") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        tensor = header["model.embed_tokens.weight"]
        first, end = tensor["data_offsets"]
        start = file.seek(first, 1)
        rows, row_bytes = file.read(end - first), (end - first) // tensor["shape"][0]
        file.seek(start)
        file.write(rows[-row_bytes:] + rows[:-row_bytes])


def runs_of(case: Case, opener: Opener, tokens: int, digests: set[str]) -> Run:
    """Each run has new seeds, which are the same on both sides."""
    seeds = itertools.count()

    def run() -> float:
        bodies = [
            {
                "messages": [{"role": "user", "content": prompt}],
                "temperature": case.temperature,
                "seed": next(seeds),
                "ignore_eos": True,
            }
            for prompt in case.prompts
        ]
        with opener() as server, ThreadPoolExecutor(len(bodies)) as clients:

            def ask_all(count: int, seen: set[str]) -> None:
                sized = [{**body, "max_tokens": count} for body in bodies]
                list(clients.map(lambda body: answer(server.url, CHAT, body, seen), sized))

            ask_all(1, set())
            start = time.perf_counter()
            ask_all(tokens, digests)
            return len(bodies) * tokens / (time.perf_counter() - start)

    return run


def measure(samebits: Samebits, case: Case, options: argparse.Namespace) -> Json:
    draft = samebits.folder / "useless" if case.useless else options.draft
    flags = ("--draft", draft, "--draft-dtype", options.draft_dtype)
    with contextlib.ExitStack() as stack:

        def kept(*flags: object) -> Opener:
            server = stack.enter_context(samebits.serve(*flags))
            return lambda: contextlib.nullcontext(server)

        if case.useless:
            write_useless(options.draft, draft)
        drafting = (lambda: samebits.serve(*flags)) if case.useless else kept(*flags)
        plain_digests: set[str] = set()
        digests: set[str] = set()
        result = take_turns(
            runs_of(case, kept(), options.tokens, plain_digests),
            runs_of(case, drafting, options.tokens, digests),
            options.rounds,
        )
    if digests != plain_digests:
        raise SystemExit("the draft model changed an answer")
    return result


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", choices=CASES, action="append", help="may be repeated")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--draft", default=DEMO_MODEL)
    parser.add_argument("--draft-dtype", default="q8_0")
    parser.add_argument("--tokens", type=int, default=120)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if min(options.rounds, options.tokens) < 1:
        parser.error("--rounds and --tokens must be at least 1")
    with tempfile.TemporaryDirectory() as folder:
        samebits = Samebits(["-m", options.model], Path(folder))
        for name in dict.fromkeys(options.only or CASES):
            print(f"{name:22}{describe_turns(measure(samebits, CASES[name], options))}", flush=True)


if __name__ == "__main__":
    main()
