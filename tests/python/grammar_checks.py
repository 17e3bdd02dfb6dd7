"""A driver with a small vocabulary, and the checks that the tests of grammars share."""

import jsonschema
import pytest
from grammar_driver import STRICT, Driver
from locations import BUILD
from schema_cases import CALLS, END, OTHER_END, PAD

WORDS = """a ab the Cat ABC x_y _id .com -ab (x é été 日本 日本語 😀 über abcdefghijklmnop
abcdefghijklmnopq 12 007 255 1. .5 e+ -0 true false null ": ", "} "] {" [" "" }} ]} }, \\n \\u
\\u00 \\ud83d \\ude00 \\" \\\\ http :// <think> </think> <tool_call> </tool_call> <tool _call>x
@a. T1 -02-29 ::""".split()  # noqa: SIM905
PIECES = [b"", b"a", b"\n\n", b"\n  ", b"    ", b'":\n', b"\xe6\x97", b"\xa5x", b"\xed\xa0"]
PIECES += ["a\u2028".encode(), "\u3000".encode()]


@pytest.fixture(scope="module", name="driver")
def driver_fixture(tmp_path_factory):
    tokens = [bytes([byte]) for byte in range(256)] + [b"<end>", b"END", b"[CALLS]", b"pad"]
    tokens += PIECES + [(space + word).encode() for word in WORDS for space in ("", " ")]
    file = tmp_path_factory.mktemp("grammar") / "vocabulary.json"
    running = Driver(BUILD, file, tokens, [END, CALLS, PAD], [END, OTHER_END])
    yield running
    running.close()


def strict(schema):
    return ["schema", schema, STRICT]


def validator(schema):
    checker = jsonschema.Draft202012Validator
    return checker(schema, format_checker=checker.FORMAT_CHECKER)


def expect(driver, rule, good, bad):
    texts = good + bad
    taken = [text for text, ok in zip(texts, driver.accepted(rule, texts), strict=True) if ok]
    assert taken == good
