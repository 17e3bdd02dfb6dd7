"""Counts the distinct answers, and finds where they part."""

from __future__ import annotations

import os.path
import textwrap
from collections import Counter, defaultdict
from dataclasses import dataclass

from bench.experiments.feynman_load import Answer

WORDS_BEFORE, WORDS_AFTER = 8, 5
ROWS_SHOWN, SPLITS_SHOWN = 5, 3


@dataclass(frozen=True)
class Branch:
    runs: int
    token_id: int
    words: str


@dataclass(frozen=True)
class Split:
    """Runs that agreed up to a token, counted from 1, and differ in it."""

    token: int
    after: str
    branches: list[Branch]


@dataclass(frozen=True)
class Outcome:
    numerics: str
    runs: int
    seconds: float
    distinct_answers: int
    distinct_digests: int
    answer_counts: list[int]
    digests: dict[str, int]
    splits: list[Split]
    commonest_answer: str


def _shared_length(group: list[Answer]) -> int:
    columns = zip(*(answer.token_ids for answer in group))  # noqa: B905 (Python 3.9)
    differences = (i for i, column in enumerate(columns) if len(set(column)) > 1)
    return next(differences, len(group[0].token_ids))


def _describe(position: int, branches: list[list[Answer]]) -> Split:
    shared = os.path.commonprefix([branch[0].text for branch in branches])
    word_start = max(shared.rfind(" "), shared.rfind("\n")) + 1
    described = []
    for branch in branches:
        # Only words that the whole branch shares, since it may split again soon.
        rest = os.path.commonprefix([answer.text for answer in branch])[word_start:]
        words = " ".join(rest.split(" ")[:WORDS_AFTER])
        described.append(Branch(len(branch), branch[0].token_ids[position], words))
    before = " ".join(shared[:word_start].split()[-WORDS_BEFORE:])
    return Split(position + 1, before, described)


def find_splits(answers: list[Answer]) -> list[Split]:
    """Every fork in the tree of answers, which have one length, earliest first."""
    splits, groups = [], [answers]
    while groups:
        group = groups.pop()
        position = _shared_length(group)
        if position == len(group[0].token_ids):
            continue
        by_token = defaultdict(list)
        for answer in group:
            by_token[answer.token_ids[position]].append(answer)
        branches = sorted(by_token.values(), key=len, reverse=True)
        splits.append(_describe(position, branches))
        groups += branches
    return sorted(splits, key=lambda split: split.token)


def summarise(numerics: str, answers: list[Answer], seconds: float) -> Outcome:
    counts = Counter((answer.token_ids, answer.text) for answer in answers).most_common()
    digests = Counter(answer.digest for answer in answers)
    return Outcome(
        numerics=numerics,
        runs=len(answers),
        seconds=round(seconds, 1),
        distinct_answers=len(counts),
        distinct_digests=len(digests),
        answer_counts=[count for _, count in counts],
        digests=dict(digests.most_common()),
        splits=find_splits(answers),
        commonest_answer=counts[0][0][1],
    )


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _split_lines(split: Split) -> list[str]:
    # repr() also keeps a model's control characters away from the terminal.
    runs = sum(branch.runs for branch in split.branches)
    lines = [f"  At token {split.token}, {runs} runs part after {split.after!r}:"]
    return lines + [f"    {b.runs:4} went on with {b.words!r}" for b in split.branches]


def describe(outcome: Outcome, title: str) -> str:
    answers = plural(outcome.distinct_answers, "distinct answer")
    digests = plural(outcome.distinct_digests, "distinct digest")
    opening = textwrap.shorten(outcome.commonest_answer, 80, placeholder=" ...")
    lines = [
        f"{title}: {answers} and {digests} in {plural(outcome.runs, 'run')}"
        f" ({outcome.seconds:.0f} s)",
        f"  {outcome.answer_counts[0]} of them: {opening!r}",
    ]
    for split in outcome.splits[:SPLITS_SHOWN]:
        lines += _split_lines(split)
    if len(outcome.splits) > SPLITS_SHOWN:
        lines.append(f"  ... and {plural(len(outcome.splits) - SPLITS_SHOWN, 'later split')}")
    lines.append("  Digests of every logit:")
    lines += [f"    {n:4} x {digest}" for digest, n in list(outcome.digests.items())[:ROWS_SHOWN]]
    if len(outcome.digests) > ROWS_SHOWN:
        lines.append(f"    ... and {len(outcome.digests) - ROWS_SHOWN} more")
    return "\n".join(lines)
