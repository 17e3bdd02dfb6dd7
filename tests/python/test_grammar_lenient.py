"""What a lenient schema loses, what it keeps, and how the losses are named."""

import json
import random

import pytest
from grammar_checks import driver_fixture, expect, strict  # noqa: F401
from grammar_driver import OBJECT
from schema_cases import DOUBLING, array, integer, record, string


def lenient(schema):
    return ["schema", schema, 0]


def random_words(count, seed=0):
    rng = random.Random(seed)
    return [f"{rng.getrandbits(96):024x}" for _ in range(count)]


HUGE_ENUM = {"enum": random_words(30_000)}
SMALL_ENUM = {"enum": ["ok"]}
MANY_PATTERNS = {f"^{n}-": integer() for n in range(17)}

# A schema, the keywords that it loses, a value that it then allows, and one that it still does not.
LOSSES = [
    (array(items=integer(), uniqueItems=True), ["uniqueItems"], [1, 1], [""]),
    (string(format="colour", maxLength=3), ["format"], "red", "green"),
    (string(pattern=r"(a)\1", minLength=2), ["pattern"], "bc", "b"),
    ({"anyOf": [integer(), string(maxLength="2")]}, ["anyOf[1].maxLength"], "abc", None),
    ({"oneOf": [integer(), integer(minimum=0)]}, ["oneOf"], 1, ""),
    (integer(**{"not": {"const": 1}, "if": {}}), ["if", "not"], 1, ""),
    (integer(**{"$ref": "other.json"}), ["$ref"], 1, ""),
    (array(items=3, maxItems=1), ["items"], [None], [1, 1]),
    (integer(multiple_of=1 / 3, ge=1), ["multiple_of"], 1, 0),
    (HUGE_ENUM | {"maxLength": 24}, ["enum"], "other", 4),
    (string(enum=[], maxLength=1), ["enum"], "a", "ab"),
    (array(items=string(), enum=["a"]), ["enum"], ["b"], [1]),
    (integer(minimum=2, maximum=1), ["maximum", "minimum"], 0, ""),
    (record({"a": False, "b": integer()}), ["required"], {"b": 1}, {"b": ""}),
    (
        record({"a": integer()}, patternProperties=MANY_PATTERNS, additionalProperties=False),
        ["additionalProperties", "patternProperties"],
        {"a": 1, "0-": 1},
        {"a": ""},
    ),
    (
        record(dict.fromkeys(random_words(30_000), integer()), required=["a"]),
        ["properties"],
        {"a": 1, "b": ""},
        {},
    ),
    (integer(**{"$ref": DOUBLING["$ref"]}), ["$ref"], 1, ""),
]


@pytest.mark.parametrize(("inner", "lost", "allowed", "refused"), LOSSES)
def test_only_the_keywords_at_fault_are_lost(driver, inner, lost, allowed, refused):
    schema = record({"x": inner, "y": SMALL_ENUM}) | {"$defs": DOUBLING["$defs"]}
    values = [{"x": allowed, "y": "ok"}, {"x": refused, "y": "ok"}, {"x": allowed, "y": ""}, 4]
    reply = driver.run(lenient(schema), texts=[[*json.dumps(value).encode()] for value in values])
    assert reply["unenforced"] == [f"schema.properties.x.{keyword}" for keyword in lost]
    assert reply["accepted"] == [True, False, False, False]


def test_annotations_and_keywords_that_hold_are_not_named(driver):
    notes = {"title": "t", "description": "d", "default": [], "examples": [[]], "x-own": 1}
    schema = array(uniqueItems=True, maxItems=1, format="colour", **notes)
    assert driver.run(lenient(schema | {"$defs": {"unused": {"not": 1}}}))["unenforced"] == []


def test_equal_schemas_are_each_named(driver):
    colour = string(format="colour")
    schema = record({"b": colour, "a": {"allOf": [colour]}, "c": {"$ref": "#/$defs/C"}})
    rule = ["sequence", lenient(schema | {"$defs": {"C": colour}}), lenient(colour)]
    places = [".$defs.C", ".properties.a.allOf[0]", ".properties.b", ""]
    assert driver.run(rule)["unenforced"] == [f"schema{place}.format" for place in places]


def test_a_large_schema_costs_the_others_nothing(driver):
    large = record({"a": HUGE_ENUM, "b": HUGE_ENUM, "c": HUGE_ENUM, "d": record({"e": SMALL_ENUM})})
    rule = ["choice", lenient(large), lenient(SMALL_ENUM), strict({"enum": random_words(3000)})]
    assert driver.run(rule)["unenforced"] == [f"schema.properties.{key}.enum" for key in "abc"]


def test_a_schema_that_is_none_is_named_as_a_whole(driver):
    for schema in (False, "text"):
        assert driver.run(["schema", schema, OBJECT])["unenforced"] == ["schema"]
        expect(driver, ["schema", schema, OBJECT], ['{"a":1}'], ["1"])
