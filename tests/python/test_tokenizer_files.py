"""What is read from a Hugging Face folder: special tokens, end tokens, the hash, and refusals."""

import copy
import json
import os
import random

import pytest
from locations import sweep_size
from tokenizer_support import (
    ADDED,
    FORMAT,
    IO,
    LIMIT,
    PATTERNS,
    SPECIAL,
    UNSUPPORTED,
    assert_refused,
    describe,
    encode,
    run_driver,
    special_tokens,
    write_folder,
)

BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"}
FUSE = {"type": "Fuse"}
STRIP = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
LAYOUT = {
    "added_tokens": [{"id": 7, "content": "<|endoftext|>", "special": True}],
    "pre_tokenizer": BYTE_LEVEL,
    "decoder": BYTE_LEVEL,
    "model": {
        "type": "BPE",
        "vocab": {"a": 0, "b": 1, "Ġ": 2, "ab": 3, "Ġa": 4, "<end>": 5, '😀"\\\n': 6},
        "merges": ["a b", "Ġ a"],
    },
}


def changed(path, value):
    layout = parent = copy.deepcopy(LAYOUT)
    *parents, key = path.split(".")
    for name in parents:
        parent = parent[name]
    parent[key] = value
    return layout


def sequence(key, *steps):
    return {"type": "Sequence", key: steps}


def split(pattern, behavior="Isolated", invert=False):
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": invert}


def template(*ids):
    return {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "x"}}, {"Sequence": {"id": "A"}}],
        "special_tokens": {"x": {"ids": ids}},
    }


def test_the_vocabulary_has_each_tokens_bytes_and_flags(tmp_path):
    texts = ["a", "b", " ", "ab", " a", "<end>", '😀"\\\n']
    expected = [[text.encode().hex(), 0] for text in texts]
    expected.append([b"<|endoftext|>".hex(), ADDED | SPECIAL])
    assert describe(write_folder(tmp_path, LAYOUT))["tokens"] == expected


def test_gpt2_gets_the_special_tokens_of_its_model_type(gpt2_model):
    assert special_tokens(gpt2_model, "bos", "eos", "pad") == [*["<|endoftext|>"] * 2, None]
    assert describe(gpt2_model)["end_tokens"] == [50256]


def test_smollm2_has_its_own_special_tokens(demo_model):
    assert special_tokens(demo_model, "bos", "eos") == ["<|im_start|>", "<|im_end|>"]
    assert describe(demo_model)["end_tokens"] == [2]


def test_null_turns_a_default_off(tmp_path):
    files = {"config": {"model_type": "gpt2"}, "tokenizer_config": {"bos_token": None}}
    model = write_folder(tmp_path, LAYOUT, **files)
    assert special_tokens(model, "bos", "eos") == [None, "<|endoftext|>"]


def test_end_tokens_come_from_three_files(tmp_path):
    model = write_folder(
        tmp_path,
        LAYOUT,
        config={"eos_token_id": 7, "text_config": {"eos_token_id": 0}},
        generation_config={"eos_token_id": [7, 3, 50256, -1]},
        tokenizer_config={"eos_token": {"content": "<end>"}},
    )
    assert describe(model)["end_tokens"] == [0, 3, 5, 7]


@pytest.mark.parametrize(
    "config",
    [
        {"eos_token": "<end>"},
        {"additional_special_tokens": ["<end>"]},
        {"extra_special_tokens": {"image_token": "<end>"}},
    ],
)
def test_a_piece_that_is_called_special_is_matched_whole(tmp_path, config):
    model = write_folder(tmp_path, LAYOUT, tokenizer_config=config)
    assert encode(model, ["a<end>b"]) == [[0, 5, 1]]
    assert describe(model)["tokens"][5][1] == ADDED | SPECIAL


def test_the_config_adds_tokens_in_order_of_id_and_changes_flags(tmp_path):
    listed = {str(n): {"content": f"<{n}>"} for n in [10, 9, 8]}
    listed["7"] = {"content": "<|endoftext|>", "special": True, "rstrip": True}
    model = write_folder(tmp_path, LAYOUT, tokenizer_config={"added_tokens_decoder": listed})
    assert encode(model, ["<8><9><10><|endoftext|> a"]) == [[8, 9, 10, 7, 0]]


@pytest.mark.parametrize(("newer", "eos"), [({}, "<end>"), ({"added_tokens_decoder": {}}, "ab")])
def test_the_special_tokens_map_wins_over_an_older_config(tmp_path, newer, eos):
    files = {
        "tokenizer_config": {"eos_token": "ab", **newer},
        "special_tokens_map": {"eos_token": "<end>"},
    }
    assert special_tokens(write_folder(tmp_path, LAYOUT, **files), "eos") == [eos]


