"""The columns of a block of rows."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from samebits import errors
from samebits._plain import plain


def read_column(rows: pa.Table, name: str) -> list[Any]:
    if name not in rows.column_names:
        raise errors.ArgumentError(f"there is no column {name}, only {rows.column_names}")
    return list(plain(rows[name]))


def check_free(rows: pa.Table, prefix: str, names: Iterable[str]) -> None:
    for name in names:
        if prefix + name in rows.column_names:
            raise errors.ArgumentError(f"there is a column {prefix + name} already: set `prefix`")
