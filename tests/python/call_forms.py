"""A small chat template for each form of tool calls, and the answers that it writes."""

import json

from jinja2.sandbox import ImmutableSandboxedEnvironment

MACROS = """\
{% macro plain(v) %}{{ v if v is string else v | tojson }}{% endmacro %}
{% macro bare(v) %}
{% if v is string %}<|"|>{{ v }}<|"|>{% elif v is mapping %}{{ "{" }}
{%- for k, x in v.items() %}{{ "," if not loop.first }}{{ k }}:{{ bare(x) }}{% endfor %}{{ "}" }}
{%- elif v is iterable %}[{% for x in v %}{{ "," if not loop.first }}{{ bare(x) }}{% endfor %}]
{%- else %}{{ v | tojson }}{% endif %}
{% endmacro %}
"""
NAME, JSON = "{{ f.name }}", "{{ f.arguments | tojson }}"
OBJECT = "{{ f | tojson }}"
COMMA, NEWLINE = '{{ ", " if not loop.first }}', '{{ "\\n" if not loop.first }}'


def each_argument(text):
    return "{% for k, v in f.arguments.items() %}{{ '' }}" + text + "{% endfor %}{{ '' }}"


def function_tags(tag, pad):
    parameter = "<parameter={{ k }}>" + pad + "{{ plain(v) }}" + pad + "</parameter>\n"
    return f"<{tag}>\n<function={NAME}>\n{each_argument(parameter)}</function>\n</{tag}>"


def invoke(prefix, attribute=""):
    parameter = f'<{prefix}parameter name="{{{{ k }}}}"{attribute}>{{{{ plain(v) }}}}'
    parameters = each_argument(f"{parameter}</{prefix}parameter>\n")
    return f'<{prefix}invoke name="{NAME}">\n{parameters}</{prefix}invoke>\n'


def dsml(block, space=""):
    call = invoke("｜DSML｜" + space, ' string="{{ (v is string) | tojson }}"')
    return f"\n\n<｜DSML｜{block}>\n", call, f"</｜DSML｜{block}>"


def deepseek(call):
    call = f"<｜tool▁call▁begin｜>{call}<｜tool▁call▁end｜>"
    return "<｜tool▁calls▁begin｜>", call, "<｜tool▁calls▁end｜>"


PYTHON = NAME + "(" + each_argument(COMMA + "{{ k }}={{ v | tojson }}") + ")"
GLM = each_argument("<arg_key>{{ k }}</arg_key>\n<arg_value>{{ plain(v) }}</arg_value>\n")
MUSE_START = '{{ "<|eom|><|start|>assistant" if not loop.first }}'

# What stands before the calls, each call, and what follows them.
FORMS = {
    "hermes": ("", f"<tool_call>\n{OBJECT}\n</tool_call>", ""),
    "mistral": ("[TOOL_CALLS][", COMMA + OBJECT, "]"),
    "qwen-coder": ("", NEWLINE + function_tags("tool_call", "\n"), ""),
    "seed": ("", function_tags("seed:tool_call", ""), ""),
    "glm": ("", f"<tool_call>{NAME}\n{GLM}</tool_call>", "<|observation|>"),
    "gemma": (
        "",
        "<|tool_call>call:" + NAME + "{{ bare(f.arguments) }}<tool_call|>",
        "<|tool_response>",
    ),
    "harmony": (
        "",
        f"<|channel|>commentary to=functions.{NAME} <|constrain|>json<|message|>{JSON}",
        "<|call|>",
    ),
    "muse": (
        "",
        f"{MUSE_START} to={NAME}<|message|>"
        f"<atem:function_calls>\n{invoke('atem:')}</atem:function_calls>",
        "<|eot|>",
    ),
    "minimax": ("<minimax:tool_call>\n", invoke(""), "</minimax:tool_call>"),
    "dsml": dsml("function_calls"),
    "dsml-4": dsml("tool_calls"),
    "dsml-4.1": dsml(" calls", " "),
    "deepseek": deepseek(f"function<｜tool▁sep｜>{NAME}\n```json\n{JSON}\n```"),
    "deepseek-3.1": deepseek(f"{NAME}<｜tool▁sep｜>{JSON}"),
    "kimi": (
        "<|tool_calls_section_begin|>",
        f"<|tool_call_begin|>functions.{NAME}:{{{{ loop.index0 }}}}"
        f"<|tool_call_argument_begin|>{JSON}<|tool_call_end|>",
        "<|tool_calls_section_end|>",
    ),
    "mistral-args": ("", f"[TOOL_CALLS]{NAME}[ARGS]{JSON}", ""),
    "lfm": ("<|tool_call_start|>[", COMMA + PYTHON, "]<|tool_call_end|>"),
    "olmo": ("<function_calls>", NEWLINE + PYTHON, "</function_calls>"),
    "functionary": ("", f"<function={NAME}>{JSON}</function>", ""),
    "nemotron": ("<TOOLCALL>[", COMMA + OBJECT, "]</TOOLCALL>"),
    "apriel": ("<tool_calls>[", COMMA + OBJECT, "]</tool_calls>"),
    "granite-3": ("<|tool_call|>[", COMMA + OBJECT, "]"),
    "apertus": (
        "<|tools_prefix|>[",
        COMMA + "{{ {f.name: f.arguments} | tojson }}",
        "]<|tools_suffix|>",
    ),
    "command": (
        "<|START_ACTION|>[\n",
        '{{ ",\\n" if not loop.first }}    {"tool_call_id": "{{ loop.index0 }}", '
        f'"tool_name": "{NAME}", "parameters": {JSON}}}',
        "{{ '\\n' }}]<|END_ACTION|>",
    ),
    "gigachat": ("", f"<|function_call|>{OBJECT}", ""),
}
ONE_CALL = {"harmony", "gigachat"}

