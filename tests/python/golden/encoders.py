"""A golden embedder and reranker, and the requests of their records, named by their `user`."""

import json
import string

import tiny_models

from golden import FOLDER, read_lines
from golden.model_files import seeded_values

EMBEDDINGS, RERANK = "/v1/embeddings", "/v1/rerank"
WIDTH, INNER, LIMIT = 32, 288, 48  # drift splits no shorter sums
WORDS = "the a cat dog sat on mat ran query passage cafe ##s ##ing : , . ?".split()  # noqa: SIM905
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
TOKENS += [x for c in string.ascii_lowercase for x in (c, f"##{c}") if x not in TOKENS]
PROMPTS = {"query": "query: ", "document": "passage: "}
LONG = "the cat sat on the mat. " * 9

_DOCUMENTS = ["The dog ran.", {"text": "A cat sat on the mat."}, "Café 猫", "The dog ran."]
CASES = {
    "embedder": {
        "texts": (EMBEDDINGS, {"input": ["The cats sat.", " Café\t猫 [SEP]?", LONG[:140]]}),
        "prompt": (EMBEDDINGS, {"input": "a dog?", "prompt_name": "query"}),
        "short": (EMBEDDINGS, {"input": "a dog", "dimensions": 5, "encoding_format": "base64"}),
        "cut": (EMBEDDINGS, {"input": LONG, "truncate": True, "prompt_name": "document"}),
        "ids": (EMBEDDINGS, {"input": [[2, 7, 3], [7]], "token_ids": True}),
    },
    "reranker": {
        "ranking": (RERANK, {"query": "cat?", "documents": _DOCUMENTS}),
        "best": (
            "/rerank",
            {"query": "dog", "documents": _DOCUMENTS, "top_n": 2, "return_documents": True},
        ),
        "cut": (RERANK, {"query": LONG[:100], "documents": [LONG, "a"], "truncate": True}),
    },
}


def requests(model):
    return {name: (url, {"user": name, **body}) for name, (url, body) in CASES[model].items()}


def path_of(model):
    return FOLDER / f"encoder_records/{model}.jsonl"


def read(model):
    return {x["request"]["user"]: x for x in map(json.loads, read_lines(path_of(model)))}


def _shapes(reranks):
    tables = {"word": len(TOKENS), "position": 64, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings.weight": (n, WIDTH) for name, n in tables.items()}
    weights = {"embeddings.LayerNorm": (WIDTH,), "pooler.dense": (WIDTH, WIDTH)}
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            weights[f"{layer}.attention.{name}"] = (WIDTH, WIDTH)
        weights[f"{layer}.intermediate.dense"] = (INNER, WIDTH)
        weights[f"{layer}.output.dense"] = (WIDTH, INNER)
        for name in ("attention.output", "output"):
            weights[f"{layer}.{name}.LayerNorm"] = (WIDTH,)
    for name, shape in weights.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    if not reranks:
        return shapes
    head = {"classifier.weight": (1, WIDTH), "classifier.bias": (1,)}
    return {f"bert.{name}": shape for name, shape in shapes.items()} | head


def _settings(reranks):
    config = {
        "model_type": "bert",
        "architectures": ["BertForSequenceClassification" if reranks else "BertModel"],
        "vocab_size": len(TOKENS),
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "max_position_embeddings": 64,
    }
    tokenizer = {"tokenizer_class": "BertTokenizer", "model_max_length": LIMIT}
    if reranks:
        return {"config": config | {"id2label": {"0": "LABEL_0"}}, "tokenizer_config": tokenizer}
    modules = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    return {
        "config": config,
        "tokenizer_config": tokenizer,
        "modules": [
            {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for i, (kind, path) in enumerate(modules.items())
        ],
        "sentence_bert_config": {"max_seq_length": LIMIT},
        "config_sentence_transformers": {"prompts": PROMPTS},
        "1_Pooling/config": {"word_embedding_dimension": WIDTH, "pooling_mode_mean_tokens": True},
    }


def write_model(parent, model, edit=None):
    """Returns its folder, and writes it unless it is there."""
    folder, reranks = parent / model, model == "reranker"
    if folder.exists():
        return folder
    for name, content in _settings(reranks).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.json").write_text(json.dumps(content))
    (folder / "vocab.txt").write_text("".join(f"{token}\n" for token in TOKENS))
    weights = {
        name: seeded_values(f"1 {name}", shape) * 2**-9 + name.endswith("LayerNorm.weight")
        for name, shape in sorted(_shapes(reranks).items())
    }
    if edit:
        edit(weights)
    tiny_models.write_safetensors(folder / "model.safetensors", weights, "F32")
    return folder
