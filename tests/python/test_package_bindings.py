"""The bindings that cffi makes of the public headers, and the memory behind their structs."""

import gc
import os
import re
import subprocess

from locations import ROOT

from samebits._c import array, ffi, lib, span, struct


def test_every_name_that_the_package_uses_is_in_the_headers_and_the_library():
    source = "".join(path.read_text() for path in (ROOT / "python").rglob("*.py"))
    names = set(re.findall(r"\blib\.(\w+)", source))
    assert {"sb_job_poll", "SB_OK"} <= names
    assert [name for name in names if not hasattr(lib, name)] == []


def test_cffi_lays_out_each_type_as_the_compiler_does():
    """It would not if a header came to need the preprocessor, which cffi lacks."""
    headers = sorted((ROOT / "include/samebits").glob("*.h"))
    source = "".join(path.read_text() for path in headers)
    structs = re.findall(r"typedef struct \{[^}]*\} (\w+);", source)
    assert "sb_request" in structs
    lines = [f'#include "{path}"' for path in headers]
    for name in structs:
        kind = ffi.typeof(name)
        facts = [f"offsetof({name}, {member}) == {field.offset}" for member, field in kind.fields]
        facts.append(f"sizeof({name}) == {ffi.sizeof(kind)}")
        lines += [f'_Static_assert({fact}, "{fact}");' for fact in facts]
    command = [os.environ.get("CC", "cc"), "-fsyntax-only", f"-I{ROOT}/include", "-xc", "-"]
    result = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_a_struct_keeps_alive_what_it_points_to():
    def request(letter):
        stops = array("sb_string", [struct("sb_string", bytes=letter.encode() * 40, length=40)])
        biases = ffi.new("sb_logit_bias[]", [(ord(letter), 1.5)])
        defaults = lib.sb_request_defaults()
        return struct("sb_request", defaults, stop_strings=stops, sampling={"biases": biases})

    requests = {letter: request(letter) for letter in "abcdefgh"}
    gc.collect()
    for letter, made in requests.items():
        assert span(made.stop_strings[0]) == letter * 40
        assert made.sampling.biases[0].token == ord(letter)
        assert made.choices == made.sampling.top_p == 1  # the defaults stay
