"""A GGUF file's ids, BOS and end tokens, beside those of llama.cpp's own programs."""

import json
import os
import re
import subprocess
from pathlib import Path

import gguf
import pytest
import tiny_models
from encoder_tokenizers import SCRIPTS, gguf_keys, unigram_tokenizer, wordpiece_tokenizer
from exchanges import HELLO, Api
from gguf import TokenType
from tiny_models.gguf_files import write_gguf
from tokenizer_support import (
    byte_level_tokenizer,
    describe,
    encode,
    gemma4_keys,
    sentencepiece_tokenizer,
    write_vocabulary,
)
from tokenizers import normalizers

pytestmark = pytest.mark.slow

NAMES = """phi-2 mpt olmo jais trillion granite-docling exaone4 gigachat a.x-4.0 mellum modern-bert
roberta-bpe jina-es jina-de jina-v1-en jina-v2-es jina-v2-de jina-v2-code starcoder refact command-r
codeshell exaone minerva-7b falcon3 falcon-h1 midm-2.0 lfm2 smaug-bpe dbrx chatglm-bpe stablelm2
hunyuan solar-open grok-2 megrez kormo bailingmoe bailingmoe2 llada-moe tekken"""

NEWER_NAMES = """qwen35 gpt-4o llama4 kanana2 talkie minimax-m2 inkling2 granite-embed-multi-97m
kimi-k2 deepseek-v3 hunyuan-dense hy_v4 joyai-llm glm4"""

NFC = normalizers.NFC().normalize_str
SAMPLE = "The the'S 2025 1127 a  1,/\n/ \n\n\r\n a'll theThe AAst!!\n-a \t 中é  "

GEMMA = (
    "{% for m in messages %}<start_of_turn>{{ m.role }}\n{{ m.content }}<end_of_turn>\n{% endfor %}"
    "{% if add_generation_prompt %}<start_of_turn>model\n{% endif %}"
)


@pytest.fixture(scope="module")
def llama_tokenize():
    program = Path(os.environ.get("SAMEBITS_LLAMA_TOOLS", "")) / "llama-tokenize"
    if not program.exists():
        pytest.skip("SAMEBITS_LLAMA_TOOLS does not name the folder of llama.cpp's programs")

    def run(model, text):
        """The ids, with a BOS if the file asks for one, and the tokens that end an answer."""
        command = [program, "-m", model, "--ids", "--no-escape", "--stdin"]
        done = subprocess.run(command, input=text.encode(), capture_output=True, check=True)
        ends = re.findall(rb"EOG token += (\d+)", done.stderr)
        return json.loads(done.stdout.splitlines()[-1]), sorted(map(int, ends))

    return run


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    """A model with the tiny vocabulary, then <bos>, <eos>, and `more`, a dict of types."""
    folder = tiny_models.write_model(tmp_path_factory.mktemp("model"), vocab_size=300)

    def write_file(path, more, template=GEMMA, add_bos=True, name="Tiny"):
        types = dict.fromkeys(tiny_models.token_texts()[: tiny_models.END_OF_TEXT], 1)
        types |= {"<bos>": TokenType.CONTROL, "<eos>": TokenType.CONTROL, **more}
        types |= {f"[PAD{i}]": TokenType.UNUSED for i in range(len(types), 300)}

        def add_tokenizer(writer, _):
            writer.add_name(name)
            writer.add_tokenizer_model("gpt2")
            writer.add_tokenizer_pre("gpt-2")
            writer.add_token_list(list(types))
            writer.add_token_types(list(map(int, types.values())))
            writer.add_token_merges(tiny_models.MERGES)
            writer.add_bos_token_id(list(types).index("<bos>"))
            writer.add_eos_token_id(list(types).index("<eos>"))
            writer.add_add_bos_token(add_bos)
            writer.add_chat_template(template)

        return write_gguf(path / "model.gguf", folder, add_tokenizer=add_tokenizer), list(types)

    return write_file


@pytest.mark.parametrize("add_bos", [True, False])
@pytest.mark.parametrize("opening", ["", "{{ bos_token }}"])
def test_a_chat_has_one_bos_if_the_file_or_the_template_asks(
    llama_tokenize, write, tmp_path, opening, add_bos
):
    types = {"<start_of_turn>": TokenType.CONTROL, "<end_of_turn>": TokenType.NORMAL}
    model, tokens = write(tmp_path, types, opening + GEMMA, add_bos)
    prompt = "<start_of_turn>user\nHello<end_of_turn>\n<start_of_turn>model\n"
    expected, _ = llama_tokenize(model, "<bos>" * (bool(opening) and not add_bos) + prompt)
    assert expected.count(tokens.index("<bos>")) == (add_bos or bool(opening))
    with Api(model) as api:
        assert api.chat(max_tokens=0, return_token_ids=True)["prompt_token_ids"] == expected
        for add_special_tokens in [False, True]:
            body = {"messages": HELLO, "add_special_tokens": add_special_tokens}
            assert api.ask("/tokenize", body)["tokens"] == expected


