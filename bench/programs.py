"""How the benchmarks find and run the program under test, and where they keep their files."""

import contextlib
import json
import os
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
SAMEBITS = Path(os.environ.get("SAMEBITS_BUILD", ROOT / "build")).resolve() / "samebits"

USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("SAMEBITS_CACHE") or USER_CACHE / "samebits")

DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = "/v1/chat/completions"

Json = dict[str, Any]


def ask_command(*arguments: object, stdin: bytes = b"") -> Any:
    """What a samebits command prints, as JSON."""
    return json.loads(subprocess.check_output([SAMEBITS, *map(str, arguments)], input=stdin))


def usable_cores() -> int:
    """Unlike os.cpu_count(), this heeds CPU affinity and a container's quota."""
    return int(ask_command("info", "--json")["threads"])


@dataclass
class Server:
    url: str
    process_id: int


@dataclass
class Samebits:
    """The commands, on one model."""

    model_flags: list[str]
    folder: Path

    def command(self, name: str, *arguments: object) -> list[str]:
        return [str(SAMEBITS), name, *self.model_flags, *map(str, arguments)]

    def timed(self, name: str, *arguments: object) -> tuple[float, str]:
        start = time.perf_counter()
        output = subprocess.check_output(self.command(name, *arguments), text=True)
        return time.perf_counter() - start, output

    def batch(self, requests: list[Json], *flags: object) -> tuple[float, list[str]]:
        path = self.folder / "batch.jsonl"
        lines = [
            {"custom_id": str(number), "method": "POST", "url": CHAT, "body": body}
            for number, body in enumerate(requests)
        ]
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        seconds, output = self.timed("batch", path, *flags)
        replies = [json.loads(line)["response"]["body"] for line in output.split("\n") if line]
        return seconds, [reply["choices"][0]["digest"] for reply in replies]

    def loading_seconds(self) -> float:
        return min(self.timed("run", "--raw", "--max-tokens", 1, "a")[0] for _ in range(3))

    @contextlib.contextmanager
    def serve(self, *flags: object) -> Iterator[Server]:
        command = self.command("serve", "--port", 0, "--quiet", *flags)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                url = process.stdout.readline().strip() if process.stdout else ""
                if not url:
                    raise SystemExit("the server did not start")
                yield Server(url, process.pid)
            finally:
                process.terminate()
