"""Valid inputs that between them use most of what each text parser knows."""

import base64
import struct

from exchanges import CHAT, COMPLETIONS, FLAT_TOOLS, HELLO, RESPONSES, TOOLS
from tiny_models import CHATML
from tokenizer_support import PATTERNS as SPLITTERS

TEMPLATES = [
    CHATML,
    # Short ones, in which a mutation is likely to hit the operation or an operand.
    *(f"{{{{ {operand}|string }}}}" for operand in ('"é a"', '[1,"a"]', '{"a":1.5}', "least")),
    '{{ "a b".split(" ",1) }}',
    '{{ "a b"|replace("a","b") }}',
    '{{ [[1],[2]]|map("first")|list }}',
    '{{ "abc"[1:2:1] }}{{ [1,2][1:2:1] }}',
    "{{ 2 is divisibleby(1) }}",
    "{{ range(1,2,1)|list }}",
    '{{ {"a":1}.copy().items()|list }}{{ [1,2].index(2) + [1].count(1) }}',
    '{{ "a".join(["b","c"]).count("b") }}',
    "{%- set ns = namespace(n=0, s='') -%}\n{% for m in messages if m.content %}"
    "{% set ns.n = ns.n + loop.index0 %}{% if loop.first %}{% continue %}{% elif loop.last %}"
    "{% break %}{% endif %}{{ loop.cycle(1, 2) }}{% else %}-{% endfor %}{{ ns.n }}",
    "{% macro f(n, s='x') %}{{ s * n }}{{ f(n - 1) if n else '' }}{% endmacro %}{{ f(3, s='é') }}",
    "{% set t %} a\n b {% endset %}{% filter upper %}{{ t | indent(2, true) }}{% endfilter %}",
    "{# a #}{% raw %}{{ b }}{% endraw %}{%+ generation %}{{ '\\x41\\n' }}{% endgeneration %}",
    "{{ tools | tojson(indent=2, sort_keys=true) }}{{ messages[2].tool_calls }}{{ (1,) }}",
    "{{ messages | selectattr('role', 'ne', 'user') | map(attribute='role') | unique | join }}",
    "{{ range(9, 0, -2) | reject('even') | sort(reverse=true) }}{{ [1, 2] | sum }}{{ 'ab' | max }}",
    "{% for k, v in dict(b=1, a=[none]) | dictsort %}{{ k ~ v }}{% endfor %}{{ {1: 2}.get(1) }}",
    "{{ most // 7 % -3 + 2 ** 5 - 1.5e3 / 4 }}{{ least < 0 <= 1 and not 'a' in 'b' or 1 is odd }}",
    "{% set s = messages[1].content %}{{ s[::-2] }}{{ s[-1] }}{{ s.title().rsplit(' ', 1) }}",
    "{{ messages[0].content.strip().replace('e', '', 1).splitlines()[0].partition('B') | last }}",
    "{{ '%s %d' % ('a', 1) }}{{ '{0}{x}'.format(1, x=2) }}{{ '<' | safe + '>' }}{{ '1_0' | int }}",
    "{{ strftime_now('%-d %b %Y %c') }}{{ x | default('2.5') | float | abs }}{{ 'ab'.find('b') }}",
]

PATTERNS = [
    r"(?im)^\b[[:upper:]]\B(?x: a (?#b) \141 )(?-i:\cJ|[^])$",
    r"^[a-c\d]{2,4}(?:x|yz)*?$",
    r"^(?=.*\d)(?!0)\w{3}\z",
    r"(?<name>\x41|\u00e9|\u{1F600}|\ud83d\ude00)+[^\s\\-]?",
    r"\A\p{Lu}\S\.{,2}",
]

SCHEMAS = [
    {"properties": {"a": {"nullable": True, "gt": 0}, "ab": False, "b": {}}, "minProperties": 1},
    {"oneOf": [{"$ref": "A"}], "discriminator": {"propertyName": "k"}, "x": {"$id": "A"}},
    TOOLS[0]["function"]["parameters"],
    {"type": "number", "minimum": -2.5, "exclusiveMaximum": 1e3, "multipleOf": 0.25},
    {"type": ["integer", "string", "null"], "maximum": 7, "minLength": 1, "maxLength": 3},
    {"prefixItems": [{"const": [1, {"a": None}]}], "items": {"type": "boolean"}, "minItems": 2},
    {"anyOf": [{"type": "string", "format": name} for name in ("date", "ipv4")]},
    {"allOf": [{"enum": ["é\n", 1.5, 4]}, {"minimum": 2, "pattern": "é"}]},
    {
        "type": "object",
        "patternProperties": {"^a": {"type": "null"}},
        "propertyNames": {"maxLength": 2},
        "additionalProperties": {"type": "integer"},
        "minProperties": 1,
        "maxProperties": 3,
    },
    {
        "$ref": "#/$defs/a~1b",
        "$defs": {"a/b": {"type": "array", "items": {"$ref": "#"}, "maxItems": 2}},
    },
    {
        "type": "object",
        "oneOf": [{"properties": {"k": {"const": k}}, "required": ["k"]} for k in "ab"],
        "discriminator": {"propertyName": "k"},
    },
]

