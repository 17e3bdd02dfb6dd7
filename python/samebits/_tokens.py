"""Text to token ids and back, and token ids into C."""

import os
from collections.abc import Iterable
from ctypes import POINTER, Array, byref, c_size_t, c_void_p, string_at
from pathlib import Path

from samebits._c import text as c
from samebits._c.base import integer, sb_free, sb_token
from samebits._c.handle import Handle


def token_id(value: object) -> int:
    return integer("a token id", value, most=2**31 - 1)


def token_array(tokens: Iterable[int]) -> "Array[sb_token]":
    if isinstance(tokens, bytes | bytearray) or not isinstance(tokens, Iterable):
        raise TypeError(f"expected a str or token ids, not {type(tokens).__name__}")
    ids = [token_id(token) for token in tokens]
    return (sb_token * len(ids))(*ids)


def utf8(text: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"expected a str, not {type(text).__name__}")
    # As in JSON, the halves of a surrogate pair join, and one alone reads as U+FFFD.
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace").encode()


class Tokenizer:
    def __init__(self, path: Path, chat_template: bytes | None) -> None:
        options = c.sb_text_options(chat_template)
        self.handle = Handle(c.sb_text_load, c.sb_text_free, os.fsencode(path), options)

    def encode(self, text: str, add_special_tokens: bool) -> list[int]:
        data, tokens, count = utf8(text), POINTER(sb_token)(), c_size_t()
        flags = c.SB_ENCODE_ADD_SPECIAL if add_special_tokens else 0
        c.sb_text_encode(self.handle, data, len(data), flags, byref(tokens), byref(count))
        try:
            return tokens[: count.value]
        finally:
            sb_free(tokens)

    def decode(self, token_ids: Iterable[int], skip_special_tokens: bool) -> str:
        tokens, text, length = token_array(token_ids), c_void_p(), c_size_t()
        flags = c.SB_DECODE_SKIP_SPECIAL if skip_special_tokens else 0
        c.sb_text_decode(self.handle, tokens, len(tokens), flags, byref(text), byref(length))
        try:
            return string_at(text, length.value).decode()
        finally:
            sb_free(text)
