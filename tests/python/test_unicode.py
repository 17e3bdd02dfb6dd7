"""The pinned tables against the installed `tokenizers` package, on every code point."""

import random
import sys
import unicodedata

import pytest
from encoder_tokenizers import unigram_tokenizer, wordpiece_tokenizer
from locations import ROOT
from tokenizer_support import (
    ask,
    assert_each_equal,
    assert_same_ids,
    byte_level_tokenizer,
    split_by,
    write_folder,
)
from tokenizers import normalizers

sys.path.append(str(ROOT / "tools"))
from generate_unicode_tables import CHARACTERS, class_bits, counting_map, matching  # noqa: E402


@pytest.fixture
def model(tmp_path):
    return write_folder(tmp_path, byte_level_tokenizer())


def assert_same_nfc(model, texts):
    expected = map(normalizers.NFC().normalize_str, texts)
    assert_each_equal(texts, ask(model, [["nfc", text] for text in texts]), expected)


def in_chunks(texts):
    return ["|".join(texts[start : start + 50]) for start in range(0, len(texts), 50)]


@pytest.mark.slow
def test_every_code_point_is_in_the_same_classes(model):
    ours = bytes.fromhex(ask(model, [["classes", "".join(CHARACTERS)]])[0])
    expected = class_bits()
    assert_each_equal(CHARACTERS, ours, [expected.get(c, 0) for c in CHARACTERS])


@pytest.mark.slow
def test_the_same_letters_form_a_contraction(tmp_path):
    tokenizer = byte_level_tokenizer(split_by("llama3"))
    letters = sorted(matching(r"\p{Lu}\p{Lt}\p{Ll}"))
    texts = [f"'{c}the'{c}ethe'{c}lthe'r{c}the'l{c}the" for c in letters]
    assert_same_ids(write_folder(tmp_path, tokenizer), tokenizer, texts)


@pytest.mark.slow
def test_every_code_point_is_normalised_alike_alone_and_between_marks(model):
    assert_same_nfc(model, in_chunks([f"{c}|\u0345{c}\u0334" for c in CHARACTERS]))


@pytest.mark.slow
def test_every_decomposition_is_composed_alike(model):
    decomposed = [unicodedata.normalize("NFD", c) for c in CHARACTERS]
    assert_same_nfc(model, in_chunks([text for text in decomposed if len(text) > 1]))


def test_random_runs_of_marks_and_jamo_are_normalised_alike(model):
    rng = random.Random(1)
    wholes = [c for c in CHARACTERS[:0x20000] if unicodedata.normalize("NFD", c) != c]
    parts = "".join(unicodedata.normalize("NFD", c) for c in wholes if not "가" < c < "힣")
    marks = [c for c in CHARACTERS if unicodedata.combining(c)]
    pools = [wholes, parts, parts, marks, [chr(code) for code in range(0x1100, 0x1200)]]
    texts = ["".join(rng.choice(rng.choice(pools)) for _ in range(40)) for _ in range(5000)]
    assert_same_nfc(model, [*texts, "a" + "".join(rng.choices(marks, k=100_000))])


def assert_same_normal_form(tokenizer, folder, texts):
    ours = ask(write_folder(folder, tokenizer), [["normalize", text] for text in texts])
    assert_each_equal(texts, ours, map(tokenizer.normalizer.normalize_str, texts))


# The other planes are unassigned or private, but for some tags.
ASSIGNED = [c for c in CHARACTERS if c < "\U00034000" or "\U000e0000" <= c < "\U000e1000"]


@pytest.mark.peer
def test_bert_treats_every_code_point_alike(tmp_path):
    tokenizer = wordpiece_tokenizer()
    assert_same_normal_form(tokenizer, tmp_path, in_chunks(CHARACTERS))
    tokenizer.normalizer = None
    texts = in_chunks([f"a{c}a" for c in ASSIGNED])
    assert_same_ids(write_folder(tmp_path, tokenizer), tokenizer, texts)


@pytest.mark.peer
def test_the_character_map_sees_the_same_graphemes(tmp_path):
    forms = ["a{}|{}a|{}\u0301", "\u0915\u094d{}\u0301|©\u200d{}\u0301|\u1100{}\u0301"]
    texts = in_chunks([form.format(c, c, c) for form in forms for c in ASSIGNED[:0x20000]])
    rng = random.Random(1)
    atoms = "aª\r\n\u0301\u200d\u0600\u0903\u0958\u0915\u094d\u1100\u1161\u11a8가각‼™©😀🇫"
    texts += ["".join(rng.choices(atoms, k=30)) for _ in range(5000)]
    tokenizer = unigram_tokenizer()
    assert_same_normal_form(tokenizer, tmp_path, texts[-5000:] + in_chunks(ASSIGNED))
    tokenizer.normalizer = normalizers.Precompiled(counting_map())
    assert_same_normal_form(tokenizer, tmp_path, texts)
