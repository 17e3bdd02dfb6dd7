"""No message is lost: what a template leaves out or refuses goes into a turn that it carries."""

import itertools

import pytest
from chat_models import TEMPLATES, assistant, call, open_chat, read_template, result, system, user
from exchanges import CHAT, TOOLS
from jinja2 import TemplateError
from tiny_models import CHATML

pytestmark = pytest.mark.slow

RULE, QUESTION, ANSWER = system("Use metres."), user("How far?"), assistant("Ten.")
LATER_RULE, FOLLOW_UP = system("Use feet."), user("And back?")


def only_roles(*roles):
    return CHATML.replace("in messages", f"in messages if message.role in {list(roles)}")


@pytest.mark.parametrize("name", TEMPLATES)
def test_every_message_is_in_the_prompt_and_only_a_loss_changes_it(test_data, tmp_path, name):
    loop = [call("Let me see.", city="Oslo"), result("Snow.")]
    histories = [[QUESTION, ANSWER, FOLLOW_UP], [QUESTION, *loop], [QUESTION, *loop, ANSWER]]
    with open_chat(tmp_path, read_template(test_data, name)) as chat:
        for history, opening in itertools.product(histories, [[], [RULE]]):
            options = {"tools": TOOLS} if loop[0] in history else {}
            for place in {0, 1, 2, len(history)} - ({2} if options else set()):
                messages = [*opening, *history[:place], LATER_RULE, *history[place:]]
                contents = [message["content"] for message in messages]
                prompt = chat.text(messages, **options)
                assert all(prompt.count(content) == 1 for content in contents), prompt
                try:
                    expected = chat.expected_text(messages, **options)
                except TemplateError:
                    continue
                if all(text in expected for text in contents + ["Oslo"] * 2 * len(options)):
                    assert prompt == expected or name == "smollm3" and options


@pytest.mark.parametrize(
    ("name", "sent", "folded"),
    [
        (
            name,
            [RULE, QUESTION, ANSWER, LATER_RULE, FOLLOW_UP],
            [RULE, QUESTION, ANSWER, user("Use feet.\n\nAnd back?")],
        )
        for name in ["smollm3", "gemma3", "mistral_nemo"]
    ]
    + [
        ("smollm3", [RULE, LATER_RULE, QUESTION], [system("Use metres.\n\nUse feet."), QUESTION]),
        ("smollm3", [QUESTION, LATER_RULE], [user("How far?\n\nUse feet.")]),
        ("smollm3", [QUESTION, ANSWER, LATER_RULE], [QUESTION, ANSWER, user("Use feet.")]),
        (
            "mistral_nemo",
            [RULE, QUESTION, ANSWER, FOLLOW_UP, call(), result("Snow.")],
            [QUESTION, ANSWER, user("Use metres.\n\nAnd back?"), call(), result("Snow.")],
        ),
        (
            "llama3_1",
            [QUESTION, call("Let me see."), result("Snow.")],
            [QUESTION, assistant("Let me see."), call(), result("Snow.")],
        ),
    ],
)
def test_a_message_goes_to_the_nearest_turn(test_data, tmp_path, name, sent, folded):
    with open_chat(tmp_path, read_template(test_data, name)) as chat:
        assert chat.ids(sent) == chat.expected_ids(folded)


@pytest.mark.parametrize(
    "template",
    [
        only_roles("user", "assistant"),
        "{{ raise_exception('No') if messages[0].role == 'system' }}" + CHATML,
    ],
)
def test_a_template_with_no_system_turn_gets_its_text_and_the_tools(tmp_path, template):
    with open_chat(tmp_path, template) as chat:
        folded = [user("Use metres.\n\nHow far?"), ANSWER, FOLLOW_UP]
        assert chat.ids([RULE, QUESTION, ANSWER, FOLLOW_UP]) == chat.expected_ids(folded)
        prompt = chat.text([RULE, QUESTION], tools=TOOLS)
        assert prompt.index("Use metres.") < prompt.index("Today's") < prompt.index("How far?")


def test_calls_and_results_come_through_a_template_that_only_names_them(tmp_path):
    template = "{# tools tool_calls <tool_call> #}" + only_roles("system", "user", "assistant")
    messages = [QUESTION, call(city="Bergen"), result("Snow.")]
    with open_chat(tmp_path / "a", template) as chat, open_chat(tmp_path / "b", CHATML) as plain:
        assert chat.ids(messages) == plain.ids(messages)


def test_a_template_that_shows_one_call_loses_no_other(tmp_path):
    first_call = "{{ message.tool_calls[0].function if message.tool_calls }}<|im_end|>"
    template = "{# tools <tool_call> #}" + CHATML.replace("<|im_end|>", first_call)
    both = call(city="Bergen")
    both["tool_calls"] += call(city="Tromsø")["tool_calls"]
    with open_chat(tmp_path, template) as chat:
        prompt = chat.text([QUESTION, both, result("Snow."), result("Rain.")])
    assert prompt.count("Bergen") == prompt.count("Tromsø") == 1


def test_an_answer_in_a_users_turn_says_whose_it_is(tmp_path):
    with open_chat(tmp_path, only_roles("user")) as chat:
        folded = [user("How far?\n\nAssistant: Ten."), FOLLOW_UP]
        assert chat.ids([QUESTION, ANSWER, FOLLOW_UP]) == chat.expected_ids(folded)


@pytest.mark.parametrize(
    ("name", "messages"),
    [
        ("smollm3", [system("/no_think"), QUESTION]),
        ("qwen3", [QUESTION, assistant("<think>Cut short.</think>"), FOLLOW_UP]),
        ("llama3_1", [system(" "), QUESTION, assistant(""), FOLLOW_UP]),
    ],
)
def test_what_a_template_uses_up_on_purpose_is_not_lost(test_data, tmp_path, name, messages):
    with open_chat(tmp_path, read_template(test_data, name)) as chat:
        assert chat.ids(messages) == chat.expected_ids(messages)


def test_a_message_that_no_turn_can_carry_is_refused(tmp_path):
    with open_chat(tmp_path, only_roles("system")) as chat:
        for url in [CHAT, "/tokenize"]:
            reply = chat.send(url, {"messages": [RULE, QUESTION]})
            assert reply.status == 400 and "message 2" in reply.body["error"]["message"]


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_continued_message_ends_as_in_transformers(test_data, tmp_path, name):
    with open_chat(tmp_path, read_template(test_data, name)) as chat:
        for start in ["It is ", "It is", "1.\n\n", "Il est\u00a0\x1f", " ", ""]:
            messages = [QUESTION, assistant(start)]
            expected = chat.expected_ids(messages, continue_final_message=True)
            assert chat.ids(messages, continue_final_message=True) == expected
