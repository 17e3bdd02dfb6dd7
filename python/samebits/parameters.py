"""The keywords of LLM's methods: see docs/reference/python.md. None stands for the default."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from samebits import _conversations
from samebits._plain import plain


class DistributionParameters(TypedDict, total=False):
    """What turns a row of logits into probabilities, and how those are reported."""

    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    frequency_penalty: float | None
    presence_penalty: float | None
    logit_bias: Mapping[int, float] | None
    logprobs_mode: Literal["processed", "raw"] | None
    top_logprobs: int | None


class SamplingParameters(DistributionParameters, total=False):
    """The same, and how many answers there are and where they end."""

    n: int | None
    max_tokens: int | None
    min_tokens: int | None
    stop: str | Sequence[str] | None
    stop_token_ids: Sequence[int] | None
    ignore_eos: bool | None
    include_stop_str_in_output: bool | None
    skip_special_tokens: bool | None


class TemplateParameters(TypedDict, total=False):
    """What makes a prompt of a conversation, beside its messages."""

    tools: Sequence[Mapping[str, Any]] | None
    tool_choice: str | Mapping[str, Any] | None
    reasoning_effort: str | None
    chat_template_kwargs: Mapping[str, Any] | None
    template_date: str | None
    add_generation_prompt: bool | None
    continue_final_message: bool | None
    special_tokens_in_content: bool | None


class ChatParameters(SamplingParameters, TemplateParameters, total=False):
    """All of these, and what else docs/reference/http-api.md has for a conversation."""

    parallel_tool_calls: bool | None
    response_format: Mapping[str, Any] | None
    cache_salt: str | None


def settle(parameters: Mapping[str, Any], known: type) -> dict[str, Any]:
    """Refuses a keyword that `known` lacks, and fills in the defaults that differ from OpenAI's."""
    for name in parameters:
        if name not in known.__annotations__:
            listed = ", ".join(known.__annotations__)
            raise TypeError(f"{name} is not a parameter here; these are: {listed}")
    given = {name: plain(value) for name, value in parameters.items() if value is not None}
    if "tools" in given:
        given["tools"] = _conversations.tools(given["tools"])
    return {"temperature": 0.0, "logprobs_mode": "processed", **given}
