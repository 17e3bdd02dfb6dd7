"""Tells one prompt from many, and gives each its own value of a per-prompt argument."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Number
from typing import Any

from samebits import errors
from samebits._arguments import integer
from samebits._conversations import is_conversation, messages
from samebits._plain import plain

Prompt = str | Sequence[int]
Conversation = Sequence[Mapping[str, Any]]


def _as_list(name: str, value: Any) -> list[Any]:
    if hasattr(value, "columns"):  # a DataFrame would give the names of its columns
        raise TypeError(f"expected {name}, not a {type(value).__name__}: pass one of its columns")
    items = plain(value)
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise TypeError(f"expected {name}, not {type(value).__name__}")
    return items if isinstance(items, list) else [plain(item) for item in items]


def prompts(value: Any) -> list[Any]:
    value = plain(value)
    if isinstance(value, str):
        return [value]
    items = _as_list("a str, token ids, or a list of either", value)
    return [items] if items and isinstance(items[0], Number) else items


def texts(value: Any) -> list[Any]:
    value = plain(value)
    return [value] if isinstance(value, str) else _as_list("a str, or a list of them", value)


def pairs(value: Any) -> list[Any]:
    items = _as_list("a list of (query, document) pairs", value)
    return [items] if len(items) == 2 and all(isinstance(x, str) for x in items) else items


def conversations(value: Any) -> list[Any]:
    items = _as_list("a list of messages, or a list of such lists", value)
    return [messages(item) for item in ([items] if is_conversation(items) else items)]


def per_prompt(name: str, value: Any, count: int, least: int, most: int) -> list[int]:
    value = plain(value)
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [integer(name, value, least, most)] * count
    values = [integer(name, plain(item), least, most) for item in value]
    if len(values) != count:
        raise errors.ArgumentError(f"{name} has {len(values)} values for {count} prompts")
    return values


def seeds(value: Any, count: int) -> list[int]:
    return per_prompt("seed", 0 if value is None else value, count, -(2**63), 2**63 - 1)
