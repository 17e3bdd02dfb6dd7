"""A byte-level BPE tokenizer with a dozen merges, and the ChatML template."""

import json

MERGES = ["Ġ t", "h e", "Ġ a", "i n", "r e", "o n", "Ġt he", "e r", "Ġ s", "a t", "Ġ w", "l l"]
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
PLAIN_ADDED_TOKENS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
END_OF_TEXT, IM_START, IM_END = range(256 + len(MERGES), 256 + len(MERGES) + 3)
TOKENIZER_SIZE = IM_END + 1 + len(PLAIN_ADDED_TOKENS)
VOCABULARY_SIZE = TOKENIZER_SIZE + 2  # as in real models, a few ids have no text

CHATML = (
    "{% for message in messages %}"
    "<|im_start|>{{ message['role'] }}\n{{ message['content'] }}<|im_end|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False), encoding="utf-8")


def byte_alphabet():
    """Byte-level BPE's character for each byte."""
    printable = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    others = iter(range(0x100, 0x200))
    return [chr(byte if byte in printable else next(others)) for byte in range(256)]


def token_texts():
    """The tokenizer's vocabulary, by id. Byte b is token b."""
    merged = [merge.replace(" ", "") for merge in MERGES]
    return byte_alphabet() + merged + SPECIAL_TOKENS + PLAIN_ADDED_TOKENS


def write_tokenizer(folder, template=CHATML):
    """`template` may be None, for a base model."""
    texts = token_texts()
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": texts[i], **flags, "special": texts[i] in SPECIAL_TOKENS}
            for i in range(END_OF_TEXT, len(texts))
        ],
        "normalizer": None,
        "pre_tokenizer": {**byte_level, "use_regex": True},
        "post_processor": None,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {text: i for i, text in enumerate(texts[:END_OF_TEXT])},
            "merges": MERGES,
        },
    }
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>"}
    if template is not None:
        settings["chat_template"] = template
    write_json(folder / "tokenizer.json", tokenizer)
    write_json(folder / "tokenizer_config.json", settings)
    write_json(folder / "generation_config.json", {"eos_token_id": [IM_END, END_OF_TEXT]})
