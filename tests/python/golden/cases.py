"""The requests of the golden records, each with what its answer must show to deserve its name.

A request's `user`, which has no effect on the answer, holds the case's name.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from exchanges import CHAT, COMPLETIONS, RESPONSES

from golden.models import ARCHITECTURES, MODELS
from golden.vocabularies import ADDED_SAMPLE, END, SAMPLE


@dataclass
class Case:
    url: str
    request: dict
    shows: Callable  # is given a records.Answer


CASES = {model: {} for model in MODELS}


def add(url, model, name, shows, says=None, **request):
    assert name not in CASES[model]
    CASES[model][name] = Case(url, {"user": name, **request, **say(model, says)}, shows)


def say(model, pieces):
    """Parameters under which a flat model says each of these tokens once, in order, and ends."""
    if pieces is None:
        return {}
    ids = map(MODELS[model].tokenizer.vocabulary.id, [*pieces, END])
    biases = {str(token): 50 - i / 8 for i, token in enumerate(ids)}
    assert len(biases) == len(pieces) + 1, "a token is repeated"
    return {"temperature": 0, "presence_penalty": 2, "frequency_penalty": 2, "logit_bias": biases}


def having(**facts):
    return lambda answer: all(getattr(answer, name) == value for name, value in facts.items())


def prompt_has(text):
    return lambda answer: text in answer.prompt


def user(text):
    return {"role": "user", "content": text}


def chat(model, name, shows, messages=None, **request):
    length = {} if "says" in request else {"max_tokens": 2}
    add(CHAT, model, name, shows, messages=messages or [user("Hi")], **length | request)


def complete(model, name, shows, prompt="Hi", **request):
    add(COMPLETIONS, model, name, shows, prompt=prompt, **request)


respond = partial(add, RESPONSES)
HELLO = ["Hello", " world", "."]

for _model in ARCHITECTURES:
    complete(
        _model,
        "sample",
        lambda a: len(a.choice["token_ids"]) == 4 and " pay 12345" in a.prompt,
        SAMPLE + ADDED_SAMPLE,
        max_tokens=4,
        ignore_eos=True,
    )

# ---- Sampling and logprobs, on a model that is not flat ----

sampled = partial(complete, "llama")
sampled("defaults", lambda a: len(a.choice["token_ids"]) == 16 and a.response["seed"] == 77)
sampled(
    "filters",
    lambda a: 1 < len(a.choice["logprobs"]["top_logprobs"][0]) <= 3,
    **{"temperature": 0.7, "top_k": 3, "top_p": 0.9, "min_p": 0.05, "repetition_penalty": 1.3},
    **{"seed": -(2**63), "logprobs": 5, "logprobs_mode": "processed", "max_tokens": 4},
)
sampled(
    "prompts-and-choices",
    lambda a: len({choice["digest"] for choice in a.response["choices"]}) == 4,
    [[1, 300], [1, 301]],
    n=2,
    max_tokens=3,
)
sampled(
    "echo-with-logprobs",
    lambda a: a.choice["logprobs"]["token_logprobs"][0] is None and "prompt_digest" in a.choice,
    "a 中",
    **{"echo": True, "logprobs": 1, "max_tokens": 1},
)
sampled(
    "prompt-logprobs",
    lambda a: len(a.choice["prompt_logprobs"]) > 1 and a.prompt.strip() == "Hi",
    **{"prompt_logprobs": 1, "max_tokens": 0, "add_special_tokens": False},
)
complete("gpt2", "full-context", having(finish="length", length=3), [40] * 125, ignore_eos=True)
chat(
    "plain",
    "logprobs",
    lambda a: a.text == "€." and a.choice["logprobs"]["content"][0]["bytes"] == [0xE2],
    says=[0xE2, 0x82, 0xAC, "."],
    **{"logprobs": True, "top_logprobs": 1},
)
complete(
    "plain",
    "tokens-as-ids",
    lambda a: a.choice["logprobs"]["tokens"][0].startswith("token_id:"),
    **{"logprobs": 0, "return_tokens_as_token_ids": True, "max_tokens": 2},
)
chat(
    "plain",
    "parameters-without-effect",
    having(length=2),
    **{"metadata": {"a": "b"}, "store": True, "service_tier": "auto", "safety_identifier": "s"},
    **{"priority": 1, "request_id": "r", "cache_prompt": True, "prompt_cache_key": "k"},
    **{"modalities": ["text"], "verbosity": "medium", "top_k": -1, "stop": None},
    max_completion_tokens=2,
    max_tokens=9,
)

# ---- Stop rules ----

ends = partial(complete, "plain", says=HELLO)
_WORLD = MODELS["plain"].tokenizer.vocabulary.id(" world")
ends("end-token", having(text="Hello world.", finish="stop", stop_reason=None))
ends("length", having(text="Hello world", finish="length"), max_tokens=2)
ends("ignored-end", having(text="Hello world.Hello", length=5), ignore_eos=True, max_tokens=5)
ends("min-tokens", having(text="Hello world.Hello", finish="stop"), min_tokens=4)
ends("stop-string", having(text="Hel", stop_reason="lo w"), stop=["world", "lo wo", "lo w", ""])
ends("stop-string-kept", having(text="Hello w"), stop="lo w", include_stop_str_in_output=True)
ends("stop-string-too-early", having(text="Hello world."), stop="ell", min_tokens=1)
ends("stop-string-never-ends", having(text="Hello world.", stop_reason=None), stop="ld.x")
ends("stop-token", having(text="Hello", stop_reason=_WORLD), stop_token_ids=[_WORLD])
ends("special-skipped", having(text="Hello."), says=["Hello", "<|turn|>", "."])
ends("special-kept", having(text="<|turn|>."), says=["<|turn|>", "."], skip_special_tokens=False)
ends("broken-characters", having(text="\ufffd.\ufffd"), says=[0xFF, ".", 0xE2, 0x82])
complete("mistral.gguf", "byte-fallback", having(text=" world€"), says=[" world", 0xE2, 0x82, 0xAC])

# ---- Templates ----

_PARTS = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
chat(
    "hermes",
    "roles-and-parts",
    prompt_has(
        "system\nS<|end|>\n<|turn|>user ann\na\nb<|end|>\n<|turn|>assistant\n<think>R</think>"
    ),
    [
        {"role": "developer", "content": "S"},
        {"role": "user", "name": "ann", "content": _PARTS},
        {"role": "assistant", "content": None, "reasoning": "R"},
    ],
    add_generation_prompt=False,
)
chat(
    "hermes",
    "continued-message",
    lambda a: a.prompt.endswith("assistant\nSo") and a.text == "<think>.",
    [user("Hi"), {"role": "assistant", "content": "So"}],
    says=["<think>", "."],
    **{"continue_final_message": True, "add_generation_prompt": False},
)
chat("llama3", "fixed-date", prompt_has("<s>26 Jul 2024"))
chat("llama3", "given-date", prompt_has("29 Feb 2028"), template_date="2028-02-29")
chat("mistral.gguf", "default-template", prompt_has("[U]Hi[/U]"))
_DATA = {"b": 2.5, "é": "'\n😀", "a": -1, "c": 3, "n": None}
for _part, _text in {
    "dates": "Fri Jul 26 00:00:00 2024",
    "statements": "SUM 5.5 *1**2***3**4",
    "operators": "[-4, 2, 1024, 0.3333333333333333, 1e+21,",
    "filters": "3|2|1 [1, 3, 7]",
    "methods": "'É SS'",
    "json": '"\\u00e9": "\'\\n\\ud83d\\ude00"',
}.items():
    # The model "language" has only older records: its template loses the message, which is refused.
    _variables = {"chat_template_kwargs": {"data": _DATA}}
    chat("language-shown", _part, prompt_has(_text), [user(_part)], **_variables)

# ---- Reasoning ----

THOUGHT = ["<think>", "\n", "Plan.", "</think>", "\n\n", "Hello"]
thinks = partial(chat, "hermes", shows=having(reasoning="Plan.", text="Hello"))
thinks("reasoning", says=THOUGHT)
thinks("reasoning-marker-in-pieces", says=["<th", "ink>", *THOUGHT[2:]])
thinks(
    "reasoning-opened-by-prompt", says=THOUGHT[1:], chat_template_kwargs={"enable_thinking": True}
)
chat(
    "hermes",
    "reasoning-cut",
    having(reasoning="Plan.", finish="length"),
    says=THOUGHT,
    max_tokens=3,
)
chat("hermes", "reasoning-off", prompt_has("<think></think>"), reasoning_effort="none")
chat("hermes", "reasoning-effort", prompt_has("assistant high"), reasoning_effort="high")
chat("plain", "no-reasoning", having(reasoning=None, text="".join(THOUGHT)), says=THOUGHT)

# ---- Tools ----

WEATHER = {
    "name": "weather",
    "parameters": {
        "type": "object",
        "properties": {"city": {"enum": ["Oslo", "Zürich"]}, "days": {"enum": [1, 2]}},
        "required": ["city"],
        "additionalProperties": False,
    },
}
TOOLS = [{"type": "function", "function": function} for function in (WEATHER, {"name": "clock"})]
CALL = ['{"name": "', 'weather", ', '"arguments": ', '{"city":"Os', 'lo"}', "}"]
OSLO, CLOCK = ("weather", '{"city":"Oslo"}'), ("clock", "{}")
HERMES_CALL = ["<tool_call>", *CALL, "</tool_call>"]
_EARLIER = {"name": "weather", "arguments": '{"city":"Oslo"}'}
HISTORY = [
    user("Hi"),
    {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": _EARLIER}]},
    {"role": "tool", "tool_call_id": "c1", "content": "Rain"},
]
calls = partial(chat, tools=TOOLS)

calls("hermes", "call", having(calls=[OSLO], finish="tool_calls", text=None), says=HERMES_CALL)
calls(
    "hermes",
    "reasoning-text-and-two-calls",
    having(reasoning="Plan.", text="Hello", calls=[OSLO, CLOCK]),
    says=[*THOUGHT, " ", *HERMES_CALL, "<tool_", "call>", '{"name":"', 'clock"}'],
)
calls(
    "hermes",
    "arguments-first",
    having(calls=[("weather", '{"days": 2}')]),
    says=["<tool_call>", '{"arguments": {"days":2}, ', '"name": "weather"}', "</tool_call>"],
)
calls(
    "hermes",
    "unknown-tool",
    having(calls=[], text='<tool_call>{"name": "rain"}</tool_call>'),
    says=["<tool_call>", '{"name": "', 'rain"}', "</tool_call>"],
)
calls(
    "hermes",
    "call-cut",
    having(calls=[("weather", '{"city":"Os')], finish="length"),
    says=HERMES_CALL,
    max_tokens=5,
)
calls(
    "hermes",
    "choice-none",
    lambda a: not a.calls and "weather" in a.text and "weather" not in a.prompt,
    says=HERMES_CALL,
    tool_choice="none",
)
calls("hermes", "history", prompt_has('"arguments": {"city": "Oslo"}}</tool_call>'), HISTORY)

calls("tags", "history", prompt_has("<parameter=city>\nOslo\n</parameter>"), HISTORY)
calls(
    "tags",
    "enforced-call",
    having(calls=[("weather", '{"city": "Oslo"}')], finish="tool_calls"),
    tool_choice={"type": "function", "function": {"name": "weather"}},
    logit_bias={
        str(MODELS["tags"].tokenizer.vocabulary.id(c)): b
        for c, b in (("O", 50), ("d", -50), ("p", -50))
    },
    temperature=0,
    max_tokens=120,
)

LLAMA_CALL = [piece.replace("arguments", "parameters") for piece in CALL]
calls("llama3", "call", having(calls=[OSLO], finish="tool_calls"), says=LLAMA_CALL)
calls("llama3", "call-after-text", having(calls=[], finish="stop"), says=["Hello", *LLAMA_CALL])
calls("llama3", "history", prompt_has("ipython\nRain"), HISTORY)

calls(
    "mistral.gguf",
    "two-calls",
    lambda a: a.calls == [OSLO, CLOCK] and len(a.choice["message"]["tool_calls"][0]["id"]) == 9,
    says=["[TOOL_CALLS]", "[", *CALL, ",", '{"name":"', 'clock"}', "]"],
)
calls("mistral.gguf", "history", lambda a: "=Rain" in a.prompt and "c1=" not in a.prompt, HISTORY)

calls(
    "plain",
    "added-tool-prompt",
    lambda a: a.calls == [OSLO] and "# Tools" in a.prompt and "<tool_response>" in a.prompt,
    [{"role": "system", "content": "S"}, *HISTORY],
    says=HERMES_CALL,
)


def held(model, more_biases=None):
    """Biases under which a flat model, held to a language, closes its strings and lists soon."""
    biases = {'"': 5, "}": 2, "]": 1.5, ",": 2, " ": -1, 10: -2, 9: -2, END: 3} | (
        more_biases or {}
    )
    token_id = MODELS[model].tokenizer.vocabulary.id
    by_id = {str(token_id(piece)): bias for piece, bias in biases.items()}
    return {"logit_bias": by_id, "max_tokens": 200}


_CLOCK_CHOICE = {"type": "function", "function": {"name": "clock"}}
for _model in "hermes", "llama3", "mistral.gguf", "plain":
    _held = held(_model) | {"reasoning_effort": "none"}
    calls(
        _model,
        "required",
        lambda a: a.calls and not a.text,
        tool_choice="required",
        **_held,
    )
    if _model != "plain":
        calls(
            _model,
            "named",
            having(calls=[CLOCK], finish="tool_calls"),
            tool_choice=_CLOCK_CHOICE,
            **_held,
        )
calls(
    "hermes",
    "text-then-enforced-call",
    lambda a: a.text == "Hello" and [name for name, _ in a.calls] == ["clock"],
    says=["Hello", "<tool_call>", '{"name": "', 'rain"}', 'clock"}', "</tool_call>"],
    tool_choice={
        "type": "allowed_tools",
        "allowed_tools": {"mode": "auto", "tools": [_CLOCK_CHOICE]},
    },
    parallel_tool_calls=False,
    max_tokens=60,
)

# ---- Responses ----

_FLAT_TOOLS = [{"type": "function", **tool["function"]} for tool in TOOLS]
respond(
    "hermes",
    "responses-items",
    lambda a: (
        [item["type"] for item in a.response["output"]] == ["reasoning", "message", "function_call"]
    ),
    says=[*THOUGHT, *HERMES_CALL],
    input="Hi",
    tools=_FLAT_TOOLS,
    include=["message.output_text.logprobs"],
)
respond(
    "hermes",
    "responses-history",
    lambda a: (
        "A\n\nB" in a.prompt and "tool\nRain" in a.prompt and a.response["incomplete_details"]
    ),
    instructions="A",
    input=[
        {"role": "system", "content": "B"},
        {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
        {"type": "function_call", "call_id": "c1", **_EARLIER},
        {"type": "function_call_output", "call_id": "c1", "output": "Rain"},
    ],
    reasoning={"effort": "low"},
    max_output_tokens=2,
)
respond(
    "plain",
    "responses-format",
    lambda a: a.response["output"][0]["content"][0]["text"] in ('"a"', '"b"'),
    input="Hi",
    text={"format": {"type": "json_schema", "name": "x", "schema": {"enum": ["a", "b"]}}},
)
