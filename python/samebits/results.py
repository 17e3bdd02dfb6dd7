"""What LLM's methods return. Two results are equal when their bits are."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samebits._c import lib


@dataclass(frozen=True)
class Completion:
    """One answer. `logprobs`, `top_logprobs` and `logits` have an entry for each of `token_ids`."""

    text: str
    token_ids: list[int]  # the one that ended the answer included
    logprobs: list[float]  # f32 values, exactly
    digest: str  # a hash of every logit behind the answer
    finish_reason: str  # "stop", "length" or "tool_calls"
    stop_reason: str | int | None  # the stop string or stop token that ended it, if one did
    prompt_token_ids: list[int]
    seed: int
    fingerprint: str  # of the weights that gave it
    top_logprobs: list[dict[int, float]] | None = None  # token ids to logprobs, likeliest first
    logits: NDArray[np.float32] | None = field(default=None, compare=False, repr=False)
    reasoning: str = ""  # from chat
    tool_calls: list[dict[str, Any]] = field(default_factory=list)  # from chat, in OpenAI's shape
    text_rules: int = lib.SB_TEXT_RULES  # the number of the rules between text and tokens
    unenforced: list[str] = field(default_factory=list)  # from chat: what a schema's mask left out


@dataclass(frozen=True)
class Score:
    """How likely each token of a text is, given those before it."""

    token_ids: list[int]  # those that were scored: all from `start` on
    logprobs: list[float]
    digest: str
    fingerprint: str
    top_logprobs: list[dict[int, float]] | None = None
    logits: NDArray[np.float32] | None = field(default=None, compare=False, repr=False)
    text_rules: int = lib.SB_TEXT_RULES


@dataclass(frozen=True)
class Chunk:
    """A piece of a streamed answer, in whole characters. The last one has the whole answer too."""

    text: str
    reasoning: str = ""
    completion: Completion | None = None
