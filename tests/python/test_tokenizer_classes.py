"""A folder gets the ids of AutoTokenizer, whose classes override parts of tokenizer.json."""

import json

import pytest
from tiny_models import CHATML, END_OF_TEXT, IM_END, IM_START, write_tokenizer
from tokenizer_support import (
    ask,
    assert_each_equal,
    byte_level_tokenizer,
    describe,
    encode,
    generate_texts,
    sentencepiece_layout,
    split_by,
    write_folder,
)
from tokenizers import Tokenizer, normalizers, processors

TEXTS = ["Hi</s>", "<s>Hi</s> there", "</s>  a", " a", "a<s><s>b"]
TEXTS += generate_texts(200, extra=["<s>", "</s>", "<unk>"])


def llama_layout():
    """As Llama 2's file has it: the prefix comes from the normaliser, which the markers meet."""
    layout = sentencepiece_layout()
    layout["model"]["vocab"]["</s>"] = eos = len(layout["model"]["vocab"])
    layout["added_tokens"].append({**layout["added_tokens"][1], "id": eos, "content": "</s>"})
    for token in layout["added_tokens"]:
        token["normalized"] = True
    tokenizer = Tokenizer.from_str(json.dumps(layout))
    steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return json.loads(tokenizer.to_str())


def assert_as_auto_tokenizer(folder, texts=TEXTS):
    from transformers import AutoTokenizer

    oracle = AutoTokenizer.from_pretrained(folder)
    for add_special in [True, False]:
        expected = oracle(texts, add_special_tokens=add_special)["input_ids"]
        assert_each_equal(texts, encode(folder, texts, add_special), expected)
    decoded = ask(folder, [["decode", ids, 0] for ids in expected])
    assert_each_equal(expected, decoded, [oracle.decode(ids) for ids in expected])


STRIPS = {"1": {"content": "<s>", "special": True, "normalized": False, "rstrip": True}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("llama", {}),
        ("llama", {"legacy": True}),
        ("llama", {"legacy": False, "tokenizer_class": "LlamaTokenizerFast"}),
        ("llama", {"legacy": None, "add_prefix_space": None}),
        ("llama", {"legacy": True, "add_prefix_space": False}),
        ("llama", {"add_bos_token": False, "add_eos_token": True}),
        ("llama", {"legacy": True, "added_tokens_decoder": STRIPS}),
        ("llama", {"legacy": True, "tokenizer_class": "CodeLlamaTokenizer"}),
        ("llama", {"legacy": False, "tokenizer_class": "PreTrainedTokenizerFast"}),
        ("llama", {"legacy": False, "tokenizer_class": None}),
        ("mistral", {"legacy": False}),
        ("mixtral", {"legacy": False}),
        ("phi3", {"legacy": False}),
    ],
)
def test_a_sentencepiece_folder_reads_as_in_transformers(tmp_path, model_type, settings):
    settings = {"tokenizer_class": "LlamaTokenizer", **settings}
    files = {"config": {"model_type": model_type}, "tokenizer_config": settings}
    assert_as_auto_tokenizer(write_folder(tmp_path, llama_layout(), **files))


@pytest.mark.slow
def test_llama_2s_own_file_reads_as_in_transformers(test_data, tmp_path):
    layout = json.loads((test_data / "tokenizers/llama2-tokenizer.json").read_text())
    layout["model"]["merges"] = [m for m in layout["model"]["merges"] if m.count(" ") == 1]
    settings = {"tokenizer_class": "LlamaTokenizer", "legacy": False}
    assert_as_auto_tokenizer(write_folder(tmp_path, layout, tokenizer_config=settings))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["GPT2Tokenizer", "Qwen2Tokenizer", "LlamaTokenizerFast"])
@pytest.mark.parametrize("add_prefix_space", [False, True])
def test_a_byte_level_folder_reads_as_in_transformers(tmp_path, name, add_prefix_space):
    tokenizer = byte_level_tokenizer(use_regex=True, add_prefix_space=not add_prefix_space)
    tokenizer.add_special_tokens(["<s>", "</s>", "<unk>"])
    settings = {"tokenizer_class": name, "add_prefix_space": add_prefix_space}
    files = {"config": {"model_type": "llama"}, "tokenizer_config": settings}
    assert_as_auto_tokenizer(write_folder(tmp_path, tokenizer, **files))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model_type", "name"),
    [
        ("qwen3_5", "Qwen2Tokenizer"),  # as published
        ("qwen4_exp", "TokenizersBackend"),
        ("qwen4_moe", None),
        ("llama", "Qwen3_5Tokenizer"),
        ("granitemoehybrid", "GPT2Tokenizer"),
        ("olmo3", "GPT2Tokenizer"),
    ],
)
def test_some_model_types_decide_the_class(tmp_path, model_type, name):
    tokenizer = byte_level_tokenizer(split_by("llama3"))
    settings = {"tokenizer_class": name, "add_prefix_space": name == "GPT2Tokenizer"}
    files = {"config": {"model_type": model_type}, "tokenizer_config": settings}
    assert_as_auto_tokenizer(write_folder(tmp_path, tokenizer, **files))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["LlamaTokenizer", "PreTrainedTokenizerFast"])
@pytest.mark.parametrize("listed", [{}, {"added_tokens_decoder": STRIPS}], ids=["older", "newer"])
def test_added_tokens_json_counts_beside_an_older_config(tmp_path, name, listed):
    layout = llama_layout()
    size = len(layout["model"]["vocab"])
    added = {"<b>": size + 1, "<pad>": size + 2, "<a>": size, "</s>": size - 1, "<taken>": 1}
    names = {} if listed else {"pad_token": "<pad>"}
    files = {
        "tokenizer_config": {"tokenizer_class": name, **names, **listed},
        "added_tokens": added,
    }
    texts = [f"{token}a {token} b{token}" for token in added]
    assert_as_auto_tokenizer(write_folder(tmp_path, layout, **files), texts)


@pytest.mark.parametrize(
    ("template", "more"),
    [
        (CHATML, []),
        (CHATML.replace("<|im_end|>", " <|im_start|>\n{{ eos_token }}"), [IM_START]),
        ("{% for m in messages %}<|im_start|>{{ m.content }}{% endfor %}", [IM_START]),
        ("{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}", []),
        ("{{ raise_exception('No') }}", []),
    ],
)
def test_the_token_after_an_answer_is_an_end_token(tmp_path, template, more):
    write_tokenizer(tmp_path, template)
    assert describe(tmp_path)["end_tokens"] == sorted([END_OF_TEXT, IM_END, *more])


def test_smollm2_keeps_the_hash_of_its_first_release(demo_model):
    assert describe(demo_model)["hash"] == "ebcd31fc57f905b6071cb71e8da8de02"
