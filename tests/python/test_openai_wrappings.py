"""Tools in every wrapping, as Codex, openai-agents and older clients send them."""

import json

import openai
import pytest
from exchanges import (
    CHAT,
    CLOCK,
    COMPLETIONS,
    FLAT_TOOLS,
    HELLO,
    RESPONSES,
    TEMPLATES,
    TOOLS,
    WEATHER,
    Api,
    assert_stream_equals_whole,
    write_scripted_model,
)
from openapi import make_validator
from servers import Server
from tiny_models import TOKENIZER_SIZE, write_model

PATCH = {"name": "patch", "description": "Edits a file."}
CUSTOM = {"type": "custom", **PATCH}
SKY = {"type": "namespace", "name": "sky", "description": "Outdoors.", "tools": FLAT_TOOLS}
HOSTED = [{"type": "web_search"}, {"type": "mcp", "server_label": "m", "authorization": "hidden"}]
TEXT = '+ "a"\\b\n\té😀'
NO_REASONING = {str(TOKENIZER_SIZE - 4): -100, str(ord("<")): -100}

# The input is cut inside an escape, and between the halves of a pair.
SCRIPT = [
    "<tool_call>",
    '\n{"name": "patch", "arguments": {"input": "+ \\"a\\"\\\\b\\',
    "n\\t\\u00e9\\ud83d",
    '\\ude00"}}\n',
    "</tool_call>",
    '\n<tool_call>\n{"name": "sky__weather", "arguments": {"city": "Oslo"}}\n</tool_call>',
]
SHOWS_ALL = "{# <tool_call> tool_calls <think> #}{{ [tools or [], messages] | tojson }}"


@pytest.fixture(scope="module")
def scripted_model(tmp_path_factory):
    return write_scripted_model(tmp_path_factory.mktemp("scripted"), TEMPLATES["hermes"], SCRIPT)


@pytest.fixture(scope="module")
def scripted(scripted_model):
    with Api(scripted_model) as api:
        yield api


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    with Api(write_model(tmp_path_factory.mktemp("noisy"), template=SHOWS_ALL)) as api:
        yield api


def shown(api, url, body):
    """The tools and the messages that the template is given."""
    return json.loads(api.prompt_of(url, body))


def test_custom_and_namespaced_calls_come_back_in_their_own_shapes(scripted, test_data):
    body = {"input": "Go", "tools": [CUSTOM, SKY, *HOSTED], "temperature": 0}
    response = assert_stream_equals_whole(scripted, RESPONSES, body)
    patch, weather = response["output"]
    assert (patch["type"], patch["name"], patch["input"]) == ("custom_tool_call", "patch", TEXT)
    assert (weather["type"], weather["namespace"], weather["name"]) == (
        "function_call",
        "sky",
        "weather",
    )
    assert response["omitted_tools"] == ["web_search", "mcp"]
    assert [tool["type"] for tool in response["tools"]] == ["custom", "namespace"]
    assert "hidden" not in json.dumps(response)
    check = make_validator(test_data)
    check(response, "Response")
    for event in scripted.stream(RESPONSES, body):
        check(event, "ResponseStreamEvent")


@pytest.mark.slow
def test_the_openai_client_streams_such_calls_and_sends_them_back(scripted_model):
    with Server(scripted_model) as server:
        client = openai.OpenAI(base_url=server.url, api_key="none", max_retries=0)
        request = {"model": "m", "tools": [CUSTOM, SKY, HOSTED[0]], "temperature": 0}
        with client.responses.stream(input=HELLO, **request) as stream:
            pieces = [e.delta for e in stream if e.type == "response.custom_tool_call_input.delta"]
            patch, weather = stream.get_final_response().output
        assert "".join(pieces) == patch.input == TEXT
        results = [
            {"type": "custom_tool_call_output", "call_id": patch.call_id, "output": "Done."},
            {"type": "function_call_output", "call_id": weather.call_id, "output": "Rain."},
        ]
        again = client.responses.create(input=[*HELLO, patch, weather, *results], **request)
        assert again.status == "completed"


