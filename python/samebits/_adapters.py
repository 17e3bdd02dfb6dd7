"""Adapters from files or from a state dict. PEFT's config is read without importing PEFT."""

import dataclasses
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from samebits import _hub, errors
from samebits._c import Handle, lib, take_string
from samebits._tokens import Tokenizer
from samebits._weights import StateDict, named_tensors


class Adapter(NamedTuple):
    handle: Handle
    name: str  # what replies call it
    source: str  # what records tell `verify` to load
    tokenizer: Tokenizer | None = None  # with its templates and end tokens; None is the model's


def find_base(files: _hub.ModelFiles) -> _hub.ModelFiles | None:
    """None unless the files are an adapter."""
    name = os.fsdecode(take_string(lib.sb_adapter_find_base, os.fsencode(files.path)))
    if not name:
        return None
    if name == str(files.path):
        return files
    try:
        base = _hub.resolve(name)
    except errors.Error as error:
        error.args = (f"the base of {files.name} (to name another, use lora=): {error}",)
        raise
    if base.path != files.path and take_string(lib.sb_adapter_find_base, os.fsencode(base.path)):
        raise errors.UnsupportedError(f"the base of {files.name} is an adapter too: {name}")
    return base


def from_files(
    model: Handle, tokenizer: Tokenizer | None, name: str, files: _hub.ModelFiles
) -> Adapter:
    handle = Handle(
        lib.sb_adapter_load, lib.sb_adapter_free, model.pointer, os.fsencode(files.path)
    )
    return Adapter(handle, name, files.source, tokenizer)


def _as_json(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    raise TypeError(f"an adapter's config cannot hold a {type(value).__name__}")


def from_state_dict(model: Handle, name: str, state: StateDict, config: Any) -> Adapter:
    settings = config.to_dict() if hasattr(config, "to_dict") else config
    if not isinstance(settings, Mapping):
        raise TypeError("tensors need config=, a LoraConfig or what adapter_config.json holds")
    if "peft_type" not in settings and any(hasattr(x, "peft_type") for x in settings.values()):
        first = next(iter(settings))
        raise TypeError(f"config is that of one adapter, such as peft_config[{first!r}]")
    text = json.dumps(dict(settings), default=_as_json).encode()
    with named_tensors(state) as tensors:
        arguments = model.pointer, text, len(text), *tensors
        return Adapter(
            Handle(lib.sb_adapter_from_tensors, lib.sb_adapter_free, *arguments), name, name
        )
