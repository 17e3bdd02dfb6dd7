"""Who owns what: Python's values as C's and back, and the library's objects."""

import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from samebits._c.library import ffi, lib


def _keeping(pointer: Any, kept: object) -> Any:
    """cffi's own structs and arrays do not keep alive what they point to."""
    return ffi.gc(pointer, lambda _: kept)


def struct(kind: str, initial: Any = None, /, **members: Any) -> Any:
    """A pointer to a new struct: zeroed or a copy of `initial`, with the members that are not None.

    Bytes become a C string, and a dict sets members of an inner struct.
    """
    given = {
        name: ffi.new("char[]", value) if isinstance(value, bytes) else value
        for name, value in members.items()
        if value is not None
    }
    pointer = ffi.new(f"{kind} *", initial)
    pointer[0] = given
    return _keeping(pointer, given)


def array(kind: str, structs: Sequence[Any]) -> Any:
    return _keeping(ffi.new(f"{kind}[]", [pointer[0] for pointer in structs]), structs)


def string(pointer: Any) -> str:
    return str(ffi.string(pointer), "utf-8")


def span(text: Any) -> str:
    """Of an sb_string."""
    return str(ffi.buffer(text.bytes, text.length), "utf-8") if text.length else ""


def digest_text(digest: Any) -> str:
    text = ffi.new("char[]", lib.SB_DIGEST_TEXT_SIZE)
    lib.sb_digest_format(digest, text)
    return string(text)


def take_string(function: Callable[..., None], *arguments: Any) -> bytes:
    """What a function hands over through its last parameters, a `char **` and a `size_t *`."""
    text, length = ffi.new("char **"), ffi.new("size_t *")
    function(*arguments, text, length)
    try:
        return bytes(ffi.buffer(text[0], length[0]))
    finally:
        lib.sb_free(text[0])


def _release(free: Callable[[Any], None], pointer: Any, process: int, _parents: object) -> None:
    # A forked child has the memory but not the threads, and would wait for them for ever.
    if os.getpid() == process:
        free(pointer)


class Handle:
    """The object that `create` makes. It is freed with the handle, or sooner by `free()`.

    Handles among the arguments outlive it, which is the order that the C API asks for.
    """

    def __init__(
        self, create: Callable[..., None], free: Any, *arguments: Any, keep: object = None
    ) -> None:
        out = ffi.new(ffi.getctype(ffi.typeof(free).args[0], "*"))
        create(*(x.pointer if isinstance(x, Handle) else x for x in arguments), out)
        self.pointer: Any = out[0]
        parents = [keep, *(argument for argument in arguments if isinstance(argument, Handle))]
        # ffi.gc() would free the handles of one garbage cycle in any order.
        self.free = weakref.finalize(self, _release, free, self.pointer, os.getpid(), parents)
        self.free.atexit = False  # a daemon thread may still be using it
