"""The lines of a batch, which are those of app/batch/line.c byte for byte."""

import json
import os
import subprocess
from typing import Any

import xxhash

from samebits import errors
from samebits._c import COMMAND, lib
from samebits._exchanges import Exchange
from samebits.llm import LLM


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


def describe_engine(llm: LLM) -> str:
    """A line's "engine": what decides it, beside its request."""
    engine = llm._engine
    return _compact(
        {
            "name": llm.name,
            "fingerprint": engine.fingerprint,
            "context": engine.context,
            "text_rules": lib.SB_TEXT_RULES,
        }
    )


class Line(Exchange):
    """One request in the engine. A refusal is a result like any other; a lack of memory is not."""

    def __init__(self, llm: LLM, line: str) -> None:
        engine, request = llm._engine, json.loads(line)
        self._id, self._custom_id = request_id(request, engine.fingerprint), request["custom_id"]
        self._described_engine = describe_engine(llm)
        self.result, self.status = "", 0
        body = request["body"]
        if isinstance(body.get("return_token_ids"), bool | None):
            body["return_token_ids"] = True
        super().__init__(
            engine, request["url"], body, seed=request["default_seed"], reply_id=self._id
        )

    def _finish(self, status: int, body: str) -> None:
        error = None
        self.status = status
        if status != 200 and self.response["error"]["code"] == "out_of_memory":
            raise errors.OutOfMemoryError(f"out of memory at custom_id {self._custom_id!r}")
        if status != 200:
            code = "invalid_request" if status < 500 else "server_error"
            error = {"code": code, "message": self.response["error"]["message"]}
        self.result = (
            f'{{"id":"batch_req_{self._id}","custom_id":{_compact(self._custom_id)},'
            f'"response":{{"status_code":{status},"request_id":"req_{self._id}","body":{body}}},'
            f'"error":{_compact(error)},"engine":{self._described_engine}}}'
        )


class _Verification(Exchange):
    def _finish(self, status: int, body: str) -> None:
        """A pair that cannot be checked has an error in place of a verdict."""


class Recheck:
    """Computes a line of text rules 1 again, as app/batch/keeper.c does."""

    def __init__(self, llm: LLM, line: str, result: str) -> None:
        request, earlier = json.loads(line), json.loads(result)
        self._status = earlier["response"]["status_code"]
        self._is_named_alike = earlier["response"]["body"].get("model", llm.name) == llm.name
        if self._status != 200:
            self._exchange: Exchange = Line(llm, line)
        else:
            if request["body"].get("seed") is None:
                request["body"]["seed"] = request["default_seed"]
            # Or the line would be held to that release's default, even if another was asked for.
            pair = {"input": request, "output": earlier | {"engine": {"context": llm.context}}}
            self._exchange = _Verification(llm._engine, "/v1/verify", pair)

    def pump(self) -> bool:
        return self._exchange.pump()

    def close(self) -> None:
        self._exchange.close()

    @property
    def is_kept(self) -> bool:
        if isinstance(self._exchange, Line):
            return bool(self._exchange.status == self._status)
        verdict = self._exchange.response
        found = verdict.get("result"), verdict.get("field")
        return self._is_named_alike and found in [
            ("match", None),
            ("tokens_match", "system_fingerprint"),
        ]
