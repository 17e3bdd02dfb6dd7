"""Schemas and patterns as Pydantic, Zod, OpenAPI and Python's re write and read them."""

import enum
import fractions
import ipaddress
import itertools
import json
import random
import re
import uuid
from typing import Annotated, Literal

import pydantic
import pytest
from grammar_checks import driver_fixture, expect, strict, validator  # noqa: F401
from grammar_driver import OBJECT
from locations import sweep_size
from pydantic import AfterValidator, BaseModel, Field, TypeAdapter
from schema_cases import ERR_UNSUPPORTED, array, integer, record, string


def expect_values(driver, schema, good, bad):
    def texts(values):
        return [json.dumps(value, ensure_ascii=False) for value in values]

    expect(driver, strict(schema), texts(good), texts(bad))


def reference(name):
    return {"$ref": f"#/components/schemas/{name}"}


def document(schema, **schemas):
    return {**schema, "components": {"schemas": schemas}}


CAT = {"properties": {"kind": string(), "lives": integer()}, "required": ["kind", "lives"]}
DOG = {"properties": {"kind": string(), "bark": string()}, "required": ["kind", "bark"]}
PETS = {
    "oneOf": [reference("Cat"), reference("Dog")],
    "discriminator": {"propertyName": "kind", "mapping": {"tom": reference("Cat")["$ref"]}},
}
TOM, FIDO = {"kind": "tom", "lives": 9}, {"kind": "Dog", "bark": ""}
NO_PETS = [{**TOM, "kind": "Dog"}, {**TOM, "kind": "Cat"}, {**FIDO, "kind": "tom"}]
FAMILY = {
    "Pet": {**PETS, "properties": {"kind": string()}},
    "Cat": {"allOf": [reference("Pet"), CAT]},
    "Dog": {"allOf": [reference("Pet"), DOG]},
}
CLOCK = r"^(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d)?$"

MEANINGS = {
    "nullable": (string(nullable=True, minLength=1), [None, "a"], ["", 1]),
    "nullable enum": (string(nullable=True, enum=["a"]), [None, "a"], ["b"]),
    "nullable alone": ({"properties": {}, "x-nullable": True}, [None, {}], [1]),
    "not nullable": (string(nullable=False), [""], [None]),
    "nullable $ref": (document({**reference("A"), "nullable": True}, A=integer()), [None, 1], [""]),
    "nullable allOf": ({"allOf": [integer()], "nullable": True}, [None, 1], [""]),
    "nullable part": ({"allOf": [integer(nullable=True), integer()]}, [1], [None]),
    "capitals": ({"type": "ARRAY", "items": {"type": "INTEGER"}}, [[1]], [[""]]),
    "mapping": (document(PETS, Cat=CAT, Dog=DOG), [TOM, FIDO], NO_PETS),
    "parent": (document(reference("Pet"), **FAMILY), [TOM, FIDO], NO_PETS),
    "child": (document(reference("Cat"), **FAMILY), [TOM], [FIDO]),
    "$ref with siblings": (
        {"definitions": {"n": integer(minimum=1)}, "$ref": "#/definitions/n", "maximum": 2},
        [1, 2],
        [0, 3],
    ),
    "$id": (array(items={"$id": "Tree", **array(items={"$ref": "Tree"})}), [[[[]]]], [[[1]]]),
    "inner $id": (
        array(items={"$id": "inner", "$defs": {"a": integer()}, "$ref": "#/$defs/a"})
        | {"$defs": {"a": string()}},
        [[1]],
        [[""]],
    ),
    "$anchor": ({"$ref": "#n", "$defs": {"a": integer(**{"$anchor": "n"})}}, [1], [""]),
    "optional of Zod": ({"anyOf": [{"not": {}}, string()]}, [""], [1]),
    "time of Zod": (string(format="time", pattern=CLOCK), ["09:30", "09:30:00"], ["09:30:00Z"]),
    "narrowed time": (string(format="time", pattern="^09"), ["09:30:00Z"], ["09:30"]),
    "name of a pattern": (string(format="starts_with", pattern=r"^a\..*"), ["a.b"], ["ab"]),
    "names of patterns": (
        string(format="md5_hex", allOf=[{"pattern": "^[0-9a-f]{32}$"}, {"pattern": "^0"}]),
        ["0" * 32],
        ["1" * 32],
    ),
    "no padding": (string(format="base64url", pattern=r"^[\w-]*$"), ["YQ"], ["YQ=="]),
    "encoding": (string(contentEncoding="base64"), ["YQ=="], ["a"]),
    "numeric keys": (
        {"type": "object", "propertyNames": integer(minimum=1)},
        [{"12": 0}],
        [{"0": 0}, {"a": 0}],
    ),
    "any character": (string(pattern="^[^]$"), ["\n", "]"], ["", "ab"]),
    "control letter": (string(pattern=r"^\cJ$"), ["\n"], ["J"]),
}


@pytest.mark.parametrize(("schema", "good", "bad"), MEANINGS.values(), ids=MEANINGS)
def test_a_schema_means_what_its_generator_means(driver, schema, good, bad):
    expect_values(driver, schema, good, bad)
    assert driver.run(["schema", schema, 0])["unenforced"] == []


@pytest.mark.parametrize("name", ["uri-reference", "json-pointer"])
def test_formats_of_the_standard_satisfy_its_checkers(driver, name):
    schema = string(format=name)
    assert name in validator(schema).format_checker.checkers
    expect_values(driver, schema, ["/a/b", ""], ["a b~"])
    for text in driver.walks(strict(schema), 30):
        validator(schema).validate(json.loads(text))


