"""An encoder's folder as llama.cpp's converter would write it, under the names that gguf maps."""

import json

import gguf
import numpy as np
from encoder_tokenizers import gguf_keys
from tokenizer_support import add_tokenizer_keys
from tokenizers import Tokenizer

from .encoders import DECODERS, ENCODERS, LAYERS, NO, YES
from .gguf_files import add_tiny_tokenizer, read_safetensors

ARCHITECTURES = {
    "bert": gguf.MODEL_ARCH.BERT,
    "xlm-roberta": gguf.MODEL_ARCH.BERT,
    "modernbert": gguf.MODEL_ARCH.MODERN_BERT,
    "nomic_bert": gguf.MODEL_ARCH.NOMIC_BERT,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "gemma3_text": gguf.MODEL_ARCH.GEMMA_EMBEDDING,
}
# What the folder's template makes of a pair.
PAIR_TEMPLATE = (
    "<|im_start|>Find the answer\nQ: {query}\nD: {document}<|im_end|>\n<|im_start|>verdict:"
)


def _keys(config, reranker):
    family = config["model_type"]
    norm = "rms_epsilon" if family in DECODERS else "epsilon"
    epsilon = 1e-6 if family in DECODERS else 1e-5 if family == "modernbert" else 1e-12
    keys = {
        "block_count": LAYERS,
        "context_length": config["max_position_embeddings"] - 2 * (family == "xlm-roberta"),
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config.get("num_key_value_heads"),
        "attention.key_length": config.get("head_dim"),
        "attention.value_length": config.get("head_dim"),
        f"attention.layer_norm_{norm}": epsilon,
        "attention.causal": None if family in DECODERS else False,
        "pooling_type": 4 if reranker else 3 if family == "qwen3" else 1,
        "classifier.output_labels": ["LABEL_0"] if reranker else None,
    }
    window = {"attention.sliding_window": 24, "attention.sliding_window_pattern": 2}
    dense = {"dense_2_feat_in": 36, "dense_2_feat_out": 70}
    dense |= {"dense_3_feat_in": 70, "dense_3_feat_out": 36}
    return keys | {
        "modernbert": window | {"rope.freq_base": 5000.0, "rope.freq_base_swa": 200.0},
        "nomic_bert": {"rope.freq_base": 1000.0},
        "qwen3": {"classifier.output_labels": ["yes", "no"] if reranker else None},
        "gemma3_text": window | dense | {"rope.freq_base": 1e6},
    }.get(family, {})


def _tensors(folder, family, reranker):
    names = gguf.get_tensor_name_map(ARCHITECTURES[family], LAYERS)
    weights = read_safetensors(folder / "model.safetensors")
    weights = {name.removeprefix(ENCODERS[family][1]): each for name, each in weights.items()}
    tensors = {}
    if family == "qwen3" and reranker:
        tensors["cls.output.weight"] = weights.pop("lm_head.weight")[[YES, NO]]
    for name, values in weights.items():
        if name.startswith("pooler."):
            continue
        if name in ("classifier.weight", "classifier.bias"):
            name = name.replace("classifier", "classifier.out_proj")
        if family == "xlm-roberta" and "position_embeddings" in name:
            values = values[2:]
        if family == "gemma3_text" and name.endswith("norm.weight"):
            values = values + 1
        name = names.get_name("model." * (family in DECODERS) + name, (".weight", ".bias"))
        tensors[name] = np.atleast_1d(values.squeeze())
    for module in folder.glob("?_Dense"):
        weight = read_safetensors(module / "model.safetensors")["linear.weight"]
        tensors[f"dense_{module.name[0]}.weight"] = weight
    return tensors


def write_encoder_gguf(path, folder, reranker=False, keys=None, vocabulary=None):
    """`keys` override the architecture's metadata, where None removes."""
    config = json.loads((folder / "config.json").read_text())
    family = config["model_type"]
    architecture = gguf.MODEL_ARCH_NAMES[ARCHITECTURES[family]]
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in (_keys(config, reranker) | (keys or {})).items():
        if value is not None:
            kind = gguf.GGUFValueType.get_type(value)
            kind = gguf.GGUFValueType.UINT32 if type(value) is int else kind
            writer.add_key_value(f"{architecture}.{key}", value, kind)
    if family in DECODERS:
        add_tiny_tokenizer(writer, config["vocab_size"])
    else:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        add_tokenizer_keys(writer, vocabulary or gguf_keys(tokenizer))
    if family == "qwen3" and reranker:
        writer.add_string("tokenizer.chat_template.rerank", PAIR_TEMPLATE)
    for name, values in _tensors(folder, family, reranker).items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
