import itertools
import math
import re

import numpy as np

from ..family import Family, Tensor, changed, layer_names
from ..recurrent import add_convolution
from ..tokenizer import IM_END
from . import qwen3_5

# With so many heads, no two groups tie at a merit of zero, which transformers leaves undefined.
CONFIG = qwen3_5.CONFIG | {"hc_count": 3, "hc_lowrank": 13, "output_gate_type": "sigmoid"}
CONFIG |= {"indexer_n_heads": 16, "indexer_kv_heads": 1, "indexer_head_dim": 10}
CONFIG |= {"indexer_budget": 80, "indexer_compress_ratio": 4}
NGRAMS = {"ple_layer_ids": [3], "ple_embed_dim": 28, "ngram_size": 3, "heads_per_ngram": 2}
NGRAMS |= {"ngram_vocab_size_base": 50, "split_ngram_parts": 4, "ple_conv_kernel_size": 4}
COMMON_TOKEN = 184  # which the tests' tokens hold several times


def head_rows(config):
    numbers = itertools.count(config["ngram_vocab_size_base"])
    primes = (n for n in numbers if all(n % divisor for divisor in range(2, math.isqrt(n) + 1)))
    return list(itertools.islice(primes, (config["ngram_size"] - 1) * config["heads_per_ngram"]))


