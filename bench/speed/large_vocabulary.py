"""A vocabulary of Qwen's size, made of real tokens, and a model of its shape that has them."""

import itertools
import json
import sysconfig
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
from huggingface_hub import hf_hub_download
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

from bench.programs import CACHE, DEMO_MODEL
from bench.speed import shaped_model
from tests.python.tiny_models.tokenizer import byte_alphabet

VOCABULARY_SIZE = 151_643
CODE_TOKENS = 30_000
QWEN_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BYTE_OF = {character: byte for byte, character in enumerate(byte_alphabet())}


def byte_level_tokens(vocabulary: dict[str, int]) -> Iterator[bytes]:
    for token in sorted(vocabulary, key=vocabulary.__getitem__):
        yield bytes(BYTE_OF[character] for character in token)


def read_vocabulary(file: str | Path) -> Any:
    return json.loads(Path(file).read_text(encoding="utf-8"))["model"]["vocab"]


def code_tokens() -> Iterator[bytes]:
    """Tokens such as '):\\n' and '.append', which are the costly ones inside a JSON string."""
    tokenizer = Tokenizer(models.BPE())
    split = pre_tokenizers.Split(Regex(QWEN_SPLIT), "isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, as_bytes])
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    texts = (source.read_text(encoding="utf-8") for source in sources)
    trainer = trainers.BpeTrainer(vocab_size=CODE_TOKENS, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    return byte_level_tokens(tokenizer.get_vocab())


def composed_vocabulary() -> list[bytes]:
    """English from SmolLM2 and GPT-2, code, and XLM-RoBERTa's commonest multilingual pieces."""
    smol, gpt2, roberta = (
        read_vocabulary(hf_hub_download(name, "tokenizer.json"))
        for name in [
            DEMO_MODEL,
            "openai-community/gpt2",
            "FacebookAI/xlm-roberta-base",
        ]
    )
    tokens = itertools.chain(
        (bytes([byte]) for byte in range(256)),
        byte_level_tokens(smol),
        byte_level_tokens(gpt2),
        code_tokens(),
        (piece.replace("\u2581", " ").encode() for piece, _ in roberta),
    )
    return list(dict.fromkeys(tokens))[:VOCABULARY_SIZE]


def write_model(tokens: list[bytes]) -> Path:
    def add_tokenizer(writer: gguf.GGUFWriter, size: int) -> None:
        character_of = {byte: character for character, byte in BYTE_OF.items()}
        words = ["".join(character_of[byte] for byte in token) for token in tokens]
        special = [f"<|{n}|>" for n in range(size - len(tokens))]
        kinds = [gguf.TokenType.NORMAL] * len(words) + [gguf.TokenType.CONTROL] * len(special)
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("qwen2")
        writer.add_token_list(words + special)
        writer.add_token_types(kinds)
        writer.add_token_merges(["t h"])
        writer.add_eos_token_id(len(tokens))
        writer.add_chat_template("{{ messages[0].content }}")

    path = CACHE / f"qwen3-0.6b-shape-{zlib.crc32(b''.join(tokens)):08x}.gguf"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        shaped_model.write(path, add_tokenizer)
    return path
