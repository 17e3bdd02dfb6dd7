"""Each form of calls and reasoning, on a small template of our own."""

import json

import call_forms
import jsonschema
import pytest
from call_checks import TOOLS, read, tool
from call_forms import ARGUMENTS, CALLS, FORMS, JSON, NAME, ONE_CALL, answer, message, template
from chat_models import user, with_arguments_as_text, write_chat_model
from exchanges import (
    CHAT,
    HELLO,
    RESPONSES,
    Api,
    assert_stream_equals_whole,
    change,
    write_scripted_model,
)

SMALL = {"hidden_size": 16, "intermediate_size": 8, "num_hidden_layers": 1}
SMALL |= {"max_position_embeddings": 4096}
FORMAT = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"enum": [[1], "<|end|>"]}}}

# Tokens that end a raw string, or that make one look like something else.
WORDS = ["</parameter>", "\n</parameter>", "</arg_value>", "</atem:parameter>", "null", "None"]
WORDS += ["<arg_key>", "</arg_key>", "<arg_value>", "True", "12", '["', '"]']


def open_model(folder, source, words=()):
    api = Api(write_chat_model(folder, source, words=words, **SMALL))
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    api.ids = {token["content"]: token["id"] for token in added}
    return api


@pytest.fixture(scope="module", params=FORMS)
def api(request, tmp_path_factory):
    with open_model(tmp_path_factory.mktemp("form"), template(request.param), WORDS) as api:
        api.form, api.calls = request.param, CALLS[: 1 if request.param in ONE_CALL else 2]
        yield api


def prompt(api, messages, **body):
    sent = [with_arguments_as_text(each) for each in messages]
    tokens = api.ask("/tokenize", {"messages": sent, **body})["tokens"]
    return api.ask("/detokenize", {"tokens": tokens})["prompt"]


def result(number, text):
    return {"role": "tool", "tool_call_id": f"abc123XY{number}", "content": text}


def test_what_the_template_writes_is_read_back_and_passes_the_mask(api):
    strict = [tool(**each["function"], strict=True) for each in TOOLS]
    whole = answer(api.form, "Hm.", "Let me see.", CALLS)
    parts = [("reasoning", "Hm."), ("text", "Let me see."), *api.calls]
    assert read(api, whole, tools=TOOLS) == read(api, whole, tools=strict) == (parts, True)
    assert read(api, whole, tools=TOOLS, tool_choice="required") == (parts, False)
    only_calls = answer(api.form, "", "", CALLS)
    assert read(api, only_calls, tools=TOOLS, tool_choice="required") == (api.calls, True)
    _, allowed = read(api, only_calls, tools=TOOLS, parallel_tool_calls=False)
    assert allowed == (api.form in ONE_CALL)
    wrong = answer(api.form, "", "", [("weather", {**ARGUMENTS, "days": "many"})])
    assert read(api, wrong, tools=strict) == ([("weather", {**ARGUMENTS, "days": "many"})], False)


def test_an_answer_without_calls_and_a_format_follow_the_reasoning(api):
    parts = [("reasoning", "Hm."), ("text", "[1]")]
    for body in ({}, {"response_format": FORMAT}, {"response_format": FORMAT, "tools": TOOLS}):
        assert read(api, answer(api.form, "Hm.", "[1]", []), **body) == (parts, True)
    assert not read(api, answer(api.form, "Hm.", "[2]", []), response_format=FORMAT)[1]


def test_a_call_of_an_unknown_tool_stays_in_the_text(api):
    written = answer(api.form, "", "", [("wealth", {"city": "Oslo"})])
    [(kind, text)], _ = read(api, written, tools=TOOLS)
    assert kind == "text" and written.startswith(text) and "Oslo" in text


def test_the_prompt_is_the_templates_own(api):
    found = prompt(api, [user("Hi"), message("", "", api.calls), result(0, "warm")], tools=TOOLS)
    assert answer(api.form, "", "", CALLS) in found and "# Tools" not in found


SHORT = {"type": "string", "maxLength": 3}
NESTED = {"type": "object", "properties": {"k": SHORT, "b": {"type": "boolean"}}, "required": ["k"]}
AWKWARD = {
    "type": "object",
    "properties": {
        "a": {"anyOf": [{"type": "string", "maxLength": 4}, {"type": "integer", "minimum": 100}]},
        "ab": {"enum": ["12", "null", " x\n", None, True]},
        "a b[0]": {"type": ["string", "boolean"], "pattern": "^(True|tr)$"},
        "list": {"type": "array", "items": {"$ref": "#/$defs/nested"}, "maxItems": 2},
        "either": {"anyOf": [SHORT, {"type": "array", "items": SHORT, "maxItems": 1}]},
        "text": {"type": "string", "maxLength": 14},
    },
    "required": ["a", "ab"],
    "additionalProperties": False,
    "$defs": {"nested": NESTED},
}
OPEN = {"propertyNames": {"maxLength": 2}, "additionalProperties": SHORT, "maxProperties": 2}
ORDERED = {**AWKWARD, "required": list(AWKWARD["properties"])}


