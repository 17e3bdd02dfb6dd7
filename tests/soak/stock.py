"""What the soak asks: a model, and a seeded stock of requests for it, good and bad."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

from bench.programs import CHAT, Json
from tests.python.tiny_models.trivial import LETTERS, write_trivial_model

COMPLETIONS, RESPONSES = "/v1/completions", "/v1/responses"
CONTEXT, MAX_BODY_BYTES = 512, 32 << 10
END = "<|end|>"
TEMPLATE = (
    "{# <tool_call> tool_calls #}"
    "{% for tool in tools or [] %}{{ tool.function.name | tojson }}\n{% endfor %}"
    "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}"
)
WORDS = ["the", "same", "bits", "under", "any", "load", "on", "every", "machine", "again"]
FILTERS: list[Json] = [{}, {"top_p": 0.9}, {"top_k": 5}, {"presence_penalty": 1, "stop": "e"}]

# Long enough to fill pages of the prefix cache, and for drift to split attention in other places.
OPENINGS = [f"{number} " + " ".join(WORDS) * 2 for number in range(6)]


def write_model(folder: Path) -> None:
    write_trivial_model(folder, [*LETTERS, "Ġ", "Ċ", END], CONTEXT)
    settings = {"eos_token": END, "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


@dataclass(frozen=True)
class Request:
    kind: str
    wire: bytes
    status: int = 200


def encode(url: str, body: Json | bytes) -> bytes:
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return (
        f"POST {url} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n".encode()
        + data
    )


def get(url: str) -> bytes:
    return f"GET {url} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def make_text(dice: random.Random) -> str:
    return " ".join(dice.choices(WORDS, k=dice.randint(1, 6)))


def make_messages(dice: random.Random) -> list[Json]:
    system = [{"role": "system", "content": dice.choice(OPENINGS)}] * dice.randint(0, 1)
    return [*system, {"role": "user", "content": make_text(dice)}]


def make_schema(dice: random.Random) -> Json:
    """Hardly two are alike, so the cache of grammars keeps turning over."""
    value = dice.choice(
        [
            {"type": "integer", "minimum": 0, "maximum": dice.randrange(1, 10_000)},
            {"enum": dice.sample(WORDS, 3)},
            {"type": "string", "pattern": f"^[a-{dice.choice('cfkz')}]{{{dice.randint(1, 4)}}}$"},
            {"type": "array", "items": {"type": "boolean"}, "maxItems": dice.randint(1, 2)},
        ]
    )
    name = f"k{dice.randrange(100)}"
    members = {"properties": {name: value}, "required": [name], "additionalProperties": False}
    return {"type": "object", **members}


def make_sampling(dice: random.Random) -> Json:
    seeded: Json = {"temperature": dice.choice([0.5, 1, 1.5]), "seed": dice.getrandbits(40)}
    seeded |= dice.choice(FILTERS)
    return {"stream": dice.random() < 0.4} | dice.choice([{"temperature": 0}, seeded])


def make_generation(kind: str, dice: random.Random) -> tuple[str, Json]:
    body = make_sampling(dice)
    length = dice.choice([1, 2, 4, 6, 8, 12, 40])
    if kind == "responses":
        return RESPONSES, body | {"input": make_messages(dice), "max_output_tokens": length}
    body |= {"max_tokens": length, "n": dice.choice([1] * 8 + [2, 3])}
    if kind == "completions":
        prompt = dice.choice(["", *OPENINGS]) + make_text(dice)
        return COMPLETIONS, body | {"prompt": prompt, "logprobs": dice.choice([None] * 4 + [1])}
    body["messages"] = make_messages(dice)
    if kind == "logprobs":
        body |= {"logprobs": True, "top_logprobs": 2}
    elif kind == "schema":
        wanted = {"strict": True, "schema": make_schema(dice)}
        body |= {"response_format": {"type": "json_schema", "json_schema": wanted}}
        body["max_tokens"] = 24
    elif kind == "tools":
        function = {"name": dice.choice(WORDS), "parameters": make_schema(dice)}
        body |= {"tools": [{"type": "function", "function": function}], "tool_choice": "required"}
        body |= {"max_tokens": 80, "n": 1, "parallel_tool_calls": False}
    return CHAT, body


def make_bad_json(dice: random.Random) -> tuple[bytes, int]:
    url, body = make_generation(dice.choice(["chat", "completions", "responses"]), dice)
    text = json.dumps(body).encode()
    cut = dice.randrange(len(text))
    unenforceable = {"strict": True, "schema": {"type": "string", "pattern": "("}}
    bad_format = {"type": "json_schema", "json_schema": unenforceable}
    return dice.choice(
        [
            (encode(url, text[:cut]), 400),
            (encode(url, text[:cut] + b"\xff" + text[cut:]), 400),
            (encode(url, b"[" * 1000), 400),
            (encode(url, body | {"temperature": "hot"}), 400),
            (encode(url, body | {"unheard_of": 1}), 400),
            (encode(url, body | {"expect_fingerprint": "another"}), 409),
            (encode(COMPLETIONS, {"prompt": "a" * (CONTEXT + 1)}), 400),
            (encode(COMPLETIONS, {"prompt": "a", "response_format": bad_format}), 400),
        ]
    )


def make_bad_http(dice: random.Random) -> tuple[bytes, int]:
    post = f"POST {CHAT} HTTP/1.1\r\n".encode()
    return dice.choice(
        [
            (b"\x16\x03\x01 nonsense\r\n\r\n", 400),
            (post + b"a header without a colon\r\n\r\n", 400),
            (post + b"Content-Length: -1\r\n\r\n", 400),
            (post + b"Expect: nothing\r\nContent-Length: 1\r\n\r\n", 417),
            (b"BREW /health HTTP/1.1\r\n\r\n", 405),
            (get(CHAT), 405),
            (get("/nowhere"), 404),
            (encode(CHAT, b" " * (MAX_BODY_BYTES + 1)), 413),
        ]
    )


def make_request(kind: str, dice: random.Random) -> Request:
    endless = {"stream": True, "ignore_eos": True, "seed": dice.getrandbits(40)}
    match kind:
        case "bad JSON":
            return Request(kind, *make_bad_json(dice))
        case "bad HTTP":
            return Request(kind, *make_bad_http(dice))
        case "metrics":
            wire = get("/metrics")
        case "tokenize":
            wire = encode("/tokenize", {"messages": make_messages(dice)})
        case "long":  # It runs to the end of the context.
            wire = encode(CHAT, endless | {"messages": make_messages(dice)})
        case "bulky":  # Its first event is more than the server and the kernel will hold.
            prompt = "".join(dice.choices(LETTERS, k=320))
            scored = {"prompt": prompt, "prompt_logprobs": 20, "max_tokens": 150}
            wire = encode(COMPLETIONS, endless | scored)
        case _:
            wire = encode(*make_generation(kind, dice))
    return Request(kind, wire)


SHARES = {"chat": 26, "completions": 22, "responses": 14, "logprobs": 5, "schema": 8, "tools": 4}
SHARES |= {"tokenize": 7, "metrics": 2, "bad JSON": 7, "bad HTTP": 5}


def make_stock(size: int, dice: random.Random) -> dict[str, list[Request]]:
    """About `size` ordinary requests, and a few for clients that leave or lag."""

    def make(kind: str, count: int) -> list[Request]:
        return [make_request(kind, dice) for _ in range(max(count, 1))]

    return {
        "ordinary": [r for kind, share in SHARES.items() for r in make(kind, size * share // 100)],
        "long": make("long", size // 100),
        "bulky": make("bulky", size // 500),
    }
