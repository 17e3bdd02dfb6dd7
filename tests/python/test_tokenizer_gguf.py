"""Tokenizers, end tokens and chat templates from GGUF files."""

import json

import pytest
import sentencepiece
from gguf import TokenType
from tokenizer_support import (
    ADDED,
    FORMAT,
    SPECIAL,
    UNSUPPORTED,
    ask,
    assert_agrees,
    assert_each_equal,
    assert_refused,
    byte_level_tokenizer,
    describe,
    encode,
    gemma4_keys,
    generate_texts,
    sentencepiece_tokenizer,
    special_tokens,
    split_by,
    write_vocabulary,
)
from tokenizers import normalizers, pre_tokenizers

SMALL = {
    "model": "gpt2",
    "pre": "gpt-2",
    "tokens": ["a", "b", "ab", "<|im_end|>", "<é>", "<s>", "[PAD6]", "<|end|>"],
    "token_type": [1, 1, 1, 3, 4, 3, 5, 4],
    "merges": ["a b"],
}
SCORED = {**SMALL, "model": "llama", "pre": "default", "merges": None, "scores": [0.0] * 8}


@pytest.mark.parametrize("name", ["gpt-2", "llama-spm", "bert-bge"])
def test_the_cases_of_llama_cpp_pass(test_data, name):
    model = test_data / f"tokenizers/ggml-vocab-{name}.gguf"
    cases = model.with_suffix(".gguf.inp").read_bytes().decode()
    texts = cases.split("\n__ggml_vocab_test__\n")[:-1]
    lines = model.with_suffix(".gguf.out").read_text().splitlines()
    expected = [[int(word) for word in line.split()] for line in lines]
    assert len(texts) > 40
    assert_each_equal(texts, encode(model, texts), expected)
    if name != "bert-bge":  # which loses case and spaces
        assert_each_equal(expected, ask(model, [["decode", ids, 0] for ids in expected]), texts)


@pytest.mark.parametrize(
    "pre",
    [
        "gpt-2",
        "smollm",
        "llama-bpe",
        "qwen2",
        "qwen35",
        "tekken",
        "gpt-4o",
        "kimi-k2",
        "deepseek-v3",
    ],
)
def test_each_pre_tokenizer_agrees_with_its_tokenizer_json(tmp_path, pre):
    steps = {
        "gpt-2": [split_by("gpt2")],
        "smollm": [pre_tokenizers.Digits(individual_digits=True), split_by("gpt2")],
        "llama-bpe": [split_by("llama3")],
        "deepseek-v3": [split_by(f"deepseek-{step}") for step in ["numbers", "cjk", "words"]],
    }.get(pre) or [split_by(pre)]
    merges = json.loads(byte_level_tokenizer().to_str())["model"]["merges"][::2]
    oracle = byte_level_tokenizer(
        *steps, merges=merges, ignore_merges=pre in ["llama-bpe", "tekken"]
    )
    if pre.startswith("qwen"):
        oracle.normalizer = normalizers.NFC()
    metadata = {
        "model": "gpt2",
        "pre": pre,
        "tokens": [oracle.id_to_token(i) for i in range(oracle.get_vocab_size())],
        "merges": [" ".join(pair) for pair in merges],
    }
    assert_agrees(write_vocabulary(tmp_path, metadata), oracle, generate_texts(1000))


def test_gemma_4_has_ranked_merges_and_always_a_bos(tmp_path):
    oracle = sentencepiece_tokenizer(fuse_unk=True)
    metadata = gemma4_keys(oracle)
    metadata["merges"].append("aĠ a")  # as the converter writes a space inside a token
    model = write_vocabulary(tmp_path, metadata)
    assert_agrees(model, oracle, generate_texts(1000, extra=["<s>"]))
    assert encode(model, [""], add_special=True) == [[1]]


