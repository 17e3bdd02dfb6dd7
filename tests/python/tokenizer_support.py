"""Drives our tokenizer, and makes texts and small tokenizers to compare it on."""

import functools
import json
import random
import subprocess

import gguf
from locations import BUILD
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

IO, FORMAT, UNSUPPORTED, LIMIT = 2, 3, 4, 5  # sb_status
ADDED, SPECIAL = 1, 2  # SB_TOKEN_*

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"


def cased_pattern(digits, ending="", excepted="", trailers="/"):
    lead = r"[^\r\n\p{L}\p{N}]?"
    high = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}" + excepted + "]"
    low = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}" + excepted + "]"
    words = f"{lead}{high}*{low}+{ending}|{lead}{high}+{low}*{ending}"
    symbols = r" ?[^\s\p{L}\p{N}]+[\r\n" + trailers + "]*"
    return "|".join([words, r"\p{N}" + digits, symbols, r"\s*[\r\n]+|\s+(?!\S)|\s+"])


PATTERNS = {
    "gpt2": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "llama3": LLAMA3,
    "qwen2": LLAMA3.replace("{1,3}", ""),
    "qwen35": (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
        r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    ),
    "llama3-respelled": (
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}"
        r"| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"
    ),
    "lfm2.5": (
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s"
    ),
    "tekken": cased_pattern(""),
    "gpt-4o": cased_pattern("{1,3}", CONTRACTION + "?"),
    "kimi-k2": r"[\p{Han}]+|" + cased_pattern("{1,3}", CONTRACTION + "?", r"&&[^\p{Han}]", ""),
    "deepseek-numbers": r"\p{N}{1,3}",
    "deepseek-cjk": "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    "deepseek-words": (
        "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+"
        "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*"
        "|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"
    ),
}

# Every kind of character that some step treats in its own way.
ATOMS = [
    *"     \n\n\r\t\u00a0\u3000\u0085\u180e\0▁",
    *"aaestlAASTé1127٣½²/.,!_-''中ǅʰſß\u0301\u0323\u1100\u1161\u11a8가😀",
    *["'s", "'T", "'re", "'Ve", "'m", "'ll", "'lL", "'d", "'r", "'ſ"],
    *["\r\n", "the", "The", "2025"],
]


def random_character(rng):
    code = rng.randrange(rng.choice([0x80, 0x800, 0x3400, 0x10000, 0x20000, 0x110000]))
    return "?" if 0xD800 <= code <= 0xDFFF else chr(code)


def generate_texts(count, seed=1, extra=(), rare=0.1):
    rng = random.Random(seed)
    atoms = [*ATOMS, *extra]

    def atom():
        if rng.random() < rare:
            return random_character(rng)
        return rng.choice(atoms) * rng.choice([1, 1, 1, 1, 2, 5])

    return ["".join(atom() for _ in range(rng.randrange(30))) for _ in range(count)]


def run_driver(model, requests=()):
    lines = "".join(json.dumps(request, ensure_ascii=False) + "\n" for request in requests)
    return subprocess.run([BUILD / "tokenize", model], input=lines.encode(), capture_output=True)


def ask(model, requests):
    result = run_driver(model, requests)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def describe(model):
    return ask(model, [["describe"]])[0]


def encode(model, texts, add_special=False):
    return ask(model, [["encode", text, int(add_special)] for text in texts])


def special_tokens(model, *names):
    return ask(model, [["special", f"{name}_token"] for name in names])


def assert_refused(model, status, *words):
    result = run_driver(model)
    message = result.stderr.decode(errors="replace")
    assert result.returncode == status, message
    assert all(word in message for word in (str(model), *words)), message


def assert_each_equal(inputs, ours, expected):
    for given, got, wanted in zip(inputs, ours, expected, strict=True):
        same = got == wanted  # pytest would take minutes to explain a long mismatch
        assert same, f"{given!r:.300} gives {got!r:.300}, not {wanted!r:.300}"


