"""Objects whose properties come in any order, against jsonschema."""

import itertools
import json
import random

import jsonschema
from grammar_checks import driver_fixture, expect, strict, validator  # noqa: F401
from grammar_driver import ANY_ORDER, ONE_LINE
from locations import sweep_size
from schema_cases import ERR_ARGUMENT, array, integer, record, string

NAMES = ["a", "ab", "abc", "b", "", 'q"', "é", "è"]


def as_object(members):
    pairs = (
        f"{json.dumps(key, ensure_ascii=False)}: {json.dumps(value)}" for key, value in members
    )
    return "{" + ", ".join(pairs) + "}"


def random_object(rng):
    names = rng.sample(NAMES, rng.randint(1, 4))
    values = [integer(), integer(), integer(), False, integer(minimum=1, maximum=0)]
    schema = record({name: rng.choice(values) for name in names})
    schema["required"] = rng.sample(names, rng.randrange(len(names)))
    schema["additionalProperties"] = rng.choice([False, integer()])
    for keyword in ("minProperties", "maxProperties"):
        if rng.random() < 0.4:
            schema[keyword] = rng.randrange(len(names) + 1)
    return schema


def test_every_order_of_every_valid_object_is_allowed_and_nothing_else(driver):
    rng = random.Random(5)
    satisfiable = 0
    for _ in range(sweep_size(80)):
        schema = random_object(rng)
        keys = [*schema["properties"], "abx"]
        orders = [order for n in range(6) for order in itertools.permutations(keys, n)]
        wanted = [*map(validator(schema).is_valid, (dict.fromkeys(order, 1) for order in orders))]
        if not any(wanted):
            assert driver.ask(strict(schema))["status"] == ERR_ARGUMENT, schema
            continue
        satisfiable += 1
        orders += [(*order, order[0]) for order in orders if order and order[0] != "abx"]
        wanted += [False] * (len(orders) - len(wanted))
        texts = [as_object((key, 1) for key in order) for order in orders]
        assert driver.accepted(strict(schema), texts) == wanted, schema
        for text in driver.walks(strict(schema), 4):  # the driver stops at a dead end
            validator(schema).validate(json.loads(text))
    assert satisfiable > sweep_size(30)


def test_masks_of_such_an_object_equal_a_check_of_each_token(driver):
    schema = record(dict.fromkeys(NAMES, {"type": "null"}), required=["b"], maxProperties=5)
    assert len(driver.walks(strict(schema), 3, check=True)) == 3


def test_a_thousand_properties_are_taken_shuffled_and_each_once(driver):
    rng = random.Random(6)
    names = [f"{rng.choice(['get', 'set', 'is'])}_{n}" for n in range(1000)]
    schema = record(dict.fromkeys(names, string(maxLength=20)), required=names[::7])
    members = [(name, "some text") for name in rng.sample(names, len(names))]
    without_required = [member for member in members if member[0] != names[700]]
    bad = [as_object([*members[:-1], members[0], members[-1]]), as_object(without_required)]
    expect(driver, strict(schema), [as_object(members)], bad)


def test_each_level_of_a_recursive_union_keeps_its_own_keys(driver):
    def node(tag):
        properties = {"next": {"$ref": "#"}, "size": integer(), "tag": {"const": tag}}
        return record(properties, required=["tag"])

    rng = random.Random(7)
    value = {"tag": 0}
    for _ in range(150):
        members = [("next", value), ("tag", rng.randrange(4)), ("size", 1)][: rng.randint(2, 3)]
        value = dict(rng.sample(members, len(members)))
    text = json.dumps(value)
    bad = [text.replace('{"tag": 0}', inner) for inner in ("{}", '{"tag": 0, "tag": 0}')]
    expect(driver, strict({"anyOf": [node(tag) for tag in range(4)]}), [text], bad)


def test_an_object_that_must_hold_itself_has_no_value(driver):
    endless = record({"self": {"$ref": "#"}, "never": False}, required=[], minProperties=1)
    assert driver.ask(strict(endless))["status"] == ERR_ARGUMENT
    endless["properties"]["end"] = {"type": "null"}
    for text in driver.walks(strict(endless), 10):
        jsonschema.validate(json.loads(text), endless)


def test_required_properties_keep_their_order_unless_any_is_asked_for(driver):
    schema = record({"reason": string(), "answer": integer()})
    in_order, reversed_order = '{"reason": "", "answer": 1}', '{"answer": 1, "reason": ""}'
    for rule in (strict(schema), ["schema", schema, 0]):
        expect(driver, rule, [in_order], [reversed_order])
    expect(driver, ["schema", schema, ANY_ORDER], [in_order, reversed_order], ['{"answer": 1}'])


def test_other_keys_cannot_put_off_a_required_one_without_end(driver):
    schema = record({"id": integer(), "note": string()}, required=["id"], additionalProperties=True)
    others = [(f"other{n}", n) for n in range(40)]
    good = [as_object([*others[:16], ("id", 1), *others[16:], ("note", "")])]
    expect(driver, strict(schema), good, [as_object([*others[:17], ("id", 1)])])


def test_a_value_on_one_line_has_only_single_spaces(driver):
    rule = ["schema", record({"a": array()}), ONE_LINE]
    expect(driver, rule, ['{ "a": [1, {}] }', '{"a":[]}'], ['{"a": []\n}', '{"a": [\n\t1]}'])
