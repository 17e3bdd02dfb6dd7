"""Texts or pairs through the engine, a few hundred at a time, into one array."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samebits import errors
from samebits._c import Handle, digest_text, exception, ffi, lib, struct
from samebits._engine import Engine
from samebits._running import progress_bar

# The engine computes one job while the next is tokenised.
_JOB_INPUTS, _JOBS_AT_ONCE = 128, 3

Texts = Callable[[Any], Sequence[bytes]]  # an item's text, or its query and document


class _Job:
    def __init__(self, engine: Engine, request: Any, inputs: Sequence[Sequence[bytes]], at: Any):
        kept = [[(ffi.from_buffer(text), len(text)) for text in texts] for texts in inputs]
        array = ffi.new("sb_embed_input[]", kept)
        request.inputs, request.input_count = array, len(inputs)
        arguments = engine.handle, engine.tokenizer.handle, request, at
        self._handle = Handle(lib.sb_embed_submit, lib.sb_job_free, *arguments)
        self.results: Any = lib.sb_job_embeddings(self._handle.pointer)

    def pump(self) -> bool:
        event = ffi.new("sb_event *")
        if not lib.sb_job_poll(self._handle.pointer, event):
            return False
        if event.reason == lib.SB_FINISH_ERROR:
            raise exception(event.error)
        return True

    def close(self) -> None:
        self._handle.free()


def _submit(engine: Engine, request: Any, items: Sequence[Any], first: int, texts: Texts) -> _Job:
    """An error names the input that caused it."""
    part, refused = items[first : first + _JOB_INPUTS], ffi.new("size_t *")
    try:
        inputs = []
        for refused[0], item in enumerate(part):
            inputs.append(texts(item))
        return _Job(engine, request, inputs, refused)
    except (errors.Error, TypeError) as error:
        if len(items) > 1 and refused[0] < len(part):
            error.args = (f"input {first + refused[0]}: {error}",)
        if isinstance(error, errors.LimitError) and not request.truncate:
            error.args = (f"{error} (truncate=True)",)
        raise


def compute(
    engine: Engine,
    items: Sequence[Any],
    texts: Texts,
    width: int,
    progress: bool | None,
    digests: list[str] | None,
    **members: Any,
) -> NDArray[np.float32]:
    """A row for each item. Their digests are added to `digests`, unless that is None."""
    request = struct("sb_embed_request", **members)
    request.group = id(request)  # the jobs of one call take turns with other calls as one
    rows: NDArray[np.float32] = np.empty((len(items), width), np.float32)
    waiting = deque(range(0, len(items), _JOB_INPUTS))
    jobs: deque[tuple[int, _Job]] = deque()
    try:
        with progress_bar(len(items), "text", progress) as bar:
            while waiting or jobs:
                while waiting and len(jobs) < _JOBS_AT_ONCE:
                    first = waiting.popleft()
                    jobs.append((first, _submit(engine, request, items, first, texts)))
                first, job = jobs[0]
                deque(engine.drive([job]), maxlen=0)
                count = job.results.count
                values = np.frombuffer(
                    ffi.buffer(job.results.values[0 : count * width]), rows.dtype
                )
                rows[first : first + count] = values.reshape(count, width)
                if digests is not None:
                    digests.extend(map(digest_text, job.results.digests[0:count]))
                jobs.popleft()[1].close()
                bar.update(count)
    finally:
        for _, job in jobs:
            job.close()
    return rows
