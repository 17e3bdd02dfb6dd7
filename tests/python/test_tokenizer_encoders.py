"""WordPiece, Unigram, pairs and truncation, beside `tokenizers` and AutoTokenizer."""

import base64
import itertools
import json

import pytest
from encoder_tokenizers import SCRIPTS, gguf_keys, unigram_tokenizer, wordpiece_tokenizer
from locations import download_model
from tokenizer_support import (
    FORMAT,
    LIMIT,
    UNSUPPORTED,
    ask,
    assert_agrees,
    assert_each_equal,
    assert_refused,
    assert_same_ids,
    describe,
    encode,
    generate_texts,
    run_driver,
    write_folder,
    write_vocabulary,
)
from tokenizers import AddedToken, Regex, Tokenizer, normalizers, pre_tokenizers, processors

MARKERS = ["[SEP]", "[MASK]", "[mask]", "</s>", "<unk>", "<mask>", "＜ｓ＞", "##", "\u200d", "ª"]
TEXTS = ["", " ", *SCRIPTS, *generate_texts(400, extra=MARKERS)]


def reloaded(tokenizer):
    """`tokenizers` does not read every score back as it wrote it."""
    return Tokenizer.from_str(tokenizer.to_str())


def assert_same_inputs(model, oracle, inputs, limit=0, verb="input"):
    expected = [oracle.encode(*texts) for texts in inputs]
    ours = ask(model, [[verb, texts, limit] for texts in inputs])
    assert_each_equal(inputs, ours, [[e.ids, e.type_ids] for e in expected])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lowercase": False},
        {"lowercase": False, "strip_accents": True},
        {"strip_accents": False, "clean_text": False, "handle_chinese_chars": False},
    ],
)
def test_wordpiece(tmp_path, options):
    tokenizer = wordpiece_tokenizer(**options)
    tokenizer.add_tokens(["The", AddedToken("do not", normalized=False)])
    assert_agrees(write_folder(tmp_path, tokenizer), tokenizer, TEXTS)


@pytest.mark.parametrize("prefix", ["", "@@"])
def test_wordpiece_with_another_prefix_and_a_shorter_limit(tmp_path, prefix):
    layout = json.loads(wordpiece_tokenizer().to_str())
    layout["model"] |= {"continuing_subword_prefix": prefix, "max_input_chars_per_word": 4}
    assert_same_ids(write_folder(tmp_path, layout), Tokenizer.from_str(json.dumps(layout)), TEXTS)


def test_an_added_token_of_which_the_normaliser_leaves_nothing_is_never_found(tmp_path):
    tokenizer = wordpiece_tokenizer()
    layout = json.loads(tokenizer.to_str())
    layout["added_tokens"].append({"content": "\u200b", "normalized": True})
    assert_same_ids(write_folder(tmp_path, layout), tokenizer, ["a\u200b b"])


@pytest.mark.parametrize("byte_fallback", [False, True])
def test_unigram(tmp_path, byte_fallback):
    tokenizer = unigram_tokenizer(byte_fallback)
    runs = [f"{start}{c * n}" for start in ["", "l", "2-"] for c in "aAs1.'" for n in range(30)]
    assert_agrees(write_folder(tmp_path, tokenizer), reloaded(tokenizer), TEXTS + runs)


@pytest.mark.parametrize(
    "steps",
    [
        [normalizers.Strip(left=False), normalizers.Replace(Regex(" {2,}"), "▁")],
        [normalizers.Strip(), normalizers.Prepend("a")],
        [normalizers.NFD(), normalizers.Lowercase()],
    ],
)
def test_other_steps_beside_the_character_map(tmp_path, steps):
    tokenizer = unigram_tokenizer()
    tokenizer.normalizer = normalizers.Sequence([tokenizer.normalizer, *steps])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    assert_same_ids(write_folder(tmp_path, tokenizer), reloaded(tokenizer), TEXTS)


def test_long_words_take_linear_time(tmp_path):
    texts = ["a" * 300_000, "\u0301" * 100_000, "\U0001f9ff" * 100_000, "a " * 100_000]
    for tokenizer in [wordpiece_tokenizer(), unigram_tokenizer()]:
        counts = map(len, encode(write_folder(tmp_path, tokenizer), texts))
        assert all(count <= 2 * len(text) for count, text in zip(counts, texts, strict=True))
        assert_same_ids(tmp_path, reloaded(tokenizer), [text[:5000] for text in texts])


