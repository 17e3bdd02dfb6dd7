"""Times every quantised type in samebits and in llama.cpp, in alternating runs.

The model has Qwen3-0.6B's width, and random blocks of one type, or llama.cpp's Q3_K_M recipe.
"""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import numpy as np

from bench.programs import usable_cores
from bench.speed import peers, shaped_model
from bench.speed.table_models import write_quantised
from bench.speed.table_report import markdown
from bench.speed.workloads import Workload
from tests.python.tiny_models.blocks import BLOCKS, draw_blocks
from tests.python.tiny_models.gguf_files import Type

CONFIG = shaped_model.QWEN3_0_6B | {"num_hidden_layers": 12, "vocab_size": 32_768}
RECIPE = "Q3_K_M"


def write_model(path: Path, name: str) -> None:
    if name == RECIPE:
        write_quantised(CONFIG, name, path)
        return
    random = np.random.default_rng(0)
    shaped_model.write(
        path,
        config=CONFIG,
        store=lambda values: (draw_blocks(random, name, values.shape, 0.02), Type[name]),
    )


def compare(trial: peers.Trial, rounds: int) -> list[str]:
    with ExitStack() as stack:
        ours, theirs = peers.start_samebits(stack, trial), peers.llama_cpp(stack, trial)
        results = [(trial.rates_in(ours.measure()), theirs.measure()) for _ in range(rounds)]
    cells = []
    for phase in trial.work.phases():
        ratios = [mine[phase] / other[phase] for mine, other in results]
        speed = median(mine[phase] for mine, _ in results)
        cells.append(f"{speed:.0f}, **{median(ratios):.2f}** ({min(ratios):.2f}–{max(ratios):.2f})")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*sorted(BLOCKS), RECIPE]
    parser.add_argument("--types", nargs="+", default=names, choices=names, metavar="TYPE")
    parser.add_argument("--prompt", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    work = Workload(prompt=arguments.prompt, generate=40, parallel=1, depth=0)
    print(markdown(["Type", "Prefill", "Decode"], []), end="")
    for name in arguments.types:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.gguf")
            write_model(path, name)
            cells = compare(peers.Trial(path, work, usable_cores()), arguments.rounds)
        print(f"| {' | '.join([name, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
