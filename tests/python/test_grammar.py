"""Schemas and token masks, against jsonschema, Pydantic, re and arithmetic."""

import itertools
import json
import operator
import random
import re
from decimal import Decimal
from fractions import Fraction

import jsonschema
import pytest
import regex
from grammar_checks import driver_fixture, expect, strict, validator  # noqa: F401
from grammar_driver import OBJECT
from locations import sweep_size
from openai.lib._pydantic import to_strict_json_schema
from schema_cases import (
    CALLS,
    CASES,
    DOUBLING,
    END,
    ERR_ARGUMENT,
    ERR_LIMIT,
    OTHER_END,
    PAD,
    REFUSALS,
    Formats,
    Maps,
    Order,
    Tree,
    array,
    integer,
    record,
    string,
)


@pytest.mark.parametrize("model", [Order, Tree, Maps, Formats])
@pytest.mark.parametrize("export", [lambda m: m.model_json_schema(), to_strict_json_schema])
def test_walks_through_a_pydantic_schema_validate(driver, model, export):
    schema = export(model)
    if export is to_strict_json_schema and model is Maps:  # the client closes this dict
        del schema["properties"]["by_pattern"]["additionalProperties"]
    texts = driver.walks(strict(schema), 60)
    assert len(set(texts)) > 50
    for text in texts:
        validator(schema).validate(json.loads(text))
        model.model_validate_json(text)


@pytest.mark.parametrize(("schema", "good", "bad"), CASES)
def test_a_schema_accepts_its_values_and_no_others(driver, schema, good, bad):
    expect(driver, strict(schema), good, bad)
    for text in driver.walks(strict(schema), 40):
        validator(schema).validate(json.loads(text))


@pytest.mark.slow
@pytest.mark.parametrize("schema", [case[0] for case in CASES] + [Maps.model_json_schema()])
def test_masks_equal_a_check_of_each_token(driver, schema):
    assert len(driver.walks(strict(schema), 2, check=True)) == 2


def test_the_format_checkers_are_installed():
    wanted = {"date-time", "time", "duration", "hostname", "uri"}
    assert wanted <= set(jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers)


def test_older_drafts_are_understood(driver):
    expect(driver, strict(integer(minimum=1, exclusiveMinimum=True)), ["2"], ["1"])
    expect(driver, strict(array(items=[integer()], additionalItems=False)), ["[1]"], ["[1,1]"])


def random_schema(rng, depth):
    def inner():
        return random_schema(rng, depth - 1)

    def some(makers):
        return {name: make() for name, make in makers.items() if rng.random() < 0.4}

    def count():
        return rng.randrange(4)

    def several():
        return [inner() for _ in range(rng.randint(1, 3))]

    kind = rng.randrange(8 if depth else 4)
    if kind == 0:
        return rng.choice([True, False, {"$ref": "#/$defs/any"}, {"enum": [1, "a", None, 2.5]}])
    if kind == 1:
        patterns = ["a", "^b*$", "^(ab)+$"]
        return string(**some({"minLength": count, "maxLength": count})) | some(
            {"pattern": lambda: rng.choice(patterns)}
        )
    if kind in (2, 3):
        bounds = some({"minimum": count, "exclusiveMaximum": count, "multipleOf": lambda: 2})
        return {"type": rng.choice(["integer", "number", ["null", "integer"]]), **bounds}
    if kind == 4:
        return array(
            **some({"items": inner, "prefixItems": several, "minItems": count, "maxItems": count})
        )
    if kind == 5:
        return {rng.choice(["anyOf", "allOf", "oneOf"]): several()}
    return {"type": "object"} | some(
        {
            "properties": lambda: {name: inner() for name in rng.sample("abcd", 3)},
            "required": lambda: rng.sample("abc", rng.randrange(3)),
            "additionalProperties": inner,
            "patternProperties": lambda: {"^[ab]": inner()},
            "propertyNames": lambda: {"maxLength": count()},
            "minProperties": count,
            "maxProperties": count,
        }
    )


def test_random_schemas_have_no_dead_ends_and_no_invalid_values(driver):
    rng = random.Random(1)
    compiled, count = 0, sweep_size(600)
    for _ in range(count):
        schema = {"allOf": [random_schema(rng, 3)], "$defs": {"any": {}}}
        lenient = driver.run(["schema", schema, 0], walks=1)
        is_enforced = driver.ask(strict(schema))["status"] == 0
        assert is_enforced == (not lenient["unenforced"]), schema
        if is_enforced:
            compiled += 1
            for text in driver.walks(strict(schema), 8):
                validator(schema).validate(json.loads(text))
    assert compiled > count / 2


