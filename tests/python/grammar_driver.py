"""Talks to tests/drivers/grammar_driver.c."""

import json
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

STRICT, OBJECT, ANY_ORDER, ONE_LINE = 1, 2, 4, 8


class Driver:
    """`tokens` must start with the 256 bytes for text to be given as a string."""

    def __init__(
        self, build: Path, file: Path, tokens: list[bytes], special: list[int], end: list[int]
    ) -> None:
        self.tokens = tokens
        file.write_text(
            json.dumps({"tokens": [t.hex() for t in tokens], "special": special, "end": end})
        )
        self.process = subprocess.Popen(
            [build / "grammar_driver", file],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )

    def close(self) -> None:
        self.process.communicate()
        assert self.process.returncode == 0

    def ask(self, rule: list[Any], **request: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps({"rule": rule, **request}), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def run(self, rule: list[Any], **request: Any) -> Any:
        reply = self.ask(rule, **request)
        assert reply["status"] == 0, reply["error"]
        return reply

    def accepted(self, rule: list[Any], texts: Iterable[str | Iterable[int]]) -> Any:
        ids = [list(text.encode() if isinstance(text, str) else text) for text in texts]
        return self.run(rule, texts=ids)["accepted"]

    def walks(self, rule: list[Any], count: int, check: bool = False) -> list[str]:
        walks = self.run(rule, walks=count, check=check)["walks"]
        return [b"".join(self.tokens[token] for token in walk).decode() for walk in walks]
