"""Time and memory at the usual size of a job, and at ten times that."""

import argparse
import contextlib
import functools
import http.client
import json
import re
import resource
import statistics
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

from bench.programs import Json, Samebits
from tests.python.tiny_models.trivial import LETTERS, WIDTH, write_trivial_model

BATCH_LINES, CONNECTIONS = 2000, 300
TOKENS = len(LETTERS)
PAGE_BYTES = 32 * 2 * WIDTH * 4  # each request to the trivial model leaves one page in the cache


def make_request(number: int) -> Json:
    """All have one opening, which ends inside a page, as a system prompt does."""
    prompt = [*range(40), *divmod(number % TOKENS**2, TOKENS), number // TOKENS**2]
    return {"prompt": prompt, "max_tokens": 16, "seed": number}


def peak_bytes(process_id: int) -> int:
    status = Path(f"/proc/{process_id}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) << 10


def time_batch(samebits: Samebits, count: int) -> tuple[float, int]:
    """Its input stays open until the last answer, so that the process is there to be measured."""
    lines = [
        {"custom_id": str(number), "url": "/v1/completions", "body": make_request(number)}
        for number in range(count)
    ]
    data = "".join(json.dumps(line) + "\n" for line in lines).encode()
    command = samebits.command("batch", "-")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        start = time.perf_counter()
        threading.Thread(target=send, args=(process.stdin, data)).start()
        if not all(b'"digest"' in process.stdout.readline() for _ in lines):
            process.kill()
            raise SystemExit("samebits batch failed")
        return time.perf_counter() - start, peak_bytes(process.pid)


def send(pipe: IO[bytes], data: bytes) -> None:
    pipe.write(data)
    pipe.flush()


def time_server(samebits: Samebits, count: int) -> tuple[float, int]:
    """Every request is sent, on a connection of its own, before any reply is read."""
    with samebits.serve() as server, contextlib.ExitStack() as stack:
        address = urlsplit(server.url).netloc
        connections = [http.client.HTTPConnection(address) for _ in range(count)]
        start = time.perf_counter()
        for number, connection in enumerate(connections):
            stack.callback(connection.close)
            connection.request("POST", "/v1/completions", json.dumps(make_request(number)).encode())
        if not all(b'"digest"' in connection.getresponse().read() for connection in connections):
            raise SystemExit("samebits serve failed")
        return time.perf_counter() - start, peak_bytes(server.process_id)


def time_prompt(samebits: Samebits, tokens: int) -> tuple[float, int]:
    flags = ("--prompt", tokens, "--generate", 0, "--repeat", 1, "--json")
    report = json.loads(samebits.timed("bench", *flags)[1])
    return tokens / report["prefill_tokens_per_s"], report["peak_resident_bytes"]


def prefill_operations(info: Json, tokens: int) -> float:
    """Each token meets the weights of the layers, and on average half of the keys and values."""
    weights = info["parameters"] - info["vocabulary_size"] * info["hidden_size"]
    attention = info["layers"] * info["heads"] * info["head_size"] * tokens
    return float(tokens * (weights + attention))


def tenfold(measure: Callable[[int], tuple[float, int]], size: int, rounds: int) -> Json:
    runs = [[measure(size), measure(10 * size)] for _ in range(rounds)]
    seconds = [statistics.median(run[side][0] for run in runs) for side in (0, 1)]
    return {
        "sizes": [size, 10 * size],
        "seconds": seconds,
        "peak_bytes": [max(run[side][1] for run in runs) for side in (0, 1)],
        "time_ratio": seconds[1] / seconds[0],
        "work_ratio": 10,
    }


def scaling(samebits: Samebits, options: argparse.Namespace) -> Json:
    info = json.loads(samebits.timed("info", "--json")[1])
    prompts = tenfold(functools.partial(time_prompt, samebits), options.prompt, 1)
    short, long = (prefill_operations(info, size) for size in prompts["sizes"])
    prompts["work_ratio"] = long / short
    prompts["kv_bytes"] = [size * info["kv_bytes_per_token"] for size in prompts["sizes"]]

    write_trivial_model(samebits.folder / "trivial")
    flags = ["-m", str(samebits.folder / "trivial"), "--threads", "1"]
    flags += ["--kv-tokens", str(1 << 20)]  # so that every request's pages stay cached
    trivial = Samebits(flags, samebits.folder)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    results = {"prompt tokens": prompts}
    for name, measure, size in [
        ("batch lines", time_batch, BATCH_LINES),
        ("requests at once", time_server, CONNECTIONS),
    ]:
        results[name] = tenfold(functools.partial(measure, trivial), size, 3)
        results[name]["kv_bytes"] = [count * PAGE_BYTES for count in results[name]["sizes"]]
    return results