TEXT = "<s>ab  a'll Ab 1234½\r\n e\u0323\u0301\u1100\u1161 <tool>\té😀</s>"
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": True}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"}
BYTE_PIECES = ["a", "b", "Ġ", "ab", "Ġa", "ĠĠ", "<s>", "</s>"]
BYTE_MERGES = ["a b", "Ġ a", "Ġ Ġ"]
SENTENCE_PIECES = ["<unk>", "<s>", "</s>", "<0xC3>", "<0xA9>", "▁", "a", "b", "▁a", "▁ab"]


def _sequence(key, *steps):
    return {"type": "Sequence", key: steps}


def _replace(old, new):
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


def _tokenizer(pieces, merges, model, **steps):
    vocabulary = {piece: i for i, piece in enumerate(pieces)}
    added = [{"content": "<s>", "special": True}, {"content": "<tool>", "lstrip": True}]
    return {
        "added_tokens": added,
        **steps,
        "model": {"vocab": vocabulary, "merges": merges, **model},
    }


def _sentencepiece(**steps):
    model = {"type": "BPE", "byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True}
    return _tokenizer(SENTENCE_PIECES, [["▁", "a"], ["▁a", "b"]], model, **steps)


# Each has the files that fuzz_tokenizer.c lists.
TOKENIZERS = [
    [
        _tokenizer(
            BYTE_PIECES,
            BYTE_MERGES,
            {"ignore_merges": True},
            normalizer={"type": "NFC"},
            pre_tokenizer=_sequence(
                "pretokenizers",
                {"type": "Digits", "individual_digits": False},
                {"type": "Split", "pattern": {"String": "'"}, "behavior": "MergedWithPrevious"},
                BYTE_LEVEL,
            ),
            decoder=BYTE_LEVEL,
        ),
        {"added_tokens_decoder": {"9": {"content": "Ab", "single_word": True, "rstrip": True}}},
        "",
        {"model_type": "llama", "eos_token_id": [7, 99]},
    ],
    [
        _sentencepiece(
            normalizer=_sequence(
                "normalizers", {"type": "Prepend", "prepend": "▁"}, _replace(" ", "▁")
            ),
            post_processor={
                "type": "TemplateProcessing",
                "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}}],
                "special_tokens": {"s": {"ids": [1]}},
            },
            decoder=_sequence(
                "decoders",
                _replace("▁", " "),
                {"type": "ByteFallback"},
                {"type": "Fuse"},
                {"type": "Strip", "content": " ", "start": 1},
            ),
        ),
        {"chat_template": [{"name": "default", "template": "a\r\n{{ eos_token }}"}]},
        {"eos_token": {"content": "</s>"}, "additional_special_tokens": ["<unk>"]},
        "",
    ],
    [_sentencepiece(pre_tokenizer=METASPACE, decoder=METASPACE), "", "", ""],
]
SPLITS = [
    {"type": "Split", "pattern": {"Regex": p}, "behavior": "Isolated"} for p in SPLITTERS.values()
]
TOKENIZERS += [
    [
        _tokenizer(
            BYTE_PIECES,
            BYTE_MERGES,
            {},
            pre_tokenizer=_sequence("pretokenizers", split, BYTE_LEVEL),
            decoder=BYTE_LEVEL,
        ),
        "",
        "",
        "",
    ]
    for split in SPLITS
]

WORD_PIECES = ["[UNK]", "[CLS]", "[SEP]", "a", "##b", "'", "e"]
# A trie in which only the byte 9, a tab, is a key, and its replacement.
CHARACTER_MAP = struct.pack("<4I", 12, 8 << 10, 3 << 10 | 1 << 8 | 9, 1 << 31) + b" \0"
ENCODER_STEPS = {
    "normalizer": _sequence(
        "normalizers",
        {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(CHARACTER_MAP).decode()},
        {"type": "Strip", "strip_right": True},
        {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "},
        {"type": "BertNormalizer", "strip_accents": None},
    ),
    "post_processor": {"type": "RobertaProcessing", "cls": ["a", 1], "sep": ["b", 2]},
}
WORDPIECE = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 9}
UNIGRAM = {
    "model": {"unk_id": 0, "byte_fallback": True, "vocab": [[p, -1.5] for p in SENTENCE_PIECES]},
    "pre_tokenizer": _sequence(
        "pretokenizers", {"type": "WhitespaceSplit"}, {**METASPACE, "prepend_scheme": "always"}
    ),
    "decoder": METASPACE,
    **ENCODER_STEPS,
}
TOKENIZERS += [
    [UNIGRAM, "", "", ""],
    [UNIGRAM, {"truncation_side": "left"}, "", {"model_type": "xlm-roberta"}],
    ["\n".join(WORD_PIECES), {"do_lower_case": False}, "", {"model_type": "bert"}],
    [
        _tokenizer(
            WORD_PIECES,
            [],
            {"type": "WordPiece", **WORDPIECE},
            pre_tokenizer={"type": "BertPreTokenizer"},
            decoder={"type": "WordPiece", "prefix": "##"},
            **ENCODER_STEPS,
        ),
        "",
        "",
        "",
    ],
]

CALL = {"id": "c", "type": "function", "function": {"name": "clock", "arguments": "{}"}}
CONVERSATION = [
    {"role": "developer", "content": [{"type": "text", "text": "a"}]},
    {"role": "assistant", "reasoning": "b", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "d"},
]
ITEMS = [
    {"role": "user", "content": [{"type": "input_text", "text": "a"}]},
    {"type": "reasoning", "content": "b"},
    {"type": "function_call", "call_id": "c", "name": "clock", "arguments": ""},
    {"type": "function_call_output", "call_id": "c", "output": "d"},
]
FORMAT = {"type": "json_schema", "json_schema": {"strict": True, "schema": {"enum": ["a", 1]}}}
SHORT = {"max_tokens": 3}
SAMPLING = {"temperature": 0.7, "top_p": 0.9, "top_k": 9, "min_p": 0.01, "seed": -3}
STOPS = {"stop": ["e", "é"], "stop_token_ids": [5], "min_tokens": 1, "logit_bias": {"97": 9}}

TOOL_REQUEST = (
    CHAT,
    {
        "messages": CONVERSATION,
        "tools": TOOLS[1:],
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "max_tokens": 40,
    },
)
GENERATING_REQUESTS = [
    (CHAT, {"messages": HELLO, "n": 2, "logprobs": True, "top_logprobs": 1, **SHORT, **SAMPLING}),
    (CHAT, {"messages": HELLO, "response_format": FORMAT, "max_tokens": 8}),
    (CHAT, {"messages": HELLO, "continue_final_message": True, **SHORT, **STOPS}),
    (COMPLETIONS, {"prompt": ["a", [1, 200]], "echo": True, "logprobs": 1, **SHORT}),
    (COMPLETIONS, {"prompt": "é a", "prompt_logprobs": 1, "presence_penalty": 1, **SHORT}),
    (RESPONSES, {"input": ITEMS, "tools": FLAT_TOOLS[1:], "max_output_tokens": 3}),
    (RESPONSES, {"input": "a", "instructions": "b", "top_logprobs": 1, "max_output_tokens": 2}),
]
PATCH = {"type": "custom", "name": "p", "format": {"type": "grammar", "syntax": "lark"}}
PATCH["format"]["definition"] = 'start: "a"'
WRAPPINGS_REQUEST = (
    RESPONSES,
    {
        "input": [
            {
                "type": "custom_tool_call",
                "call_id": "1",
                "namespace": "n",
                "name": "p",
                "input": "",
            },
            {"type": "custom_tool_call_output", "call_id": "1", "output": ["a"]},
            {"type": "file_search_call", "id": "2", "queries": ["a"], "results": []},
        ],
        "tools": [
            {"type": "namespace", "name": "n", "description": "d", "tools": [PATCH]},
            {"type": "web_search"},
        ],
        "guided_json": '{"type": "array", "uniqueItems": true}',
        "max_output_tokens": 2,
    },
)
GENERATING_REQUESTS += [
    WRAPPINGS_REQUEST,
    (CHAT, {"messages": HELLO, "functions": [{"name": "f"}], "logit_bias": [[1, False]], **SHORT}),
]
NAMED = {"type": "function", "function": {"name": "clock"}}
ALLOWED = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [NAMED]}}
GENERATING_REQUESTS += [
    (CHAT, {"messages": HELLO, "tools": TOOLS[1:], "tool_choice": choice, "max_tokens": 6})
    for choice in (NAMED, ALLOWED)
]
GENERATING_REQUESTS += [
    (
        RESPONSES,
        {"input": "a", "tools": FLAT_TOOLS[1:], "tool_choice": "required", "max_output_tokens": 40},
    ),
    (RESPONSES, {"input": "a", "text": {"format": {"type": "json_object"}}}),
]
OTHER_REQUESTS = [
    ("/tokenize", {"prompt": TEXT}),
    ("/tokenize", {"messages": HELLO, "chat_template_kwargs": {"a": 1}}),
    ("/detokenize", {"tokens": [195, 169, 269], "skip_special_tokens": True}),
    ("/v1/models/a", ""),
]