def test_chat_has_custom_calls_too(scripted, test_data):
    tools = [{"type": "custom", "custom": PATCH}, HOSTED[0]]
    body = {"messages": HELLO, "tools": tools, "parallel_tool_calls": False, "temperature": 0}
    reply = assert_stream_equals_whole(scripted, CHAT, {**body, "max_tokens": 5})
    make_validator(test_data)(reply, "CreateChatCompletionResponse")
    (call,) = reply["choices"][0]["message"]["tool_calls"]
    assert (call["type"], call["custom"]) == ("custom", {"name": "patch", "input": TEXT})
    assert reply["omitted_tools"] == ["web_search"]
    assert "omitted_tools" not in scripted.chat(tools=TOOLS)


def test_a_later_turn_shows_the_model_its_calls_as_it_made_them(noisy):
    items = [
        {"type": "additional_tools", "role": "developer", "tools": [CUSTOM, SKY]},
        {"role": "user", "content": [{"type": "input_text", "text": "Go"}]},
        {"type": "reasoning", "summary": [], "content": None, "encrypted_content": "gAAA"},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "custom_tool_call", "call_id": "a", "name": "patch", "input": TEXT},
        {"type": "function_call", "call_id": "b", "namespace": "sky", **CLOCK, "arguments": "{}"},
        {"type": "custom_tool_call_output", "call_id": "a", "output": "Done."},
        {"type": "function_call_output", "call_id": "b", "output": "Noon."},
        {"type": "web_search_call", "id": "c", "status": "completed", "action": {"query": "q"}},
    ]
    tools, messages = shown(noisy, RESPONSES, {"input": items, "tools": [CUSTOM]})
    patch, weather, clock = (tool["function"] for tool in tools)
    assert patch["parameters"]["properties"] == {"input": {"type": "string"}}
    assert (weather["name"], clock["name"]) == ("sky__weather", "sky__clock")
    assert weather["description"] == "sky: Outdoors.\n\nToday's weather."

    _, turn, *results, search, searched = messages
    assert turn["reasoning_content"] == "Hm."
    assert [call["function"] for call in turn["tool_calls"] + search["tool_calls"]] == [
        {"name": "patch", "arguments": {"input": TEXT}},
        {"name": "sky__clock", "arguments": {}},
        {"name": "web_search", "arguments": {"query": "q"}},
    ]
    assert [(m["tool_call_id"], m["content"]) for m in [*results, searched]] == [
        ("a", "Done."),
        ("b", "Noon."),
        ("c", "completed"),
    ]


def test_flat_and_wrapped_functions_are_the_same_in_both_apis(noisy):
    untyped = [{"function": tool["function"]} for tool in TOOLS]
    for tools in (TOOLS, FLAT_TOOLS, untyped):
        assert shown(noisy, CHAT, {"messages": HELLO, "tools": tools})[0] == TOOLS
        assert shown(noisy, RESPONSES, {"input": HELLO, "tools": tools})[0] == TOOLS


def allowed(mode, *tools):
    return {"type": "allowed_tools", "mode": mode, "tools": list(tools)}


@pytest.mark.parametrize(
    "choice",
    [
        {"type": "function", "name": "clock"},
        {"type": "function", "name": "sky.clock"},
        {"type": "function", "namespace": "sky", "name": "clock"},
        allowed("required", HOSTED[0], {"type": "function", "name": "clock"}),
    ],
)
def test_a_tool_of_a_namespace_can_be_required(noisy, choice):
    body = {"input": "Go", "tools": [CUSTOM, SKY, *HOSTED], "tool_choice": choice}
    options = {"parallel_tool_calls": False}
    call = noisy.ask(RESPONSES, {**body, **options, "logit_bias": NO_REASONING})["output"][-1]
    assert (call["namespace"], call["name"], call["arguments"]) == ("sky", "clock", "{}")


@pytest.mark.parametrize("key", ["input_schema", "inputSchema"])
def test_parameters_under_another_name_are_shown_and_enforced(noisy, key):
    def ask(name):
        tools = [{"name": "weather", name: WEATHER["parameters"]}]
        body = {"input": "Go", "tools": tools, "tool_choice": {"name": "weather"}}
        return noisy.ask(RESPONSES, {**body, "logit_bias": NO_REASONING})

    reply, expected = ask(key), ask("parameters")
    assert "city" in json.loads(reply["output"][-1]["arguments"])
    assert (reply["digest"], reply["tools"]) == (expected["digest"], expected["tools"])


