"""Turns the public headers into a Python module, whose `ffi` knows all that they declare.

A wheel's build runs `python headers.py HEADER_FOLDER OUTPUT`. A checkout does the same on import.
"""

import io
import re
import sys
from contextlib import redirect_stdout
from graphlib import TopologicalSorter
from pathlib import Path

import cffi

_INCLUDE = re.compile(r'^#include "samebits/(.*)"', re.MULTILINE)
# cffi has no preprocessor. It takes the standard types, comments, and macros that are integers.
_NOT_FOR_CFFI = re.compile(
    r"""^\#ifdef\ __cplusplus\n.*\n\#endif
      | ^\#(?!define\ \w+\ \d+u?\ *(?:$|/\*)) (?:.*\\\n)*.*  # a directive, with its continuations
      | ^SB_API""",
    re.MULTILINE | re.VERBOSE,
)


def module_source(folder: Path) -> str:
    headers = {path.name: path.read_text("utf-8") for path in sorted(folder.glob("*.h"))}
    includes = {name: _INCLUDE.findall(text) for name, text in headers.items()}
    joined = "".join(headers[name] for name in TopologicalSorter(includes).static_order())
    builder, source = cffi.FFI(), io.StringIO()
    builder.cdef(_NOT_FOR_CFFI.sub("", joined))
    builder.set_source("bindings", None)
    with redirect_stdout(None):  # it reports its progress
        builder.emit_python_code(source)
    return source.getvalue()


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(module_source(Path(sys.argv[1])))
