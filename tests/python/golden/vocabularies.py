"""A byte-level vocabulary and a SentencePiece one, under every kind of step, in both formats."""

from dataclasses import dataclass, field
from itertools import pairwise

from tiny_models import token_texts
from tokenizer_support import PATTERNS

# Every two neighbours in this text can merge, so its ids show where a step cuts it.
SAMPLE = "I'LL pay 12345 for HTTPServerPool's cafe\u0301!\n/\n  中😀\r\n"
ADDED_SAMPLE = " <l> <r> one bone <n><|turn|>go"

# No merge makes these. They are here to be said: see say() in cases.py.
PHRASES = [
    *[" pay", "Hello", " world", "Plan.", "\n\n", "<th", "ink>", "<tool_", "call>", "</tool_call"],
    *['{"name": "', 'weather", ', 'clock"}', 'rain"}', '"arguments": ', '"parameters": '],
    *['{"city":"Os', 'lo"}', '{"arguments": {"days":2}, ', '"name": "weather"}', '{"name":"'],
]
END = "<|end|>"
SPECIAL = ["<unk>", "<s>", "</s>", "<|turn|>", END, "[TOOL_CALLS]"]
PLAIN = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
FLAGGED = {"<l>": "lstrip", "<r>": "rstrip", "one": "single_word", "<n>": "normalized"}
ADDED = [*SPECIAL, *PLAIN, *FLAGGED]
BYTE_LETTERS = token_texts()[:256]


class Vocabulary:
    """Added tokens come first, then bytes, characters, merged pairs and phrases."""

    def __init__(self, byte_level, more_merges=()):
        self.byte_level = byte_level
        self.merges = [*dict.fromkeys(pairwise(self.spell(SAMPLE)[:-5])), *more_merges]
        self.bytes = BYTE_LETTERS if byte_level else [f"<0x{byte:02X}>" for byte in range(256)]
        characters = self.spell("".join(map(chr, range(32, 127))) + SAMPLE[:-4])
        pieces = [*characters, *map("".join, self.merges), *map(self.spell, PHRASES)]
        self.tokens = list(dict.fromkeys([*ADDED, *self.bytes, *pieces]))

    def spell(self, text):
        if self.byte_level:
            return "".join(BYTE_LETTERS[byte] for byte in text.encode())
        return text.replace(" ", "▁")

    def id(self, piece):
        """Of a token's text, or of a byte's value."""
        return self.tokens.index(self.bytes[piece] if type(piece) is int else self.spell(piece))


BYTE_LEVEL, SENTENCEPIECE = Vocabulary(True), Vocabulary(False)


def _byte_level(*first_steps, prefix_space=False):
    splits = any(step["type"] == "Split" for step in first_steps)
    last = {"type": "ByteLevel", "add_prefix_space": prefix_space, "use_regex": not splits}
    steps = {"type": "Sequence", "pretokenizers": [*first_steps, last]}
    return {"pre_tokenizer": steps, "decoder": {"type": "ByteLevel"}}


def _split(behavior="Isolated", **pattern):
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": False}


def _replace(old, new):
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


