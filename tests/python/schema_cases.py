"""Schemas for test_grammar.py: Pydantic's, some with their texts, and some to be refused."""

import datetime
import enum
import ipaddress
import uuid
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BaseModel, Field

ERR_ARGUMENT, ERR_UNSUPPORTED, ERR_LIMIT = 1, 4, 5
END, OTHER_END, CALLS, PAD = range(256, 260)


def typed(name):
    return lambda **keywords: {"type": name, **keywords}


string, integer, number, array = map(typed, ["string", "integer", "number", "array"])


def record(properties, **keywords):
    return {"type": "object", "properties": properties, "required": list(properties), **keywords}


class Colour(enum.Enum):
    RED = "red"
    QUOTED = 'gré"en\n'


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    weight: float = Field(gt=0.1, lt=99.5)


class Tree(BaseModel):
    label: str = Field(min_length=2, max_length=5)
    children: list["Tree"] = Field(max_length=2)


class Order(BaseModel):
    colour: Colour = Field(description="beside a $ref")
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    either: Cat | list[int] | None
    code: str = Field(pattern=r"^[A-Z]{2}-\d+$", max_length=6)
    pair: tuple[int, bool]
    dozen: int = Field(multiple_of=12, gt=-100)
    note: str | None = None
    level: Literal[1, "two", None, True]


class Maps(BaseModel):
    counts: dict[str, int] = Field(min_length=1, max_length=3)
    by_colour: dict[Colour, bool]
    by_pattern: dict[Annotated[str, Field(pattern="^a", max_length=3)], float]
    anything: Any


class Formats(BaseModel):
    moment: datetime.datetime
    day: datetime.date
    time: datetime.time
    span: datetime.timedelta
    id: uuid.UUID
    random_id: pydantic.UUID4
    v4: ipaddress.IPv4Address
    v6: ipaddress.IPv6Address
    address: pydantic.IPvAnyAddress
    link: pydantic.AnyUrl
    blob: pydantic.Base64Bytes


EXPRESSION = {"anyOf": [{"type": "null"}] + [
    record({"left": {"$ref": "#"}, "op": {"const": op}}) for op in "+-*/"
]}  # fmt: skip

