"""Checks of the arguments that become C integers and enums."""

import operator
from collections.abc import Mapping
from typing import Any, TypeVar

from samebits import errors
from samebits._c import ffi, lib

T = TypeVar("T")

_NUMERICS = {"1": lib.SB_NUMERICS_1, "drift": lib.SB_NUMERICS_DRIFT}


def integer(name: str, value: Any, least: int = 0, most: int = 2**32 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if not least <= number <= most:
        raise errors.ArgumentError(f"{name} is {number}, but it must be from {least} to {most}")
    return number


def count_or_default(name: str, value: int | None) -> int:
    """In the C API's options, 0 stands for the default."""
    return 0 if value is None else integer(name, value, least=1)


def choose(name: str, value: object, choices: Mapping[str, T]) -> T:
    if str(value) not in choices:
        listed = ", ".join(choices)
        raise errors.ArgumentError(f"{name} is {value!r}, but it must be one of {listed}")
    return choices[str(value)]


def choose_enum(name: str, value: object) -> int:
    """A value of the enum sb_NAME, in which "q8_0" stands for SB_DTYPE_Q8_0."""
    constants, prefix = sorted(ffi.typeof(f"sb_{name}").elements.items()), f"sb_{name}_"
    choices: dict[str, int] = {text.lower().removeprefix(prefix): x for x, text in constants}
    return choose(name, value, choices)


def compute_options(numerics: str | int, isa: str, threads: int | None) -> dict[str, int]:
    """The members of an sb_compute_options."""
    return {
        "numerics": choose("numerics", numerics, _NUMERICS),
        "isa": choose_enum("isa", isa),
        "threads": count_or_default("threads", threads),
    }