def random_pattern(rng, depth, in_loop=False):
    kind = rng.randrange(8) if depth else 0
    if kind <= 1:
        return rng.choice(["a", "b", "é", '"', ".", "[ab]", "[^a]", r"\W", r"[^\W\d]", "^", "$"])
    if kind == 2:
        quantifier = rng.choice(["*", "+", "?", "{2}", "{1,2}", "{2,}", "{,2}", "*?"])
        return f"(?:{random_pattern(rng, depth - 1, True)}){quantifier}"
    first, second = (random_pattern(rng, depth - 1, in_loop) for _ in range(2))
    if kind == 3:
        return f"({first}|{second})"
    if kind == 4 and not in_loop:
        return f"(?{rng.choice('=!')}{first}){second}"
    return first + second


@pytest.mark.slow
def test_patterns_agree_with_re(driver):
    rng = random.Random(2)
    words = ["".join(word) for n in range(5) for word in itertools.product('ab"é', repeat=n)]
    for _ in range(sweep_size(300)):
        pattern = random_pattern(rng, 4)
        # A shorthand means its ASCII part, where engines would disagree.
        oracle = re.compile(pattern.replace(r"[^\W\d]", "[ab]"))
        wanted = [bool(oracle.search(word)) for word in words]
        texts = [json.dumps(word, ensure_ascii=rng.random() < 0.5) for word in words]
        rule = strict({"type": ["string", "null"], "pattern": pattern})
        assert driver.accepted(rule, texts) == wanted, pattern


@pytest.mark.parametrize(
    "pattern",
    [r"\p{L}", r"\p{Lu}", r"[\P{Ll}]", r"\pN", r"[\u00e0-\U0001F600]", r"[\x00-\x2f\t]", r"[]a-]"],
)
def test_classes_hold_across_encodings(driver, pattern):
    edges = [0x7FF, 0x800, 0xFFFD, 0x10000, 0x1D400, 0x1F600, 0x1F601, 0x10FFFF]
    characters = [chr(code) for code in [*range(0x250), *edges]]
    wanted = [bool(regex.match(pattern, character)) for character in characters]
    rule = strict(string(pattern="^" + pattern.replace(r"\U0001F600", r"\ud83d\ude00") + "$"))
    for escaped in (False, True):
        texts = [json.dumps(character, ensure_ascii=escaped) for character in characters]
        assert driver.accepted(rule, texts) == wanted


def test_the_pattern_of_a_bounded_decimal_is_enforced(driver):
    pattern = r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,3}|(?=[\d.]{1,6}0*$)\d{0,3}\.\d{0,2}0*$)$"
    for text in driver.walks(strict(string(pattern=pattern)), 50):
        assert abs(Decimal(json.loads(text))) < 1000


@pytest.mark.slow
def test_number_bounds_agree_with_arithmetic(driver):
    rng = random.Random(3)
    tests = {"minimum": operator.ge, "exclusiveMinimum": operator.gt}
    tests |= {"maximum": operator.le, "exclusiveMaximum": operator.lt}
    whole = [str(n) for n in range(-130, 131)]
    fractions = [f"{n / 100:.2f}" for n in range(-1200, 1200, 5) if n] + ["0.0", "1.001", "-0.001"]
    for _ in range(sweep_size(150)):
        kind = rng.choice(["integer", "number"])
        limits = [
            0,
            1,
            -1,
            10,
            -100,
            0.05,
            -9.95,
            rng.randint(-120, 120),
            rng.randint(-99, 99) / 10,
        ]
        bounds = {name: rng.choice(limits) for name in rng.sample(list(tests), rng.randint(1, 3))}
        multiple = rng.choice([1, 1, 2, 7, 10, 25]) if kind == "integer" else None
        step = None if multiple else rng.choice([None, "0.01", "0.05", "0.25", "1.75"])
        wanted = [
            all(tests[name](Fraction(text), Fraction(str(bounds[name]))) for name in bounds)
            and (not multiple or ("." not in text and int(text) % multiple == 0))
            and (not step or Fraction(text) % Fraction(step) == 0)
            for text in whole + fractions
        ]
        schema = {"type": [kind, "null"], **bounds} | ({"multipleOf": multiple} if multiple else {})
        schema |= {"multipleOf": float(step)} if step else {}
        assert driver.accepted(strict(schema), whole + fractions) == wanted, schema


def test_exponents_between_bounds_agree_with_arithmetic(driver):
    rng = random.Random(4)
    tests = {"minimum": operator.ge, "exclusiveMinimum": operator.gt}
    tests |= {"maximum": operator.le, "exclusiveMaximum": operator.lt}
    mantissas = [
        sign + digits for sign in ("", "-") for digits in ("1", "2.5", "2.49", "2.50", "7")
    ]
    exponents = ["0", "1", "+2", "3", "11", "-1", "-03", "-4", "-12", "-13"]
    for _ in range(sweep_size(40)):
        limits = [sign * size for sign in (1, -1) for size in (0, 2.5e-12, 0.001, 2.49, 7, 250)]
        bounds = {name: rng.choice(limits) for name in rng.sample(list(tests), rng.randint(1, 2))}

        def within(text, bounds=bounds):
            return all(tests[name](Fraction(text), Fraction(str(bounds[name]))) for name in bounds)

        texts = {f"{m}e{e}": within(m) and within(f"{m}e{e}") for m in mantissas for e in exponents}
        rule = strict({"type": ["number", "null"], **bounds})
        assert driver.accepted(rule, texts) == list(texts.values()), bounds


