"""A batch file on a cluster, with the output of `samebits batch`."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import ray.data

from samebits import errors
from samebits._arguments import integer
from samebits._c import lib
from samebits._running import run_all
from samebits.llm import LLM
from samebits.ray._lines import Line, Recheck, describe_engine, is_error_line, read_requests
from samebits.ray._output import Output
from samebits.ray._pool import EngineOptions, Pool, Work


@dataclass(frozen=True)
class BatchSummary:
    lines: int
    failed: int  # of those, how many have an error in the output
    resumed: int  # how many an earlier run had written
    kernels: dict[str, int]  # how many each kernel table answered in this run


def _answer_lines(llm: LLM, rows: pa.Table) -> pa.Table:
    engine, requests = llm._engine, rows["request"].to_pylist()
    lines = run_all(engine, len(requests), lambda index: Line(llm, requests[index]), False)
    return pa.table(
        {
            "index": rows["index"],
            "result": pa.array([line.result for line in lines], pa.large_string()),
            "failed": [line.status != 200 for line in lines],
            "engine": [describe_engine(llm)] * len(lines),
            "kernels": [engine.kernels] * len(lines),
        }
    )


def _recheck_lines(llm: LLM, rows: pa.Table) -> pa.Table:
    requests, results = rows["request"].to_pylist(), rows["result"].to_pylist()
    checks = run_all(
        llm._engine, len(requests), lambda at: Recheck(llm, requests[at], results[at]), False
    )
    return pa.table({"index": rows["index"], "kept": [check.is_kept for check in checks]})


def _distribute(
    pool: Pool, work: Work, todo: list[dict[str, Any]], most: int
) -> Iterator[list[dict[str, Any]]]:
    """Blocks of results, as they finish."""
    if not todo:
        return
    size = min(most, -(-len(todo) // pool.workers))
    blocks = [pa.Table.from_pylist(todo[at : at + size]) for at in range(0, len(todo), size)]
    results = pool.map(ray.data.from_arrow(blocks), work, rows=None)
    for block in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        yield block.to_pylist()


def _recheck_older(pool: Pool, output: Output, requests: list[str], most: int) -> int | None:
    """The index of an older line that is not today's answer, if there is one."""
    todo = [
        {"index": index, "request": requests[index], "result": result}
        for index, result in output.older.items()
    ]
    rows = (row for block in _distribute(pool, _recheck_lines, todo, most) for row in block)
    return min((row["index"] for row in rows if not row["kept"]), default=None)


def run_batch(
    input_path: str | os.PathLike[str],
    output_path: str | os.PathLike[str],
    model: str | os.PathLike[str],
    *,
    workers: int,
    threads: int = 1,
    engine: EngineOptions | None = None,
    batch_size: int = 256,
    resume: bool = False,
    overwrite: bool = False,
) -> BatchSummary:
    """Writes the file that `samebits batch` would, byte for byte. Both files are the driver's.

    A worker takes `batch_size` lines at a time, which is the most that its death can cost.
    `engine` holds keywords for LLM, or is a function that each worker calls to get its own.
    """
    pool = Pool(model, workers, threads, engine)
    batch_size = integer("batch_size", batch_size, least=1)
    if resume and overwrite:
        raise errors.ArgumentError("resume keeps the output and overwrite replaces it: pick one")
    requests = read_requests(input_path)
    if os.path.exists(output_path) and os.path.samefile(input_path, output_path):
        raise errors.ArgumentError(f"{output_path} is the input: write the results to another file")

    with open(output_path, "a+b") as file:
        output = Output(file)
        if resume:
            output.recall(requests)
        elif not overwrite and not output.is_empty():
            raise errors.ArgumentError(f"{output_path} exists: pass resume=True or overwrite=True")
        if output.older:
            pool.longest_default_context = lib.SB_RULES_1_CONTEXT
        if (changed := _recheck_older(pool, output, requests, batch_size)) is not None:
            raise errors.ArgumentError(
                f"result {changed + 1} of {output_path} is not what this release answers: finish "
                "the batch with release 0.1.0, or start it again with overwrite=True"
            )
        resumed, todo = output.lines, []
        for index, request in enumerate(requests[resumed:], resumed):
            if is_error_line(request):
                output.add(index, request, failed=True)
            else:
                todo.append({"index": index, "request": request})

        kernels: Counter[str] = Counter()
        for block in _distribute(pool, _answer_lines, todo, batch_size):
            for row in block:
                output.check_engine(json.loads(row["engine"]))
                output.add(row["index"], row["result"], row["failed"])
                kernels[row["kernels"]] += 1
            output.flush()
        output.flush()
        os.fsync(file.fileno())
    return BatchSummary(output.lines, output.failed, resumed, dict(kernels))
