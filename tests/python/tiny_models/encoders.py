"""Small random embedders and rerankers, as sentence-transformers saves them.

folder = write_encoder(tmp_path / "model", "bert", reranker=False, limit=64)
"""

import json
from pathlib import Path

import numpy as np

from .folders import write_safetensors
from .tokenizer import END_OF_TEXT, write_json, write_tokenizer

HIDDEN, MLP, LAYERS = 36, 50, 3
YES, NO = ord("y"), ord("n")

SIZES = {
    "hidden_size": HIDDEN,
    "intermediate_size": MLP,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 3,
    "max_position_embeddings": 322,
}
GROUPED = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 10}

# Each family's class in transformers, what its classifier puts before the base model's names, and
# its own keys.
ENCODERS = {
    "bert": ("Bert", "bert.", {"type_vocab_size": 2}),
    "roberta": ("Roberta", "roberta.", {"type_vocab_size": 1, "layer_norm_eps": 1e-5}),
    "xlm-roberta": ("XLMRoberta", "roberta.", {"type_vocab_size": 1}),
    "mpnet": ("MPNet", "mpnet.", {}),
    "modernbert": (
        "ModernBert",
        "model.",
        {
            "local_attention": 24,
            "global_attn_every_n_layers": 2,
            "global_rope_theta": 5000.0,
            "local_rope_theta": 200.0,
            "classifier_pooling": "mean",
            **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0),
            **dict.fromkeys(["cls_token_id", "sep_token_id"], 0),
        },
    ),
    "nomic_bert": ("NomicBert", "nomic_bert.", {"type_vocab_size": 2}),
    "qwen3": ("Qwen3", "model.", GROUPED | {"pad_token_id": END_OF_TEXT, "rope_theta": 1e4}),
    "gemma3_text": (
        "Gemma3Text",
        "model.",
        GROUPED
        | {
            "use_bidirectional_attention": True,
            "sliding_window": 24,
            "sliding_window_pattern": 2,
            "query_pre_attn_scalar": 10,
            "pad_token_id": END_OF_TEXT,
        },
    ),
}
DECODERS = ("qwen3", "gemma3_text")

PAIR_TEMPLATE = (
    "{% set task = messages | selectattr('role', 'eq', 'system') | map(attribute='content') "
    "| first | default('Find the answer') %}<|im_start|>{{ task }}\nQ: "
    "{{ messages | selectattr('role', 'eq', 'query') | map(attribute='content') | first }}\nD: "
    "{{ messages | selectattr('role', 'eq', 'document') | map(attribute='content') | first }}"
    "<|im_end|>\n<|im_start|>verdict:"
)


def _linear(name, rows=HIDDEN, columns=HIDDEN, bias=True):
    return {f"{name}.weight": (rows, columns)} | ({f"{name}.bias": (rows,)} if bias else {})


def _norm(name, size=HIDDEN, bias=True):
    return {f"{name}.weight": (size,)} | ({f"{name}.bias": (size,)} if bias else {})


def _each_layer(prefix, shapes):
    return {f"{prefix}.{i}.{name}": shape for i in range(LAYERS) for name, shape in shapes.items()}


def _bert_shapes(config):
    shapes = _linear("embeddings.word_embeddings", config["vocab_size"], bias=False)
    shapes["embeddings.position_embeddings.weight"] = (config["max_position_embeddings"], HIDDEN)
    layer = _linear("intermediate.dense", MLP) | _linear("output.dense", HIDDEN, MLP)
    if config["model_type"] == "mpnet":
        shapes["encoder.relative_attention_bias.weight"] = (32, config["num_attention_heads"])
        names, norm = ["attn.q", "attn.k", "attn.v", "attn.o"], "attention.LayerNorm"
    else:
        shapes["embeddings.token_type_embeddings.weight"] = (config["type_vocab_size"], HIDDEN)
        names = ["self.query", "self.key", "self.value", "output.dense"]
        norm = "attention.output.LayerNorm"
    for name in names:
        layer |= _linear(f"attention.{name}")
    layer |= _norm(norm) | _norm("output.LayerNorm")
    shapes |= _norm("embeddings.LayerNorm") | _linear("pooler.dense")
    return shapes | _each_layer("encoder.layer", layer)