TEMPLATE = processors.TemplateProcessing(
    "$A:1 [SEP]:1 [CLS]:2", "$B:0 [SEP]:0 $A:1 [CLS]:2", [("[SEP]", 3), ("[CLS]", 2)]
)
PROCESSORS = [
    processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2)),
    processors.RobertaProcessing(("[SEP]", 3), ("[CLS]", 2)),
    TEMPLATE,
    None,
]


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("processor", PROCESSORS)
def test_pairs_have_types_and_are_cut_longest_first(tmp_path, processor, side):
    tokenizer = wordpiece_tokenizer()
    tokenizer.post_processor = processor
    tokenizer.enable_truncation(6)  # stored, and ignored
    tokenizer.enable_padding(length=40)
    model = write_folder(tmp_path, tokenizer, tokenizer_config={"truncation_side": side})
    tokenizer.no_padding()
    tokenizer.no_truncation()
    texts = [" ".join("abcdefghijklmnop"[:count]) for count in range(16)]
    inputs = [[text] for text in texts] + [list(p) for p in itertools.product(texts, repeat=2)]
    assert_same_inputs(model, tokenizer, inputs)
    for limit in [5, 10, 11]:
        tokenizer.enable_truncation(limit, direction=side)
        assert_same_inputs(model, tokenizer, inputs, limit)


def test_nothing_is_cut_unasked_or_to_nothing(tmp_path):
    model = write_folder(tmp_path, wordpiece_tokenizer())
    assert len(ask(model, [["input", ["a b", "c"], -6]])[0][0]) == 6
    for limit in [-5, 3]:
        result = run_driver(model, [["input", ["a b", "c"], limit]])
        assert result.returncode == LIMIT
        assert f"has 6 tokens, and the limit is {abs(limit)}" in result.stderr.decode()


def test_a_broken_pair_template_fails_only_pairs(tmp_path):
    tokenizer = wordpiece_tokenizer()
    tokenizer.post_processor = TEMPLATE
    layout = json.loads(tokenizer.to_str())
    del layout["post_processor"]["pair"][0]
    assert_same_inputs(write_folder(tmp_path, layout), tokenizer, [["a"]])
    assert run_driver(tmp_path, [["input", ["a", "b"], 0]]).returncode == UNSUPPORTED


def test_an_input_can_be_lowered_first(tmp_path):
    tokenizer = reloaded(unigram_tokenizer())
    model = write_folder(tmp_path, unigram_tokenizer())
    tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), tokenizer.normalizer])
    assert_same_inputs(model, tokenizer, [[text] for text in TEXTS], verb="lowered")


@pytest.mark.parametrize("make", [wordpiece_tokenizer, unigram_tokenizer])
def test_a_gguf_file_agrees_with_its_tokenizer_json(tmp_path, make):
    model = write_vocabulary(tmp_path, gguf_keys(make()))
    assert_agrees(model, make(), TEXTS)
    assert_same_inputs(model, make(), [SCRIPTS[:1], SCRIPTS[:2]])


def test_a_gguf_file_without_an_unknown_id_has_the_token_of_that_type(tmp_path):
    keys = gguf_keys(unigram_tokenizer()) | {"unknown_token_id": None}
    keys["token_type"][3] = 2
    assert_same_ids(write_vocabulary(tmp_path, keys), unigram_tokenizer(), SCRIPTS)


def edited(make, part, **members):
    layout = json.loads(make().to_str())
    layout[part] |= members
    return layout


def compiled(data):
    return {"precompiled_charsmap": base64.b64encode(data).decode()}


@pytest.mark.parametrize(
    ("make", "part", "members", "status", "words"),
    [
        (wordpiece_tokenizer, "model", {"unk_token": "?!"}, FORMAT, '"?!" is not in the'),
        (wordpiece_tokenizer, "model", {"unk_token": None}, FORMAT, "needs an unk_token"),
        (wordpiece_tokenizer, "pre_tokenizer", {"type": "ByteLevel"}, UNSUPPORTED, "only with BPE"),
        (unigram_tokenizer, "model", {"unk_id": 9999}, FORMAT, "needs an unk_id"),
        (unigram_tokenizer, "model", {"vocab": [["a", "b"]]}, FORMAT, "is not a number"),
        (unigram_tokenizer, "normalizer", {"precompiled_charsmap": "?"}, FORMAT, "base64"),
        (unigram_tokenizer, "normalizer", compiled(b"\x08\0\0\0abcd"), FORMAT, "cut short"),
        (unigram_tokenizer, "normalizer", compiled(b"\0\0\0\0\xff"), FORMAT, "UTF-8"),
        (unigram_tokenizer, "normalizer", compiled(bytes(4) + b"a" * 65), LIMIT, "64 bytes"),
    ],
)
def test_faults_are_named(tmp_path, make, part, members, status, words):
    assert_refused(write_folder(tmp_path, edited(make, part, **members)), status, words)


