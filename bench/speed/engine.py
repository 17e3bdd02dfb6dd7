"""What the engine's features gain and cost, by alternating runs. It needs an idle Linux machine.

    python -m bench.speed.engine [--only PART]... [--model MODEL] [--rounds 5] [--json]

speculation  one greedy stream with drafts and without, once its prompt is cached
sampling     temperature 0.8 and top-p 0.95 against greedy
invariance   contract 1 against drift
crowding     twice as many threads as cores; a busy process, less the CPU time that it takes
scaling      ten times the prompt; ten times the requests, on a model too small to hide bookkeeping
"""

import argparse
import json
import tempfile
from pathlib import Path

from bench.programs import DEMO_MODEL, Json, Samebits
from bench.speed.engine_scaling import scaling
from bench.speed.engine_turns import crowding, invariance, sampling, speculation

PARTS = {
    "speculation": (speculation, "Drafts against none (targets: 1.8 on copies, 0.97 on prose)"),
    "sampling": (sampling, "Top-p against greedy (target: 0.95)"),
    "invariance": (invariance, "Contract 1 against drift"),
    "crowding": (crowding, "Crowded against idle, beyond the CPU lost (target: 0.70)"),
    "scaling": (scaling, "Ten times the job (target: time grows no faster than the work)"),
}


def describe_turns(result: Json) -> str:
    return (
        f"{result['ratio']:5.2f}x ({min(result['ratios']):.2f} to {max(result['ratios']):.2f}), "
        f"{result['tokens_per_s']:.1f} against {result['base_tokens_per_s']:.1f} tokens/s"
    )


def describe_growth(result: Json) -> str:
    def megabytes(key: str) -> str:
        return "{:.0f} to {:.0f} MB".format(*(size / 1e6 for size in result[key]))

    return (
        "{} to {}: {:.2f} to {:.2f} s, ".format(*result["sizes"], *result["seconds"])
        + f"{result['time_ratio']:.1f}x for {result['work_ratio']:.1f}x the work; "
        + megabytes("peak_bytes")
        + (f", of which KV {megabytes('kv_bytes')}" if "kv_bytes" in result else "")
    )


def print_part(title: str, results: Json) -> None:
    print(title)
    for name, result in results.items():
        describe = describe_turns if "ratios" in result else describe_growth
        print(f"  {name:30}{describe(result)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", choices=PARTS, action="append", help="may be repeated")
    parser.add_argument("--model", default=DEMO_MODEL)
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--prompt", type=int, default=512, help="the usual length, for scaling")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if min(options.rounds, options.prompt) < 1:
        parser.error("--rounds and --prompt must be at least 1")

    report = {}
    with tempfile.TemporaryDirectory() as folder:
        samebits = Samebits(["-m", options.model, "--dtype", options.dtype], Path(folder))
        for name in dict.fromkeys(options.only or PARTS):
            measure, title = PARTS[name]
            report[name] = measure(samebits, options)
            if not options.json:
                print_part(title, report[name])
    if options.json:
        print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
