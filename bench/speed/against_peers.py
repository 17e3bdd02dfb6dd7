"""Times samebits and its peers on the same GGUF files, in alternating runs, and prints the table.

`make bench` runs it.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bench.programs import ROOT, SAMEBITS, usable_cores
from bench.speed import peers
from bench.speed.peers import IK_LLAMA_CPP, LLAMA_CPP, Trial
from bench.speed.table_models import MODELS, costs_of
from bench.speed.table_report import describe, draw
from bench.speed.workloads import WORKLOADS, Workload

Report = dict[str, Any]


class Table:
    def __init__(self, folder: Path, threads: int, rounds: int, ik: Path | None) -> None:
        self.threads, self.rounds, self.ik = threads, rounds, ik
        self.limits_program = folder / "machine_limits"
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
        source = ROOT / "bench/speed/machine_limits.c"
        compiler = os.environ.get("CC", "cc")
        subprocess.run([compiler, *flags, source, "-o", self.limits_program], check=True)
        self.report: Report = {"threads": threads, "cpu": cpu_name(), "limits": [], "models": {}}
        self.report["peer"] = version("llama_cpp_python")

    def measure_limits(self) -> None:
        printed = subprocess.check_output([self.limits_program, str(self.threads)])
        self.report["limits"].append(json.loads(printed))

    def alternate(self, trial: Trial, has_experts: bool) -> tuple[dict[str, list[Report]], Report]:
        """For each peer, its rounds and ours. Then our last report, for the memory."""
        rounds: dict[str, list[Report]] = {}
        with ExitStack() as stack:
            ours = peers.start_samebits(stack, trial)
            pairs = {LLAMA_CPP: (ours, peers.llama_cpp(stack, trial))}
            if self.ik:
                # Its streams all have one text, and so share their experts. Ours then do too.
                alike = has_experts and trial.work.parallel > 1
                rival = peers.start_samebits(stack, trial, "--same-prompt") if alike else ours
                pairs[IK_LLAMA_CPP] = (rival, peers.ik_llama_cpp(self.ik, trial))
            for number in range(self.rounds):
                reports: dict[object, Report] = {}
                for name, (mine, peer) in pairs.items():
                    if number and name == IK_LLAMA_CPP and trial.work.depth > trial.work.prompt > 0:
                        continue  # it would compute the whole depth again
                    if mine not in reports:
                        reports[mine] = mine.measure()
                    result = {"ours": trial.rates_in(reports[mine]), "theirs": peer.measure()}
                    rounds.setdefault(name, []).append(result)
        return rounds, reports[ours]

    def time_first_token(self, path: Path) -> Report:
        """Ours is the whole process. The peer's leaves out starting Python."""
        ours, theirs = [], []
        run = [str(SAMEBITS), "run", "-m", str(path), f"--threads={self.threads}"]
        one_token = Workload(prompt=1, generate=0, parallel=1, depth=0)
        for _ in range(self.rounds):
            with path.open("rb") as file:  # into the page cache
                while file.read(1 << 24):
                    pass
            start = time.perf_counter()
            subprocess.run([*run, "--raw", "--max-tokens=1", "a"], capture_output=True, check=True)
            ours.append(time.perf_counter() - start)
            with ExitStack() as stack:
                peer = peers.start_llama_cpp(stack, Trial(path, one_token, self.threads))
                theirs.append(peer.greeting["seconds_until_ready"])
        return {"ours": ours, "theirs": theirs}

    def add_model(self, title: str, path: Path, works: list[str]) -> None:
        costs = costs_of(path)
        model: Report = {"file_bytes": path.stat().st_size, "rows": {}}
        self.report["models"][title] = model
        for work in works:
            print(f"{title}: {work}", file=sys.stderr)
            if work == "start":
                model["first_token_seconds"] = self.time_first_token(path)
                continue
            workload, titles = WORKLOADS[work]
            rounds, last = self.alternate(Trial(path, workload, self.threads), costs.has_experts)
            for phase, row_title in titles.items():
                model["rows"][row_title] = {
                    "peers": {
                        name: {side: [each[side][phase] for each in results] for side in results[0]}
                        for name, results in rounds.items()
                    },
                    "flops": workload.flops(costs, phase),
                    "bytes": workload.bytes_read(costs),
                    "is_memory_bound": phase == "decode" and workload.parallel == 1,
                }
            if work == "single":
                model["memory"] = last


def cpu_name() -> str:
    path = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", path.read_text()) if path.exists() else None
    return found.group(1) if found else os.uname().machine


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, works = parser.add_argument, [*WORKLOADS, "start"]
    add("--models", nargs="+", default=list(MODELS), help=f"GGUF files, or of: {' '.join(MODELS)}")
    add("--works", nargs="+", default=works, choices=works)
    add("--ik", type=Path, help="ik_llama.cpp's folder of programs, to have it as a second peer")
    add("--rounds", type=int, default=3)
    add("--threads", type=int, help="at most the CPUs that this process may use, the default")
    add("--chart", type=Path, help="draw the ratios into this SVG file")
    add("--save", type=Path, help="keep every measurement in this JSON file")
    add("--load", type=Path, nargs="+", help="print and draw what was saved, without measuring")
    arguments = parser.parse_args()
    for name in arguments.models:
        if name not in MODELS and not Path(name).is_file():
            parser.error(f"{name} is neither a file nor one of {', '.join(MODELS)}")
    for program in ("llama-bench", "llama-batched-bench", "llama-sweep-bench"):
        if arguments.ik and not (arguments.ik / program).is_file():
            parser.error(f"{arguments.ik} has no {program}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not arguments.load:
        # With more, samebits would let some sleep, while llama.cpp's would stall each other.
        cores = usable_cores()
        if arguments.threads is None:
            arguments.threads = cores
        if not 1 <= arguments.threads <= cores:
            parser.error(f"--threads must be from 1 to {cores}, the CPUs that this process may use")
    return arguments


def measure(arguments: argparse.Namespace) -> Report:
    paths = dict(
        (MODELS[name].title, MODELS[name].path())
        if name in MODELS
        else (name, Path(name).resolve())
        for name in arguments.models
    )
    with tempfile.TemporaryDirectory() as folder:
        ik = arguments.ik and arguments.ik.resolve()
        table = Table(Path(folder), arguments.threads, arguments.rounds, ik)
        for title, path in paths.items():
            table.add_model(title, path, arguments.works)
            table.measure_limits()
            if arguments.save:
                arguments.save.write_text(json.dumps(table.report))
    return table.report


def load(paths: list[Path]) -> Report:
    """Joins runs that took different models."""
    reports: list[Report] = [json.loads(path.read_text()) for path in paths]
    report, *others = reports
    for other in others:
        report["limits"] += other["limits"]
        report["models"] |= other["models"]
    return report


def main() -> None:
    arguments = parse_arguments()
    report = load(arguments.load) if arguments.load else measure(arguments)
    print(describe(report))
    if arguments.chart:
        arguments.chart.write_text(draw(report))


if __name__ == "__main__":
    main()
