"""Writes the demo model as a BF16 GGUF file, so that llama.cpp can run it too."""

import json
from pathlib import Path

import gguf
import numpy as np
from programs import DEMO_MODEL, ask_command
from shaped_model import finish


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


def add_tensors(writer: gguf.GGUFWriter, folder: Path, layers: int, head_size: int) -> None:
    file = np.memmap(folder / "model.safetensors", mode="r")
    data_start = 8 + int.from_bytes(file[:8].tobytes(), "little")
    entries = json.loads(file[8:data_start].tobytes())
    entries.pop("__metadata__", None)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for source, entry in entries.items():
        start, end = (data_start + offset for offset in entry["data_offsets"])
        halves = np.array(file[start:end]).view(np.uint16).reshape(entry["shape"])
        name = names.get_name(source, try_suffixes=(".weight",))
        if halves.ndim == 1:
            writer.add_tensor(name, (halves.astype(np.uint32) << 16).view(np.float32))
            continue
        if "q_proj" in source or "k_proj" in source:  # GGUF keeps RoPE's pairs side by side
            by_half = halves.reshape(-1, 2, head_size // 2, halves.shape[1])
            halves = by_half.swapaxes(1, 2).reshape(halves.shape)
        writer.add_tensor(name, halves, raw_dtype=gguf.GGMLQuantizationType.BF16)


def write(path: Path) -> None:
    folder = Path(ask_command("pull", DEMO_MODEL, "--json")["path"])
    config = json.loads((folder / "config.json").read_bytes())
    head_size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(None, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(head_size)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_BF16)
    add_tokenizer(writer, folder)
    add_tensors(writer, folder, config["num_hidden_layers"], head_size)
    finish(writer, path)
