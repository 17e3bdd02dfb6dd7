"""What serving costs: HTTP against `samebits batch`, and `verify` against generating.

    python -m bench.speed.serving [--model MODEL] [--rounds 5] [--json]

The two sides of each comparison alternate, and every run has a fresh process, so that no prefix
cache is warm. A command's time leaves out loading the model, which is measured with a one-token job
and subtracted. Both sides must give the same digests, or the benchmark fails.
"""

import argparse
import contextlib
import http.client
import json
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from bench.programs import CHAT, DEMO_MODEL, Json, Samebits


def make_request(number: int, tokens: int) -> Json:
    message = {"role": "user", "content": f"Story {number}: tell me about a lighthouse keeper."}
    return {"messages": [message], "max_tokens": tokens, "ignore_eos": True, "seed": number}


def ask(url: str, body: Json) -> str:
    """Sends one request, and returns its digest."""
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("POST", CHAT, json.dumps(body))
        response = connection.getresponse()
        data = response.read()
    if response.status != 200:
        raise SystemExit(f"the server replied {response.status}: {data.decode()}")
    if body.get("stream"):
        data = data.split(b"\n\n")[-3].removeprefix(b"data: ")  # the event before [DONE]
    return str(json.loads(data)["choices"][0]["digest"])


def compare_throughput(samebits: Samebits, options: argparse.Namespace) -> Json:
    """Both sides do the same work: as many sequences at once as there are clients, and no prefix
    cache, whose hits depend on when each request arrives."""
    requests = [make_request(number, options.tokens) for number in range(options.requests)]
    tokens = options.requests * options.tokens
    flags = ("--max-batch", options.clients, "--no-prefix-cache")
    rates: dict[str, list[float]] = {"batch": [], "http": [], "http_streamed": []}
    for _ in range(options.rounds):
        seconds, expected = samebits.batch(requests, *flags)
        rates["batch"].append(tokens / (seconds - samebits.loading_seconds()))
        for name, stream in [("http", False), ("http_streamed", True)]:
            bodies = [{**body, "stream": stream} for body in requests]
            with samebits.serve(*flags) as server, ThreadPoolExecutor(options.clients) as clients:
                start = time.perf_counter()
                digests = list(clients.map(ask, [server.url] * len(bodies), bodies))
                rates[name].append(tokens / (time.perf_counter() - start))
            if digests != expected:
                raise SystemExit(f"{name} and batch gave different answers")
    medians = {name: statistics.median(runs) for name, runs in rates.items()}
    return {
        "tokens_per_s": medians,
        "runs": rates,
        "share_of_batch": {name: rate / medians["batch"] for name, rate in medians.items()},
    }


def compare_verify(samebits: Samebits, options: argparse.Namespace) -> Json:
    log = samebits.folder / "audit.jsonl"
    times: dict[str, list[float]] = {"generate": [], "verify": [], "verify_with_loading": []}
    for number in range(options.rounds):
        log.unlink(missing_ok=True)
        with samebits.serve("--audit-log", log) as server:
            start = time.perf_counter()
            ask(server.url, make_request(number, options.answer_tokens))
            times["generate"].append(time.perf_counter() - start)
        seconds, output = samebits.timed("verify", log, "--json")
        if json.loads(output)["result"] != "match":
            raise SystemExit(f"the record did not match: {output}")
        times["verify_with_loading"].append(seconds)
        times["verify"].append(seconds - samebits.loading_seconds())
    medians = {name: statistics.median(runs) for name, runs in times.items()}
    return {
        "seconds": medians,
        "runs": times,
        "speedup": {name: medians["generate"] / seconds for name, seconds in medians.items()},
    }


def print_report(report: Json) -> None:
    if throughput := report.get("throughput"):
        print("Throughput (target: HTTP within 5% of batch)")
        for name, rate in throughput["tokens_per_s"].items():
            runs = throughput["runs"][name]
            print(
                f"  {name:20}{rate:9.1f} tokens/s ({min(runs):.1f} to {max(runs):.1f})"
                f"{throughput['share_of_batch'][name]:9.1%} of batch"
            )
    if verify := report.get("verify"):
        print("One answer (target: verify 3 times faster than generate)")
        for name, seconds in verify["seconds"].items():
            runs = verify["runs"][name]
            print(
                f"  {name:20}{seconds:9.3f} s ({min(runs):.3f} to {max(runs):.3f})"
                f"{verify['speedup'][name]:7.1f}x"
            )


def main() -> None:
    comparisons = {"throughput": compare_throughput, "verify": compare_verify}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default=DEMO_MODEL)
    parser.add_argument("--threads", type=int, help="default: all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--requests", type=int, default=48)
    parser.add_argument("--tokens", type=int, default=128, help="in each of those answers")
    parser.add_argument("--answer-tokens", type=int, default=500, help="in the verified answer")
    parser.add_argument("--only", choices=comparisons)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    flags = ["-m", options.model, "--speculate", "0"]  # what drafts gain depends on the text
    flags += ["--threads", str(options.threads)] if options.threads else []
    with tempfile.TemporaryDirectory() as folder:
        samebits = Samebits(flags, Path(folder))
        samebits.loading_seconds()  # downloads the model, and warms the page cache
        names = [options.only] if options.only else list(comparisons)
        report = {name: comparisons[name](samebits, options) for name in names}
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        print_report(report)


if __name__ == "__main__":
    main()
