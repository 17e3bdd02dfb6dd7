"""Measures what token masks cost on a large vocabulary.

    python -m bench.speed.masks [--tokenizer tokenizer.json] [--end-to-end]

Each workload is compiled and then followed once, by a new matcher, so every cache is cold. Without
--tokenizer, a vocabulary of Qwen's size is put together from real tokens. --end-to-end instead
serves random weights of Qwen3-0.6B's shape with that vocabulary, with and without a schema.
"""

import argparse
import json
import statistics
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.programs import SAMEBITS, Samebits
from bench.speed.large_vocabulary import (
    byte_level_tokens,
    composed_vocabulary,
    read_vocabulary,
    write_model,
)
from tests.python.grammar_driver import STRICT, Driver

PROSE = (
    "The harbour town grew quickly after the railway arrived, and by the end of the century its "
    "warehouses held wool, timber and tea from three continents. Most of them are flats today."
)


def split_greedily(text: str, ids: dict[bytes, int]) -> Iterator[int]:
    rest = text.encode()
    while rest:
        length = next(n for n in range(min(len(rest), 64), 0, -1) if rest[:n] in ids)
        yield ids[rest[:length]]
        rest = rest[length:]


def record(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def workloads() -> Iterator[tuple[str, list[Any], str]]:
    def field(name: str, value: str, **keywords: Any) -> tuple[str, list[Any], str]:
        schema = record(text={"type": "string", **keywords})
        return name, ["schema", schema, STRICT], json.dumps({"text": value})

    person = record(
        name={"type": "string"},
        age={"type": "integer", "minimum": 0, "maximum": 150},
        role={"enum": ["author", "editor", "reader"]},
        tags={"type": "array", "items": {"type": "string"}, "maxItems": 5},
    )
    ada = {"name": "Ada Lovelace", "age": 36, "role": "author", "tags": ["engines", "notes"]}
    people = record(people={"type": "array", "items": person})
    indented = json.dumps({"people": [ada] * 5}, indent=2)
    yield "one small object", ["schema", person, STRICT], json.dumps(ada)
    yield "nested and indented", ["schema", people, STRICT], indented
    yield "any JSON object", ["json_object"], indented
    settings = {f"option_{n * 37 % 200}": n for n in range(200)}
    optional: dict[str, Any] = record(
        **{name: {"type": "integer"} for name in sorted(settings)}
    ) | {"required": []}
    yield "200 optional properties", ["schema", optional, STRICT], json.dumps(settings)
    yield field("long string", PROSE * 5)
    yield field("string with maxLength", PROSE * 5, maxLength=2000)
    for pattern in [r"^[\w ,.]{1,200}$", "^.{1,200}$", "^[^xz]+$", "^[^xz]{1,200}$"]:
        yield field(f"pattern `{pattern}`", PROSE, pattern=pattern)

    values = {
        "email": "ada.lovelace@mail.example.org",
        "uri": "https://example.org/notes/engine?page=2",
        "date-time": "1843-10-01T09:30:00Z",
        "uuid": "3f2b8c1e-9a47-4d05-b6e3-7c1d20f5a894",
    }
    formats = record(**{name: {"type": "string", "format": name} for name in values})
    yield "four formats", ["schema", formats, STRICT], json.dumps(values)

    call = ["sequence", ["text_through", "<tool_call>"], ["schema", person, STRICT]]
    auto = ["sequence", ["repeat", call], ["text_without", "<tool_call>"]]
    yield "free text, then a call", auto, f"{PROSE}<tool_call>{json.dumps(ada)}"


def measure_masks(tokens: list[bytes], folder: Path) -> None:
    end = [len(tokens)]
    driver = Driver(SAMEBITS.parent, folder / "vocabulary.json", [*tokens, b"<end>"], end, end)
    ids = {token: index for index, token in enumerate(tokens)}
    print(f"{len(tokens):,} tokens; times in ms, each step's the median of 5 runs\n")
    print("| Workload | Tokens | Compile | Mean mask | Slowest mask |\n|---|--:|--:|--:|--:|")
    for name, rule, text in workloads():
        answer = [*split_greedily(text, ids), *end]
        runs = [driver.run(rule, time=answer) for _ in range(5)]
        compiling = statistics.median(run["compile_seconds"] for run in runs)
        steps = [statistics.median(s) for s in zip(*(run["seconds"] for run in runs), strict=True)]
        cells = (f"{1000 * s:.3f}" for s in [compiling, statistics.mean(steps), max(steps)])
        print(f"| {name} | {len(answer)} | {' | '.join(cells)} |")
    driver.close()


def seconds_per_token(base_url: str, streams: int, **fields: Any) -> float:
    messages = [{"role": "user", "content": "a"}]
    body = {"model": "m", "messages": messages, "n": streams, "max_tokens": 24, "seed": 0, **fields}
    url = base_url + "/chat/completions"
    request = urllib.request.Request(url, json.dumps(body).encode())
    request.add_header("Content-Type", "application/json")
    start = time.perf_counter()
    with urllib.request.urlopen(request) as reply:
        count: int = json.load(reply)["usage"]["completion_tokens"]
    return (time.perf_counter() - start) / count


def measure_server(base_url: str) -> None:
    """Every token of a string with maxLength is a new state, so no mask is ever found cached."""
    schema = {"type": "array", "items": {"type": "string", "maxLength": 60}, "minItems": 99}
    named = {"name": "strings", "schema": schema, "strict": True}
    constrained = {"response_format": {"type": "json_schema", "json_schema": named}}
    print("| Streams | ms a token, free | With a schema | Cost |\n|--:|--:|--:|--:|")
    for streams in (1, 16):
        rounds = [
            (
                seconds_per_token(base_url, streams),
                seconds_per_token(base_url, streams, **constrained),
            )
            for _ in range(4)
        ]
        free, masked = (1000 * min(times) for times in zip(*rounds, strict=True))
        print(f"| {streams} | {free:.2f} | {masked:.2f} | {masked / free - 1:.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", type=Path, help="a byte-level BPE tokenizer.json")
    parser.add_argument("--end-to-end", action="store_true")
    arguments = parser.parse_args()
    if arguments.tokenizer:
        tokens = list(byte_level_tokens(read_vocabulary(arguments.tokenizer)))
    else:
        tokens = composed_vocabulary()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.end_to_end:
            samebits = Samebits(["-m", str(write_model(tokens))], Path(folder))
            with samebits.serve("--speculate", 0) as server:
                measure_server(server.url)
        else:
            measure_masks(tokens, Path(folder))


if __name__ == "__main__":
    main()
