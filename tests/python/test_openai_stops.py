"""Stop strings apply to an answer's text, and neither to its reasoning nor inside its calls."""

import json

import pytest
from exchanges import (
    CHAT,
    FLAT_TOOLS,
    HELLO,
    RESPONSES,
    TEMPLATES,
    TOOLS,
    Api,
    assert_stream_equals_whole,
    write_scripted_model,
)
from tiny_models import CHATML

THOUGHT = ["Rain. Or", " snow.", "</think>", "\n\nIt is", " wet. Very."]
CALLS = {
    "hermes": ["<tool_call>", '\n{"name": "weather", "arguments": {"ci', 'ty": "Oslo"}}\n'],
    "llama": ['{"name": "weather", "parameters": {"ci', 'ty": "Oslo"}}'],
    "mistral": ["[TOOL_CALLS]", '[{"name": "weather", "arguments": {"ci', 'ty": "Oslo"}}]'],
}


@pytest.mark.parametrize("opener", ["prompt", "model"])
def test_a_stop_string_ends_the_answer_and_not_the_reasoning(tmp_path, opener):
    template = CHATML + ("<think>\n" if opener == "prompt" else "{# <think> #}")
    script = THOUGHT if opener == "prompt" else ["<think>", *THOUGHT]
    with Api(write_scripted_model(tmp_path, template, script)) as api:
        body = {"messages": HELLO, "stop": [".", "\n"], "temperature": 0}
        choice = assert_stream_equals_whole(api, CHAT, body)["choices"][0]
        assert choice["message"]["reasoning"] == "Rain. Or snow."
        assert (choice["message"]["content"], choice["stop_reason"]) == ("It is wet", ".")
        assert api.complete(stop=".", temperature=0)["choices"][0]["text"].endswith("Rain")


@pytest.mark.parametrize("form", CALLS)
def test_a_stop_string_does_not_cut_a_call(tmp_path, form):
    with Api(write_scripted_model(tmp_path, TEMPLATES[form], CALLS[form])) as api:
        choice = api.chat(tools=TOOLS, stop=["\n", "slo"], temperature=0)["choices"][0]
    (call,) = choice["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"city": "Oslo"}


def test_a_stop_rule_may_end_a_call_and_one_that_cuts_it_says_so(tmp_path):
    script = [*CALLS["hermes"], "</tool_call>", "And more."]
    with Api(write_scripted_model(tmp_path, TEMPLATES["hermes"], script)) as api:
        whole = api.chat(tools=TOOLS, stop="</tool_call>", temperature=0, return_token_ids=True)
        choice = whole["choices"][0]
        assert (choice["finish_reason"], choice["message"]["content"]) == ("tool_calls", None)

        cut = {"stop_token_ids": choice["token_ids"][2:3], "temperature": 0}
        assert api.chat(tools=TOOLS, **cut)["choices"][0]["finish_reason"] == "stop"
        tools = [{**tool, "strict": False} for tool in FLAT_TOOLS]
        (item,) = api.ask(RESPONSES, {"input": "Hello", "tools": tools, **cut})["output"]
        assert (item["arguments"], item["status"]) == ('{"ci', "incomplete")
