"""Writes the demo model as a BF16 GGUF file, so that llama.cpp can run it too."""

import json
from pathlib import Path

import gguf

from bench.programs import DEMO_MODEL, ask_command
from tests.python.tiny_models.gguf_files import write_gguf


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(len(ids))]
    )
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    writer.add_add_bos_token(False)
    writer.add_eos_token_id(json.loads((folder / "config.json").read_bytes())["eos_token_id"])


def write(path: Path) -> None:
    folder = Path(ask_command("pull", DEMO_MODEL, "--json")["path"])
    partial = path.with_suffix(".partial")
    write_gguf(
        partial, folder, "BF16", add_tokenizer=lambda writer, _: add_tokenizer(writer, folder)
    )
    partial.rename(path)