@pytest.mark.slow
@pytest.mark.parametrize(("inner", "status", "words"), REFUSALS)
def test_only_a_strict_schema_is_refused(driver, inner, status, words):
    schema = record({"a": inner})
    reply = driver.ask(strict(schema))
    assert reply["status"] == status
    assert reply["error"].startswith("schema: ") and words in reply["error"]
    assert driver.run(["schema", schema, OBJECT])["unenforced"]
    for text in driver.walks(["schema", schema, OBJECT], 2):
        assert isinstance(json.loads(text), dict)


def test_a_lenient_schema_keeps_what_it_can(driver):
    schema = record({"a": string(pattern=r"(a)\1", maxLength=1), "b": array(uniqueItems=True)})
    expect(driver, ["schema", schema, 0], ['{"a":" ","b":[1,1]}'], ['{"a":"ab","b":[]}', "{}"])


def test_work_is_bounded_over_all_schemas(driver):
    assert driver.ask(strict(DOUBLING))["status"] == ERR_LIMIT
    expect(driver, ["choice", *[["schema", DOUBLING, OBJECT]] * 300], ['{"a":1}'], ["1"])


def test_many_schemas_share_what_they_have_in_common(driver):
    link = string(format="uri")
    tools = [strict(record({f"link{n}": link})) for n in range(300)]
    dropped = ["schema", record({"a": link, "b": False}), 0]
    kept = ["schema", record({"a": link}), 0]
    expect(driver, ["choice", *tools], ['{"link299":"https://a.org"}'], ['{"link299":"a"}'])
    expect(driver, ["sequence", dropped, kept], ['{}{"a":"https://a.org"}'], ['{}{"a":"a"}'])
    loose = string(pattern=r"(a)\1")
    assert driver.ask(["sequence", ["schema", loose, 0], strict(loose)])["status"] != 0


def test_a_long_answer_outlives_the_cache(driver):
    rule = strict(array(items=array(items=string(maxLength=9000), maxItems=1)))
    texts = [json.dumps([["x" * length]]) for length in (9000, 9001)]
    expect(driver, rule, texts[:1], texts[1:])
    assert len(driver.run(rule, time=[*texts[0].encode(), END])["seconds"]) == len(texts[0]) + 1


def test_end_tokens_are_not_text(driver):
    expect(
        driver, strict(string()), [[34, 34, OTHER_END]], [[34, OTHER_END, 34], [34, 34, END, 32]]
    )
    assert driver.ask(["token", END])["status"] == ERR_ARGUMENT
    assert driver.ask(["choice"])["status"] == ERR_ARGUMENT


def test_thinking_may_precede_json(driver):
    think = ["sequence", ["marker", "<think>"], ["text_through", "</think>"], ["whitespace"]]
    rule = ["sequence", ["optional", think], ["json_object"]]
    good = ["{}", '<think>é{</thin</think>\n\n{"a":[]}']
    expect(driver, rule, good, ["<think>{}", "<think></think></think>{}", "x{}", "[]"])


def test_a_marker_in_free_text_starts_a_call(driver):
    call = ["sequence", ["text_through", "<tool_call>"], strict(record({"a": integer()}))]
    rule = ["sequence", ["repeat", call], ["text_without", "<tool_call>"]]
    good = ["", "<tool_call", 'x<<tool_call>{"a":1}y<tool_call>{"a":2}']
    expect(driver, rule, good, ["<tool_call>", "<<tool_call>x", "<tool_call>{}", b"\xff", [PAD]])
    texts = driver.walks(rule, 40) + driver.walks(rule, 3, check=True)
    assert any("<tool_call>" in text for text in texts)
    for text in texts:
        assert text.count("<tool_call>") == len(re.findall(r'<tool_call>\{\s*"a":', text))


def test_a_special_token_is_not_its_text(driver):
    expect(driver, ["marker", "[CALLS]"], [[CALLS]], ["[CALLS]", [PAD]])
    expect(driver, ["literal", "[CALLS]"], ["[CALLS]"], [[CALLS]])
    rule = ["sequence", ["text_through", "[CALLS]"], ["repeat", ["optional", ["token", PAD]]]]
    expect(driver, rule, [[97, CALLS, PAD, PAD], "a[CALLS]"], ["a", [PAD]])
    assert driver.walks(["sequence", ["token", CALLS], ["token", 97]], 1, True) == ["[CALLS]a"]
