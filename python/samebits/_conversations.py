"""Messages and tools as the API takes them, also when they have been through a table.

Arrow, and so Parquet, Ray and `datasets`, gives all dicts at one place in a column the same keys,
and fills those that a dict lacked with None.
"""

import json
from typing import Any

from samebits._plain import is_missing

_MAY_BE_NULL = ("default", "const")  # the keywords of a schema for which null is a value


def _is_message(value: Any) -> bool:
    if isinstance(value, list):  # an Arrow map is a list of pairs
        are_pairs = all(isinstance(item, list) and len(item) == 2 for item in value)
        return are_pairs and any(key == "role" for key, _ in value)
    return isinstance(value, dict)


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 0 and _is_message(value[0])


def _without_gaps(value: Any, kept: tuple[str, ...] = ()) -> Any:
    if isinstance(value, list):
        return [_without_gaps(item, kept) for item in value]
    if not isinstance(value, dict):
        return value
    present = (key for key in value if key in kept or not is_missing(value[key]))
    return {key: _without_gaps(value[key], kept) for key in present}


def _with_whole_numbers(value: Any) -> Any:
    """A table keeps 1 as 1.0 if another row has a fraction or a gap there."""
    if isinstance(value, list):
        return [_with_whole_numbers(item) for item in value]
    if isinstance(value, dict):
        return {key: _with_whole_numbers(member) for key, member in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _call(call: Any, has_gaps: bool, from_block: bool) -> Any:
    """transformers keeps a call's arguments as a dict, and the API as JSON text."""
    function = call.get("function") if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("arguments"), dict):
        return call
    arguments = function["arguments"]
    if has_gaps or from_block:
        arguments = _with_whole_numbers(_without_gaps(arguments))
    # A block's other rows decide the order of keys.
    text = json.dumps(arguments, ensure_ascii=False, sort_keys=from_block)
    return {**call, "function": {**function, "arguments": text}}


def messages(conversation: Any, *, from_block: bool = False) -> Any:
    """Takes plain values. What is malformed is passed on, for the API to refuse by name.

    `from_block` removes every trace of the rows that the conversation was stored with.
    """
    if not is_conversation(conversation) or not all(map(_is_message, conversation)):
        return conversation
    given = [dict(message) for message in conversation]
    # Only a table gives a user's message `tool_calls`. Elsewhere, None is an argument's value.
    has_gaps = any(message.get("role") == "user" and "tool_calls" in message for message in given)
    result = [{key: x for key, x in message.items() if not is_missing(x)} for message in given]
    for message in result:
        if isinstance(calls := message.get("tool_calls"), list):
            message["tool_calls"] = [_call(call, has_gaps, from_block) for call in calls]
    return result


def tools(definitions: Any) -> Any:
    return _without_gaps(definitions, _MAY_BE_NULL)
