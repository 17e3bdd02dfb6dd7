"""samebits/engine.h and samebits/sampling.h"""

from ctypes import (
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_float,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
    string_at,
)

from samebits._c.base import Fallible, sb_compute_options, sb_digest, sb_error, sb_token
from samebits._c.library import declare

SB_NO_SPECULATION, SB_MAX_SPECULATION = -1, 64
SB_UNLIMITED = 2**32 - 1
SB_MAX_CHOICES = 4096
SB_EVENT_PROMPT_TOKEN, SB_EVENT_TOKEN, SB_EVENT_FINISH = range(3)
SB_FINISH_END_TOKEN, SB_FINISH_STOP_TOKEN, SB_FINISH_STOP_STRING, SB_FINISH_LENGTH = range(4)
SB_FINISH_ERROR = 6


class sb_logit_bias(Structure):
    _fields_ = [("token", sb_token), ("bias", c_float)]


class sb_sampling(Structure):
    _fields_ = [
        ("temperature", c_float),
        ("top_k", c_uint32),
        ("top_p", c_float),
        ("min_p", c_float),
        ("repetition_penalty", c_float),
        ("frequency_penalty", c_float),
        ("presence_penalty", c_float),
        ("biases", POINTER(sb_logit_bias)),
        ("bias_count", c_size_t),
        ("seed", c_int64),
    ]


class sb_logprob(Structure):
    _fields_ = [("token", sb_token), ("logprob", c_float)]


class sb_engine_options(Structure):
    _fields_ = [
        ("compute", sb_compute_options),
        ("context", c_uint32),
        ("max_batch", c_uint32),
        ("prefill_chunk", c_uint32),
        ("kv_tokens", c_uint32),
        ("no_prefix_cache", c_bool),
        ("speculate", c_int32),
    ]


class sb_engine_info(Structure):
    _fields_ = [
        ("options", sb_engine_options),
        ("numerics", c_char_p),
        ("kernels", c_char_p),
        ("warning", c_char_p),
        ("fingerprint", c_char_p),
    ]


class sb_engine_counters(Structure):
    _fields_ = [
        ("steps", c_uint64),
        ("requests_running", c_uint64),
        ("requests_waiting", c_uint64),
        ("batch_sequences_max", c_uint64),
        ("mixed_steps", c_uint64),
        ("computed_rows", c_uint64),
        ("prompt_tokens", c_uint64),
        ("generated_tokens", c_uint64),
        ("prefix_cache_hit_tokens", c_uint64),
        ("preemptions", c_uint64),
        ("proposed_tokens_accepted", c_uint64),
        ("proposed_tokens_rejected", c_uint64),
        ("kv_tokens_in_use", c_uint64),
        ("draft_tokens_accepted", c_uint64),
        ("draft_tokens_rejected", c_uint64),
    ]


class sb_constraint(Structure):
    _fields_ = [
        ("context", c_void_p),
        ("start", c_void_p),
        ("allowed", c_void_p),
        ("accept", c_void_p),
        ("finish", c_void_p),
        ("release", c_void_p),
    ]


class sb_string(Structure):
    _fields_ = [("bytes", c_void_p), ("length", c_size_t)]

    def __str__(self) -> str:
        return string_at(self.bytes, self.length).decode() if self.length else ""


class sb_markers(Structure):
    _fields_ = [("open", sb_string), ("close", sb_string)]


class sb_request(Structure):
    _fields_ = [
        ("prompt", POINTER(sb_token)),
        ("prompt_count", c_size_t),
        ("max_tokens", c_uint32),
        ("min_tokens", c_uint32),
        ("choices", c_uint32),
        ("first_choice", c_uint32),
        ("sampling", sb_sampling),
        ("constraint", sb_constraint),
        ("stop_strings", POINTER(sb_string)),
        ("stop_string_count", c_size_t),
        ("stop_tokens", POINTER(sb_token)),
        ("stop_token_count", c_size_t),
        ("ignore_end_tokens", c_bool),
        ("include_stop_string", c_bool),
        ("skip_special_tokens", c_bool),
        ("shown_tokens", POINTER(sb_token)),
        ("shown_token_count", c_size_t),
        ("logprobs", c_int32),
        ("prompt_logprobs", c_int32),
        ("score_from", c_uint32),
        ("processed_logprobs", c_bool),
        ("keep_logits", c_bool),
        ("proposed", POINTER(sb_token)),
        ("proposed_count", c_size_t),
        ("verify", c_bool),
        ("wake", c_void_p),
        ("wake_context", c_void_p),
        ("cache_scope", sb_digest),
        ("group", c_uint64),
        ("reasoning", sb_markers),
        ("imposed", c_bool),
        ("calls", sb_markers),
    ]


class sb_event(Structure):
    _fields_ = [
        ("kind", c_int),
        ("choice", c_uint32),
        ("text", sb_string),
        ("token", sb_token),
        ("position", c_uint32),
        ("logprob", c_float),
        ("rank", c_uint32),
        ("top", POINTER(sb_logprob)),
        ("top_count", c_uint32),
        ("logits", POINTER(c_float)),
        ("reason", c_int),
        ("stop_index", c_uint32),
        ("generated_tokens", c_uint32),
        ("cached_tokens", c_uint32),
        ("digest", sb_digest),
        ("prompt_digest", sb_digest),
        ("error", POINTER(sb_error)),
    ]


sb_engine_create = Fallible(
    "sb_engine_create", c_void_p, c_void_p, POINTER(sb_engine_options), POINTER(c_void_p)
)
sb_engine_free = declare("sb_engine_free", None, c_void_p)
sb_engine_describe = declare("sb_engine_describe", POINTER(sb_engine_info), c_void_p)
sb_engine_read_counters = declare("sb_engine_read_counters", sb_engine_counters, c_void_p)
sb_engine_start = Fallible("sb_engine_start", c_void_p)
sb_engine_await_events = declare("sb_engine_await_events", c_uint64, c_void_p, c_uint64, c_uint32)
sb_request_defaults = declare("sb_request_defaults", sb_request)
sb_engine_submit = Fallible("sb_engine_submit", c_void_p, POINTER(sb_request), POINTER(c_void_p))
sb_job_poll = declare("sb_job_poll", c_bool, c_void_p, POINTER(sb_event))
sb_job_free = declare("sb_job_free", None, c_void_p)
