"""Chat templates against Jinja, set up by transformers."""

import copy
import datetime
import json
import random
import subprocess
import sys
import unicodedata

import pytest
import template_cases as cases
from locations import BUILD

FIXED_DATE = "2024-07-26"
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
UNSUPPORTED, LIMIT = 4, 5
TEMPLATES = ["gemma3", "llama3", "llama3_1", "llama3_2", "mistral_nemo", "phi3", "qwen2_5"]
TEMPLATES += ["qwen3", "qwen3_instruct_2507", "smollm3"]


@pytest.fixture(scope="module")
def ours():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([BUILD / "render_templates"], **pipes) as driver:

        def render(template, variables=cases.VARIABLES, **more):
            case = {"variables": variables, "tokens": TOKENS, **more}
            if template is not None:
                case["template"] = template
            print(json.dumps(case), file=driver.stdin, flush=True)
            return json.loads(driver.stdout.readline())

        yield render
    assert driver.returncode == 0


@pytest.fixture(scope="module")
def jinja():
    """Gives the text, or the exception."""
    from transformers.utils import chat_template_utils as setup

    def render(template, variables=cases.VARIABLES, date=FIXED_DATE):
        usual = {"tools": None, "documents": None, "add_generation_prompt": False, **TOKENS}
        usual["strftime_now"] = datetime.datetime.fromisoformat(date).strftime
        variables = copy.deepcopy(variables)  # Jinja's indent filter can change a list
        try:
            return setup._compile_jinja_template(template).render({**usual, **variables})
        except Exception as error:
            return error

    return render


