"""Requests that go straight to the engine: keywords to an sb_request, and events to results."""

from collections.abc import Mapping
from ctypes import c_char_p, c_void_p, cast
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samebits._c import engine as c
from samebits._c.base import choose, exception, integer
from samebits._c.handle import Handle
from samebits._engine import Engine
from samebits._tokens import token_array, token_id, utf8
from samebits.results import Chunk, Completion, Score

_REALS = (
    *("temperature", "top_p", "min_p"),
    *("repetition_penalty", "frequency_penalty", "presence_penalty"),
)
_FLAGS = {
    "ignore_eos": "ignore_end_tokens",
    "include_stop_str_in_output": "include_stop_string",
    "skip_special_tokens": "skip_special_tokens",
}


def _set_distribution(sampling: c.sb_sampling, parameters: Mapping[str, Any]) -> None:
    for name in _REALS:
        if name in parameters:
            try:
                setattr(sampling, name, parameters[name])
            except TypeError:
                kind = type(parameters[name]).__name__
                raise TypeError(f"{name} must be a number, not {kind}") from None
    sampling.top_k = max(integer("top_k", parameters.get("top_k", 0), least=-1), 0)
    given = parameters.get("logit_bias", {})
    biases = [c.sb_logit_bias(token_id(token), bias) for token, bias in given.items()]
    sampling.biases = (c.sb_logit_bias * len(biases))(*biases)
    sampling.bias_count = len(biases)


def _set_endings(request: c.sb_request, parameters: Mapping[str, Any]) -> None:
    request.max_tokens = integer("max_tokens", parameters.get("max_tokens", c.SB_UNLIMITED))
    request.min_tokens = integer("min_tokens", parameters.get("min_tokens", 0))
    stop = parameters.get("stop", ())
    stops = [utf8(text) for text in ([stop] if isinstance(stop, str) else stop) if text]
    request.stop_bytes = stops  # keeps alive what the pointers below point to
    request.stop_strings = (c.sb_string * len(stops))(
        *(c.sb_string(cast(c_char_p(data), c_void_p), len(data)) for data in stops)
    )
    request.stop_string_count = len(stops)
    request.stop_tokens = stop_tokens = token_array(parameters.get("stop_token_ids", ()))
    request.stop_token_count = len(stop_tokens)
    for name, member in _FLAGS.items():
        if name in parameters:
            setattr(request, member, bool(parameters[name]))


def generation_request(parameters: Mapping[str, Any], logits: bool) -> c.sb_request:
    """All but the prompt and the seed."""
    request: c.sb_request = c.sb_request_defaults()
    _set_distribution(request.sampling, parameters)
    _set_endings(request, parameters)
    request.choices = integer("n", parameters.get("n", 1), 1, c.SB_MAX_CHOICES)
    request.logprobs = integer("top_logprobs", parameters.get("top_logprobs", 0), most=2**31 - 1)
    request.processed_logprobs = choose(
        "logprobs_mode", parameters["logprobs_mode"], {"processed": True, "raw": False}
    )
    request.keep_logits = logits
    request.group = id(request)  # the prompts of one call take turns with other calls as one
    return request


def scoring_request(parameters: Mapping[str, Any], logits: bool) -> c.sb_request:
    request = generation_request({**parameters, "max_tokens": 0}, logits)
    request.prompt_logprobs = request.logprobs
    return request


@dataclass
class _Choice:
    texts: list[str] = field(default_factory=list)
    token_ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    tops: list[dict[int, float]] = field(default_factory=list)
    rows: list[NDArray[np.float32]] = field(default_factory=list)
    end: c.sb_event = field(default_factory=c.sb_event)


class Job:
    """One prompt in the engine, and what has come back for it."""

    def __init__(self, engine: Engine, request: c.sb_request, prompt: list[int], seed: int = 0):
        request.prompt = token_array(prompt)
        request.prompt_count = len(prompt)
        request.sampling.seed = seed
        self._handle = Handle(c.sb_engine_submit, c.sb_job_free, engine.handle, request)
        self._engine, self._request, self._prompt, self._seed = engine, request, prompt, seed
        self._choices = [_Choice() for _ in range(request.choices)]
        self._unfinished = len(self._choices)
        self._texts_streamed = 0

    def pump(self) -> bool:
        event = c.sb_event()
        while self._unfinished and c.sb_job_poll(self._handle, event):
            self._take(event)
        if not self._unfinished:
            self.close()
        return not self._unfinished

    def close(self) -> None:
        self._handle.free()

    def _take(self, event: c.sb_event) -> None:
        choice = self._choices[event.choice]
        choice.texts.append(str(event.text))
        if event.kind == c.SB_EVENT_FINISH:
            if event.reason == c.SB_FINISH_ERROR:
                raise exception(event.error.contents)
            choice.end = c.sb_event.from_buffer_copy(event)
            self._unfinished -= 1
            return
        choice.token_ids.append(event.token)
        choice.logprobs.append(event.logprob)
        if self._request.logprobs:
            choice.tops.append({top.token: top.logprob for top in event.top[: event.top_count]})
        if event.logits:
            row = np.ctypeslib.as_array(event.logits, (self._engine.vocabulary_size,))
            choice.rows.append(row.copy())

    def _shared_fields(self, choice: _Choice) -> dict[str, Any]:
        logits = None
        if self._request.keep_logits:
            logits = np.array(choice.rows, np.float32).reshape(-1, self._engine.vocabulary_size)
            choice.rows.clear()
        return {
            "token_ids": choice.token_ids,
            "logprobs": choice.logprobs,
            "top_logprobs": choice.tops if self._request.logprobs else None,
            "logits": logits,
            "fingerprint": self._engine.fingerprint,
        }

    def _stop_reason(self, end: c.sb_event) -> str | int | None:
        if end.reason == c.SB_FINISH_STOP_STRING:
            return str(self._request.stop_strings[end.stop_index])
        if end.reason == c.SB_FINISH_STOP_TOKEN:
            return int(self._request.stop_tokens[end.stop_index])
        return None

    def take_chunk(self) -> Chunk:
        texts = self._choices[0].texts[self._texts_streamed :]
        self._texts_streamed += len(texts)
        return Chunk("".join(texts))

    def take_completions(self) -> list[Completion]:
        return [
            Completion(
                text="".join(choice.texts),
                digest=str(choice.end.digest),
                finish_reason="length" if choice.end.reason == c.SB_FINISH_LENGTH else "stop",
                stop_reason=self._stop_reason(choice.end),
                prompt_token_ids=list(self._prompt),
                seed=self._seed,
                **self._shared_fields(choice),
            )
            for choice in self._choices
        ]

    def take_score(self) -> Score:
        (choice,) = self._choices
        return Score(digest=str(choice.end.prompt_digest), **self._shared_fields(choice))
