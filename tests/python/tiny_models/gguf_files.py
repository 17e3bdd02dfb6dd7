"""Models as GGUF files, written with the `gguf` package as llama.cpp would write them.

path = write_gguf(tmp_path / "model.gguf", write_model(tmp_path / "model", "qwen3"), "BF16")
"""

import json
import re

import gguf
import numpy as np

from . import tokenizer
from .architectures import family_of, gguf_architecture, gguf_metadata
from .folders import TEXT_HALF

Type = gguf.GGMLQuantizationType
ARCHITECTURES = {name: architecture for architecture, name in gguf.MODEL_ARCH_NAMES.items()}
ALWAYS_F32 = r"ffn_gate_inp|position_embd|conv(1d)?\.weight|norm\.weight|\.bias$|ssm_[ad]$"


def read_safetensors(path):
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    weights = {}
    for name, entry in json.loads(content[8:start]).items():
        if name != "__metadata__":
            data = np.frombuffer(content, np.uint8, offset=start)[slice(*entry["data_offsets"])]
            weights[name] = gguf.dequantize(data, Type[entry["dtype"]]).reshape(entry["shape"])
    return weights


def gguf_tensors(config, weights):
    """A checkpoint's tensors under GGUF's names, with each layer's experts stacked."""
    layers = gguf_metadata(config)["block_count"]
    architecture = family_of(config).gguf_names_as or gguf_architecture(config)
    names = gguf.get_tensor_name_map(ARCHITECTURES[architecture], layers)
    tensors, experts = {}, {}
    for source, values in family_of(config).to_gguf(config, weights).items():
        stacked, count = re.subn(r"experts\.\d+", "experts", source)
        name = names.get_name(stacked, (".weight", ".bias")) or source
        if count:
            experts.setdefault(name, []).append(values)
        else:
            tensors[name] = values
    return tensors | {name: np.stack(group) for name, group in experts.items()}


def is_always_f32(name, shape):
    return len(shape) == 1 or bool(re.search(ALWAYS_F32, name))


def add_tiny_tokenizer(writer, size):
    texts = tokenizer.token_texts()
    kinds = [gguf.TokenType.NORMAL] * tokenizer.END_OF_TEXT
    kinds += [gguf.TokenType.CONTROL] * len(tokenizer.SPECIAL_TOKENS)
    kinds += [gguf.TokenType.USER_DEFINED] * len(tokenizer.PLAIN_ADDED_TOKENS)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(texts + [f"[PAD{i}]" for i in range(len(texts), size)])
    writer.add_token_types(kinds + [gguf.TokenType.UNUSED] * (size - len(kinds)))
    writer.add_token_merges(tokenizer.MERGES)
    writer.add_eos_token_id(tokenizer.IM_END)
    writer.add_chat_template(tokenizer.CHATML)


def write_tensors(
    path, config, tensors, store="F32", *, keys=None, add_tokenizer=add_tiny_tokenizer, **options
):
    """Returns the path of the first file.

    `store` is the type of the matrices, or a function from their values to (data, type).
    `keys` override the architecture's metadata, where None removes.
    """
    architecture = options.pop("architecture", gguf_architecture(config))
    writer = gguf.GGUFWriter(path, architecture, **options)
    for key, value in {**gguf_metadata(config), **(keys or {})}.items():
        if isinstance(value, np.ndarray):  # of 64-bit integers
            kinds = gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.UINT64
            writer.add_key_value(f"{architecture}.{key}", value.tolist(), *kinds)
        elif value is not None:
            kind = gguf.GGUFValueType.get_type(value)
            kind = gguf.GGUFValueType.UINT32 if type(value) is int and value >= 0 else kind
            writer.add_key_value(f"{architecture}.{key}", value, kind)
    add_tokenizer(writer, config["vocab_size"])
    for name, values in tensors.items():
        if is_always_f32(name, values.shape):
            data, kind = values, Type.F32
        elif callable(store):
            data, kind = store(values)
        else:
            data, kind = gguf.quantize(values, Type[store]), Type[store]
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(path)[0]


def write_gguf(path, folder, store="F32", *, edit=None, **options):
    """Converts a Hugging Face folder, as write_tensors() says. `edit` is given the tensors."""
    config = json.loads((folder / "config.json").read_text())
    config = config.get("text_config", config)
    weights = read_safetensors(folder / "model.safetensors")
    weights = {name.replace(TEXT_HALF, "model."): values for name, values in weights.items()}
    tensors = {name: values.copy() for name, values in gguf_tensors(config, weights).items()}
    if edit:
        edit(tensors)
    return write_tensors(path, config, tensors, store, **options)