def test_the_hash_stays_the_same_from_release_to_release(tmp_path):
    """Stored fingerprints depend on it."""
    assert describe(write_folder(tmp_path, LAYOUT))["hash"] == "3fa1f2dcf19fc567404ec5eeb6b86ccb"


def test_the_hash_ignores_path_and_layout(tmp_path):
    names = {"bos_token": "ab", "eos_token": "<end>"}
    first = write_folder(tmp_path / "a", LAYOUT, tokenizer_config=names, config={"eos_token_id": 5})
    other = changed("model.merges", [["a", "b"], ["Ġ", "a"]])
    other["normalizer"] = sequence("normalizers")
    other["pre_tokenizer"] = sequence(
        "pretokenizers", split({"Regex": PATTERNS["gpt2"]}), {**BYTE_LEVEL, "use_regex": False}
    )
    second = write_folder(tmp_path / "b", other, special_tokens_map=dict(reversed(names.items())))
    text = json.dumps(other, indent=3, sort_keys=True, ensure_ascii=False)
    (second / "tokenizer.json").write_text(text, encoding="utf-8-sig")
    assert describe(first)["hash"] == describe(second)["hash"]


def test_the_hash_changes_with_anything_that_changes_an_answer(tmp_path):
    token = LAYOUT["added_tokens"][0]
    flags = {"lstrip": True, "rstrip": True, "single_word": True, "special": False}
    layouts = [
        LAYOUT,
        changed("model.merges", ["Ġ a", "a b"]),
        changed("model.vocab", {**LAYOUT["model"]["vocab"], "a": 1, "b": 0}),
        changed("model.vocab.c", 7),
        changed("model.ignore_merges", True),
        changed("model.unk_token", "a"),
        changed("normalizer", {"type": "NFC"}),
        changed("pre_tokenizer", {**BYTE_LEVEL, "add_prefix_space": True}),
        changed("pre_tokenizer", {**BYTE_LEVEL, "use_regex": False}),
        changed("post_processor", template(7)),
        changed("decoder", FUSE),
        changed("decoder", sequence("decoders", FUSE, STRIP)),
        *(changed("added_tokens", [{**token, flag: value}]) for flag, value in flags.items()),
    ]
    files = [
        {"generation_config": {"eos_token_id": 1}},
        {"tokenizer_config": {"bos_token": "<|endoftext|>"}},
        {"tokenizer_config": {"chat_template": "a"}},
        {"tokenizer_config": {"chat_template": "b"}},
    ]
    cases = [(layout, {}) for layout in layouts] + [(LAYOUT, more) for more in files]
    folders = [write_folder(tmp_path / str(i), c[0], **c[1]) for i, c in enumerate(cases)]
    assert len({describe(folder)["hash"] for folder in folders}) == len(cases)


