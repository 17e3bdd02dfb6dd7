"""Tool calls, reasoning and structured output, from scripted models and from noisy ones."""

import json
import re

import jsonschema
import pytest
from exchanges import (
    CHAT,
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
from tiny_models import TOKENIZER_SIZE, write_model

THINK, LESS_THAN = TOKENIZER_SIZE - 4, ord("<")
SCHEMA = WEATHER["parameters"]
FORMAT = {"type": "json_schema", "json_schema": {"name": "w", "strict": True, "schema": SCHEMA}}
STRICT_TOOLS = [{"type": "function", "function": {**WEATHER, "strict": True}}]

HERMES_CALLS = [
    "<tool_call>",
    '\n{"name": "weather", "arguments": {"ci',
    'ty": "Zürich"}}\n',
    "</tool_call>",
    '\n<tool_call>\n{"name": "clock", "arguments": {}}\n</tool_call>',
]
SCRIPTS = {
    "hermes": ["<think>", "\nHm.\n", "</think>", "\n\nChecking.\n", *HERMES_CALLS],
    "fallback": HERMES_CALLS,
    "llama": ["<|python_tag|>", '{"name": "weather", "parameters": {"ci', 'ty": "Zürich"}}'],
    "mistral": [
        "[TOOL_CALLS]",
        '[{"name": "weather", "arguments": {"ci',
        'ty": "Zürich"}}, {"name": "clock", "arguments": {}}]',
    ],
}


@pytest.fixture(scope="module", params=SCRIPTS)
def scripted(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    special = ("[TOOL_CALLS]", "<|python_tag|>")
    write_scripted_model(folder, TEMPLATES[request.param], SCRIPTS[request.param], special)
    with Api(folder) as api:
        api.form = request.param
        yield api


@pytest.fixture(scope="module", params=TEMPLATES)
def noisy(request, tmp_path_factory):
    folder = write_model(tmp_path_factory.mktemp(request.param), template=TEMPLATES[request.param])
    with Api(folder) as api:
        api.form = request.param
        yield api


def calls_of(choice):
    functions = [call["function"] for call in choice["message"].get("tool_calls", [])]
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


def scripted_calls(form):
    return [("weather", {"city": "Zürich"}), ("clock", {})][: 1 if form == "llama" else 2]


@pytest.mark.parametrize("strict", [False, True])
def test_calls_are_parsed_whole_and_streamed(scripted, strict):
    tools = [*STRICT_TOOLS, TOOLS[1]] if strict else TOOLS
    body = {"messages": HELLO, "tools": tools, "logprobs": True}
    reply = assert_stream_equals_whole(scripted, CHAT, body)
    choice = reply["choices"][0]
    assert (calls_of(choice), choice["finish_reason"]) == (
        scripted_calls(scripted.form),
        "tool_calls",
    )
    if scripted.form == "hermes":
        assert (choice["message"]["reasoning"], choice["message"]["content"]) == (
            "Hm.",
            "Checking.",
        )
        assert reply["usage"]["completion_tokens_details"]["reasoning_tokens"] == 3
    else:
        assert choice["message"]["content"] is None


def test_responses_has_an_item_for_each_part(scripted):
    body = {"input": "Hello", "tools": FLAT_TOOLS, "top_logprobs": 1}
    response = assert_stream_equals_whole(scripted, RESPONSES, body)
    before = ["reasoning", "message"] if scripted.form == "hermes" else []
    output = response["output"]
    assert [item["type"] for item in output[: len(before)]] == before
    calls = [(item["name"], json.loads(item["arguments"])) for item in output[len(before) :]]
    assert (calls, response["status"]) == (scripted_calls(scripted.form), "completed")


def test_call_ids_follow_the_conversation_and_not_the_seed(scripted):
    def ids(**body):
        choices = scripted.chat(tools=TOOLS, n=2, **body)["choices"]
        return [call["id"] for choice in choices for call in choice["message"]["tool_calls"]]

    first, other = ids(seed=1), ids(messages=[{"role": "user", "content": "Bye"}])
    assert first == ids(seed=2) and len({*first, *other}) == 2 * len(first)
    pattern = "[0-9A-Za-z]{9}" if scripted.form == "mistral" else "call_[0-9a-f]{24}"
    assert all(re.fullmatch(pattern, call_id) for call_id in first)


def test_tool_choice_none_leaves_tools_out(scripted):
    choices = scripted.chat(tools=TOOLS, tool_choice="none")["choices"]
    assert choices == scripted.chat()["choices"] and not calls_of(choices[0])


def test_parallel_calls_can_be_forbidden(scripted):
    reply = scripted.chat(tools=TOOLS, parallel_tool_calls=False, temperature=0, max_tokens=60)
    assert len(reply["choices"][0]["message"]["tool_calls"]) == 1


def test_a_model_not_taught_tools_is_required_to_make_just_one_call(tmp_path):
    with Api(write_scripted_model(tmp_path, TEMPLATES["fallback"], HERMES_CALLS)) as api:
        for extra, count in (({}, 1), ({"parallel_tool_calls": True}, 2)):
            reply = api.chat(tools=TOOLS, tool_choice="required", temperature=0, **extra)
            assert len(calls_of(reply["choices"][0])) == count


def test_a_cut_call_says_so(scripted):
    length = 6 if scripted.form == "hermes" else 2
    choice = scripted.chat(tools=TOOLS, max_tokens=length)["choices"][0]
    assert choice["finish_reason"] == "length"
    assert choice["message"]["tool_calls"][0]["function"]["arguments"] == '{"ci'


def answers(api, **body):
    """Several finished answers of a model that knows nothing, and does not stop to reason."""
    choices = api.chat(
        **{"n": 6, "max_tokens": 900, "logit_bias": {THINK: -100, LESS_THAN: -20}, **body}
    )
    assert all(choice["finish_reason"] != "length" for choice in choices["choices"])
    return choices["choices"]


def test_a_required_call_is_made_and_fits_its_schema(noisy):
    choices = answers(noisy, tools=TOOLS, tool_choice="required")
    assert all(calls_of(choice) and choice["message"]["content"] is None for choice in choices)
    for name, arguments in (call for choice in choices for call in calls_of(choice)):
        jsonschema.validate(arguments, SCHEMA if name == "weather" else {"const": {}})


def test_only_the_named_or_allowed_tool_is_called(noisy):
    clock = {"type": "function", "function": {"name": "clock"}}
    for choice in answers(noisy, tools=TOOLS, tool_choice=clock):
        assert calls_of(choice) == [("clock", {})]
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [clock]}}
    for choice in answers(noisy, tools=TOOLS, tool_choice=allowed):
        assert {name for name, _ in calls_of(choice)} == {"clock"}


