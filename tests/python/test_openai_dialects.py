"""What clients of OpenAI, vLLM, llama-server and Ollama send, where its meaning is plain."""

import json

import pytest
from exchanges import CHAT, COMPLETIONS, HELLO, RESPONSES, TOOLS, WEATHER, Api
from tiny_models import IM_END, write_model

BODIES = {
    CHAT: {"messages": HELLO, "max_tokens": 4},
    COMPLETIONS: {"prompt": "a", "max_tokens": 4},
    RESPONSES: {"input": "a", "max_output_tokens": 4},
    "/tokenize": {"prompt": "a"},
    "/detokenize": {"tokens": [97]},
}
HINTS = {
    "client_metadata": {"thread": "7"},
    "cache_salt": "pepper",
    "verbosity": "low",
    "keep_alive": "5m",
    "id_slot": -1,
    "mirostat": 0,
    "mirostat_tau": 5.0,
    "typical_p": 1.0,
    "length_penalty": 1,
    "bad_words": [],
}
OWN_HINTS = {
    CHAT: {"reasoning_effort": "low", "reasoning": {"effort": "high"}},
    RESPONSES: {
        "text": {"verbosity": "low"},
        "reasoning": {"effort": "xhigh", "summary": "auto", "context": "all_turns"},
        "truncation": "auto",
        "context_management": [{"type": "compaction"}],
    },
}
SCHEMA = WEATHER["parameters"]


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with Api(write_model(tmp_path_factory.mktemp("model"))) as api:
        yield api


def answer(reply):
    return reply.get("choices") or reply.get("digest") or reply


@pytest.mark.parametrize("url", BODIES)
def test_hints_and_bookkeeping_change_nothing(api, url):
    hinted = api.ask(url, {**BODIES[url], **HINTS, **OWN_HINTS.get(url, {})})
    assert answer(hinted) == answer(api.ask(url, BODIES[url]))


def test_half_an_emoji_reads_as_the_replacement_character(api):
    def prompt(half):
        function = {"name": "clock", "arguments": json.dumps({"zone": half})}
        messages = [
            {"role": "user", "content": f"A {half}"},
            {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
            {"role": "tool", "tool_call_id": "1", "content": f"{half} B"},
        ]
        return api.prompt_of(CHAT, {"messages": messages, "tools": TOOLS, "metadata": {half: ""}})

    assert prompt("\ud83c") == prompt("\udf89") == prompt("\ufffd")
    assert prompt("\ud83c").count("\ufffd") == 3


def test_a_length_of_minus_one_is_no_limit(api):
    def length(**body):
        reply = api.complete(min_tokens=20, logit_bias={IM_END: 100}, **body)
        return reply["usage"]["completion_tokens"]

    assert length(max_tokens=-1) == length(n_predict=-1) == length(max_completion_tokens=99) == 21


def test_a_schema_is_enforced_wherever_other_servers_take_it(api):
    def choices(**body):
        return api.chat(max_tokens=60, **body)["choices"]

    wrapped = {"type": "json_schema", "json_schema": {"name": "w", "schema": SCHEMA}}
    expected = choices(response_format=wrapped)
    assert expected[0]["message"]["content"].lstrip().startswith("{")
    for body in (
        {"response_format": {"type": "json_object", "schema": SCHEMA}},
        {"response_format": {"type": "json_schema", "schema": SCHEMA}},
        {"response_format": {"type": "json_object"}, "guided_json": json.dumps(SCHEMA)},
        {"structured_outputs": {"json": SCHEMA}},
        {"json_schema": SCHEMA},
    ):
        assert choices(**body) == expected
    no_schema = choices(response_format={"type": "json_schema", "json_schema": {"name": "w"}})
    assert no_schema == choices(response_format={"type": "json_object"}) != expected


def test_llama_servers_biases_and_chats_logprobs_are_read(api):
    as_map = api.complete(logit_bias={"65": 9, "66": -100}, logprobs=1)["choices"]
    assert api.complete(logit_bias=[[65, 9], [66, False]], logprobs=True)["choices"] == as_map
    assert as_map != api.complete(logprobs=1)["choices"]


def test_loosely_written_messages_make_the_same_prompt(api):
    def prompt(parts, arguments, result, last):
        call = {"id": "1", "function": {"name": "weather", "arguments": arguments}}
        messages = [
            {"role": "user", "content": parts},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": result},
            {"role": "assistant", **last},
        ]
        return api.prompt_of(CHAT, {"messages": messages})

    loose = prompt(["a", {"text": "b"}], {"city": "Oslo"}, None, {"refusal": "No."})
    assert loose == prompt("a\nb", '{"city": "Oslo"}', "", {"content": "No."})