@pytest.mark.parametrize(
    ("path", "value", "status", "words"),
    [
        ("model.type", "WordLevel", UNSUPPORTED, '"WordLevel" is not supported (supported: BPE,'),
        ("model.dropout", 0.1, UNSUPPORTED, "dropout"),
        ("model.end_of_word_suffix", "</w>", UNSUPPORTED, "end_of_word_suffix"),
        ("model.continuing_subword_prefix", "##", UNSUPPORTED, "continuing_subword_prefix"),
        ("model.byte_fallback", True, UNSUPPORTED, "byte_fallback"),
        ("model.ignore_merges", "yes", FORMAT, "ignore_merges must be true or false"),
        ("model.unk_token", "<unk>", FORMAT, 'unk_token "<unk>"'),
        ("model.merges", ["b a"], FORMAT, 'merge "b a"'),
        ("model.merges", [["a", "c"]], FORMAT, 'merge "a c"'),
        ("model.merges", [["a", "b", "a"]], FORMAT, "expected ]"),
        ("model.vocab", [], FORMAT, "expected {"),
        ("model.vocab.c", 0, FORMAT, "two tokens have the id 0"),
        ("model.vocab.c", -1, FORMAT, "a whole number"),
        ("model.vocab.c", 10**30, LIMIT, 'the id of the token "c"'),
        ("model.vocab.\ud800", 7, FORMAT, "invalid JSON"),
        ("model", {}, FORMAT, "model.vocab"),
        ("model", {"vocab": {}, "merges": []}, FORMAT, "the vocabulary is empty"),
        ("added_tokens", [{"id": 7}], FORMAT, "no content"),
        ("added_tokens", [{"content": "a" * 5000}], LIMIT, "5000 bytes"),
        ("normalizer", {"type": "NFKC"}, UNSUPPORTED, '"NFKC" is not supported (supported: NFC,'),
        ("normalizer", {"type": "Replace", "pattern": {"Regex": "a"}}, UNSUPPORTED, "Regex"),
        ("normalizer", sequence("normalizers", *[{"type": "NFC"}] * 9), LIMIT, "8 steps"),
        ("normalizer", 3, FORMAT, "normalizer has no type"),
        (
            "pre_tokenizer",
            {**split({"Regex": PATTERNS["deepseek-cjk"]}, "Removed"), "invert": True},
            UNSUPPORTED,
            "Removed",
        ),
        ("pre_tokenizer", {"type": "Whitespace"}, UNSUPPORTED, '"Whitespace"'),
        ("pre_tokenizer", split({"Regex": r"\w+"}), UNSUPPORTED, r'pattern "\w+"'),
        ("pre_tokenizer", split({"Regex": PATTERNS["gpt2"]}, "Removed"), UNSUPPORTED, "Removed"),
        ("pre_tokenizer", split({"String": " "}, invert=True), UNSUPPORTED, "invert"),
        ("pre_tokenizer", split({"String": ""}), UNSUPPORTED, "0 bytes"),
        ("pre_tokenizer", {**METASPACE, "prepend_scheme": "last"}, UNSUPPORTED, '"last"'),
        ("pre_tokenizer", sequence("pretokenizers", BYTE_LEVEL, METASPACE), UNSUPPORTED, "after"),
        ("pre_tokenizer", sequence("pretokenizers", METASPACE, METASPACE), UNSUPPORTED, "first"),
        ("post_processor", {"type": "RobertaProcessing"}, FORMAT, "cls and sep"),
        ("post_processor", template(8), FORMAT, "the token 8"),
        ("decoder", None, UNSUPPORTED, "no decoder"),
        ("decoder", {"type": "CTC"}, UNSUPPORTED, '"CTC"'),
        ("decoder", STRIP, UNSUPPORTED, "decoder Strip"),
        ("decoder", sequence("decoders", FUSE, {**STRIP, "stop": 1}), UNSUPPORTED, "stop"),
    ],
)
def test_a_bad_tokenizer_is_refused_by_name(tmp_path, path, value, status, words):
    assert_refused(write_folder(tmp_path, changed(path, value)), status, words)


@pytest.mark.parametrize(
    ("name", "content", "status", "words"),
    [
        ("tokenizer_config", {"split_special_tokens": True}, UNSUPPORTED, "split_special_tokens"),
        ("generation_config", {"eos_token_id": "2"}, FORMAT, "eos_token_id"),
        ("special_tokens_map", [], FORMAT, "expected an object"),
        ("added_tokens", {"<a>": "7"}, FORMAT, "must be an integer"),
    ],
)
def test_a_bad_config_is_refused_by_name(tmp_path, name, content, status, words):
    assert_refused(write_folder(tmp_path, LAYOUT, **{name: content}), status, name, words)


def test_a_normalizer_cannot_blow_a_text_up(tmp_path):
    step = {"type": "Replace", "pattern": {"String": "a"}, "content": "a" * 15}
    model = write_folder(tmp_path, changed("normalizer", sequence("normalizers", *[step] * 8)))
    assert run_driver(model, [["encode", "a" * 100, 0]]).returncode == LIMIT


def test_a_missing_tokenizer_is_named(tmp_path):
    assert_refused(tmp_path, IO, "has no config.json: name the subfolder")
    (tmp_path / "tokenizer.model").touch()
    assert_refused(tmp_path, IO, "tokenizer.json does not exist")


@pytest.mark.parametrize("name", ["tokenizer.json", "config.json", "chat_template.jinja"])
def test_a_pipe_in_the_place_of_a_file_is_not_waited_for(tmp_path, name):
    (write_folder(tmp_path, LAYOUT) / name).unlink(missing_ok=True)
    os.mkfifo(tmp_path / name)
    assert_refused(tmp_path, IO, f"{name} is not a regular file")


def test_every_truncation_is_refused(tmp_path):
    text = json.dumps(LAYOUT)
    for length in random.Random(1).sample(range(len(text)), sweep_size(len(text))):
        (tmp_path / "tokenizer.json").write_text(text[:length])
        assert_refused(tmp_path, FORMAT, "tokenizer.json", "invalid JSON")


def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path):
    rng = random.Random(1)
    statuses = set()
    for _ in range(sweep_size(400)):
        damaged = bytearray(json.dumps(LAYOUT).encode())
        damaged[rng.randrange(len(damaged))] = rng.choice(b'"\\{}[],: 09au\0\xff')
        (tmp_path / "tokenizer.json").write_bytes(damaged)
        result = run_driver(tmp_path, [["encode", "ab a<|endoftext|>", 1], ["describe"]])
        statuses.add(result.returncode)
    assert statuses == {0, FORMAT, UNSUPPORTED}
