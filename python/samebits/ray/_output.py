"""A batch's output file: written in input order, so that a run that is killed leaves a start."""

import codecs
import fcntl
import json
import os
import re
from collections.abc import Sequence
from typing import Any, BinaryIO

from samebits import errors
from samebits.ray._lines import is_error_line, request_id

# As in app/files/saved_lines.c.
_CLOSED_FORMS = [
    ("UTF-16", rb"\xff\xfe|\xfe\xff|\0?[^\0]\0[^\0]", "as UTF-8"),
    ("one JSON array", rb"\[\s*\{", "with one compact record a line"),
    ("indented", rb"\{[\r\n]", "with one compact record a line"),
]


class Output:
    """`file` is open to read and append. Nothing in it changes until a line is added."""

    def __init__(self, file: BinaryIO) -> None:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise errors.FileError(f"another batch is writing {file.name}") from None
        self._file = file
        self._early: dict[int, str] = {}
        self._bytes = 0
        self.lines = self.failed = 0
        self.older: dict[int, str] = {}  # kept lines of text rules 1, which must be computed again
        self._engine: dict[str, Any] | None = None

    def is_empty(self) -> bool:
        return os.fstat(self._file.fileno()).st_size == 0

    def recall(self, requests: Sequence[str]) -> None:
        """Keeps the whole lines of an earlier run, if each is the result of its request."""
        self._check_appendable()
        self._file.seek(0)
        for number, line in enumerate(self._file, 1):
            text = line.removeprefix(codecs.BOM_UTF8).strip()
            if not text:
                continue
            is_torn = not line.endswith(b"\n")
            if is_torn and b"\r" in text:
                raise self._closed("has lines that end in CR alone", "with LF or CRLF")
            if is_torn and b'{"id":"batch_req_'.startswith(text.rstrip(b"\0")[:17]):
                break
            try:
                result = json.loads(line)
                belongs = not is_torn and self._belongs(result, requests[self.lines])
            except (ValueError, LookupError, TypeError):
                belongs = False
            if not belongs:
                raise errors.ArgumentError(
                    f"{self._file.name}:{number} is not the result of that request"
                )
            if result["response"] and "engine" not in result:
                self.older[self.lines] = text.decode()
            self.lines += 1
            self.failed += result["error"] is not None
            self._bytes = self._file.tell()

    def _check_appendable(self) -> None:
        start = os.pread(self._file.fileno(), 256, 0)
        for form, pattern, cure in _CLOSED_FORMS:
            if re.match(pattern, start.removeprefix(codecs.BOM_UTF8).lstrip()):
                raise self._closed(f"is {form}", cure)

    def _closed(self, cause: str, cure: str) -> errors.FormatError:
        return errors.FormatError(
            f"{self._file.name} {cause}, so no line can be added: save it {cure}"
        )

    def _belongs(self, result: dict[str, Any], request: str) -> bool:
        asked = json.loads(request)
        if is_error_line(request):
            return bool(result["id"] == asked["id"])  # its wording may be another release's
        if "engine" in result:
            self.check_engine(result["engine"])
            fingerprint = result["engine"]["fingerprint"]
        elif result["error"] is None:
            fingerprint = result["response"]["body"]["system_fingerprint"]
        else:  # an older refusal does not name its model
            return bool(result["response"] and result["custom_id"] == asked["custom_id"])
        return bool(result["id"] == f"batch_req_{request_id(asked, fingerprint)}")

    def check_engine(self, engine: dict[str, Any]) -> None:
        self._engine = self._engine or engine
        for name, value in self._engine.items():
            if engine[name] != value:
                raise errors.Error(
                    f"results from two models, with the {name} {value} and {engine[name]}: every "
                    "worker, and a run that is resumed, needs the same weights, dtype, template, "
                    "context and model name"
                )

    def add(self, index: int, result: str, failed: bool) -> None:
        self._early[index] = result
        self.failed += failed

    def flush(self) -> None:
        """Writes the results that have no gap before them."""
        self._file.truncate(self._bytes)
        while self.lines in self._early:
            self._bytes += self._file.write(self._early.pop(self.lines).encode() + b"\n")
            self.lines += 1
        self._file.flush()
