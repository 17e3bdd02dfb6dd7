"""The golden cases of structured output: a family of keywords each.

Processed logprobs depend on every token that a mask allows, so the records freeze whole masks.
"""

import json
import unicodedata

from golden.cases import THOUGHT, chat, complete, having, held


def row(*items):
    return {"prefixItems": list(items), "minItems": len(items), "items": False}


def string(**keywords):
    return {"type": "string", **keywords}


def formats(*names):
    return row(*(string(format=name) for name in names))


def tagged(tag, **properties):
    members = {"kind": {"const": tag}, **properties}
    return {"type": "object", "properties": members, "required": list(properties)}


BOOLEAN, DIGIT = {"type": "boolean"}, {"type": "integer", "minimum": 0, "maximum": 9}
SCHEMAS = {
    "types": row(
        *({"type": kind} for kind in ["integer", "number", "string", ["null", "boolean"]])
    ),
    "constants": row({"enum": ["é\n", 1.5, None, [1]]}, {"const": {"a": [True]}}),
    "bounds": row(
        {"type": "integer", "minimum": -17, "exclusiveMaximum": 230},
        {"type": "number", "exclusiveMinimum": 0.25, "maximum": 0.3},
    ),
    "multiples": row(
        {"type": "integer", "multipleOf": 7, "minimum": 100, "maximum": 9999},
        {"type": "number", "multipleOf": 0.25},
    ),
    "lengths": row(string(minLength=4), string(maxLength=1)),
    "patterns": row(
        string(pattern=r"^(?!a)[a-c]{2}-\d{1,3}(x|yz)?$"),
        string(pattern=r"^\D\s\w\W.$"),
        string(pattern="q", maxLength=3),
    ),
    "formats-of-time": formats("date", "time", "date-time", "duration"),
    "formats-of-addresses": formats("ipv4", "ipv6", "uuid4"),
    "arrays": {"type": "array", "items": DIGIT, "minItems": 2, "maxItems": 4},
    "properties": {
        "properties": {"z": DIGIT, "maybe": BOOLEAN, "a": BOOLEAN},
        "required": ["a", "z", "unnamed"],
    },
    "other-keys": {
        "type": "object",
        "patternProperties": {"^n": DIGIT},
        "additionalProperties": BOOLEAN,
        "propertyNames": {"pattern": "^[mn][a-z]$"},
        "minProperties": 1,
        "maxProperties": 3,
    },
    "references": {
        "$defs": {"list": {"type": "array", "maxItems": 2, "items": {"$ref": "#/$defs/list"}}},
        "$ref": "#/$defs/list",
        "minItems": 1,
    },
    "combinations": row(
        {"allOf": [tagged("a", x=DIGIT), {"required": ["kind"]}]},
        {"anyOf": [DIGIT, string(maxLength=1)]},
        {"oneOf": [BOOLEAN, DIGIT]},
    ),
    "discriminator": {
        "oneOf": [tagged("cat", lives=DIGIT), tagged("dog", good=BOOLEAN)],
        "discriminator": {"propertyName": "kind"},
    },
}


def satisfies(schema):
    def check(answer):
        import jsonschema  # which takes seconds, so only where it is used

        jsonschema.Draft202012Validator(schema).validate(json.loads(answer.text))
        return answer.finish == "stop"

    return check


def as_format(schema, strict=True):
    return {"type": "json_schema", "json_schema": {"name": "x", "schema": schema, "strict": strict}}


def masked(model, name, shows, response_format, more_biases=None):
    masks = {"logprobs": 0, "logprobs_mode": "processed", **held(model, more_biases)}
    complete(model, f"schema-{name}", shows, response_format=response_format, **masks)


for _name, _schema in SCHEMAS.items():
    masked("plain", _name, satisfies(_schema), as_format(_schema))
_NAMES = formats("hostname", "email", "uri", "base64", "password")
masked("plain", "formats-of-names", satisfies(_NAMES), as_format(_NAMES), dict.fromkeys("@:.", 2.5))
masked(
    "plain",
    "unicode-properties",
    lambda answer: [unicodedata.category(c)[0] for c in json.loads(answer.text)] == list("LLMN"),
    as_format(string(pattern=r"^\p{Lu}\p{Ll}\p{M}\p{N}$")),
)

# Biases drive these to the language's own limits, which no keyword states.
masked(
    "plain",
    "longest-number",
    having(text=f"{'7' * 20}.{'7' * 20}e77"),
    as_format({"type": "number"}),
    {"7": 60, ".": 40, "e": 20},
)
masked(
    "plain",
    "longest-whitespace",
    having(text="[\n\n" + " " * 32 + "]"),
    as_format({"type": "array", "maxItems": 0}),
    {10: 60, " ": 30},
)
masked(
    "plain",
    "surrogate-pair",
    having(text=r'"\ud8dd\udddd"'),
    as_format(string(pattern=r"^[\u{10000}-\u{10FFFF}]$")),
    {"u": 90, "\\": 70, "d": 50, "8": 30},
)
masked("mistral.gguf", "lengths", satisfies(SCHEMAS["lengths"]), as_format(SCHEMAS["lengths"]))
masked("plain", "any-object", satisfies({"type": "object"}), {"type": "json_object"})
masked(
    "plain",
    "lenient",
    lambda answer: answer.text.count("1") == 2,
    as_format({"items": {"const": 1}, "minItems": 2, "maxItems": 2, "uniqueItems": True}, False),
)
chat(
    "hermes",
    "schema-after-reasoning",
    lambda answer: answer.reasoning == "Plan." and answer.text in ("true", "false"),
    says=THOUGHT,
    response_format=as_format(BOOLEAN),
    max_tokens=40,
)