def test_enforced_calls_parse_and_fit_their_schemas(api):
    schemas = {"any": AWKWARD, "any.open": OPEN, "ordered": ORDERED, "none": None}
    tools = [tool(name, schema, strict=name == "ordered") for name, schema in schemas.items()]
    bias = {token: 2 for token in api.ids.values()} | {ord("}"): 3, ord("]"): 3, ord(")"): 3}
    bias |= {api.ids["<|im_end|>"]: 5}
    body = {"tools": tools, "logit_bias": bias, "seed": 1, "n": 3, "max_tokens": 900}
    # Each form lets a continued message go on with calls, and not with reasoning.
    body |= {"messages": [*HELLO, message("", "So", [])], "continue_final_message": True}
    for name, schema in schemas.items():
        named = {"type": "function", "function": {"name": name}}
        for choice in api.chat(**body, tool_choice=named, add_generation_prompt=False)["choices"]:
            assert (choice["finish_reason"], choice["message"]["content"]) == ("tool_calls", None)
            [function] = [call["function"] for call in choice["message"]["tool_calls"]]
            assert function["name"] == name
            jsonschema.validate(json.loads(function["arguments"]), schema or {"const": {}})


@pytest.mark.parametrize("form", ["qwen-coder", "gemma", "lfm"])
def test_what_a_notation_cannot_enforce_is_named(tmp_path, form):
    with open_model(tmp_path, template(form)) as api:
        body = {"messages": HELLO, "tool_choice": "required", "max_tokens": 1}
        constant = {"const": {"a": 1}}
        refused = api.send(CHAT, {**body, "tools": [tool("f", constant, strict=True)]})
        assert '"const" at #' in refused.body["error"]["message"]
        lenient = api.ask(CHAT, {**body, "tools": [tool("f", constant)]})
        assert lenient["unenforced"] == ["tools[0].function.parameters.const"]
        unwritable = {"properties": {"a\nb": {}}, "required": ["a\nb"]}
        assert api.send(CHAT, {**body, "tools": [tool("f", unwritable, strict=True)]}).status == 400


def test_the_most_tools_fit_the_form_with_the_longest_markers(tmp_path):
    tools = [tool(f"{'long_' * 12}{i}", NESTED, strict=True) for i in range(1024)]
    source = template("muse").replace("tools or []", "(tools or [])[:1]")
    with open_model(tmp_path, source) as api:
        calls = [(tools[-1]["function"]["name"], {"k": "a"})]
        assert read(api, answer("muse", "", "", calls), tools=tools) == (calls, True)


def test_a_user_cannot_spell_the_token_in_deepseeks_tags(tmp_path):
    with open_model(tmp_path, template("dsml"), ["｜DSML｜"]) as api:
        tokens = api.ask("/tokenize", {"messages": [user("<｜DSML｜invoke")]})["tokens"]
        assert api.ids["｜DSML｜"] not in tokens


def test_a_template_with_tools_in_an_unknown_form_refuses_only_tools(tmp_path):
    source = template(("<tool_call>", f"do {NAME} with {JSON}", "</tool_call>"))
    with open_model(tmp_path, source) as api:
        error = api.send(CHAT, {"messages": HELLO, "tools": TOOLS}).body["error"]
        assert error["param"] == "tools" and "--chat-template" in error["message"]
        api.chat(tools=TOOLS, tool_choice="none", max_tokens=1)


LOOP = [user("Hi"), message("", "Wait.", [("clock", {"a": True}), ("clock", {})])]
LOOP += [result(1, "late"), result(0, "early")]


def test_a_template_gets_calls_in_the_shape_that_it_needs(tmp_path):
    before, call, after = call_forms.deepseek(NAME + "<｜tool▁sep｜>{{ '' + f.arguments }}")
    source = template((before, call, after)).replace(
        "m.tool_calls %}{% if", "m.content is none %}{% if"
    )
    with open_model(tmp_path / "deepseek", source) as api:
        found = prompt(api, LOOP, tools=TOOLS)
        assert "Wait." in found and 'clock<｜tool▁sep｜>{"a": true}' in found
    before, call, after = FORMS["kimi"]
    call = call.replace(f"functions.{NAME}:{{{{ loop.index0 }}}}", "{{ c.id }}")
    with open_model(tmp_path / "kimi", template((before, call, after))) as api:
        found = prompt(api, LOOP + LOOP, tools=TOOLS)
        assert "<|tool_call_begin|>functions.clock:2<" in found
        assert "functions.clock:3\nlate" in found and "functions.clock:0\nearly" in found