# Each schema with texts that it must accept, and near misses.
CASES = [
    (
        string(),
        ['""', r'"\u0041\/\ud83d\uDE00\b"', '"é日😀\x7f"'],
        ['"', '"\n"', r'"\x"', r'"\ud83d"', r'"\ude00"', ' ""', '"" ', b'"\xc0\x80"']
        + [b'"\xed\xa0\x80"', b'"\xf4\x90\x80\x80"', b'"\xe6\x97"', [34, PAD, 34]],
    ),
    (
        string(minLength=2, maxLength=3),
        ['"ab"', '"😀😀😀"', r'"\ud83d\ude00\n\\"'],
        ['"😀"', r'"\ud83d\ude00"', '"abcd"'],
    ),
    (string(maxLength=0), ['""'], ['"a"']),
    (string(maxLength=2**40), ['"abc"'], ["1"]),
    (string(pattern="^(abc)+$", minLength=4, maxLength=8), ['"abcabc"'], ['"abc"', '"abcabcabc"']),
    (string(pattern="^.{1,9}$"), ['"日本 é😀"'], ['"\u2028"', r'"\n"']),
    (string(pattern="^[a-z ]{1,12}$"), ['"the cat"'], ['"The"', r'"\u0061"']),
    (string(pattern=r'^["\\\né]$'), [r'"\""', r'"\\"', r'"\n"', r'"\u00E9"'], ['"""', '"n"']),
    (number(), ["0", "-1.5e+10", "1E5", "0.0"], ["01", "-0", "1.", ".5", "1e100", "1" * 21, "+1"]),
    (number(exclusiveMinimum=0.1, maximum=0.3), ["0.3", "0.11"], ["0.1", "0.10000000000000000001"]),
    (number(minimum=1e30), ["1" + "0" * 31], ["9" * 29]),
    (number(exclusiveMinimum=0, maximum=1e-30), ["0." + "0" * 29 + "1"], ["0", "0.0"]),
    (integer(minimum=-(2**63), maximum=2**63 - 1), [str(2**63 - 1)], [str(2**63), "1.0"]),
    (integer(multipleOf=1000), ["0", "-3000"], ["300"]),
    (number(multipleOf=0.25), ["3", "0.5", "-1.75", "2.00"], ["0.3", "0.125", "1e2", "0.250"]),
    ({"allOf": [number(multipleOf=1.5), number(multipleOf=2)]}, ["6", "12.0"], ["3", "4", "4.5"]),
    ({"enum": [0.5, 0.75, 1, 3, 4.5], "multipleOf": 1.5}, ["3", "4.5"], ["0.5", "0.75", "1"]),
    ({"type": ["integer", "null"], "minimum": 3}, ["3", "null"], ["2", "true"]),
    (
        {"enum": [1, "a", None, [1, 2], {"k": 0.5}]},
        ["1", "null", "[1, 2]", '{"k": 0.5}'],
        ["2", '"b"'],
    ),
    (string(enum=["a", "abc", 1], maxLength=2), ['"a"'], ['"abc"', "1"]),
    ({"allOf": [{"enum": [1, 2, 3, 4]}, {"enum": [2.0, 4, 5], "maximum": 3}]}, ["2"], ["4", "5"]),
    ({"const": None}, ["null"], ["0"]),
    (
        array(items=integer(), minItems=2, maxItems=3),
        ["[1,2]", "[ 1, 2,\n\n\t3\n]", "[1,\n" + " " * 32 + "2]"],
        ["[]", "[1]", "[1,2,3,4]", "[1,2,]", "[1,  2]", "[1 ,2]", "[1,\n\n\n2]"]
        + ["[1,\n" + " " * 33 + "2]"],
    ),
    (
        array(prefixItems=[integer(), string()], items={"type": "null"}, minItems=1, maxItems=3),
        ["[1]", '[1,""]', '[1,"",null]'],
        ["[]", "[1,2]", '[1,"",1]', '[1,"",null,null]'],
    ),
    (array(prefixItems=[integer(), False]), ["[]", "[1]"], ["[1,1]"]),
    (array(items=array(maxItems=1), minItems=2), ["[[],[1],[]]"], ["[[1]]", "[[],[1,2]]"]),
    (
        record({"a": integer(), "b": integer(), "c": False, 'q"': integer()}, required=["b"]),
        ['{"b":1}', '{ "a": 1, "b": 2, "q\\"": 3 }', '{"b":1,"a":1}'],
        ["{}", '{"a":1}', '{"b":1,"b":1}', '{"b":1,}', '{"b":1,"c":1}', '{"b":1,"d":1}'],
    ),
    (
        record({"a": integer()}, additionalProperties=string()),
        ['{"a":1,"ab":"","":""}'],
        ['{"a":1,"a":""}', r'{"a":1,"\u0061":""}', '{"a":1,"b":1}'],
    ),
    (
        record(dict.fromkeys("abcd", integer()), required=["c"], minProperties=2, maxProperties=3),
        ['{"a":1,"c":1}', '{"c":1,"d":1}', '{"a":1,"b":1,"c":1}'],
        ['{"c":1}', '{"a":1,"b":1,"c":1,"d":1}'],
    ),
    (
        {"type": "object", "patternProperties": {"^a": integer(), "b$": {"minimum": 5}}},
        ["{}", '{"a":1,"b":"","ab":5}'],
        ['{"ab":1}', '{"a":""}', '{"c":1}'],
    ),
    ({"required": ["a"]}, ['{"a":[{}],"b":1}'], ["{}", "1"]),
    (
        {"allOf": [record({"a": integer(minimum=0)}), record({"a": {"maximum": 1}, "b": {}})]},
        ['{"a":1,"b":null}'],
        ['{"a":2,"b":1}', '{"a":-1,"b":1}', '{"a":1}'],
    ),
    (
        {"type": "string", "anyOf": [{"maxLength": 1}, {"pattern": "^x+$"}, integer()]},
        ['"a"', '"xxx"'],
        ['"ab"', "1"],
    ),
    ({"oneOf": [string(), array(), {"const": 1}, {"const": 2}]}, ['""', "[]", "2"], ["3"]),
    (
        {
            "$defs": {"a/b c": {"allOf": [{"const": 1}]}},
            "$ref": "#/$defs/a~1b%20c/allOf/0",
            "x": {"not": 1},
        },
        ["1"],
        ["2"],
    ),
    (
        EXPRESSION,
        ['{"left":' * 200 + "null" + ',"op":"*"}' * 200],
        ['{"left":' * 200 + "null" + ',"op":"*"}' * 199],
    ),
    (
        string(format="date"),
        ['"2024-02-29"', '"2000-02-29"', '"0001-12-31"'],
        ['"2023-02-29"', '"1900-02-29"', '"0000-01-01"', '"2024-04-31"', '"2024-13-01"'],
    ),
    (string(format="date-time"), ['"2025-01-02T03:04:05.5+01:00"'], ['"2025-01-02T03:04:05"']),
    (string(format="time"), ['"23:59:59Z"'], ['"24:00:00Z"']),
    (string(format="duration"), ['"P1Y2M3DT4H5M6S"', '"PT5M"', '"P2W"'], ['"P"', '"PT"', '"P1DT"']),
    (
        string(format="email"),
        ['"a.b+c@mail.example.org"'],
        ['"a@b"', '"a..b@c.org"', f'"{"a" * 65}@c.org"'],
    ),
    (string(format="hostname"), ['"a-b.org"', f'"{"a" * 63}"'], ['"-a"', f'"{"a" * 64}.org"']),
    (string(format="ipv4"), ['"255.0.10.199"'], ['"256.0.0.1"', '"01.0.0.1"', '"1.2.3"']),
    (
        string(format="ipv6"),
        ['"::"', '"fe80::1"', '"1:2:3:4:5:6:7:8"', '"::ffff:1.2.3.4"', '"1:2:3:4:5:6:7::"'],
        ['"1::2::3"', '"1:2:3:4:5:6:7"', '"12345::"', '"1:2:3:4::5:6:7:8"'],
    ),
    (string(format="uuid"), [f'"{uuid.UUID(int=7)}"'], [f'"{"0" * 32}"']),
    (
        string(format="uri"),
        ['"https://example.org:8080/a%20b?c=d#e"', '"mailto:a@example.org"', '"file:///a"'],
        ['"example.org"', '"https://a b"', '"https://a/%zz"'],
    ),
]