# What stands around reasoning, around text before calls, and around an answer.
NOTHING = ("", "")
HARMONY, MUSE = "<|end|><|start|>assistant", "<|eom|><|start|>assistant"
FRAMES = {
    "gemma": (("<|channel>thought\n", "\n<channel|>"), NOTHING, ("", "<turn|>")),
    "mistral-args": (("[THINK]", "[/THINK]"), NOTHING, NOTHING),
    "seed": (("<seed:think>", "</seed:think>"), NOTHING, NOTHING),
    "minimax": (("<mm:think>", "</mm:think>"), NOTHING, NOTHING),
    "command": (("<|START_THINKING|>", "<|END_THINKING|>"), NOTHING, NOTHING),
    "apertus": (("<|inner_prefix|>", "<|inner_suffix|>"), NOTHING, NOTHING),
    "harmony": (
        ("<|channel|>analysis<|message|>", HARMONY),
        ("<|channel|>commentary<|message|>", HARMONY),
        ("<|channel|>final<|message|>", "<|return|>"),
    ),
    "muse": (
        (" to=self<|message|>", MUSE),
        (" to=commentary<|message|>", MUSE),
        (" to=user<|message|>", "<|eot|>"),
    ),
}

ARGUMENTS = {
    "city": 'Zürich, "old" <town>\n 2',
    "code": "007",
    "count": "12",
    "days": 3,
    "metric": False,
    "note": None,
    "stops": [{"at": 1.5, "name": "a}b"}, {"at": -2, "name": ""}],
}
CALLS = [("weather", ARGUMENTS), ("clock", {})]


def turn(form):
    """The template of an assistant's message `m`."""
    before, call, after = FORMS[form] if isinstance(form, str) else form
    reasoning, aside, answer = FRAMES.get(form, (("<think>", "</think>"), NOTHING, NOTHING))
    return (
        "{% if m.reasoning_content %}"
        + "{{ m.reasoning_content }}".join(reasoning)
        + "{% endif %}{% if m.tool_calls %}{% if m.content %}"
        + "{{ m.content }}".join(aside)
        + "{% endif %}{{ '' }}"
        + before
        + "{{ '' }}{% for c in m.tool_calls %}{% set f = c.function %}"
        + call
        + "{{ '' }}{% endfor %}"
        + after
        + "{% else %}"
        + "{{ m.content }}".join(answer)
        + "{% endif %}<|im_end|>"
    )


def template(form):
    """`form` may also be what FORMS would have for it."""
    start = "<|start|>assistant" if form in ("harmony", "muse") else "<|im_start|>assistant\n"
    return (
        MACROS
        + "{% for tool in tools or [] %}{{ tool.function.name }}:{{ tool.function.description }};"
        + "{% endfor %}{% for m in messages %}{% if m.role == 'assistant' %}"
        + start
        + turn(form)
        + "{% else %}<|im_start|>{{ m.role }} {{ m.tool_call_id }}\n{{ m.content }}<|im_end|>"
        + "{% endif %}{% endfor %}{% if add_generation_prompt %}"
        + start
        + "{% endif %}"
    )


def message(reasoning, text, calls):
    made = [
        {"id": f"abc123XY{i}", "type": "function", "function": {"name": name, "arguments": values}}
        for i, (name, values) in enumerate(calls)
    ]
    members = {"reasoning_content": reasoning, "thinking": reasoning, "tool_calls": made}
    return {"role": "assistant", "content": text, **{k: v for k, v in members.items() if v}}


def answer(form, reasoning, text, calls):
    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    jinja.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    sent = message(reasoning, text, calls[:1] if form in ONE_CALL else calls)
    return jinja.from_string(MACROS + turn(form)).render(m=sent)
