"""Token ids and decoded text against the `tokenizers` package."""

import itertools
import json
import random
import shutil

import pytest
from locations import sweep_size
from tokenizer_support import (
    PATTERNS,
    ask,
    assert_agrees,
    assert_same_ids,
    assert_same_text,
    byte_level_tokenizer,
    encode,
    generate_texts,
    sentencepiece_decoder,
    sentencepiece_layout,
    sentencepiece_tokenizer,
    split_by,
    write_folder,
)
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    normalizers,
    pre_tokenizers,
    processors,
)

COUNT = sweep_size(600)
TEXTS = generate_texts(COUNT)
TEXTS_WITH_TOKENS = generate_texts(
    COUNT, extra=["<s>", "<unk>", "<|endoftext|>", "<|im_end|>", "<"]
)


@pytest.fixture
def check(tmp_path):
    def compare(tokenizer, texts=TEXTS):
        assert_agrees(write_folder(tmp_path, tokenizer), tokenizer, texts)

    return compare


@pytest.fixture
def wikitext(test_data):
    return (test_data / "wikitext-2-raw-test.txt").read_text(encoding="utf-8")


@pytest.fixture
def llama2(test_data, tmp_path):
    """The folder, and an oracle without three merges that it cannot read and never needs."""
    path = shutil.copy(test_data / "tokenizers/llama2-tokenizer.json", tmp_path / "tokenizer.json")
    layout = json.loads(path.read_text(encoding="utf-8"))
    layout["model"]["merges"] = [m for m in layout["model"]["merges"] if m.count(" ") == 1]
    return tmp_path, Tokenizer.from_str(json.dumps(layout))


def test_gpt2_agrees_on_wikitext_and_generated_text(gpt2_model, wikitext):
    oracle = Tokenizer.from_file(str(gpt2_model / "tokenizer.json"))
    assert_agrees(gpt2_model, oracle, [wikitext, *TEXTS_WITH_TOKENS])


def test_smollm2_agrees_on_wikitext_and_generated_text(demo_model, wikitext):
    oracle = Tokenizer.from_file(str(demo_model / "tokenizer.json"))
    assert_agrees(demo_model, oracle, [wikitext, *TEXTS_WITH_TOKENS])


@pytest.mark.slow
def test_llama2_agrees_on_wikitext_and_generated_text(llama2, wikitext):
    assert_agrees(*llama2, [wikitext, *TEXTS_WITH_TOKENS])
    assert_same_ids(*llama2, ["", "a <s>b<s>"], add_special=True)


@pytest.mark.parametrize("name", PATTERNS)
def test_each_pattern_cuts_alike(check, name):
    short = ["".join(text) for text in itertools.product("aA1 \n'/\u0301中", repeat=4)]
    check(byte_level_tokenizer(split_by(name)), TEXTS + short)


def test_a_pattern_may_be_given_as_what_to_keep(check):
    split = pre_tokenizers.Split(Regex(PATTERNS["llama3"]), "removed", invert=True)
    check(byte_level_tokenizer(split))


@pytest.mark.parametrize("individual", [False, True])
@pytest.mark.parametrize("add_prefix_space", [False, True])
def test_digits_then_byte_level(check, individual, add_prefix_space):
    digits = pre_tokenizers.Digits(individual_digits=individual)
    check(byte_level_tokenizer(digits, add_prefix_space=add_prefix_space, use_regex=True))


@pytest.mark.parametrize(
    "behavior", ["isolated", "contiguous", "removed", "merged_with_previous", "merged_with_next"]
)
@pytest.mark.parametrize("delimiter", [" ", "aa"])
def test_each_way_to_split_at_a_string(check, delimiter, behavior):
    check(byte_level_tokenizer(pre_tokenizers.Split(delimiter, behavior)))


def test_nfc_comes_before_the_split(check):
    tokenizer = byte_level_tokenizer(split_by("qwen2"))
    tokenizer.normalizer = normalizers.NFC()
    check(tokenizer)


def test_ignore_merges_takes_whole_words(check):
    merges = json.loads(byte_level_tokenizer().to_str())["model"]["merges"][::2]
    plain = byte_level_tokenizer(split_by("llama3"), merges=merges)
    whole = byte_level_tokenizer(split_by("llama3"), merges=merges, ignore_merges=True)
    assert any(plain.encode(text).ids != whole.encode(text).ids for text in TEXTS)
    check(plain)
    check(whole)