def _nomic_shapes(config):
    shapes = _linear("embeddings.word_embeddings", config["vocab_size"], bias=False)
    shapes |= _linear("embeddings.token_type_embeddings", 2, bias=False)
    layer = {"attn.Wqkv.weight": (3 * HIDDEN, HIDDEN), "attn.out_proj.weight": (HIDDEN, HIDDEN)}
    layer |= {f"mlp.{name}.weight": (MLP, HIDDEN) for name in ("fc11", "fc12")}
    layer |= {"mlp.fc2.weight": (HIDDEN, MLP)} | _norm("norm1") | _norm("norm2")
    shapes |= _norm("emb_ln") | _linear("pooler.dense")
    return shapes | _each_layer("encoder.layers", layer)


def _modernbert_shapes(config):
    layer = _linear("attn.Wqkv", 3 * HIDDEN, bias=config.get("attention_bias"))
    layer |= _linear("attn.Wo", bias=config.get("attention_bias"))
    layer |= _linear("mlp.Wi", 2 * MLP, bias=config.get("mlp_bias"))
    layer |= _linear("mlp.Wo", HIDDEN, MLP, bias=config.get("mlp_bias"))
    shapes = _linear("embeddings.tok_embeddings", config["vocab_size"], bias=False)
    for name in ("attn_norm", "mlp_norm"):
        layer |= _norm(name, bias=config.get("norm_bias"))
    for name in ("embeddings.norm", "final_norm"):
        shapes |= _norm(name, bias=config.get("norm_bias"))
    shapes |= _each_layer("layers", layer)
    return {name: shape for name, shape in shapes.items() if ".0.attn_norm" not in name}


def _decoder_shapes(config):
    head = config["head_dim"]
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    rows = {"q": queries, "k": keys, "v": keys}
    layer = {f"self_attn.{name}_proj": (count, HIDDEN) for name, count in rows.items()}
    layer |= {"self_attn.o_proj": (HIDDEN, queries), "mlp.down_proj": (HIDDEN, MLP)}
    layer |= dict.fromkeys(["mlp.gate_proj", "mlp.up_proj"], (MLP, HIDDEN))
    layer |= dict.fromkeys(["self_attn.q_norm", "self_attn.k_norm"], (head,))
    norms = ["input", "post_attention"]
    norms += ["pre_feedforward", "post_feedforward"] * (config["model_type"] != "qwen3")
    layer |= {f"{name}_layernorm": (HIDDEN,) for name in norms}
    shapes = {"embed_tokens": (config["vocab_size"], HIDDEN), "norm": (HIDDEN,)}
    return {f"{name}.weight": s for name, s in (shapes | _each_layer("layers", layer)).items()}


def _base_shapes(config):
    family = config["model_type"]
    if family in DECODERS:
        return _decoder_shapes(config)
    others = {"modernbert": _modernbert_shapes, "nomic_bert": _nomic_shapes}
    return others.get(family, _bert_shapes)(config)


def _classifier_shapes(config):
    family, labels = config["model_type"], len(config.get("id2label", ""))
    if config["architectures"][0].endswith("CausalLM"):
        tied = config.get("tie_word_embeddings")
        return {} if tied else _linear("lm_head", config["vocab_size"], bias=False)
    if family in DECODERS:
        return _linear("score", labels, bias=False)
    if family in ("bert", "nomic_bert"):
        return _linear("classifier", labels)
    if family == "modernbert":
        head = _linear("head.dense", bias=config.get("classifier_bias"))
        return (
            head | _norm("head.norm", bias=config.get("norm_bias")) | _linear("classifier", labels)
        )
    return _linear("classifier.dense") | _linear("classifier.out_proj", labels)


def _write_weights(folder, shapes, rng, gain=1):
    def draw(name, shape):
        if len(shape) == 2:
            return rng.normal(0, 1.2 / np.sqrt(shape[1]), shape)
        return rng.normal(gain * name.endswith("weight"), 0.2, shape)

    weights = {name: draw(name, shape).astype(np.float32) for name, shape in shapes.items()}
    write_safetensors(folder / "model.safetensors", weights)