@pytest.mark.parametrize("kind", [TokenType.NORMAL, TokenType.USER_DEFINED, TokenType.UNUSED])
def test_end_tokens_and_fill_in_markers_go_by_name(llama_tokenize, write, tmp_path, kind):
    names = ["<end_of_turn>", "<|im_end|>", "<|endoftext|>", "<|file_sep|>", "<|repo_name|>"]
    names += ["<|fim_pad|>", "<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>"]
    model, _ = write(tmp_path, dict.fromkeys(names, kind))
    text = "a".join(names)
    ours = encode(model, [text], add_special=True)[0], describe(model)["end_tokens"]
    assert ours == llama_tokenize(model, text)


@pytest.mark.parametrize("kind", [TokenType.NORMAL, TokenType.USER_DEFINED, TokenType.UNUSED])
def test_the_templates_end_of_turn_needs_no_known_name(write, tmp_path, kind):
    model, tokens = write(tmp_path, {"<over>": kind}, GEMMA.replace("end_of_turn", "over"))
    over = tokens.index("<over>")
    with Api(model) as api:
        forced = {"logit_bias": {str(over): 100}, "return_token_ids": True}
        reply = api.chat([{"role": "user", "content": "a<over>b"}], **forced)
    assert reply["prompt_token_ids"].count(over) == 1
    choice = reply["choices"][0]
    assert (choice["finish_reason"], choice["message"]["content"]) == ("stop", "")


def test_phi_3s_markers_swallow_white_space(llama_tokenize, write, tmp_path):
    names = ["<unk>", "<s>", "</s>", "<|endoftext|>", "<|user|>", "<|end|>"]
    model, _ = write(tmp_path, dict.fromkeys(names, TokenType.CONTROL), name="Phi-3 Mini")
    text = "\n a".join(names) + "\n"
    assert encode(model, [text], add_special=True)[0] == llama_tokenize(model, text)[0]


def test_html_ends_nothing(write, tmp_path):
    model, tokens = write(tmp_path, {"</s>": TokenType.NORMAL})
    assert describe(model)["end_tokens"] == [tokens.index("<eos>")]
    assert tokens.index("</s>") not in encode(model, ["<s>old</s>"])[0]
    model, tokens = write(tmp_path, {"</s>": TokenType.CONTROL})
    assert tokens.index("</s>") in describe(model)["end_tokens"]


def test_each_name_of_a_known_pattern_splits_as_in_llama_cpp(llama_tokenize, tmp_path):
    layout = json.loads(byte_level_tokenizer().to_str())["model"]
    tokens = [*sorted(layout["vocab"], key=layout["vocab"].get), "<mask>"]
    readings = set()
    for name in NAMES.split():
        path = tmp_path / "vocabulary.gguf"
        writer = gguf.GGUFWriter(path, "llama")
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(name)
        writer.add_token_list(tokens)
        writer.add_token_merges([" ".join(pair) for pair in layout["merges"][::2]])
        writer.add_bos_token_id(0)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        ours = encode(path, [SAMPLE], add_special=True)[0]
        assert ours == llama_tokenize(path, SAMPLE)[0], name
        readings.add(tuple(ours))
    assert len(readings) == 6


def llama_cpp_ids(model, texts):
    from llama_cpp import Llama

    oracle = Llama(str(model), vocab_only=True, verbose=False)
    return [oracle.tokenize(text.encode(), add_bos=True, special=True) for text in texts]


@pytest.mark.peer
@pytest.mark.parametrize("name", NEWER_NAMES.split())
def test_newer_patterns_split_as_in_llama_cpp(tmp_path, name):
    layout = json.loads(byte_level_tokenizer().to_str())["model"]
    keys = {"model": "gpt2", "pre": name, "bos_token_id": 0}
    keys["tokens"] = sorted(layout["vocab"], key=layout["vocab"].get)
    keys["merges"] = [" ".join(pair) for pair in layout["merges"][::2]]
    model = write_vocabulary(tmp_path, keys)
    texts = [SAMPLE, "The's 中中a 12345½ -a\n\n/ a'll", *map(NFC, SCRIPTS[:3])]
    assert encode(model, texts, add_special=True) == llama_cpp_ids(model, texts)


@pytest.mark.peer
@pytest.mark.parametrize("kind", ["gemma4", "bert", "t5"])
def test_other_kinds_of_vocabulary_read_as_in_llama_cpp(tmp_path, kind):
    if kind == "gemma4":
        keys = gemma4_keys(sentencepiece_tokenizer())
        keys["merges"] = [merge for merge in keys["merges"] if "\n" not in merge]  # it cuts there
    else:
        keys = gguf_keys(wordpiece_tokenizer() if kind == "bert" else unigram_tokenizer())
    for key in keys.keys() & {"tokens", "merges"}:  # it ends a string at a NUL
        keys[key] = [text.replace("\0", "\u2400") for text in keys[key]]
    model = write_vocabulary(tmp_path, keys)
    texts = [SAMPLE.replace("\n\n", "\n"), "", "a<s>b [SEP] c", *SCRIPTS[:2]]
    assert encode(model, texts, add_special=True) == llama_cpp_ids(model, texts)