def test_no_properties_mean_any_object_except_as_a_tools_arguments(driver):
    expect_values(driver, record({"data": record({})}), [{"data": {"a": 1}}], [{"data": 1}])
    expect(driver, ["schema", record({}), OBJECT], ["{}"], ['{"a": 1}'])


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 20


class One(BaseModel):
    version: Literal[1]


class Two(BaseModel):
    version: Literal[2, "two"]


TYPES = [
    (Annotated[int | float, Field(ge=0, lt=5)], 4.5),
    (Annotated[int, AfterValidator(int), Field(gt=0, le=90, multiple_of=3)], 90),
    (Annotated[One | Two, Field(discriminator="version")], {"version": 2}),
    (dict[Level, bool], {"20": True}),
    (Annotated[str, Field(pattern=r"(?i)^[[:xdigit:]]{2}-id\b")], "aF-ID x"),
    (pydantic.UUID6, str(uuid.UUID("1ec9414c-232a-6b00-b3c8-9f6bdeced846"))),
    (pydantic.UUID8, str(uuid.UUID("2489e9ad-2ee2-8e00-8ec9-32d5f69181c0"))),
    (pydantic.Base64UrlBytes, "-_8="),
    (pydantic.IPvAnyInterface, "10.0.0.7/24"),
    (ipaddress.IPv4Interface, "10.0.0.7/8"),
    (ipaddress.IPv6Interface, "fe80::1/64"),
    (fractions.Fraction, "-3/4"),
]


@pytest.mark.parametrize(("annotation", "example"), TYPES)
def test_pydantic_accepts_what_its_schema_lets_through(driver, annotation, example):
    adapter = TypeAdapter(annotation)
    adapter.validate_json(json.dumps(example))
    expect_values(driver, adapter.json_schema(), [example], [])
    for text in driver.walks(strict(adapter.json_schema()), 25):
        adapter.validate_json(text)


def random_pattern(rng, depth, in_loop=False):
    kind = rng.randrange(8) if depth else 0
    if kind == 0:
        characters = ["a", "A", "[^a]", "[A-Z]", ".", r"\n", r"\ ", r"\W", r"\141", r"\U00000041"]
        return rng.choice([*characters, "^", r"\A", r"\Z", "(?m:$)", r"\b", r"\B", "(?#a)a", " a"])
    if kind == 1:
        return f"(?:{random_pattern(rng, depth - 1, True)}){rng.choice(['*', '+', '{,2}'])}"
    first, second = (random_pattern(rng, depth - 1, in_loop) for _ in range(2))
    if kind == 2:
        return f"(?{rng.choice(['i', 's', 'm', 'x', 'i-s', '-i', 'ms'])}:{first}){second}"
    if kind == 3:
        return f"(?P<n{rng.getrandbits(32)}>{first}|{second})"
    if kind == 4 and not in_loop:
        return f"(?{rng.choice('=!')}{first}){second}"
    return first + second


def test_flags_and_boundaries_agree_with_re(driver):
    rng = random.Random(8)
    # Versions of Python disagree about \B in the empty text.
    words = ["".join(word) for n in (1, 2, 3) for word in itertools.product("aA \n", repeat=n)]
    for _ in range(sweep_size(300)):
        pattern = rng.choice(["", "", "(?i)", "(?sm)", "(?x)", "(?u)"]) + random_pattern(rng, 3)
        wanted = [bool(re.search(pattern, word)) for word in words]
        rule = strict({"type": ["string", "null"], "pattern": pattern})
        assert driver.accepted(rule, map(json.dumps, words)) == wanted, pattern


@pytest.mark.parametrize(
    "pattern",
    [r"(?a)^\W\b", r"(?a)^\s", r"(?a)^[^\w]", "(?x) ^ é + # é\n a", r"^[\a\b]", "(?i)^日A"],
)
def test_patterns_beyond_ascii_agree_with_re(driver, pattern):
    words = ["éa", "ééa", "é", "\xa0", " a", "\b", "\a", "日a"]
    wanted = [bool(re.search(pattern, word)) for word in words]
    assert driver.accepted(strict(string(pattern=pattern)), map(json.dumps, words)) == wanted


def test_conditions_on_a_whole_text_agree_with_re(driver):
    label = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
    patterns = [
        r"^(?=.*\d)(?!.*\bx\b)(?=.*[a-z]).{3,64}$",
        rf"^(?=.{{1,253}}$){label}(?:\.{label})*$",
    ]
    words = [
        "a1b",
        "x 1",
        "xy 1",
        "abc",
        "a.b-c",
        "a-.b",
        "a" * 64 + "1",
        "a." * 126 + "a",
        "a." * 127 + "a",
    ]
    for pattern in patterns:
        wanted = [bool(re.search(pattern, word)) for word in words]
        assert driver.accepted(strict(string(pattern=pattern)), map(json.dumps, words)) == wanted


def test_what_engines_disagree_about_is_left_out(driver):
    expect_values(driver, string(pattern=r"^a\b"), ["a", "a-"], ["aé", "a—"])
    expect_values(driver, string(pattern="(?i)^[^k]$"), ["é"], ["K", "\u212a"])
    schema = record({"a": string(pattern="(?i)é")})
    assert driver.ask(strict(schema))["status"] == ERR_UNSUPPORTED