_BOS = {
    "post_processor": {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
        "special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}},
    }
}
_DECODERS = [_replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
_STRIP = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
_METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": True}


@dataclass
class JsonTokenizer:
    vocabulary: Vocabulary
    steps: dict
    options: dict = field(default_factory=dict)

    def describe(self):
        """As tokenizer.json does."""
        flags = dict.fromkeys(FLAGGED.values(), False)
        added = [
            {"id": i, "content": text, "special": text in SPECIAL}
            | {flag: FLAGGED.get(text) == flag for flag in flags}
            for i, text in enumerate(ADDED)
        ]
        vocab = {text: i for i, text in enumerate(self.vocabulary.tokens)}
        model = {"type": "BPE", "vocab": vocab, "merges": self.vocabulary.merges, **self.options}
        return {"added_tokens": added, **self.steps, "model": model}


JSON_TOKENIZERS = {
    "gpt2": JsonTokenizer(BYTE_LEVEL, _byte_level()),
    "digits": JsonTokenizer(BYTE_LEVEL, _byte_level({"type": "Digits", "individual_digits": True})),
    "llama3": JsonTokenizer(
        BYTE_LEVEL, _byte_level(_split(Regex=PATTERNS["llama3"])) | _BOS, {"ignore_merges": True}
    ),
    "qwen2": JsonTokenizer(
        BYTE_LEVEL, _byte_level(_split(Regex=PATTERNS["qwen2"])) | {"normalizer": {"type": "NFC"}}
    ),
    "tekken": JsonTokenizer(BYTE_LEVEL, _byte_level(_split(Regex=PATTERNS["tekken"]))),
    **{
        name: JsonTokenizer(BYTE_LEVEL, _byte_level(*(_split(Regex=PATTERNS[p]) for p in patterns)))
        for name, patterns in {
            "qwen35": ["qwen35"],
            "gpt-4o": ["gpt-4o"],
            "kimi-k2": ["kimi-k2"],
            "deepseek-v3": ["deepseek-numbers", "deepseek-cjk", "deepseek-words"],
        }.items()
    },
    "bert-steps": JsonTokenizer(
        BYTE_LEVEL,
        _byte_level({"type": "BertPreTokenizer"}, _split(String=" "))
        | {"normalizer": {"type": "BertNormalizer"}},
    ),
    "prefix-space": JsonTokenizer(BYTE_LEVEL, _byte_level(prefix_space=True)),
    "llama2": JsonTokenizer(
        SENTENCEPIECE,
        {
            "normalizer": {
                "type": "Sequence",
                "normalizers": [{"type": "Prepend", "prepend": "▁"}, _replace(" ", "▁")],
            },
            "decoder": {"type": "Sequence", "decoders": [*_DECODERS, _STRIP]},
            **_BOS,
        },
        {"byte_fallback": True},
    ),
    "metaspace": JsonTokenizer(
        SENTENCEPIECE,
        {"pre_tokenizer": _METASPACE, "decoder": _METASPACE},
        {"unk_token": "<unk>", "fuse_unk": True},
    ),
    "gemma": JsonTokenizer(
        SENTENCEPIECE,
        {
            "normalizer": _replace(" ", "▁"),
            "pre_tokenizer": _split("MergedWithPrevious", String="▁"),
            "decoder": {"type": "Sequence", "decoders": _DECODERS},
            **_BOS,
        },
        {"byte_fallback": True},
    ),
}


@dataclass
class GgufTokenizer:
    pre: str

    @property
    def vocabulary(self):
        return SENTENCEPIECE if self.pre == "default" else BYTE_LEVEL

    def describe(self):
        """As a GGUF file's metadata does."""
        normal, unknown, control, user_defined, byte = 1, 2, 3, 4, 6
        vocabulary = self.vocabulary
        kinds = dict.fromkeys(ADDED, user_defined) | dict.fromkeys(SPECIAL, control)
        keys = {"pre": self.pre, "tokens": vocabulary.tokens, "bos_token_id": 1, "eos_token_id": 2}
        if vocabulary.byte_level:
            keys |= {"model": "gpt2", "merges": [" ".join(pair) for pair in vocabulary.merges]}
        else:
            kinds |= dict.fromkeys(vocabulary.bytes, byte) | {"<unk>": unknown}
            scores = [-float(i % 7) for i in range(len(vocabulary.tokens))]  # many tie
            keys |= {"model": "llama", "scores": scores}
        keys["token_type"] = [kinds.get(text, normal) for text in vocabulary.tokens]
        return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}


def unicode_sweep(name):
    """A tokenizer.json, and a text whose ids show the class of each character and its NFC."""
    first_bytes = BYTE_LETTERS[0xC2:0xF5]
    vocabulary = Vocabulary(True, [(start, byte) for start in "a1!" for byte in first_bytes])
    codes = [*range(0x80, 0xD800), *range(0xF900, 0x20000), *range(0x20000, 0x110000, 61)]
    text = "".join(f"\na{c}\n1{c}\n!{c}" for c in map(chr, codes))
    return JsonTokenizer(vocabulary, JSON_TOKENIZERS[name].steps).describe(), text