def test_a_token_tells_the_form_of_a_template_that_writes_no_calls(tmp_path):
    source = "{{ tools }}{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}"
    with open_model(tmp_path, source + "{# <|tool_call_start|> <|tool_call_end|> #}") as api:
        found = prompt(api, LOOP, tools=TOOLS)
        assert "Wait.<|tool_call_start|>[clock(a=True), clock()]<|tool_call_end|>" in found


def test_a_record_from_before_the_form_was_known_still_verifies(tmp_path):
    """Release 0.1.0 gave such a template no tools and no calls, as if it had not asked for them."""
    source = template("qwen-coder")
    script = ["<tool_call>", '{"name": "clock", "arguments": {}}', "</tool_call>"]
    without_tools = source.replace("tools or []", "[]").replace("m.tool_calls", "[]")
    without_tools = without_tools.replace("<tool_call>", "")
    sent = [with_arguments_as_text(each) for each in LOOP]
    body = {"messages": sent, "tools": TOOLS[1:], "temperature": 0, "return_token_ids": True}
    with Api(write_scripted_model(tmp_path / "then", without_tools, script)) as api:
        record = api.send(CHAT, body).record
    assert record["response"]["choices"][0]["finish_reason"] == "tool_calls"
    del record["response"]["text_rules"]
    with Api(write_scripted_model(tmp_path / "now", source, script)) as api:
        assert api.verify(record)["result"] == "tokens_match"
        path = "response.choices.0.message.tool_calls.0.function.arguments"
        assert api.verify(change(record, path, lambda _: '{"a": 1}'))["result"] == "differs"


SCRIPTS = {
    "harmony": [
        *["<|channel|>", "analysis", "<|message|>", "Stop.", "<|end|>", "<|start|>"],
        "assistant<|channel|>final<|message|>Yes. Stop. No.",
    ],
    "gemma": [
        *["<|channel>", "thought\nStop.", "<channel|>", "<|tool_call>", "call:weather{city:"],
        *['<|"|>', 'Stop.<|"|>}', "<tool_call|>", "<|tool_response>", "never"],
    ],
}


@pytest.mark.parametrize("form", SCRIPTS)
def test_stops_and_end_tokens_in_generated_answers(tmp_path, form):
    special = [piece for piece in SCRIPTS[form] if piece.startswith("<") and piece.endswith(">")]
    folder = write_scripted_model(tmp_path, template(form), SCRIPTS[form], special)
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    ends = [token["id"] for token in added if token["content"] in ("<|end|>", "<|im_end|>")]
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": ends}))
    with Api(folder) as api:
        body = {"messages": HELLO, "tools": TOOLS, "stop": "Stop", "temperature": 0}
        found = assert_stream_equals_whole(api, CHAT, body)["choices"][0]["message"]
        assert found["reasoning"] == "Stop."
        if form == "harmony":
            assert found["content"] == "Yes. "
            refused = api.send(CHAT, {**body, "reasoning_effort": "none"})
            assert refused.body["error"]["param"] == "reasoning_effort"
        else:
            assert found["tool_calls"][0]["function"]["arguments"] == '{"city": "Stop."}'
            assert found["content"] is None
        flat = [{"type": "function", **each["function"], "strict": False} for each in TOOLS]
        body = {"input": "Hi", "tools": flat, "temperature": 0}
        output = assert_stream_equals_whole(api, RESPONSES, body)["output"]
        last = "message" if form == "harmony" else "function_call"
        assert [item["type"] for item in output] == ["reasoning", last]


def test_a_custom_tool_gets_its_text_in_any_notation(tmp_path):
    tools = [{"type": "custom", "custom": {"name": "shell"}}]
    for form in ("qwen-coder", "gemma", "lfm"):
        with open_model(tmp_path / form, template(form)) as api:
            written = answer(form, "", "", [("shell", {"input": 'ls "a\\b"\n'})])
            found = api.send(CHAT, {"messages": HELLO, "tools": tools}, answer=written)
            assert (found.bytewise, found.allowed) == ([{"shell": 'ls "a\\b"\n'}], True)