@pytest.mark.parametrize("add_space_prefix", [False, True])
def test_scores_agree_with_sentencepiece(tmp_path, add_space_prefix):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(generate_texts(2000, seed=0, rare=0)),
        model_prefix=tmp_path / "spm",
        model_type="bpe",
        vocab_size=1200,
        byte_fallback=True,
        add_dummy_prefix=add_space_prefix,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        num_threads=1,
        minloglevel=2,
    )
    oracle = sentencepiece.SentencePieceProcessor(str(tmp_path / "spm.model"))
    ids = range(oracle.vocab_size())
    types = [TokenType.UNKNOWN, *[TokenType.CONTROL] * 2, *[TokenType.BYTE] * 256]
    metadata = {
        "model": "llama",
        "tokens": [oracle.id_to_piece(i) for i in ids],
        "scores": [oracle.get_score(i) for i in ids],
        "token_type": [int(types[i]) if i < len(types) else 1 for i in ids],
        "add_space_prefix": add_space_prefix,
    }
    texts = generate_texts(1500)
    ours = encode(write_vocabulary(tmp_path, metadata), texts, add_special=True)
    assert_each_equal(texts, ours, [oracle.encode(text, add_bos=True) for text in texts])


def test_equal_scores_merge_from_the_left_and_a_prefix_follows_special_tokens(tmp_path):
    metadata = {
        "model": "llama",
        "tokens": ["<unk>", "<s>", "</s>", "▁", "a", "b", "ba", "ab"],
        "token_type": [2, 3, 3, 1, 1, 1, 1, 1],
        "scores": [0.0] * 7 + [-0.0],
    }
    ours = encode(write_vocabulary(tmp_path, metadata), ["aba<s>bab??"])
    assert ours == [[3, 7, 4, 1, 3, 6, 5, 0]]


def test_token_types_decide_text_and_flags(tmp_path):
    model = write_vocabulary(tmp_path, SMALL)
    assert describe(model)["tokens"][3:7] == [
        [b"<|im_end|>".hex(), ADDED | SPECIAL],
        ["<é>".encode().hex(), ADDED],
        [b"<s>".hex(), ADDED | SPECIAL],
        ["", 0],
    ]
    assert encode(model, ["ab<é><s>a"]) == [[2, 4, 5, 0]]


def test_special_tokens_end_tokens_and_templates(tmp_path):
    ids = {"bos_token_id": 5, "eos_token_id": 1, "eot_token_id": 2, "padding_token_id": -1}
    templates = [{"name": name, "template": name.upper()} for name in ["default", "tool_use"]]
    metadata = {**SMALL, **ids, "add_bos_token": True, "add_eos_token": True}
    model = write_vocabulary(tmp_path, metadata, templates)
    assert special_tokens(model, "bos", "eos", "pad") == ["<s>", "b", None]
    assert describe(model)["end_tokens"] == [1, 2, 3, 7]
    assert encode(model, ["a"], add_special=True) == [[5, 0, 1]]
    assert ask(model, [["template", False], ["template", True]]) == ["DEFAULT", "TOOL_USE"]


@pytest.mark.parametrize(
    ("metadata", "status", "words"),
    [
        ({**SMALL, "pre": "falcon"}, UNSUPPORTED, '"falcon" is not supported (supported: gpt-2,'),
        ({**SMALL, "pre": None}, UNSUPPORTED, '"default"'),
        ({**SMALL, "model": "rwkv"}, UNSUPPORTED, '"rwkv" is not supported (supported: gpt2,'),
        ({**SMALL, "model": None}, FORMAT, "no tokenizer"),
        ({**SMALL, "tokens": None}, FORMAT, "tokenizer.ggml.tokens"),
        ({**SMALL, "tokens": [1, 2]}, FORMAT, "tokenizer.ggml.tokens"),
        ({**SMALL, "tokens": [b"\xff"] * 8}, FORMAT, "token 3 is not UTF-8"),
        ({**SMALL, "token_type": [1]}, FORMAT, "1 entries for 8 tokens"),
        ({**SMALL, "token_type": [9] * 8}, FORMAT, "unknown type 9"),
        ({**SMALL, "merges": ["b a"]}, FORMAT, 'merge "b a"'),
        ({**SMALL, "add_space_prefix": True}, UNSUPPORTED, "add_space_prefix"),
        ({**SCORED, "pre": "qwen2"}, UNSUPPORTED, '"qwen2"'),
        ({**SCORED, "remove_extra_whitespaces": True}, UNSUPPORTED, "remove_extra_whitespaces"),
        ({**SCORED, "scores": [0.0]}, FORMAT, "1 entries for 8 tokens"),
        ({**SCORED, "scores": [float("nan")] * 8}, FORMAT, "not a number"),
    ],
)
def test_a_bad_tokenizer_is_refused_by_name(tmp_path, metadata, status, words):
    assert_refused(write_vocabulary(tmp_path, metadata), status, words)
