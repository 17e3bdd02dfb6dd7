"""Keeps finished rounds, so that a run of hours can be stopped and taken up again."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path

from bench.experiments.feynman_load import Answer, Engine, Round, run_round


def run_or_recall(
    folder: Path, engine: Engine, numerics: str, load: Round, tokens: int
) -> list[Answer]:
    """The file's name holds all that defines the round, so none is taken for another."""
    parts = (engine.fingerprint, numerics, tokens, *dataclasses.astuple(load))
    path = folder / f"{'-'.join(map(str, parts))}.json"
    if path.exists():
        saved = json.loads(path.read_bytes())
        return [Answer(text, tuple(token_ids), digest) for text, token_ids, digest in saved]
    folder.mkdir(parents=True, exist_ok=True)
    answers = run_round(engine, numerics, load, tokens)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps([dataclasses.astuple(answer) for answer in answers]))
    partial.replace(path)
    return answers