def test_empty_reasoning_under_one_name_does_not_hide_the_other(noisy):
    answer = {"role": "assistant", "content": "Hi", "reasoning_content": "", "reasoning": "Greet."}
    assert "Greet." in noisy.prompt_of(CHAT, {"messages": [*HELLO, answer]})


def test_allowing_only_hosted_tools_leaves_none(noisy):
    body = {"input": "Go", "tools": [*FLAT_TOOLS, *HOSTED]}
    assert shown(noisy, RESPONSES, {**body, "tool_choice": allowed("auto", HOSTED[0])})[0] == []
    refusal = noisy.send(RESPONSES, {**body, "tool_choice": allowed("required", HOSTED[0])})
    assert refusal.status == 400 and "hosted" in refusal.body["error"]["message"]


def test_a_custom_tools_regex_is_enforced_and_its_lark_grammar_is_named(noisy):
    def ask(syntax, definition, **body):
        tool = {**CUSTOM, "format": {"type": "grammar", "syntax": syntax, "definition": definition}}
        choice = {"type": "custom", "name": "patch"}
        return {"input": "Go", "tools": [tool], "tool_choice": choice, **body}

    response = noisy.ask(RESPONSES, ask("regex", "yes|no", logit_bias=NO_REASONING))
    assert response["output"][-1]["input"] in ("yes", "no") and "unenforced" not in response
    lark = ask("lark", 'start: "go"', max_output_tokens=1)
    assert noisy.ask(RESPONSES, lark)["unenforced"] == ["tools[0].format"]
    assert 'start: \\"go\\"' in noisy.prompt_of(RESPONSES, lark)


def test_legacy_functions_get_a_function_call(noisy, test_data):
    body = {"messages": HELLO, "functions": [WEATHER, CLOCK], "function_call": {"name": "weather"}}
    reply = assert_stream_equals_whole(noisy, CHAT, {**body, "logit_bias": NO_REASONING})
    make_validator(test_data)(reply, "CreateChatCompletionResponse")
    choice = reply["choices"][0]
    call = choice["message"]["function_call"]
    assert choice["finish_reason"] == "function_call" and "tool_calls" not in choice["message"]

    result = {"role": "function", "name": "weather", "content": None}
    tools, messages = shown(noisy, CHAT, {**body, "messages": [*HELLO, choice["message"], result]})
    made = {"name": "weather", "arguments": json.loads(call["arguments"])}
    assert (tools, messages[1]["tool_calls"][0]["function"]) == (TOOLS, made)


UNIQUE = {"type": "object", "properties": {"a": {"type": "array", "uniqueItems": True}}}


def test_what_is_not_enforced_is_named_whole_and_streamed(noisy):
    lenient = {"type": "json_schema", "json_schema": {"name": "s", "schema": UNIQUE}}
    path = "response_format.json_schema.schema.properties.a.uniqueItems"
    for url, body in ((CHAT, {"messages": HELLO}), (COMPLETIONS, {"prompt": "a"})):
        body = {**body, "max_tokens": 3, "n": 2}
        assert "unenforced" not in noisy.ask(url, body)
        for _ in range(2):  # the second time, the grammar is cached
            reply = assert_stream_equals_whole(noisy, url, {**body, "response_format": lenient})
            assert reply["unenforced"] == [path]


def test_a_responses_tool_without_strict_is_strict_where_its_schema_allows(noisy):
    tools = [
        FLAT_TOOLS[0],
        {"type": "function", "name": "tag", "parameters": UNIQUE},
        {**FLAT_TOOLS[1], "strict": False},
    ]
    body = {"input": "Go", "tools": tools, "max_output_tokens": 1}
    response = assert_stream_equals_whole(noisy, RESPONSES, body)
    assert [tool["strict"] for tool in response["tools"]] == [True, False, False]
    assert response["unenforced"] == ["tools[1].parameters.properties.a.uniqueItems"]
