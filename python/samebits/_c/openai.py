"""samebits/openai.h"""

from ctypes import (
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)

from samebits._c.base import Fallible
from samebits._c.engine import sb_string
from samebits._c.library import declare

SB_TEXT_RULES = 2
SB_RULES_1_CONTEXT = 8192
SB_REPLY_WHOLE, SB_REPLY_TEXT = 1, 2


class sb_openai_options(Structure):
    _fields_ = [
        ("model_name", c_char_p),
        ("model_source", c_char_p),
        ("dtype", c_int),
        ("max_prompts", c_uint32),
        ("max_depth", c_uint32),
        ("chat_template", c_char_p),
        ("context_is_given", c_bool),
        ("reads_any_record", c_bool),
    ]


class sb_exchange_options(Structure):
    _fields_ = [
        ("form", c_int),
        ("seed", c_int64),
        ("id", c_char_p),
        ("created", c_int64),
        ("reproducible", c_bool),
        ("wake", c_void_p),
        ("wake_context", c_void_p),
        ("cache_scope", c_char_p),
        ("token_ids", c_bool),
        ("group", c_uint64),
    ]


class sb_reply(Structure):
    _fields_ = [
        ("done", c_bool),
        ("streamed", c_bool),
        ("events", sb_string),
        ("reasoning", sb_string),
        ("text", sb_string),
        ("status", c_int),
        ("body", sb_string),
        ("error_message", c_char_p),
    ]


sb_openai_create = Fallible(
    "sb_openai_create", c_void_p, c_void_p, c_void_p, POINTER(sb_openai_options), POINTER(c_void_p)
)
sb_openai_free = declare("sb_openai_free", None, c_void_p)
sb_exchange_start = Fallible(
    "sb_exchange_start",
    c_void_p,
    c_char_p,
    c_char_p,
    c_size_t,
    POINTER(sb_exchange_options),
    POINTER(c_void_p),
)
sb_exchange_pump = declare("sb_exchange_pump", sb_reply, c_void_p)
sb_exchange_free = declare("sb_exchange_free", None, c_void_p)
