"""A mask leaves a call or an answer as the model meant it, and the reply says what it lacks."""

import json
import random

import pytest
from exchanges import CHAT, HELLO, RESPONSES, TEMPLATES, Api, write_scripted_model
from schema_cases import array, integer, record, string
from tiny_models import TOKENIZER_SIZE, write_model

NO_THINKING = {TOKENIZER_SIZE - 4: -100}
EAGER_FOR_WHITESPACE = {ord("\n"): 100, ord("\t"): 99, **NO_THINKING}
SEARCH = record({"max": integer(), "page": integer(), "query": string()}, required=["query"])
SHUFFLED = '{"query": "tea", "page": 2, "max": 5}'
TAGS = record({"tags": array(uniqueItems=True, maxItems=2, items={"const": 1})})


def tool(parameters, name="f", **more):
    return {"type": "function", "function": {"name": name, "parameters": parameters, **more}}


def schema_format(schema, **more):
    return {"type": "json_schema", "json_schema": {"name": "n", "schema": schema, **more}}


def only_call(reply):
    (choice,) = reply["choices"]
    (call,) = choice["message"]["tool_calls"]
    assert choice["finish_reason"] == "tool_calls"
    return call["function"]["arguments"]


def scripted(folder, pieces):
    return Api(write_scripted_model(folder, TEMPLATES["hermes"], pieces))


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    pieces = ["<tool_call>", f'\n{{"name": "f", "arguments": {SHUFFLED}}}\n', "</tool_call>"]
    with scripted(tmp_path_factory.mktemp("caller"), pieces) as api:
        yield api


@pytest.fixture(scope="module", params=["hermes", "llama", "mistral"])
def noisy(request, tmp_path_factory):
    folder = write_model(tmp_path_factory.mktemp(request.param), template=TEMPLATES[request.param])
    with Api(folder) as api:
        yield api


@pytest.mark.parametrize(
    "offered",
    [tool(SEARCH), tool(SEARCH, strict=True), tool(record(SEARCH["properties"]))],
    ids=["lenient", "strict", "all required"],
)
def test_arguments_come_in_the_models_order(caller, offered):
    reply = caller.chat(tools=[offered], tool_choice="required", temperature=0)
    assert only_call(reply) == SHUFFLED


def test_a_nullable_property_may_be_null(tmp_path):
    answer = '{"title": null}'
    nullable = schema_format(record({"title": string(nullable=True)}), strict=True)
    with scripted(tmp_path, [answer]) as api:
        reply = api.chat(response_format=nullable, temperature=0)
    assert reply["choices"][0]["message"]["content"] == answer


def test_whitespace_does_not_run_on_in_or_after_a_call(noisy):
    body = {"tools": [tool(record({"a": {"const": 1}}))], "tool_choice": "required"}
    body |= {"parallel_tool_calls": False, "logit_bias": EAGER_FOR_WHITESPACE, "max_tokens": 80}
    reply = noisy.chat(**body, return_token_ids=True)
    assert json.loads(only_call(reply)) == {"a": 1}
    tokens = reply["choices"][0]["token_ids"]
    assert ord("\t") not in tokens and ord("\n") not in tokens[-2:]


def test_a_newline_after_a_call_leads_only_to_another(caller):
    body = {"tools": [tool(record({}))], "tool_choice": "required", "temperature": 0}
    reply = caller.chat(
        **body, logit_bias=EAGER_FOR_WHITESPACE, max_tokens=200, return_token_ids=True
    )
    text = caller.ask("/detokenize", {"tokens": reply["choices"][0]["token_ids"]})["prompt"]
    assert "</tool_call>\n<tool_call>" in text and "</tool_call>\n\n" not in text


def test_an_enum_that_is_too_large_is_all_that_is_lost(caller):
    rng = random.Random(9)
    codes = {"enum": [f"{rng.getrandbits(96):024x}" for _ in range(30_000)]}
    schema = record({"size": {"const": 1}, "code": codes})
    eager_for_a_number = {ord("4"): 100, ord("{"): 50}
    reply = caller.chat(response_format=schema_format(schema), logit_bias=eager_for_a_number)
    assert reply["choices"][0]["message"]["content"].startswith("{")
    assert reply["unenforced"] == ["response_format.json_schema.schema.properties.code.enum"]


def test_a_cached_grammar_names_the_paths_of_each_request(caller):
    chosen = {"type": "function", "function": {"name": "f"}}
    for index, tools in enumerate([[tool(TAGS)], [tool({}, "g"), tool(TAGS)]]):
        reply = caller.chat(tools=tools, tool_choice=chosen)
        path = f"tools[{index}].function.parameters.properties.tags.uniqueItems"
        assert reply["unenforced"] == [path]
    in_chat = caller.ask(
        CHAT, {"messages": HELLO, "max_tokens": 1, "response_format": schema_format(TAGS)}
    )
    text = {"format": {"type": "json_schema", "name": "n", "schema": TAGS}}
    in_responses = caller.ask(RESPONSES, {"input": "a", "max_output_tokens": 1, "text": text})
    assert [*in_chat["unenforced"], *in_responses["unenforced"]] == [
        f"{schema}.properties.tags.uniqueItems"
        for schema in ("response_format.json_schema.schema", "text.format.schema")
    ]


def test_a_tool_of_responses_is_strict_unless_it_says_otherwise(caller):
    def call(parameters, **more):
        tools = [{"type": "function", "name": "f", "parameters": parameters, **more}]
        body = {"input": "a", "tools": tools, "temperature": 0, "max_output_tokens": 120}
        reply = caller.ask(RESPONSES, body | {"logit_bias": NO_THINKING})
        return json.loads(reply["output"][0]["arguments"]), reply.get("unenforced")

    fixed = record({"query": {"const": "coffee"}})
    assert call(fixed) == ({"query": "coffee"}, None)
    assert call(fixed, strict=False) == (json.loads(SHUFFLED), None)
    lost = ["tools[0].parameters.not"]
    assert call(fixed | {"not": {"const": 1}}) == ({"query": "coffee"}, lost)
