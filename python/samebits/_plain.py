"""What NumPy, pandas, Arrow, PyTorch and pydantic hand over, as Python's own values."""

from collections.abc import Mapping
from typing import Any

_SCALARS = (str, int, float, bool, type(None))
_CONVERSIONS = ("as_py", "to_pylist", "tolist")  # Arrow's scalars and arrays, and all the others


def plain(value: Any) -> Any:
    """Arrays, tensors and tuples become lists, at any depth. What is unknown stays as it is."""
    if type(value) in _SCALARS:
        return value
    for name in _CONVERSIONS:
        if hasattr(value, name):
            return plain(getattr(value, name)())
    if hasattr(value, "model_dump"):
        return value.model_dump(exclude_none=True)
    if isinstance(value, Mapping):
        return {plain(key): plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def is_missing(value: Any) -> bool:
    """What a table fills a gap with: None, NaN or pandas.NA."""
    is_nan = isinstance(value, float) and value != value
    return value is None or is_nan or type(value).__name__ == "NAType"
