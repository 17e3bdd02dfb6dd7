"""What a template is given: the API's messages must render as transformers' own form does."""

import json
from datetime import datetime

import pytest
from exchanges import CHAT, FLAT_TOOLS, HELLO, RESPONSES, TOOLS, Api
from tiny_models import write_model

NATIVE = ["llama3_1", "llama3_2", "mistral_nemo", "qwen2_5", "qwen3", "qwen3_instruct_2507"]
IGNORES_TOOLS = ["gemma3", "llama3", "phi3"]
DATE = "2031-02-03"

QUESTION = {"role": "user", "content": "Weather in Zürich?"}
RESULT = {"role": "tool", "tool_call_id": "abc123XYZ", "content": "21 degrees"}


def call_message(arguments, content, call_id="abc123XYZ"):
    function = {"name": "weather", "arguments": arguments}
    call = {"id": call_id, "type": "function", "function": function}
    return {"role": "assistant", "content": content, "tool_calls": [call]}


TOOL_LOOP = [QUESTION, call_message('{"city":"Z\\u00fcrich"}', None), RESULT]


@pytest.fixture(scope="module")
def open_template(test_data, tmp_path_factory):
    def open_template(name):
        source = (test_data / "templates" / f"{name}.jinja").read_text()
        folder = write_model(tmp_path_factory.mktemp(name), template=source)
        settings = json.loads((folder / "tokenizer_config.json").read_text())
        settings["bos_token"] = "<|endoftext|>"
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        api = Api(folder)
        api.source = source
        return api

    return open_template


def reference(api, messages, **variables):
    from transformers.utils.chat_template_utils import _compile_jinja_template

    return _compile_jinja_template(api.source).render(
        **{"tools": None, "add_generation_prompt": True, **variables},
        messages=messages,
        bos_token="<|endoftext|>",
        eos_token="<|im_end|>",
        strftime_now=datetime.fromisoformat(DATE).strftime,
    )


def prompt(api, messages, **body):
    return api.prompt_of(CHAT, {"messages": messages, "template_date": DATE, **body})


@pytest.mark.slow
@pytest.mark.parametrize("name", [*NATIVE, *IGNORES_TOOLS, "smollm3"])
def test_what_clients_send_renders_like_the_plain_form(open_template, name):
    parts = [{"type": "text", "text": "One."}, {"type": "text", "text": "Two."}]
    sent = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": parts},
        {"role": "assistant", "content": "Three.", "tool_calls": None, "refusal": None},
        QUESTION,
    ]
    plain = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "One.\nTwo."},
        {"role": "assistant", "content": "Three."},
        QUESTION,
    ]
    with open_template(name) as api:
        assert prompt(api, sent, tools=[]) == reference(api, plain)
        continued = prompt(api, sent[1:3], continue_final_message=True)
        assert continued.endswith("Three.")
        assert reference(api, plain[1:3], add_generation_prompt=False).startswith(continued)


@pytest.mark.slow
@pytest.mark.parametrize("name", NATIVE)
def test_a_tool_loop_renders_as_in_transformers_from_both_apis(open_template, name):
    system = {"role": "system", "content": "Be brief."}
    plain = [system, QUESTION, call_message({"city": "Zürich"}, ""), RESULT]
    if name == "mistral_nemo":  # its template would lose the system's message
        plain[:2] = [{**QUESTION, "content": "Be brief.\n\n" + QUESTION["content"]}]
    call = {"call_id": "abc123XYZ", "name": "weather", "arguments": '{"city": "Zürich"}'}
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": QUESTION["content"]}]},
        {"type": "function_call", **call},
        {"type": "function_call_output", "call_id": "abc123XYZ", "output": RESULT["content"]},
    ]
    body = {"instructions": "Be brief.", "input": items, "tools": FLAT_TOOLS, "template_date": DATE}
    with open_template(name) as api:
        expected = reference(api, plain, tools=TOOLS)
        assert prompt(api, [system, *TOOL_LOOP], tools=TOOLS) == expected
        assert api.prompt_of(RESPONSES, body) == expected


@pytest.mark.parametrize("name", [*IGNORES_TOOLS, "smollm3"])
def test_a_template_cannot_drop_tools_calls_or_results(open_template, name):
    with open_template(name) as api:
        text = prompt(api, [*TOOL_LOOP, RESULT, *HELLO], tools=TOOLS)
    assert "Today's weather." in text and text.count("21 degrees") == 2
    assert '<tool_call>\n{"name": "weather", "arguments": {"city": "Zürich"}}\n</tool_call>' in text


def test_the_tool_prompt_is_the_documented_one(tmp_path):
    from locations import ROOT

    tool = {"type": "function", "function": {"name": "clock"}}
    with Api(write_model(tmp_path)) as api:
        text = prompt(api, HELLO, tools=[tool])
    system = text.removeprefix("<|im_start|>system\n").split("<|im_end|>")[0]
    assert "clock" in system and system in (ROOT / "docs/spec/text-rules.md").read_text()


def test_mistral_takes_call_ids_from_elsewhere(open_template):
    call_id = "call_from_another_server"
    messages = [QUESTION, call_message("{}", None, call_id), {**RESULT, "tool_call_id": call_id}]
    with open_template("mistral_nemo") as api:
        text = prompt(api, messages, tools=TOOLS)
    derived = text.split('"id": "')[1][:9]
    assert derived.isalnum() and f'"call_id": "{derived}"' in text


def test_reasoning_is_switched_off_and_passed_back(open_template):
    with open_template("qwen3") as api:
        off = reference(api, HELLO, enable_thinking=False)
        assert prompt(api, HELLO, reasoning_effort="none") == off != prompt(api, HELLO)
        assert prompt(api, HELLO, chat_template_kwargs={"enable_thinking": False}) == off
        thinking = [QUESTION, {**TOOL_LOOP[1], "reasoning": "Ask the tool."}, RESULT]
        assert "<think>\nAsk the tool.\n</think>" in prompt(api, thinking, tools=TOOLS)


def test_a_templates_own_refusal_is_passed_on(open_template):
    with open_template("gemma3") as api:
        reply = api.send(CHAT, {"messages": HELLO + HELLO})
    assert reply.status == 400 and "roles must alternate" in reply.body["error"]["message"]
