"""The C API through cffi, under the names that it has in include/samebits/.

Nothing is declared here: cffi reads the headers. It releases the GIL during each call.
"""

from samebits._c.library import COMMAND, exception, ffi, lib
from samebits._c.memory import Handle, array, digest_text, span, string, struct, take_string

__all__ = [
    "COMMAND",
    "Handle",
    "array",
    "digest_text",
    "exception",
    "ffi",
    "lib",
    "span",
    "string",
    "struct",
    "take_string",
]
