"""A batch's output file: written in input order, so that a run that is killed leaves a start."""

import fcntl
import os
from collections.abc import Sequence
from typing import Any, BinaryIO

from samebits import errors
from samebits._c import Handle, ffi, lib, struct
from samebits.ray._lines import restore


class Output:
    """`file` is open to append. Nothing in it changes until flush()."""

    def __init__(self, file: BinaryIO, resume: bool) -> None:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise errors.FileError(f"another batch is writing {file.name}") from None
        earlier = os.fsencode(file.name) if resume else ffi.NULL
        self._keeper = Handle(lib.sb_batch_keeper_open, lib.sb_batch_keeper_free, earlier)
        self.default_context: int = lib.sb_batch_keeper_default_context(self._keeper.pointer)
        self._file = file
        self._early: dict[int, bytes] = {}
        self._bytes = self.lines = self.failed = 0

    def recall(self, requests: Sequence[bytes]) -> list[dict[str, Any]]:
        """Keeps the whole lines of an earlier run, and returns those that need a recheck."""
        line, size, older = struct("sb_batch_earlier_line"), ffi.new("uint64_t *"), []
        for request in requests:
            restored = restore(request)
            lib.sb_batch_keeper_take(self._keeper.pointer, restored.pointer, line)
            if not line.text.length:
                break
            self.lines += 1
            self.failed += line.status != 200
            if line.needs_recheck:
                text = ffi.unpack(line.text.bytes, line.text.length)
                older.append(
                    {"index": line.number, "request": request, "line": text, "status": line.status}
                )
        lib.sb_batch_keeper_finish(self._keeper.pointer, size)
        self._bytes = size[0]
        return older

    def check_engine(self, result: bytes) -> None:
        lib.sb_batch_keeper_admit_result(self._keeper.pointer, result, len(result))

    def add(self, index: int, result: bytes, failed: bool) -> None:
        self._early[index] = result
        self.failed += failed

    def flush(self) -> None:
        """Writes the results that have no gap before them."""
        self._file.truncate(self._bytes)
        while self.lines in self._early:
            self._bytes += self._file.write(self._early.pop(self.lines))
            self.lines += 1
        self._file.flush()
