"""samebits/base.h, and the way from its result codes to exceptions."""

import operator
from collections.abc import Mapping
from ctypes import (
    POINTER,
    Structure,
    byref,
    c_char,
    c_char_p,
    c_int,
    c_int32,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any, TypeVar

from samebits import errors
from samebits._c.library import declare

T = TypeVar("T")

sb_status = c_int
sb_token = c_int32

SB_OK = 0
SB_ERR_ARGUMENT = 1
SB_ERR_IO = 2
SB_ERR_FORMAT = 3
SB_ERR_UNSUPPORTED = 4
SB_ERR_LIMIT = 5
SB_ERR_NOMEM = 6
SB_ERR_NUMERIC = 7
SB_ERR_OUTGROWN = 9

SB_NUMERICS_1, SB_NUMERICS_DRIFT = 1, -1
SB_ISA_AUTO, SB_ISA_SCALAR, SB_ISA_AVX2, SB_ISA_AVX512, SB_ISA_NEON = range(5)


class sb_error(Structure):
    _fields_ = [("status", sb_status), ("message", c_char * 512)]


class sb_digest(Structure):
    _fields_ = [("high", c_uint64), ("low", c_uint64)]

    def __str__(self) -> str:
        return f"{self.high:016x}{self.low:016x}"


class sb_compute_options(Structure):
    _fields_ = [
        ("numerics", c_int),
        ("isa", c_int),
        ("disabled_features", c_uint32),
        ("threads", c_uint32),
    ]


sb_version = declare("sb_version", c_char_p)
sb_free = declare("sb_free", None, c_void_p)

_EXCEPTIONS: dict[int, type[errors.Error]] = {
    SB_ERR_ARGUMENT: errors.ArgumentError,
    SB_ERR_IO: errors.FileError,
    SB_ERR_FORMAT: errors.FormatError,
    SB_ERR_UNSUPPORTED: errors.UnsupportedError,
    SB_ERR_LIMIT: errors.LimitError,
    SB_ERR_NOMEM: errors.OutOfMemoryError,
    SB_ERR_NUMERIC: errors.NumericError,
    SB_ERR_OUTGROWN: errors.LimitError,
}
_NUMERICS = {"1": SB_NUMERICS_1, "drift": SB_NUMERICS_DRIFT}
_ISAS = {
    "auto": SB_ISA_AUTO,
    "scalar": SB_ISA_SCALAR,
    "avx2": SB_ISA_AVX2,
    "avx512": SB_ISA_AVX512,
    "neon": SB_ISA_NEON,
}


def exception(error: sb_error) -> errors.Error:
    return _EXCEPTIONS.get(error.status, errors.Error)(error.message.decode(errors="replace"))


class Fallible:
    """A function that returns an sb_status and takes an sb_error last.

    It is declared and called without that parameter, and raises where it would have failed.
    """

    def __init__(self, name: str, *parameters: Any) -> None:
        self.function = declare(name, sb_status, *parameters, POINTER(sb_error))

    def __call__(self, *arguments: Any) -> None:
        error = sb_error()
        if self.function(*arguments, byref(error)) != SB_OK:
            raise exception(error)


def integer(name: str, value: Any, least: int = 0, most: int = 2**32 - 1) -> int:
    """Checks an argument that goes into a C integer, where ctypes would wrap it silently."""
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


def compute_options(
    *, numerics: str | int = "1", isa: str = "auto", threads: int | None = None
) -> sb_compute_options:
    return sb_compute_options(
        numerics=choose("numerics", numerics, _NUMERICS),
        isa=choose("isa", isa, _ISAS),
        threads=count_or_default("threads", threads),
    )
