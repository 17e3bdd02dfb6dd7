"""Drives `samebits bench --paced`, or a program that behaves like it."""

import json
import subprocess
import tempfile
from contextlib import ExitStack
from typing import Any

Report = dict[str, Any]


class Paced:
    """An engine that stays loaded, and measures once each time that it is asked."""

    def __init__(self, stack: ExitStack, command: list[str]) -> None:
        self.errors = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self.process = stack.enter_context(
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.errors
            )
        )
        self.greeting = self.read()

    def read(self) -> Report:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            self.errors.seek(0)
            said = self.errors.read()[-2000:].decode(errors="replace")
            raise SystemExit(f"{self.process.args!r} failed:\n{said}")
        report: Report = json.loads(line)
        return report

    def measure(self) -> Report:
        assert self.process.stdin
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        return self.read()