def test_what_changes_ids_changes_the_hash(tmp_path):
    pieces = json.loads(unigram_tokenizer().to_str())["model"]["vocab"]
    layouts = [
        edited(wordpiece_tokenizer, "model"),
        edited(wordpiece_tokenizer, "model", max_input_chars_per_word=9),
        edited(wordpiece_tokenizer, "model", unk_token="[PAD]"),
        edited(wordpiece_tokenizer, "normalizer", strip_accents=False),
        edited(wordpiece_tokenizer, "decoder", cleanup=False),
        edited(unigram_tokenizer, "model"),
        edited(unigram_tokenizer, "model", vocab=[*pieces[:-1], [pieces[-1][0], -1.0]]),
        edited(unigram_tokenizer, "normalizer", **compiled(bytes(8))),
    ]
    hashes = {describe(write_folder(tmp_path, layout))["hash"] for layout in layouts}
    assert len(hashes) == len(layouts)


def assert_as_auto_tokenizer(folder, texts):
    from transformers import AutoTokenizer

    oracle = AutoTokenizer.from_pretrained(folder)
    assert_each_equal(texts, encode(folder, texts, add_special=True), oracle(texts)["input_ids"])
    pairs = [list(pair) for pair in itertools.pairwise(texts[:300]) if all(pair)]
    cut = oracle(pairs, truncation=True, max_length=32, return_token_type_ids=True)
    expected = map(list, zip(cut["input_ids"], cut["token_type_ids"], strict=True))
    assert_each_equal(pairs, ask(folder, [["input", pair, 32] for pair in pairs]), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("bert", {}),
        ("bert", {"do_lower_case": False, "tokenize_chinese_chars": False}),
        ("nomic_bert", {"tokenizer_class": "BertTokenizerFast", "strip_accents": False}),
        ("bert", {"tokenizer_class": "DistilBertTokenizer", "sep_token": "[MASK]"}),
        ("mpnet", {"cls_token": "[CLS]", "sep_token": "[SEP]"}),
    ],
)
def test_a_class_decides_the_steps_of_wordpiece(tmp_path, model_type, settings):
    tokenizer = wordpiece_tokenizer(lowercase=False, clean_text=False)
    files = {"config": {"model_type": model_type}, "tokenizer_config": settings}
    texts = [text for text in TEXTS if "<" not in text]  # MPNet's own markers are not there
    assert_as_auto_tokenizer(write_folder(tmp_path, tokenizer, **files), texts)
    (tmp_path / "tokenizer.json").unlink()
    tokenizer.model.save(str(tmp_path))
    assert_as_auto_tokenizer(tmp_path, texts)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{}, {"add_prefix_space": False}, {"tokenizer_class": "PreTrainedTokenizerFast"}]
)
def test_a_class_decides_the_steps_of_unigram(tmp_path, settings):
    tokenizer = unigram_tokenizer()
    tokenizer.add_special_tokens(["<mask>"])
    tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), tokenizer.normalizer])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    files = {"config": {"model_type": "xlm-roberta"}, "tokenizer_config": settings}
    assert_as_auto_tokenizer(write_folder(tmp_path, tokenizer, **files), TEXTS)


@pytest.mark.peer
@pytest.mark.real_model
@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "sentence-transformers/all-mpnet-base-v2",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "intfloat/e5-small-v2",
        "cross-encoder/ms-marco-MiniLM-L6-v2",
        "FacebookAI/xlm-roberta-base",
        "FacebookAI/roberta-base",
        "google-bert/bert-base-multilingual-cased",
        "ibm-granite/granite-4.0-350m",
    ],
)
def test_real_tokenizers(test_data, name):
    files = ["config.json", "tokenizer*.json", "special_tokens_map.json"]
    folder = download_model(name, files)
    lines = (test_data / "wikitext-2-raw-test.txt").read_text().splitlines()
    runs = [f"{start}{c * n}" for start in ["", "x"] for c in "aeo01.-!=w" for n in range(1, 30)]
    ties = ["つつつ", "▁megfigyel+++++++", "▁makuu토토토토토"]  # a score's last bit decides these
    assert_as_auto_tokenizer(folder, TEXTS + lines + runs + ties)
