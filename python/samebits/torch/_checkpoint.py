"""The weights of a Hugging Face folder, under the names that CausalLM gives them."""

import glob
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from samebits._c import lib, take_string
from samebits.errors import FileError, FormatError, LimitError

EMBEDDINGS, HEAD = "model.embed_tokens.weight", "lm_head.weight"

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_TEXT_LIMIT = 256 << 20  # bytes, as in the library
_COMPANIONS = [
    "config.json",
    "generation_config.json",
    "tokenizer*",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "chat_template.*",
    "additional_chat_templates/*.jinja",
]


def checked(folder: Path, name: str | Path) -> Path:
    """A file of the model, unless the library would refuse to open it."""
    lib.sb_model_check_file(os.fsencode(folder), os.fsencode(name))
    return folder / name


def _checked_text(folder: Path, name: str | Path) -> Path:
    path = checked(folder, name)
    if path.stat().st_size > _TEXT_LIMIT:
        raise LimitError(f"{path} is larger than {_TEXT_LIMIT} bytes")
    return path


def weight_files(folder: Path) -> list[str]:
    """Those that the library would read, unless it would refuse the folder."""
    paths = take_string(lib.sb_model_list_weights, os.fsencode(folder))
    return os.fsdecode(paths).split("\0")[:-1]


def read(files: list[str]) -> dict[str, Tensor]:
    weights = {}
    for path in files:
        try:
            tensors = load_file(path)
        except OSError as error:
            raise FileError(f"cannot read {path}: {error}") from error
        except SafetensorError as error:
            raise FormatError(f"{path}: {error}") from error
        for name, tensor in tensors.items():
            if not name.endswith("rotary_emb.inv_freq"):
                weights[name if name.startswith(("model.", HEAD)) else f"model.{name}"] = tensor
    return weights


def write(folder: Path, weights: Mapping[str, Tensor], original: Path) -> None:
    """With the config, tokenizer and templates of the `original` folder."""
    # Path.glob() would pass over a link to nothing.
    names = (name for pattern in _COMPANIONS for name in glob.glob(pattern, root_dir=original))
    sources = [_checked_text(original, name) for name in names if not (original / name).is_dir()]
    folder.mkdir(parents=True, exist_ok=True)
    for source in sources:
        target = folder / source.relative_to(original)
        if not (target.exists() and target.samefile(source)):
            target.parent.mkdir(exist_ok=True)
            target.unlink(missing_ok=True)  # a link would be written through
            shutil.copyfile(source, target)
    unfinished = folder / f"{_WEIGHTS}.partial"  # so that a crash leaves the last checkpoint whole
    unfinished.unlink(missing_ok=True)
    save_file(dict(weights), unfinished, metadata={"format": "pt"})
    unfinished.replace(folder / _WEIGHTS)
    (folder / _INDEX).unlink(missing_ok=True)