DOUBLING = {
    "$defs": {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(28)}
    | {"d28": integer()},
    "$ref": "#/$defs/d0",
}
REFUSALS = [
    (array(uniqueItems=True), ERR_UNSUPPORTED, '"uniqueItems" at #/properties/a:'),
    ({"not": {}}, ERR_UNSUPPORTED, '"not" at #/properties/a:'),
    (array(items={"if": {}}), ERR_UNSUPPORTED, '"if" at #/properties/a/items:'),
    ({"oneOf": [integer(), number()]}, ERR_UNSUPPORTED, '"oneOf"'),
    ({"oneOf": [{"const": 1}, {"const": 1.0}]}, ERR_UNSUPPORTED, '"oneOf"'),
    ({"anyOf": [string(format="colour")]}, ERR_UNSUPPORTED, '"format" at #/properties/a/anyOf/0:'),
    (number(multipleOf=1 / 3), ERR_UNSUPPORTED, '"multipleOf"'),
    (integer(multipleOf=99991), ERR_LIMIT, '"multipleOf"'),
    ({"type": "object", "minProperties": 2}, ERR_UNSUPPORTED, '"minProperties"'),
    ({"const": [1], "minItems": 2}, ERR_UNSUPPORTED, '"minItems"'),
    (string(pattern=r"(a)\1"), ERR_UNSUPPORTED, '"pattern" at #/properties/a: back-references'),
    (string(pattern="(?<=a)b"), ERR_UNSUPPORTED, "lookbehind"),
    (string(pattern="((?!a).)*"), ERR_UNSUPPORTED, "lookahead"),
    *[
        (string(pattern=pattern), ERR_ARGUMENT, '"pattern"')
        for pattern in ["(", ")", "[a", "*", "a**", "[b-a]", "a{2,1}", "\\", r"\xg"]
    ],
    (string(pattern="a[ab]{40}$"), ERR_LIMIT, '"pattern"'),
    (string(pattern="((a{999}){999}){999}"), ERR_LIMIT, '"pattern"'),
    (string(pattern="(" * 9999), ERR_LIMIT, "nested"),
    (string(minLength=10**9), ERR_LIMIT, '"minLength"'),
    ({"anyOf": [{"const": n} for n in range(1025)]}, ERR_LIMIT, '"anyOf"'),
    ({"$ref": "other.json"}, ERR_UNSUPPORTED, '"$ref"'),
    ({"$ref": "#/nothing"}, ERR_ARGUMENT, "points at nothing"),
    ({"$ref": "#/properties/a"}, ERR_ARGUMENT, "leads back"),
    ({"$ref": "#"}, ERR_ARGUMENT, "requires itself"),
    ({"type": "str"}, ERR_ARGUMENT, '"type"'),
    (string(maxLength=-1), ERR_ARGUMENT, '"maxLength"'),
    (3, ERR_ARGUMENT, "an object or a boolean"),
    ({"enum": []}, ERR_ARGUMENT, "at #/properties/a: no value satisfies"),
    (integer(minimum=1.2, maximum=1.8), ERR_ARGUMENT, "at #/properties/a: no value"),
    (string(pattern="^aaa$", maxLength=2), ERR_ARGUMENT, "at #/properties/a: no value"),
    (array(items=False, minItems=1), ERR_ARGUMENT, "at #/properties/a/items: no value"),
]
