"""Drives the OpenAI layer through tests/drivers/exchange.c, and adds streams up."""

import copy
import json
import subprocess
from types import SimpleNamespace

import numpy as np
import tiny_models
from locations import BUILD

CHAT, COMPLETIONS, RESPONSES = "/v1/chat/completions", "/v1/completions", "/v1/responses"
DEFAULT_SEED = 77
HELLO = [{"role": "user", "content": "Hello"}]

WEATHER = {
    "name": "weather",
    "description": "Today's weather.",
    "parameters": {
        "type": "object",
        "properties": {"city": {"enum": ["Oslo", "Zürich"]}, "days": {"enum": [1, 2]}},
        "required": ["city"],
        "additionalProperties": False,
    },
}
CLOCK = {"name": "clock"}
TOOLS = [{"type": "function", "function": function} for function in (WEATHER, CLOCK)]
FLAT_TOOLS = [{"type": "function", **function} for function in (WEATHER, CLOCK)]

# ChatML that also shows what it is given, with the signs by which each dialect is recognised.
SHOWS_TOOLS = "{{ tools | tojson }}" + tiny_models.CHATML
TEMPLATES = {
    "hermes": "{# <tool_call> tool_calls <think> #}" + SHOWS_TOOLS,
    "llama": '{# ipython "parameters" #}' + SHOWS_TOOLS,
    "mistral": "{# [TOOL_CALLS] #}" + SHOWS_TOOLS,
    "fallback": tiny_models.CHATML,
}


class Api:
    def __init__(self, model, *arguments):
        self.process = subprocess.Popen(
            [BUILD / "exchange", model, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()
        assert self.process.returncode == 0

    def send(self, url, body="", **options):
        text = body if isinstance(body, str) else json.dumps(body)
        self.process.stdin.write(json.dumps({"url": url, "body": text, **options}).encode() + b"\n")
        self.process.stdin.flush()
        return SimpleNamespace(**json.loads(self.process.stdout.readline()))

    def ask(self, url, body=""):
        reply = self.send(url, body)
        assert reply.status == 200, reply.body
        return reply.body

    def chat(self, messages=HELLO, **body):
        return self.ask(CHAT, {"messages": messages, "max_tokens": 24, **body})

    def complete(self, prompt="Once upon a time", **body):
        return self.ask(COMPLETIONS, {"prompt": prompt, **body})

    def stream(self, url, body):
        reply = self.send(url, {**body, "stream": True})
        assert reply.streamed and reply.status == 200, reply.body
        *events, rest = reply.events.split("\n\n")
        assert not rest
        if url == RESPONSES:
            return [_read_named_event(event) for event in events]
        assert events.pop() == "data: [DONE]"
        return [json.loads(event.removeprefix("data: ")) for event in events]

    def prompt_of(self, url, body):
        limit = "max_output_tokens" if url == RESPONSES else "max_tokens"
        reply = self.ask(url, {**body, limit: 0, "return_token_ids": True})
        return self.ask("/detokenize", {"tokens": reply["prompt_token_ids"]})["prompt"]

    def verify(self, record):
        return self.ask("/v1/verify", record)


def _read_named_event(event):
    name, data = event.split("\n")
    value = json.loads(data.removeprefix("data: "))
    assert name == f"event: {value['type']}"
    return value


def _merge(total, piece):
    """Strings and lists are joined, and items that have an index are merged by it."""
    if total is None or piece is None:
        return piece if total is None else total
    if isinstance(piece, dict):
        for key, value in piece.items():
            total[key] = value if key == "index" else _merge(total.get(key), value)
        return total
    if isinstance(piece, list) and piece and isinstance(piece[0], dict) and "index" in piece[0]:
        by_index = {item["index"]: item for item in total}
        for item in piece:
            by_index[item["index"]] = _merge(by_index.get(item["index"]), item)
        return [by_index[index] for index in sorted(by_index)]
    return total + piece


def add_up(chunks):
    """The whole reply that a chat or completion stream amounts to."""
    whole = {}
    for chunk in json.loads(json.dumps(chunks)):
        choices = _merge(whole.get("choices"), chunk["choices"])
        whole = {**whole, **chunk, "choices": choices}
    for choice in whole["choices"] if whole["object"] == "chat.completion.chunk" else []:
        whole["object"] = "chat.completion"
        message = choice["message"] = {**choice.pop("delta"), "refusal": None}
        for call in message.get("tool_calls", []):
            del call["index"]
        if "tool_calls" in message or "function_call" in message:
            message["content"] = message["content"] or None
    return whole


def assert_stream_equals_whole(api, url, body):
    whole = api.ask(url, body)
    if url == RESPONSES:
        events = api.stream(url, body)
        assert [event["sequence_number"] for event in events] == list(range(len(events)))
        streamed = events[-1]["response"]
        _assert_events_build(events, streamed["output"])
    else:
        streamed = add_up(api.stream(url, {**body, "stream_options": {"include_usage": True}}))
    assert {**streamed, "id": whole["id"]} == whole
    return whole


def _assert_events_build(events, output):
    assert [event["type"] for event in events[:2]] == ["response.created", "response.in_progress"]
    for index, item in enumerate(output):
        added, *inner, done = [event for event in events if event.get("output_index") == index]
        assert (added["type"], added["item"]["id"]) == ("response.output_item.added", item["id"])
        assert (done["type"], done["item"]) == ("response.output_item.done", item)
        key = "input" if item["type"] == "custom_tool_call" else "arguments"
        part = item["content"][0] if "content" in item else {"text": item[key]}
        deltas = [event for event in inner if "delta" in event]
        assert "".join(event["delta"] for event in deltas) == part["text"]
        logprobs = [entry for event in deltas for entry in event.get("logprobs", [])]
        assert logprobs == part.get("logprobs", [])


def write_scripted_model(folder, template, pieces, special=()):
    """A model that answers anything with `pieces`, one token each. They must all differ."""
    texts = tiny_models.token_texts()
    new = [piece for piece in pieces if piece not in tiny_models.PLAIN_ADDED_TOKENS]
    ids = [len(texts) + new.index(p) if p in new else texts.index(p) for p in pieces]

    def follow_script(weights):
        for name, values in weights.items():
            values[...] = "norm" in name
        embedding, head = weights["model.embed_tokens.weight"], weights["lm_head.weight"]
        embedding[:, 0] = 1
        embedding[ids] = np.eye(embedding.shape[1])[1 : len(ids) + 1]
        head[[*ids, tiny_models.IM_END], range(len(ids) + 1)] = 4

    size = len(texts) + len(new)
    tiny_models.write_model(folder, template=template, edit=follow_script, vocab_size=size)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    added = tokenizer["added_tokens"]
    for offset, piece in enumerate(new):
        added.append(
            {**added[-1], "id": len(texts) + offset, "content": piece, "special": piece in special}
        )
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def change(record, path, edit):
    """A copy of `record` in which `edit` has replaced the value at a path such as "a.0.b"."""
    changed = place = copy.deepcopy(record)
    *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
    for key in parents:
        place = place[key]
    place[last] = edit(place.get(last) if isinstance(place, dict) else place[last])
    return changed
