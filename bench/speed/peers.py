"""The engines of the speed table. Each gives the tokens a second of a workload's phases."""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.programs import SAMEBITS
from bench.speed.paced import Paced
from bench.speed.workloads import Workload

LLAMA_CPP, IK_LLAMA_CPP = "llama.cpp", "ik_llama.cpp"
CLEARLY_SLOWER = 0.85

Rates = dict[str, float]


@dataclass(frozen=True)
class Trial:
    path: Path
    work: Workload
    threads: int

    def arguments(self) -> list[str]:
        return [str(self.path), *self.work.flags(self.threads)]

    def rates_in(self, report: dict[str, float]) -> Rates:
        return {phase: report[f"{phase}_tokens_per_s"] for phase in self.work.phases()}


class BestSetting:
    """A peer at its fastest. A setting that is clearly slower at everything is not tried again."""

    def __init__(self, settings: list[Callable[[], Rates]]) -> None:
        self.settings = settings

    def measure(self) -> Rates:
        results = [setting() for setting in self.settings]
        best = {phase: max(rates[phase] for rates in results) for phase in results[0]}
        self.settings = [
            setting
            for setting, rates in zip(self.settings, results, strict=True)
            if any(rates[phase] >= CLEARLY_SLOWER * best[phase] for phase in best)
        ]
        return best


def start_samebits(stack: ExitStack, trial: Trial, *flags: str) -> Paced:
    return Paced(stack, [str(SAMEBITS), "bench", "--paced", *flags, "-m", *trial.arguments()])


def start_llama_cpp(stack: ExitStack, trial: Trial, *flags: str) -> Paced:
    script = Path(__file__).with_name("time_llama_cpp.py")
    peer = Paced(stack, [sys.executable, str(script), *trial.arguments(), *flags])
    if not re.search(r"\b(AVX2|NEON) = 1", peer.greeting["system_info"]):
        raise SystemExit(f"llama.cpp was built without SIMD: {peer.greeting['system_info']}")
    return peer


def llama_cpp(stack: ExitStack, trial: Trial) -> BestSetting:
    def measure(peer: Paced) -> Rates:
        return trial.rates_in(peer.measure())

    peers = [start_llama_cpp(stack, trial, *flags) for flags in ([], ["--flash-attention"])]
    return BestSetting([partial(measure, peer) for peer in peers])


def run_ik(program: Path, trial: Trial, flags: str) -> subprocess.CompletedProcess[str]:
    command = [str(program), "-m", str(trial.path), "-t", str(trial.threads), *flags.split()]
    # Its programs leave a log in the current folder.
    done = subprocess.run(command, capture_output=True, text=True, cwd=program.parent)
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr[-2000:]}")
    return done


def ik_one_stream(folder: Path, trial: Trial, repack: bool) -> Rates:
    work = trial.work
    flags = f"-p {work.prompt} -n 0 -gp {work.prompt},{work.generate} -r 1 -rtr {repack:d} -o json"
    tests = json.loads(run_ik(folder / "llama-bench", trial, flags).stdout)
    return {"decode" if test["n_gen"] else "prefill": test["avg_ts"] for test in tests}


def ik_streams(folder: Path, trial: Trial, repack: bool) -> Rates:
    work = trial.work
    context = work.parallel * (work.depth + work.generate)
    flags = f"-c {context} -npp {work.depth} -ntg {work.generate} -npl {work.parallel}"
    done = run_ik(folder / "llama-batched-bench", trial, flags + " -rtr" * repack)
    header, _, row = (line.split("|") for line in re.findall(r"(?m)^\|.*", done.stderr))
    return {"decode": float(row[[cell.strip() for cell in header].index("S_TG t/s")])}


def ik_at_depth(folder: Path, trial: Trial) -> Rates:
    work = trial.work
    flags = f"-c {work.depth + work.prompt} -ub {work.prompt} -n {work.generate}"
    flags += f" --sweep-stride {work.depth // work.prompt} --output-format jsonl -rtr"
    done = run_ik(folder / "llama-sweep-bench", trial, flags)
    steps = map(json.loads, re.findall(r'(?m)^\{"n_kv_max".*', done.stderr))
    step = next(each for each in steps if each["n_kv"] == work.depth)
    return {"prefill": step["speed_pp"], "decode": step["speed_tg"]}


def ik_llama_cpp(folder: Path, trial: Trial) -> BestSetting:
    work = trial.work
    if work.parallel == 1 and work.depth:  # each setting would take as long as all the rest
        return BestSetting([partial(ik_at_depth, folder, trial)])
    measure = ik_streams if work.parallel > 1 else ik_one_stream
    return BestSetting([partial(measure, folder, trial, repack) for repack in (True, False)])
