"""Times samebits and llama.cpp on the same GGUF files, in alternating runs, and prints the table.

`make bench` runs it.
"""

import argparse
import dataclasses
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bench.programs import ROOT, SAMEBITS, usable_cores
from bench.speed.paced import Paced
from bench.speed.table_models import MODELS, Costs, costs_of
from bench.speed.table_report import describe, draw

PEER = [sys.executable, str(Path(__file__).with_name("time_llama_cpp.py"))]
PEER_SETTINGS = {"plain": [], "flash attention": ["--flash-attention"]}
CLEARLY_SLOWER = 0.7

Report = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Workload:
    prompt: int
    generate: int
    parallel: int
    depth: int

    def flags(self, threads: int) -> list[str]:
        sizes = dataclasses.asdict(self) | {"threads": threads}
        return [f"--{name}={size}" for name, size in sizes.items()]

    def flops(self, costs: Costs, phase: str) -> float:
        """Of one token, on average."""
        if phase == "prefill":
            attention = (self.depth + self.prompt / 2) * costs.attention_flops_per_key
            return costs.body_flops + attention + costs.output_flops / self.prompt
        return costs.body_flops + self.keys() * costs.attention_flops_per_key + costs.output_flops

    def bytes_read(self, costs: Costs) -> float:
        """By one decoded token of a single stream."""
        return costs.weight_bytes + self.keys() * costs.kv_bytes_per_key

    def keys(self) -> float:
        return self.depth + self.prompt + self.generate / 2


# Each with the table's rows that it gives.
WORKLOADS = {
    "single": (
        Workload(prompt=512, generate=24, parallel=1, depth=0),
        {"prefill": "prefill, 512 tokens", "decode": "decode, 1 stream"},
    ),
    "streams": (
        Workload(prompt=0, generate=6, parallel=16, depth=33),
        {"decode": "decode, 16 streams"},
    ),
    "deep": (
        Workload(prompt=128, generate=12, parallel=1, depth=4096),
        {"decode": "decode at depth 4,096", "prefill": "prefill at depth 4,096"},
    ),
}


class Table:
    def __init__(self, folder: Path, threads: int, rounds: int) -> None:
        self.threads, self.rounds = threads, rounds
        self.limits_program = folder / "machine_limits"
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
        source = ROOT / "bench/speed/machine_limits.c"
        compiler = os.environ.get("CC", "cc")
        subprocess.run([compiler, *flags, source, "-o", self.limits_program], check=True)
        self.report: Report = {"threads": threads, "cpu": cpu_name(), "limits": [], "models": {}}

    def measure_limits(self) -> None:
        printed = subprocess.check_output([self.limits_program, str(self.threads)])
        self.report["limits"].append(json.loads(printed))

    def start_peer(self, stack: ExitStack, arguments: list[str]) -> Paced:
        peer = Paced(stack, [*PEER, *arguments])
        if not re.search(r"\b(AVX2|NEON) = 1", peer.greeting["system_info"]):
            raise SystemExit(f"llama.cpp was built without SIMD: {peer.greeting['system_info']}")
        self.report["peer"] = {key: peer.greeting[key] for key in ("version", "system_info")}
        return peer

    def alternate(self, path: Path, workload: Workload, keys: list[str]) -> list[Report]:
        """A setting of the peer's that is clearly slower at everything is not tried again."""
        flags, rounds = workload.flags(self.threads), []
        with ExitStack() as stack:
            ours = Paced(stack, [str(SAMEBITS), "bench", "--paced", "-m", str(path), *flags])
            peers = {
                name: self.start_peer(stack, [str(path), *flags, *settings])
                for name, settings in PEER_SETTINGS.items()
            }
            for _ in range(self.rounds):
                mine = ours.measure()
                theirs = {name: peer.measure() for name, peer in peers.items()}
                rounds.append({"ours": mine, "theirs": theirs})
                best = {key: max(each[key] for each in theirs.values()) for key in keys}
                for name, rates in theirs.items():
                    if all(rates[key] < CLEARLY_SLOWER * best[key] for key in keys):
                        del peers[name]
        return rounds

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
                peer = self.start_peer(stack, [str(path), *one_token.flags(self.threads)])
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
            keys = {phase: f"{phase}_tokens_per_s" for phase in titles}
            self.measure_limits()
            rounds = self.alternate(path, workload, list(keys.values()))
            for phase, key in keys.items():
                model["rows"][titles[phase]] = {
                    "ours": [each["ours"][key] for each in rounds],
                    "theirs": [max(r[key] for r in each["theirs"].values()) for each in rounds],
                    "flops": workload.flops(costs, phase),
                    "bytes": workload.bytes_read(costs),
                    "is_memory_bound": phase == "decode" and workload.parallel == 1,
                }
            if work == "single":
                model["memory"] = rounds[-1]["ours"]


def cpu_name() -> str:
    path = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", path.read_text()) if path.exists() else None
    return found.group(1) if found else os.uname().machine


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, works = parser.add_argument, [*WORKLOADS, "start"]
    add("--models", nargs="+", default=list(MODELS), help=f"GGUF files, or of: {' '.join(MODELS)}")
    add("--works", nargs="+", default=works, choices=works)
    add("--rounds", type=int, default=3)
    add("--threads", type=int, help="at most the CPUs that this process may use, the default")
    add("--chart", type=Path, help="draw the ratios into this SVG file")
    add("--save", type=Path, help="keep every measurement in this JSON file")
    add("--load", type=Path, help="print and draw what was saved, without measuring")
    arguments = parser.parse_args()
    for name in arguments.models:
        if name not in MODELS and not Path(name).is_file():
            parser.error(f"{name} is neither a file nor one of {', '.join(MODELS)}")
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
        (MODELS[name].title, MODELS[name].path()) if name in MODELS else (name, Path(name))
        for name in arguments.models
    )
    with tempfile.TemporaryDirectory() as folder:
        table = Table(Path(folder), arguments.threads, arguments.rounds)
        for title, path in paths.items():
            table.add_model(title, path, arguments.works)
            table.measure_limits()
            if arguments.save:
                arguments.save.write_text(json.dumps(table.report))
    return table.report


def main() -> None:
    arguments = parse_arguments()
    report = json.loads(arguments.load.read_text()) if arguments.load else measure(arguments)
    print(describe(report))
    if arguments.chart:
        arguments.chart.write_text(draw(report))


if __name__ == "__main__":
    main()