def assert_same_ids(model, oracle, texts, add_special=False):
    expected = [oracle.encode(text, add_special_tokens=add_special).ids for text in texts]
    assert_each_equal(texts, encode(model, texts, add_special), expected)
    return expected


def assert_same_text(model, oracle, sequences, skip_special=False):
    ours = ask(model, [["decode", ids, int(skip_special)] for ids in sequences])
    expected = [oracle.decode(ids, skip_special_tokens=skip_special) for ids in sequences]
    assert_each_equal(sequences, ours, expected)


def assert_agrees(model, oracle, texts):
    """Encodes the texts, and decodes their ids and random ones, some past the vocabulary."""
    sequences = assert_same_ids(model, oracle, texts)
    rng = random.Random(2)
    limits = [300, oracle.get_vocab_size() + 5]
    sequences += [[rng.randrange(rng.choice(limits)) for _ in range(6)] for _ in range(300)]
    assert_same_text(model, oracle, sequences)


def write_folder(folder, tokenizer, **files):
    """`tokenizer` is a Tokenizer or its JSON. Each keyword names another JSON file."""
    folder.mkdir(exist_ok=True)
    text = tokenizer.to_str() if isinstance(tokenizer, Tokenizer) else json.dumps(tokenizer)
    (folder / "tokenizer.json").write_text(text, encoding="utf-8")
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


@functools.cache
def trained_json(byte_level):
    """Trained on text that was not cut into words, so a cut in the wrong place changes ids."""
    tokenizer = Tokenizer(models.BPE())
    if byte_level:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.decoder = decoders.ByteLevel()
        options = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    else:
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
        tokenizer.decoder = sentencepiece_decoder(strip=0)
        options = {"special_tokens": ["<unk>", "<s>", *(f"<0x{b:02X}>" for b in range(256))]}
    trainer = trainers.BpeTrainer(vocab_size=4000, show_progress=False, **options)
    tokenizer.train_from_iterator(generate_texts(3000, seed=0, rare=0), trainer)
    layout = json.loads(tokenizer.to_str())
    layout["added_tokens"] = layout["added_tokens"][:2]
    return json.dumps(layout)


def sentencepiece_decoder(strip):
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    return decoders.Sequence(steps + ([decoders.Strip(" ", strip)] if strip else []))


def byte_level_tokenizer(*steps, add_prefix_space=False, use_regex=False, **model_options):
    layout = json.loads(trained_json(byte_level=True))
    layout["model"].update(model_options)
    tokenizer = Tokenizer.from_str(json.dumps(layout))
    last = pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space, use_regex=use_regex)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, last])
    return tokenizer


def sentencepiece_layout(**model_options):
    layout = json.loads(trained_json(byte_level=False))
    layout["model"].update({"unk_token": "<unk>", "byte_fallback": True, **model_options})
    return layout


def sentencepiece_tokenizer(**model_options):
    return Tokenizer.from_str(json.dumps(sentencepiece_layout(**model_options)))


def split_by(name):
    return pre_tokenizers.Split(Regex(PATTERNS[name]), "isolated")


def add_tokenizer_keys(writer, metadata):
    """`metadata` has the keys under tokenizer.ggml. None leaves one out."""
    for name, value in metadata.items():
        key = f"tokenizer.ggml.{name}"
        if isinstance(value, bytes):
            writer.add_array(key, value)
        elif type(value) is int and value >= 0:
            writer.add_uint32(key, value)
        elif value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))


def write_vocabulary(folder, metadata, templates=None):
    path = folder / "vocabulary.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    add_tokenizer_keys(writer, metadata)
    if templates:
        writer.add_chat_template(templates)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def gemma4_keys(tokenizer):
    """For a `sentencepiece_tokenizer`, with the mistake about BOS that early files have."""
    tokens = [tokenizer.id_to_token(i) for i in range(tokenizer.get_vocab_size())]
    merges = [" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]]
    keys = {"model": "gemma4", "tokens": tokens, "merges": merges}
    keys["token_type"] = [2, 3, *[6] * 256, *[1] * (len(tokens) - 258)]
    return {**keys, "bos_token_id": 1, "add_bos_token": False}
