"""What the audit log costs: short requests a second, with it and without.

    python -m bench.speed.audit_log [--clients 32] [--folder DIR] [--json]

The model is so small that the server's own work sets the rate, which is the worst case for the
log. The two sides alternate, each with a fresh server on loopback. The log goes into --folder,
which should be on the disk in question: in memory, a sync costs nothing.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from bench.programs import ROOT, Json, Samebits
from tests.python.tiny_models.trivial import write_trivial_model


async def keep_asking(url: str, requests: list[bytes]) -> None:
    """One connection, with a request at a time, until none is left."""
    reader, writer = await asyncio.open_connection(urlsplit(url).hostname, urlsplit(url).port)
    while requests:
        writer.write(requests.pop())
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(head.split(b"Content-Length:")[1].split()[0]))
        if not head.startswith(b"HTTP/1.1 200"):
            raise SystemExit(f"the server refused a request: {body.decode()}")
    writer.close()


def make_request(number: int, tokens: int) -> bytes:
    fields = {"prompt": f"Story:{number}", "max_tokens": tokens, "ignore_eos": True, "seed": number}
    body = json.dumps(fields).encode()
    head = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    return head % len(body) + body


async def requests_per_second(url: str, options: argparse.Namespace) -> float:
    requests = [make_request(number, options.tokens) for number in range(options.requests)]
    start = time.perf_counter()
    await asyncio.gather(*(keep_asking(url, requests) for _ in range(options.clients)))
    return float(options.requests / (time.perf_counter() - start))


def compare(samebits: Samebits, options: argparse.Namespace) -> Json:
    log = samebits.folder / "audit.jsonl"
    rates: dict[str, list[float]] = {"without_log": [], "with_log": []}
    for _ in range(options.rounds):
        for name, flags in [("without_log", []), ("with_log", ["--audit-log", log])]:
            with samebits.serve("--default-seed", 0, *flags) as server:
                rates[name].append(asyncio.run(requests_per_second(server.url, options)))
        if log.read_bytes().count(b"\n") != options.requests:
            raise SystemExit("the log does not have one record for each request")
        log.unlink()
    medians = {name: statistics.median(runs) for name, runs in rates.items()}
    share = medians["with_log"] / medians["without_log"]
    return {"requests_per_s": medians, "runs": rates, "share": share}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", help="default: one narrow layer")
    parser.add_argument("--folder", default=ROOT, help="default: this repository's")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--requests", type=int, default=10_000, help="in each run")
    parser.add_argument("--tokens", type=int, default=16, help="in each answer")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        write_trivial_model(folder / "model")
        flags = ["-m", str(options.model or folder / "model"), "--threads", str(options.threads)]
        report = compare(Samebits(flags, folder), options)
    if options.json:
        print(json.dumps(report, indent=2))
        return
    for side, rate in report["requests_per_s"].items():
        runs = report["runs"][side]
        print(f"{side:14}{rate:9.0f} requests/s ({min(runs):.0f} to {max(runs):.0f})")
    print(f"With the log: {report['share']:.0%} of the rate without (target: 80%)")


if __name__ == "__main__":
    main()