@pytest.mark.parametrize("schema", [{"not": {}}, {"$ref": "#/missing"}, {"type": 7}, "nonsense"])
def test_a_tool_that_is_not_strict_is_never_refused(noisy, schema):
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}]
    choice = noisy.chat(tools=tools, tool_choice="required", max_tokens=1)["choices"][0]
    assert choice["finish_reason"] == "length"


def test_a_format_is_enforced_in_every_api(noisy):
    texts = [choice["message"]["content"] for choice in answers(noisy, response_format=FORMAT)]
    texts.append(noisy.complete(response_format=FORMAT, max_tokens=900)["choices"][0]["text"])
    text_format = {"format": {"type": "json_schema", **FORMAT["json_schema"]}}
    body = {"input": "a", "text": text_format, "logit_bias": {THINK: -100, LESS_THAN: -100}}
    texts.append(noisy.ask(RESPONSES, body)["output"][0]["content"][0]["text"])
    for text in texts:
        jsonschema.validate(json.loads(text), SCHEMA)
    eager_to_close = {THINK: -100, LESS_THAN: -100, ord("}"): 5, ord('"'): 5}
    for choice in answers(
        noisy, response_format={"type": "json_object"}, logit_bias=eager_to_close
    ):
        assert isinstance(json.loads(choice["message"]["content"]), dict)


def test_with_a_format_and_tools_an_answer_is_one_or_the_other(noisy):
    for choice in answers(noisy, tools=STRICT_TOOLS, response_format=FORMAT):
        content, calls = choice["message"]["content"], calls_of(choice)
        assert bool(content) != bool(calls)
        jsonschema.validate(json.loads(content) if content else calls[0][1], SCHEMA)


def test_grammars_that_differ_in_little_are_not_confused(noisy):
    for value in [*range(40), 0, 39]:
        schema = {"name": "n", "schema": {"const": value}}
        choice = answers(noisy, n=1, response_format={**FORMAT, "json_schema": schema})[0]
        assert choice["message"]["content"] == str(value)


@pytest.mark.parametrize("order", [(True, False), (False, True)])
def test_llamas_tag_is_allowed_where_it_is_skipped_whatever_was_asked_before(tmp_path, order):
    tag = SCRIPTS["llama"][0]
    with Api(write_scripted_model(tmp_path, TEMPLATES["llama"], SCRIPTS["llama"], [tag])) as api:
        body = {"tools": TOOLS, "tool_choice": "required", "max_tokens": 1, "logprobs": True}
        for skips in order:
            choice = api.chat(**body, skip_special_tokens=skips)["choices"][0]
            assert (choice["logprobs"]["content"][0]["token"] == tag) == skips


def test_a_format_starts_after_the_reasoning(tmp_path):
    script = ["<think>", "not JSON", "</think>"]
    with Api(write_scripted_model(tmp_path, TEMPLATES["hermes"], script)) as api:
        message = api.chat(response_format=FORMAT, max_tokens=900)["choices"][0]["message"]
        assert message["reasoning"] == message["reasoning_content"] == "not JSON"
        jsonschema.validate(json.loads(message["content"]), SCHEMA)


def test_reasoning_that_the_prompt_opens(tmp_path):
    template = TEMPLATES["fallback"] + "<think>{{ '\\n' }}"
    with Api(write_scripted_model(tmp_path, template, ["Hm.", "</think>", "Yes."])) as api:
        reply = api.send(CHAT, {"messages": HELLO}, text=True)
        assert (reply.reasoning, reply.text) == ("Hm.", "Yes.")
        refused = api.send(CHAT, {"messages": HELLO, "reasoning_effort": "none"})
        assert refused.body["error"]["param"] == "reasoning_effort"
