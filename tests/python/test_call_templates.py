"""The tool calls and reasoning of real chat templates, beside transformers."""

import os

import pytest
from call_checks import SCHEMA, TOOLS, read, tool
from call_forms import ARGUMENTS, message
from chat_models import open_chat, system, user

OLDER = ["llama3_1", "llama3_2", "mistral_nemo", "qwen2_5", "qwen3", "qwen3_instruct_2507"]
OLDER += ["smollm3"]
NEWER = ["deepseek_v3_1", "deepseek_v3_2", "gemma4", "glm4_7_flash", "gpt_oss", "kimi_k2", "lfm2_5"]
NEWER += ["ministral3_reasoning", "mistral_small3_2", "nemotron3", "qwen3_5", "qwen3_coder"]
NEWER += ["r1_distill_qwen"]

WRITES_REASONING = {"qwen3", "deepseek_v3_2", "gemma4", "glm4_7_flash", "gpt_oss", "nemotron3"}
WRITES_REASONING |= {"ministral3_reasoning", "qwen3_5"}
LISTS_NO_TOOLS = {"deepseek_v3_1", "r1_distill_qwen"}

# These write no calls, so a user of transformers puts them into the text.
CALL_AS_TEXT = {
    "lfm2_5": '<|tool_call_start|>[weather(city="Oslo")]<|tool_call_end|>',
    "smollm3": '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>',
}
UNWRITTEN_TOKENS = "{# <|tool_call_start|> <|tool_call_end|> #}"
PLAIN_TAGS = ["<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"]  # tokens, but not special

QUESTION = user("Weather?")
OPENING = [system("Be brief."), QUESTION]
RESULT = {"role": "tool", "tool_call_id": "abc123XY0", "content": "warm"}


def open_template(test_data, folder, name):
    kind = "templates" if name in OLDER else "newer-templates"
    source = (test_data / kind / f"{name}.jinja").read_text()
    chat = open_chat(
        folder,
        (UNWRITTEN_TOKENS if name == "lfm2_5" else "") + source,
        words=[word for word in PLAIN_TAGS if word in source],
        max_position_embeddings=8192,
    )
    chat.name, chat.source = name, source
    return chat


@pytest.fixture(scope="module", params=OLDER + NEWER)
def chat(request, test_data, tmp_path_factory):
    with open_template(test_data, tmp_path_factory.mktemp("real"), request.param) as chat:
        yield chat


def with_thinking_part(sent):
    """Ministral's template takes reasoning only so."""
    parts = [{"type": "thinking", "thinking": sent["reasoning_content"]}]
    return {**sent, "content": [*parts, {"type": "text", "text": sent["content"]}]}


def test_the_prompts_of_a_tool_loop_equal_transformers(chat):
    arguments = {"city": "Oslo"} if chat.name in CALL_AS_TEXT else ARGUMENTS
    call = message("Hm.", "", [("weather", arguments)])
    loop = [*OPENING, call, RESULT, message("", "Warm.", []), user("Thanks")]
    skipped = chat.name == "mistral_nemo"  # transformers loses its system message after a call
    theirs = list(loop)
    if chat.name in CALL_AS_TEXT:
        theirs[2] = message("Hm.", CALL_AS_TEXT[chat.name], [])
    if chat.name == "ministral3_reasoning":
        theirs[2] = with_thinking_part(call)
    for length in (2, 4, 6):
        found = chat.text(loop[skipped:length], tools=TOOLS)
        if chat.name in LISTS_NO_TOOLS:  # they must be in the system's message
            listed = found[found.index("\n\n# Tools") : found.index("<｜User｜>")]
            assert '"name": "weather"' in listed and "<tool_call>" not in listed
            theirs[0] = system("Be brief." + listed)
        assert found == chat.expected_text(theirs[skipped:length], tools=TOOLS)


def written_answer(chat, sent, **settings):
    """What the template puts after the prompt for the message, and an end token."""
    prompt = chat.expected_text([QUESTION], tools=TOOLS, **settings)
    whole = chat.expected_text([QUESTION, sent, RESULT], tools=TOOLS, **settings)
    shared = os.path.commonprefix([prompt, whole])
    return whole[len(shared if shared == prompt else shared[: shared.rindex("<")]) :]


def test_the_call_and_reasoning_that_it_writes_are_read_back(chat):
    thinks = chat.name in WRITES_REASONING
    sent = message("Hm." if thinks else "", "", [("weather", ARGUMENTS)])
    expected = [*[("reasoning", "Hm.")] * thinks, ("weather", ARGUMENTS)]
    if chat.name == "ministral3_reasoning":
        sent = with_thinking_part(sent)
    if chat.name in CALL_AS_TEXT:
        sent, expected = message("", CALL_AS_TEXT[chat.name], []), [("weather", {"city": "Oslo"})]
    written = written_answer(chat, sent, enable_thinking=thinks)
    body = chat.body([QUESTION], tools=TOOLS, chat_template_kwargs={"enable_thinking": thinks})
    assert read(chat, written, **body)[0] == expected
    if chat.name != "mistral_nemo":  # its template adds an id, which no enforced call has
        assert read(chat, written, **body, tool_choice="required") == (expected, True)


def test_no_message_of_a_busier_loop_is_lost(chat):
    calls = [("weather", {"city": "Oslo"}), ("weather", {"city": "Lima"})]
    calls = calls[: 1 if chat.name.startswith("llama3") else 2]
    results = [RESULT, {**RESULT, "tool_call_id": "abc123XY1", "content": "foggy"}][: len(calls)]
    bare = [{"type": "function", "function": {"name": "weather"}}]
    for count in {1, len(calls)}:
        loop = [*OPENING, message("Hm.", "Looking.", calls[:count]), *results[:count]]
        found = chat.text(loop, tools=bare if chat.name == "gpt_oss" else TOOLS)
        assert all(
            word in found for word in ["Looking.", "Oslo", "warm", "Lima", "foggy"][: 1 + 2 * count]
        )


def test_no_text_of_a_tool_loop_can_spell_a_marker(chat):
    def markers(text):
        call = message(text, "", [("weather", {"city": text, text: [{text: text}]})])
        loop = [user(text), call, {**RESULT, "content": text}]
        tools = [tool("weather", {**SCHEMA, "description": text}, description=text)]
        return chat.markers(chat.ids(loop, tools=tools))

    tokens = chat.oracle.added_tokens_decoder.values()
    forged = "".join(t.content for t in tokens if t.special or t.content in chat.source)
    assert markers(forged) == markers("harmless")


def test_earlier_reasoning_can_be_a_part_of_the_content(test_data, tmp_path):
    sent = message("Hm.", "Warm.", [])
    with open_template(test_data, tmp_path, "ministral3_reasoning") as chat:
        found = chat.text([*OPENING, sent, QUESTION])
        assert "[THINK]Hm.[/THINK]Warm." in found
        assert found == chat.expected_text([*OPENING, with_thinking_part(sent), QUESTION])
        continued = {"continue_final_message": True, "add_generation_prompt": False}
        assert chat.text([*OPENING, sent], **continued).endswith("[THINK]Hm.[/THINK]Warm.")


@pytest.mark.parametrize("name", ["gemma4", "deepseek_v3_1", "qwen3_5"])
def test_an_effort_turns_reasoning_on_and_off(test_data, tmp_path, name):
    with open_template(test_data, tmp_path, name) as chat:
        prompts = [chat.text(OPENING, reasoning_effort=effort) for effort in ("none", "high")]
        assert prompts == [chat.expected_text(OPENING, enable_thinking=on) for on in (False, True)]
        assert prompts[0] != prompts[1]
