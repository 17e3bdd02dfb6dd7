"""Tiny models whose tokenizers have a real template's markers, beside transformers' reading."""

import json
import re
from datetime import datetime
from unittest import mock

from exchanges import CHAT, Api
from tiny_models import token_texts, write_model

TEMPLATES = ["gemma3", "llama3", "llama3_1", "llama3_2", "mistral_nemo", "phi3"]
TEMPLATES += ["qwen2_5", "qwen3", "qwen3_instruct_2507", "smollm3"]

MARKER = re.compile(
    r"""<\|[\w"]+\|>|<\w+_of_\w+>|\[/?[A-Z_]{4,}\]|</?tool_response>"""
    r"|<\|\w+>|<\w+\|>|<｜[\w▁]+｜>|｜DSML｜"
)
DATE = "2031-02-03"


def user(content):
    return {"role": "user", "content": content}


def system(content):
    return {"role": "system", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def call(content="", name="weather", **arguments):
    function = {"name": name, "arguments": arguments}
    calls = [{"id": "abc123XYZ", "type": "function", "function": function}]
    return {**assistant(content), "tool_calls": calls}


def result(content):
    return {"role": "tool", "tool_call_id": "abc123XYZ", "content": content}


def with_arguments_as_text(message):
    message = json.loads(json.dumps(message))
    for made in message.get("tool_calls", []):
        made["function"]["arguments"] = json.dumps(made["function"]["arguments"])
    return message


def write_chat_model(folder, template, edit=None, words=(), **sizes):
    """As in Qwen3, the tags around a tool's result are tokens but not special. So are `words`."""
    known = token_texts()
    new = sorted({*MARKER.findall(template), *words} - set(known))
    write_model(folder, template=template, vocab_size=len(known) + len(new) + 8, **sizes)
    layout = json.loads((folder / "tokenizer.json").read_text())
    added = layout["added_tokens"]
    for offset, marker in enumerate(new):
        special = "tool_response>" not in marker and marker not in words
        token = {"id": len(known) + offset, "content": marker, "special": special}
        added.append({**added[-1], **token})
    if edit:
        edit(layout)
    (folder / "tokenizer.json").write_text(json.dumps(layout))
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    settings["bos_token"] = "<|endoftext|>"
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


class Chat(Api):
    """Takes messages in transformers' form."""

    def __init__(self, folder):
        from transformers import PreTrainedTokenizerFast

        super().__init__(folder)
        self.oracle = PreTrainedTokenizerFast.from_pretrained(folder)

    def body(self, messages, **members):
        sent = [with_arguments_as_text(message) for message in messages]
        return {"messages": sent, "template_date": DATE, **members}

    def ids(self, messages, **members):
        body = self.body(messages, **members)
        tokens = self.ask("/tokenize", body)["tokens"]
        if len(tokens) < 200:  # a longer prompt takes too long to score
            reply = self.ask(CHAT, {**body, "max_tokens": 0, "return_token_ids": True})
            assert reply["prompt_token_ids"] == tokens
        return tokens

    def text(self, messages, **members):
        return self.oracle.decode(self.ids(messages, **members))

    def expected_text(self, messages, **options):
        opens_answer = not options.get("continue_final_message")
        with mock.patch("transformers.utils.chat_template_utils.datetime") as clock:
            clock.now.return_value = datetime.fromisoformat(DATE)
            return self.oracle.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=opens_answer, **options
            )

    def expected_ids(self, messages, **options):
        text = self.expected_text(messages, **options)
        return self.oracle.encode(text, add_special_tokens=False)

    def markers(self, ids):
        """The added tokens among `ids`, which are a prompt's structure."""
        names = self.oracle.added_tokens_decoder
        return [names[token].content for token in ids if token in names]


def open_chat(folder, template, edit=None, **sizes):
    return Chat(write_chat_model(folder, template, edit, **sizes))


def read_template(test_data, name):
    return (test_data / "templates" / f"{name}.jinja").read_text()