def _write_tokenizer(folder, family, template):
    """Returns the size of the vocabulary."""
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<|endoftext|>"}
    if family in DECODERS:
        write_tokenizer(folder, None)
        write_json(folder / "tokenizer_config.json", settings | {"chat_template": template})
        return END_OF_TEXT + 9
    from encoder_tokenizers import unigram_tokenizer, wordpiece_tokenizer

    if family in ("bert", "nomic_bert", "modernbert"):
        tokenizer, settings["pad_token"] = wordpiece_tokenizer(), "[PAD]"
    else:
        tokenizer, settings["pad_token"] = unigram_tokenizer(), "<pad>"
    if family in ("bert", "nomic_bert"):
        settings["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
        settings |= {"cls_token": "[CLS]", "sep_token": "[SEP]"}
    tokenizer.save(str(folder / "tokenizer.json"))
    write_json(folder / "tokenizer_config.json", settings)
    return tokenizer.get_vocab_size()


def pooling(mode, **keys):
    return "Pooling", {"embedding_dimension": HIDDEN, "pooling_mode": mode, **keys}


def dense(inputs, outputs, activation="linear.Identity", bias=False, **keys):
    sizes = {"in_features": inputs, "out_features": outputs, "bias": bias}
    return "Dense", sizes | {"activation_function": f"torch.nn.modules.{activation}", **keys}


NORMALIZE = "Normalize", {}
LOGIT_SCORE = "LogitScore", {"true_token_id": YES, "false_token_id": NO}
USUAL_MODULES = {
    "qwen3": [pooling("lasttoken"), NORMALIZE],
    "gemma3_text": [pooling("mean"), dense(HIDDEN, 70), dense(70, 20), NORMALIZE],
}


def _write_modules(folder, modules, rng):
    listed = [("", "Transformer")]
    for number, (kind, keys) in enumerate(modules, 1):
        place = folder / f"{number}_{kind}"
        place.mkdir()
        write_json(place / "config.json", keys)
        if kind == "Dense":
            shapes = _linear("linear", keys["out_features"], keys["in_features"], keys["bias"])
            _write_weights(place, shapes, rng)
        if kind == "LayerNorm":
            _write_weights(place, _norm("norm", keys["dimension"]), rng)
        listed.append((place.name, kind))
    packages = {"LogitScore": "cross_encoder.modules.logit_score"}
    entries = [
        {"idx": i, "name": str(i), "path": path}
        | {"type": f"sentence_transformers.{packages.get(kind, 'models')}.{kind}"}
        for i, (path, kind) in enumerate(listed)
    ]
    write_json(folder / "modules.json", entries)


def write_encoder(
    folder, family="bert", *, reranker=False, modules=None, limit=300, settings=None, seed=0, **keys
):
    """`modules` follow the Transformer; a reranker without any is a sequence classifier.

    `settings` go into config_sentence_transformers.json, and `keys` into config.json.
    """
    folder, rng = Path(folder), np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    name, prefix, own_keys = ENCODERS[family]
    by_logits = bool(modules) and modules[0][0] == "LogitScore"
    classifies = reranker and modules is None
    size = _write_tokenizer(folder, family, PAIR_TEMPLATE if reranker else None)
    task = "ForCausalLM" if by_logits else "ForSequenceClassification" if classifies else "Model"
    config = {"model_type": family, "architectures": [name + task], "vocab_size": size}
    config |= SIZES | own_keys | ({"id2label": {"0": "LABEL_0"}} if classifies else {}) | keys
    write_json(folder / "config.json", config)
    shapes = _base_shapes(config)
    if task != "Model":
        shapes = {prefix + name: s for name, s in shapes.items()} | _classifier_shapes(config)
    _write_weights(folder, shapes, rng, gain=family != "gemma3_text")
    if classifies:
        edit_json(folder / "tokenizer_config.json", model_max_length=limit)
        return folder
    usual = USUAL_MODULES.get(family, [pooling("mean"), NORMALIZE])
    _write_modules(folder, usual if modules is None else modules, rng)
    transformer = {"max_seq_length": limit}
    if by_logits:
        method = {"method": "forward", "method_output_name": "logits"}
        transformer["modality_config"] = {"text": method, "message": method | {"format": "flat"}}
        transformer |= {
            "transformer_task": "text-generation",
            "module_output_name": "causal_logits",
        }
    write_json(folder / "sentence_bert_config.json", transformer)
    kind = {"model_type": "CrossEncoder" if reranker else "SentenceTransformer"}
    write_json(folder / "config_sentence_transformers.json", kind | (settings or {}))
    return folder


def edit_json(path, **keys):
    write_json(path, json.loads(path.read_text("utf-8")) | keys)
