"""Runs the requests of one call to their end, and cancels them if the call is left early."""

from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, TypeVar

from tqdm import tqdm

from samebits import errors
from samebits._engine import Engine, Task
from samebits._exchanges import Chat
from samebits._jobs import Job
from samebits.results import Chunk

R = TypeVar("R")
T = TypeVar("T", bound=Task)

_QUIET_SECONDS = 0.5  # a call that is over sooner shows no bar, unless one was asked for


def for_each(count: int, make: Callable[[int], R]) -> list[R]:
    """An error names the prompt that caused it."""
    results: list[R] = []
    try:
        for index in range(count):
            results.append(make(index))
    except (errors.Error, TypeError) as error:
        if count > 1:
            error.args = (f"prompt {len(results)}: {error}",)
        raise
    return results


def progress_bar(total: int, unit: str, progress: bool | None) -> Any:
    return tqdm(
        total=total,
        unit=unit,
        miniters=0,
        leave=False,
        disable=None if progress is None else not progress,
        delay=0 if progress else _QUIET_SECONDS,
    )


def run_all(
    engine: Engine, count: int, start: Callable[[int], T], progress: bool | None
) -> list[T]:
    """All are started first, so that a bad prompt shows before any long wait."""
    with ExitStack() as stack:
        tasks = for_each(count, lambda index: stack.enter_context(closing(start(index))))
        with progress_bar(count, "prompt", progress) as bar:
            for done in engine.drive(tasks):
                bar.update(done - bar.n)
    return tasks


def stream(engine: Engine, task: Job | Chat) -> Generator[Chunk, None, None]:
    with closing(task):
        for done in engine.drive([task]):
            chunk = task.take_chunk()
            if done:
                yield replace(chunk, completion=task.take_completions()[0])
            elif chunk.text or chunk.reasoning:
                yield chunk