def test_merges_in_any_order_and_repeated(check):
    merges = json.loads(byte_level_tokenizer().to_str())["model"]["merges"]
    check(byte_level_tokenizer(merges=random.Random(1).choices(merges, k=8000)))


@pytest.mark.parametrize("scheme", ["always", "first", "never"])
@pytest.mark.parametrize("split", [False, True])
def test_metaspace(check, scheme, split):
    tokenizer = sentencepiece_tokenizer()
    tokenizer.normalizer = None
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=split)
    tokenizer.decoder = (
        decoders.Metaspace(prepend_scheme=scheme) if split else sentencepiece_decoder(strip=2)
    )
    tokenizer.add_tokens([AddedToken("<", normalized=True)])
    check(tokenizer, TEXTS_WITH_TOKENS)


def test_gemma_style_steps(check):
    tokenizer = sentencepiece_tokenizer(fuse_unk=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    runs = [character * count for character in "\n▁" for count in range(2, 5)]
    tokenizer.add_tokens([AddedToken(run, normalized=False) for run in runs])
    check(tokenizer, TEXTS_WITH_TOKENS)


@pytest.mark.parametrize("unknown", [None, "<unk>"])
@pytest.mark.parametrize("fuse", [False, True])
@pytest.mark.parametrize("fallback", [False, True])
def test_characters_without_a_token(check, unknown, fuse, fallback):
    layout = sentencepiece_layout(unk_token=unknown, fuse_unk=fuse, byte_fallback=fallback)
    vocab = layout["model"]["vocab"]
    vocab["<no F0>"] = vocab.pop("<0xF0>")
    check(Tokenizer.from_str(json.dumps(layout)))


@pytest.mark.parametrize("seed", range(8))
def test_added_tokens_with_random_flags(tmp_path, seed):
    rng = random.Random(seed)
    tokenizer = sentencepiece_tokenizer() if seed % 2 else byte_level_tokenizer(use_regex=True)
    if seed % 2:
        steps = [normalizers.NFC(), normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    contents = ["<a>", "<a>>", "<a", "a>", "the", "e\u0301", "中中", "a a", "1.", "é!"]
    for content in contents:
        names = ["single_word", "lstrip", "rstrip", "normalized", "special"]
        tokenizer.add_tokens([AddedToken(content, **{n: rng.random() < 0.4 for n in names})])
    tokenizer.add_tokens([AddedToken("\n\n", normalized=False, rstrip=seed % 4 < 2)])
    texts = generate_texts(COUNT, seed, extra=contents * 2)
    assert_agrees(write_folder(tmp_path, tokenizer), tokenizer, texts)


def test_special_tokens_go_around_a_text_and_can_be_skipped(tmp_path):
    tokenizer = byte_level_tokenizer(use_regex=True)
    tokenizer.add_special_tokens(["<s>", "<|im_end|>"])
    tokenizer.add_tokens(["<unk>"])
    ids = [(token, tokenizer.token_to_id(token)) for token in ["<s>", "<|im_end|>"]]
    template = processors.TemplateProcessing("<s> <s> $A <|im_end|>", special_tokens=ids)
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    model = write_folder(tmp_path, tokenizer)
    assert_same_ids(model, tokenizer, TEXTS_WITH_TOKENS)
    sequences = assert_same_ids(model, tokenizer, TEXTS_WITH_TOKENS, add_special=True)
    assert_same_text(model, tokenizer, sequences, skip_special=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", PATTERNS)
def test_long_runs_agree(check, name):
    runs = [unit * 20_001 for unit in ["a", "A", " ", "\n", " \n", "1", "\u0301", "中A"]]
    check(byte_level_tokenizer(split_by(name)), [run + "." for run in runs])


@pytest.mark.slow
def test_ten_megabytes_of_one_letter_come_back_whole(tmp_path):
    model = write_folder(tmp_path, byte_level_tokenizer(use_regex=True))
    text = "a" * 10_000_000
    [ids] = encode(model, [text])
    assert len(ids) <= len(text) // 2
    assert ask(model, [["decode", ids, 0]])[0].count("a") == len(text)
