"""The lines of a batch, which are those of app/cli/batch_line.c byte for byte."""

import json
import os
import subprocess
from typing import Any

import xxhash

from samebits import errors
from samebits._c.library import COMMAND
from samebits._engine import Engine
from samebits._exchanges import Exchange


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def read_requests(path: str | os.PathLike[str]) -> list[str]:
    """For each request of the file, as the command reads it, a plain line or an error line."""
    checked = subprocess.run([COMMAND, "batch", "--check", "--", path], capture_output=True)
    complaint = checked.stderr.decode(errors="replace").strip().removeprefix("samebits: ")
    if checked.returncode != 0 and not complaint.endswith(" lines are bad"):
        raise errors.FileError(complaint)
    return [line.decode() for line in checked.stdout.splitlines()]


def is_error_line(line: str) -> bool:
    """Such a line of read_requests() is its own result."""
    return line.startswith('{"id":')


def request_id(request: dict[str, Any], fingerprint: str) -> str:
    content = _compact(request["custom_id"]) + _compact(request["body"])
    return xxhash.xxh3_128_hexdigest(f"{fingerprint}\n{request['url']}\n{content}".encode())


class Line(Exchange):
    """One request in the engine. A refusal is a result like any other; a lack of memory is not."""

    def __init__(self, engine: Engine, line: str) -> None:
        request = json.loads(line)
        self._id, self._custom_id = request_id(request, engine.fingerprint), request["custom_id"]
        self.result, self.failed = "", False
        super().__init__(
            engine, request["url"], request["body"], seed=request["default_seed"], reply_id=self._id
        )

    def _finish(self, status: int, body: str) -> None:
        error = None
        self.failed = status != 200
        if self.failed and self.response["error"]["code"] == "out_of_memory":
            raise errors.OutOfMemoryError(f"out of memory at custom_id {self._custom_id!r}")
        if self.failed:
            code = "invalid_request" if status < 500 else "server_error"
            error = {"code": code, "message": self.response["error"]["message"]}
        self.result = (
            f'{{"id":"batch_req_{self._id}","custom_id":{_compact(self._custom_id)},'
            f'"response":{{"status_code":{status},"request_id":"req_{self._id}","body":{body}}},'
            f'"error":{_compact(error)}}}'
        )
