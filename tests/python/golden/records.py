"""Golden exchange records: a file for each model, and in it a line for each case.

A case whose text is corrected gets another line, and keeps the old one.
"""

import hashlib
import json
import subprocess

from cli_helpers import PROGRAM

import golden.schema_cases  # noqa: F401 (it adds to CASES)
from golden import FOLDER, read_lines
from golden.cases import CASES
from golden.vocabularies import unicode_sweep

CHECKSUMS = FOLDER / "checksums.txt"
SWEPT_TOKENIZERS = ["digits", "qwen2", "tekken", "qwen35", "deepseek-v3", "bert-steps"]


def path_of(model):
    return FOLDER / f"records/{model}.jsonl"


def read_all(model):
    return list(map(json.loads, read_lines(path_of(model))))


def read(model):
    """The newest of each case, by its name."""
    return {record["request"]["user"]: record for record in read_all(model)}


def read_checksums():
    return dict(line.split("  ")[::-1] for line in read_lines(CHECKSUMS))


def _as_far_as(value, recorded):
    """`value` without the members that replies have gained since `recorded`."""
    if isinstance(value, dict) and isinstance(recorded, dict):
        return {key: _as_far_as(value[key], recorded[key]) for key in value if key in recorded}
    if isinstance(value, list) and isinstance(recorded, list) and len(value) == len(recorded):
        return list(map(_as_far_as, value, recorded))
    return value


def is_todays(api, record):
    again = api.send(record["url"], record["request"]).record["response"]
    return _as_far_as(again, record["response"]) == record["response"]


class Answer:
    """A record's first choice, in the terms of the cases."""

    def __init__(self, api, record):
        self.response = record["response"]
        assert record["status"] == 200, self.response
        self.choice = self.response.get("choices", [self.response])[0]
        message = self.choice.get("message", {})
        self.text = self.choice.get("text", message.get("content"))
        self.reasoning = message.get("reasoning")
        functions = [call["function"] for call in message.get("tool_calls", [])]
        self.calls = [(function["name"], function["arguments"]) for function in functions]
        self.finish = self.choice.get("finish_reason")
        self.stop_reason = self.choice.get("stop_reason")
        self.length = len(self.choice["token_ids"])
        self.prompt_ids = (self.response | self.choice)["prompt_token_ids"]
        self.prompt = api.ask("/detokenize", {"tokens": self.prompt_ids})["prompt"]


def assert_shows_its_feature(api, model, record):
    name, answer = record["request"]["user"], Answer(api, record)
    assert CASES[model][name].shows(answer), f"{model}: {name} gives {vars(answer)}"


def sweep_checksum(folder, name):
    """Of the ids of nearly every character, which the Unicode tables decide."""
    tokenizer, text = unicode_sweep(name)
    folder.mkdir()
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    ids = subprocess.check_output([PROGRAM, "tokenize", "-m", folder], input=text.encode())
    return hashlib.sha256(ids.translate(None, b" \n")).hexdigest()