def multipliers(config):
    def mix(z):
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    states = [(1234 + 0x9E3779B97F4A7C15 * (i + 2)) % 2**64 for i in range(config["ngram_size"])]
    return [mix(state) % ((2**63 - 1) // config["vocab_size"] // 2) * 2 + 1 for state in states]


def add_reader(layout, name, config, shares=True):
    wide, rank = config["hc_count"] * config["hidden_size"], config["hc_lowrank"]
    layout.norm(f"{name}.hc_norm", wide, mean=0)
    layout.linear(f"{name}.input_mix_weight_down", rank, wide, gain=3)
    layout.linear(f"{name}.input_mix_weight_up", wide, rank, gain=2)
    if shares:
        layout.linear(f"{name}.block_inject_weight", config["hc_count"], wide, gain=2)


def add_ngrams(layout, name, config):
    width, rows = config["ple_embed_dim"], head_rows(config)
    wide, shards = config["hc_count"] * config["hidden_size"], config["split_ngram_parts"]
    shape = -(-sum(rows) // 128) * 128 // shards, width // len(rows)
    for i in range(shards):
        layout[f"{name}.ple_embedding.ngram_embedding.shard_{i}.weight"] = Tensor(shape, 1)
    layout.linear(f"{name}.key_proj", wide, width)
    layout.linear(f"{name}.value_proj", config["hidden_size"], width)
    for part in "key", "query", "conv":
        layout.norm(f"{name}.norm_{part}", wide, mean=0)
    add_convolution(layout, f"{name}.conv1d", wide, config["ple_conv_kernel_size"])


def add_tensors(layout, config):
    hidden, head = config["hidden_size"], config["indexer_head_dim"]
    layout.linear("model.embed_tokens", config["vocab_size"], hidden, gain=2)
    layout.linear("lm_head", config["vocab_size"], hidden, gain=4)
    add_reader(layout, "model.hyper_connection_mixer", config, shares=False)
    qwen3_5.add_blocks(layout, config)
    for layer, recurs in zip(layer_names(config), qwen3_5.recurrent_layers(config), strict=True):
        add_reader(layout, f"{layer}.attn_hyper_connection", config)
        add_reader(layout, f"{layer}.mlp_hyper_connection", config)
        if not recurs:
            indexer = f"{layer}.self_attn.indexer"
            layout.linear(
                f"{indexer}.index_qk_proj", (config["indexer_n_heads"] + 1) * head, hidden
            )
            layout.norm(f"{indexer}.q_layernorm", head, mean=0)
            layout.norm(f"{indexer}.k_layernorm", head, mean=0)
    for number in config.get("ple_layer_ids", []):
        add_ngrams(layout, f"model.layers.{number - 1}.ple", config)


def gguf_keys(config):
    rows, ratio = head_rows(config), config["indexer_compress_ratio"]
    return qwen3_5.gguf_keys(config) | {
        "hyper_connection.count": config["hc_count"],
        "hyper_connection.low_rank": config["hc_lowrank"],
        "attention.indexer.head_count": config["indexer_n_heads"],
        "attention.indexer.key_length": config["indexer_head_dim"],
        "attention.indexer.top_k": config["indexer_budget"],
        "attention.compress_ratios": [0 if r else ratio for r in qwen3_5.recurrent_layers(config)],
        "ple.layers": [number - 1 for number in config["ple_layer_ids"]],
        "ple.ngram_size": config["ngram_size"],
        "ple.heads_per_ngram": config["heads_per_ngram"],
        "ple.conv_kernel": config["ple_conv_kernel_size"],
        "ple.eos_token_id": config["eos_token_id"],
        "ple.layer_multipliers": np.uint64(multipliers(config)),
        "ple.head_offsets": np.uint64(np.cumsum(rows) - rows),
        "ple.head_vocab_sizes": np.uint64(rows),
        "embedding_length_per_layer_input": config["ple_embed_dim"] // len(rows),
    }


# The `gguf` package has no names for these.
GGUF_NAMES = {
    r"model\.hyper_connection_mixer\.": "output_hc_",
    r"attn_hyper_connection\.": "hc_attn_",
    r"mlp_hyper_connection\.": "hc_ffn_",
    r"(?<=_)(hc_(?=norm)|input_mix_weight_)": "",
    r"block_inject_weight": "inject",
    r"self_attn\.indexer": "indexer",
    r"(?<=indexer\.[qk]_)layer": "",
    r"ple\.(key|value)_proj": r"ple_\1",
    r"ple\.": "ple_",
    r"model\.layers(?=\.\d+\.(hc_|indexer|ple_))": "blk",
}


def to_gguf(config, weights):
    renamed = {}
    for name, values in weights.items():
        for pattern, replacement in GGUF_NAMES.items():
            name = re.sub(pattern, replacement, name)
        renamed[name] = values
    shards = [renamed.pop(name) for name in list(renamed) if "shard_" in name]
    renamed["per_layer_token_embd.weight"] = np.concatenate(shards)
    for name in list(renamed):
        if "index_qk" in name:
            q, k = np.split(renamed.pop(name), [-config["indexer_head_dim"]])
            renamed |= {name.replace("index_qk", "q"): q, name.replace("index_qk", "k"): k}
        elif "_inject" in name and config.get("joined_in_gguf"):
            both = [renamed.pop(name.replace("inject", "down")), renamed.pop(name)]
            renamed[name.replace("inject", "down_inject")] = np.concatenate(both)
    return changed(qwen3_5.to_gguf(config, renamed), "ple_norm", lambda gains: gains + 1)


def wrapper(name, title):
    architectures = [f"{title}ForConditionalGeneration"]
    return {"model_type": name, "architectures": architectures, "vision_config": qwen3_5.VISION}


QWEN4 = Family(
    "qwen4_text",
    {"architectures": ["Qwen4ForCausalLM"], **CONFIG},
    add_tensors,
    options=[{"indexer_budget": 33, "indexer_compress_ratio": 3}, {"output_gate_type": ...}],
    wrapper=wrapper("qwen4", "Qwen4"),
    in_gguf=False,
)

QWEN4_MOE = Family(
    "qwen4_moe_text",
    {"architectures": ["Qwen4MoeForCausalLM"], **CONFIG | qwen3_5.EXPERTS},
    add_tensors,
    options=[{"norm_topk_prob": False}],
    wrapper=wrapper("qwen4_moe", "Qwen4Moe"),
    in_gguf=False,
)

QWEN4_EXP = Family(
    "qwen4_exp_text",
    {"architectures": ["Qwen4ExpForCausalLM"], **CONFIG | qwen3_5.EXPERTS | NGRAMS},
    add_tensors,
    options=[
        {"eos_token_id": [COMMON_TOKEN, IM_END], "seed": 7},
        {"ple_layer_ids": [1], "ngram_size": 5, "heads_per_ngram": 1, "ple_conv_kernel_size": 2},
    ],
    published={"Qwen3.8-Flash-Next": {"layer_types": qwen3_5.PUBLISHED["layer_types"]}},
    wrapper=wrapper("qwen4_exp", "Qwen4Exp"),
    gguf_architecture="qwen4exp",
    gguf_names_as="qwen35moe",
    gguf_keys=gguf_keys,
    to_gguf=to_gguf,
    gguf_options=[{"joined_in_gguf": True}],
    same_bits_in_gguf=False,
    for_llama_cpp=qwen3_5.SQUARE_STATE | {"hidden_size": 80, "ple_embed_dim": 80, "hc_count": 4},
)