def tool(name, description, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(number, name, arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


TOOLS = [
    tool("weather", 'Today\'s "weather" <°C>\u00a0\u200b', city={"type": "string", "enum": []}),
    tool("sum", "Adds.\n", terms={"items": {"minimum": 1e-7, "default": None}, "unique": True}),
]
SYSTEM, QUESTION = say("system", " Be brief. "), say("user", "Is it warm in Zürich? 🌞\n")
WEATHER = call(1, "weather", {"city": "Zürich", "days": [1, 2.5], "exact": False})
RESULT = say("tool", '{"celsius": 21}', tool_call_id="call00001")
CONVERSATIONS = [
    [QUESTION],
    [SYSTEM, QUESTION, say("assistant", " Yes. "), say("user", "{{ Why? }}")],
    [say("system", "Hurry /no_think"), QUESTION, say("assistant", "<think>\nHm\n</think>\n\nNo")],
    [QUESTION, say("assistant", "A", reasoning_content="\nB\n"), QUESTION, say("assistant", "")],
    [SYSTEM, QUESTION, say("assistant", "", tool_calls=[WEATHER]), RESULT],
    [QUESTION, say("assistant", None, tool_calls=[WEATHER]), RESULT, say("assistant", "Warm.")],
    [QUESTION, say("assistant", "On it", tool_calls=[WEATHER, call(2, "sum", {})]), RESULT, RESULT],
    [QUESTION, say("assistant", "", tool_calls=[call(1, "sum", '{"a": 1}')]), say("tool", [1])],
    [say("user", [{"type": "text", "text": " parts "}, {"type": "image"}])],
    [QUESTION, QUESTION, say("critic", "?")],
    [],
]
SETTINGS = [
    {},
    {"add_generation_prompt": True},
    {"add_generation_prompt": True, "tools": TOOLS},
    {"add_generation_prompt": True, "tools": [], "enable_thinking": False},
    {"tools": TOOLS, "tools_in_user_message": False, "date_string": "1 May 2030"},
    {"builtin_tools": ["weather", "code_interpreter"], "python_tools": TOOLS},
]


def compare_conversations(ours, jinja, template):
    rendered = 0
    for messages in CONVERSATIONS:
        for settings in SETTINGS:
            variables = {"messages": messages, **settings}
            expected, got = jinja(template, variables), ours(template, variables)
            if isinstance(expected, str):
                assert got == {"output": expected}, variables
                rendered += 1
            else:
                assert "error" in got and got["status"] != UNSUPPORTED, (expected, variables)
                if type(expected).__name__ == "TemplateError":
                    assert got["error"].endswith(str(expected))
    assert rendered >= 4 * len(SETTINGS)


@pytest.mark.parametrize("name", TEMPLATES)
def test_real_templates_render_as_in_transformers(ours, jinja, test_data, name):
    template = (test_data / "templates" / f"{name}.jinja").read_text(encoding="utf-8")
    compare_conversations(ours, jinja, template)


def test_the_demo_models_template_renders_as_in_transformers(ours, jinja, demo_model):
    config = json.loads((demo_model / "tokenizer_config.json").read_text(encoding="utf-8"))
    compare_conversations(ours, jinja, config["chat_template"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["qwen3", "mistral_nemo", "smollm3"])
def test_a_very_long_conversation_is_within_the_limits(ours, jinja, test_data, name):
    template = (test_data / "templates" / f"{name}.jinja").read_text(encoding="utf-8")
    turn = [say("user", "é" * 400), say("assistant", "", tool_calls=[WEATHER]), RESULT]
    variables = {"messages": (turn + [say("assistant", "x" * 900)]) * 1000, "tools": TOOLS * 250}
    variables["messages"] = [
        {**message, "number": number} for number, message in enumerate(variables["messages"])
    ]
    assert ours(template, variables) == {"output": jinja(template, variables)}


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize(
    "template", [f"{{{{ [{line}] }}}}" for line in cases.EXPRESSIONS] + cases.STATEMENTS
)
def test_the_language_follows_jinja(ours, jinja, template):
    assert ours(template) == {"output": jinja(template)}


@pytest.mark.parametrize(("template", "words"), cases.ERRORS)
def test_errors_name_their_cause(ours, jinja, template, words):
    assert isinstance(jinja(template), Exception)
    assert words in ours(template)["error"]


@pytest.mark.parametrize(("template", "words"), cases.UNSUPPORTED)
def test_what_is_not_implemented_is_refused_by_name(ours, jinja, template, words):
    assert isinstance(jinja(template), str)
    got = ours(template)
    assert got["status"] == UNSUPPORTED and words in got["error"]


ATOMS = "0;1;-3;2.5;true;none;missing;n;s;'';'a';'a b';'1';words;d;people;[];(1, 'a');d.A"
OPERATORS = "+;-;*;/;//;%;~;==;<;>=;in;and;or"
TESTS = "iterable;sequence;number;odd;lower;string;callable"
FILTERS = (
    "length;list;first;last;string;trim;title;int;float;abs;tojson;sort;min;sum;dictsort;"
    "join(@);default(@, @);indent(@);replace(@, @);tojson(indent=@);unique | list;"
    "reverse | list;items | list;select | list;map(attribute=@) | list;reject('eq', @) | list"
)
OTHERS = (
    "(@);not @;-@;@ if @ else @;[@, @];{@: @};@[@];@[@:@];@[::@];@.name;@.split(@);@.strip(@);"
    "@.replace(@, @);@.get(@);@.find(@, @);@.join(@);@.count(@);@.startswith(@);@.rsplit(@, @)"
)
# Each @ stands for a smaller expression.
FORMS = [
    shape.format(word)
    for shape, words in [
        ("@ {} @", OPERATORS),
        ("@ is {}", TESTS),
        ("@ | {}", FILTERS),
        ("{}", OTHERS),
    ]
    for word in words.split(";")
]


def random_expression(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(ATOMS.split(";"))
    first, *rest = rng.choice(FORMS).split("@")
    return first + "".join(random_expression(rng, depth - 1) + part for part in rest)


def random_layout(rng):
    def tag(opener, inside, closer):
        signs = ["", "", "-"] if opener == "{{" else ["", "", "-", "+"]
        space = "".join(rng.choices(["\n", " ", "\t", "a", "\r\n"], k=rng.randrange(4)))
        return f"{space}{opener}{rng.choice(signs)} {inside} {rng.choice(signs)}{closer}"

    middle = [tag("{{", "n", "}}"), tag("{#", "c", "#}"), tag("{%", "set x = 1", "%}")]
    rng.shuffle(middle)
    return tag("{%", "if n", "%}") + "".join(middle) + tag("{%", "endif", "%}") + "\n" * 2


def random_scopes(rng, depth):
    name = rng.choice("nsx")
    forms = [f"[{{{{ {name} }}}}]", f"{{% set {name} = {rng.randrange(9)} %}}"] * 2
    if depth:
        body = "".join(random_scopes(rng, depth - 1) for _ in range(3))
        forms += [
            f"{{% for {rng.choice('iin')} in [1, 2] %}}{body}{{% endfor %}}",
            f"{{% if {rng.choice('01')} %}}{body}{{% endif %}}",
            f"{{% macro m{depth}() %}}{body}{{% endmacro %}}{{{{ m{depth}() }}}}",
            f"{{% set {name} %}}{body}{{% endset %}}",
        ]
    return rng.choice(forms)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_random_templates_never_differ_silently(ours, jinja):
    rng = random.Random(1)
    templates = [f"{{{{ [{random_expression(rng, 2)}] }}}}" for _ in range(1500)]
    templates += [random_layout(rng) for _ in range(250)]
    templates += ["".join(random_scopes(rng, 2) for _ in range(3)) for _ in range(250)]
    rendered = refused = 0
    for template in templates:
        expected, got = jinja(template), ours(template)
        if "output" in got:
            assert got["output"] == expected, template
            rendered += 1
        else:
            refused += isinstance(expected, str)
    assert rendered > len(templates) / 2 and refused < len(templates) / 25


@pytest.mark.slow
@pytest.mark.skipif(unicodedata.unidata_version != "14.0.0", reason="needs Python's Unicode 14")
def test_every_character_is_treated_as_python_does(ours):
    codes = [*range(0xD800), *range(0xE000, 0x20000), *range(0x20000, sys.maxunicode + 1, 97)]
    text = " ".join(map(chr, codes))
    expected = [text.lower(), text.upper(), text.title(), text.split()]
    got = ours("{{ [s.lower(), s.upper(), s.title(), s.split()] }}", {"s": text})
    is_same = got == {"output": repr(expected)}  # too long for pytest to show a difference
    assert is_same


@pytest.mark.parametrize("date", ["2000-02-29", "2025-09-10", "2100-03-01", "1999-12-31"])
def test_the_date_can_be_given(ours, jinja, date):
    template = "{{ strftime_now('%A %d %B %Y, day %j') }}"
    assert ours(template, date=date) == {"output": jinja(template, date=date)}


@pytest.mark.parametrize("date", ["2025-02-29", "2025-13-01", "2025-9-1", "2025-09-10x", ""])
def test_a_bad_date_is_refused(ours, date):
    assert "date" in ours("", date=date)["error"]


def repeated(start, step, times):
    return (
        f"{{% set ns = namespace(x={start}) %}}{{% for i in range({times}) %}}"
        f"{{% set ns.x = {step} %}}{{% endfor %}}"
    )


def with_few_steps_left(assignment, step):
    """Searching uses steps up in little time."""
    search = "{% set s = 'a' * 10**6 %}" + repeated("0", "'b' in s", 3100)
    return f"{search}{{% set {assignment} %}}{repeated('0', step, 99999)}"


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "deep"),
        ("{{ " + "(" * 9999 + " }}", "deep"),
        ("{{ " + "-" * 9999 + "1 }}", "deep"),
        ("{{ 1" + " + 1" * 9999 + " }}", "deep"),
        ("{% if 1 %}" * 9999, "deep"),
        ("{% set " + "(" * 9999 + " %}", "deep"),
        (repeated("[]", "[ns.x]", 9999) + "{{ ns.x }}", "deep"),
        (repeated("[]", "[ns.x]", 9999) + "{{ ns.x == ns.x }}", "deep"),
        (repeated("[]", "[ns.x]", 9999) + "{{ ns.x | tojson }}", "deep"),
        (repeated("[]", "[ns.x, ns.x]", 60) + "{{ ns.x | tojson(indent=999) }}", "tojson needs"),
        (repeated("0", "'b' in s", 99999).replace("{", "{% set s = 'a' * 999999 %}{", 1), "steps"),
        (with_few_steps_left("t = ('a',) * 10**6", "''.startswith(t)"), "steps"),
        (with_few_steps_left("f, t = '%s' * 10**6, (x,) * 10**6", "f % t"), "steps"),
        ("{{ 'a' * 2 ** 62 }}", "MiB"),
        ("{% set s = 'a' * 999999 %}{% for i in range(999) %}{{ s }}{% endfor %}", "of text"),
        ("{{ dict(" + "a=1, " * 9999 + ") }}", "arguments"),
        ("a" * 2**21, "longer than"),
    ],
    ids=lambda text: text[-40:],
)
def test_a_runaway_template_meets_a_limit(ours, template, words):
    got = ours(template)
    assert got["status"] == LIMIT and words in got["error"]


def test_collecting_text_in_a_variable_takes_linear_memory(ours):
    template = repeated("''", "ns.x + 'a' * 100 ~ i % 2", 99999) + "{{ ns.x | length }}"
    assert ours(template) == {"output": str(101 * 99999)}


@pytest.mark.slow
def test_a_folders_template_is_chosen_as_in_transformers(ours, tmp_path):
    def render(config, **variables):
        got = ours(None, variables, folder=str(tmp_path), config={"chat_template": config})
        return got.get("output") or got["error"]

    named = [{"name": name, "template": name} for name in ("rag", "default", "tool_use")]
    assert render("{{ bos_token }}") == "<s>"
    assert render("{{ bos_token }}", bos_token="mine") == "mine"
    assert render(named) == render(named, tools=None) == "default"
    assert render(named, tools=[]) == "tool_use"
    assert render(named[:2], tools=TOOLS) == "default"
    assert "no chat template" in render(None)
    assert "must be a string" in render([1])
    (tmp_path / "chat_template.jinja").write_text("file")
    assert render(named, tools=TOOLS) == "file"
    (tmp_path / "additional_chat_templates").mkdir()
    (tmp_path / "additional_chat_templates/tool_use.jinja").write_text("tool file")
    assert (render(named), render(named, tools=TOOLS)) == ("file", "tool file")
