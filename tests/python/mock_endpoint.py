"""An OpenAI-compatible endpoint on loopback, into which faults can be planted.

Its model is a table. The text so far decides the five likeliest tokens and the gaps between them,
which are exponential with mean 1, so the top two have a gap density of 1 at zero. Gaussian noise of
deviation `sigma` on that gap therefore flips about sigma / sqrt(2 pi) of the tokens.
"""

import functools
import itertools
import json
import math
import random
import threading
from dataclasses import dataclass

from loopback import LoopbackServer, QuietHandler

WORDS = tuple(
    " " + word
    for word in ("the", "a", "river", "stone", "light", "ran", "under", "old", "city", "and", "of")
)
PATIENCE = 120  # seconds; only a broken client takes this long


@functools.cache
def table(context, words):
    """The five likeliest tokens after this text, with their logits."""
    draws = random.Random(context)
    gaps = [0] + [draws.expovariate(1) for _ in range(4)]
    return [
        (w, -g) for w, g in zip(draws.sample(words, 5), itertools.accumulate(gaps), strict=True)
    ]


@dataclass
class Call:
    """What a planted fault may depend on."""

    body: dict
    headers: dict
    prompt: str
    number: int  # among all completions, from 0
    company: int  # other requests in flight when it came
    cached: bool  # the same prompt came before


class MockEndpoint:
    """Use it as a context manager. `calls` lists the completions that it was asked for.

    noise(call)        -> None, or a key: calls with equal keys get the same noise of size `sigma`
    flip_rate          the chance that the top two tokens trade places, at each token
    temperature        what a request for temperature 0 really gets
    fingerprint(call)  -> its system_fingerprint
    labels(call)       -> None, or more members for the top level of its reply
    body(call)         -> None, or a text that is sent under a 200 in place of the reply
    answer(call)       -> a fixed text, in place of the table's
    refuse(call)       -> None, or (status, message) or (status, message, headers)
    logprobs           "given", "ignored" or "refused"
    shape              "openai", or "llama" for chat-style logprobs on plain completions
    gather(call)       -> how many such calls are held until all have come, as a batch; or None
    """

    sigma = 0.1
    flip_rate = 0
    temperature = 0
    honours_seed = True
    reports_cache = True
    has_chat = True
    logprobs = "given"
    shape = "openai"
    key = None
    words = WORDS
    noise = answer = refuse = gather = labels = body = staticmethod(lambda call: None)
    fingerprint = staticmethod(lambda call: "fp_mock")

    def __init__(self, **settings):
        assert all(hasattr(self, name) for name in settings), settings
        vars(self).update(settings)
        self.calls, self.in_flight, self.most_in_flight = [], 0, 0
        self._prompts, self._barriers, self._lock = set(), {}, threading.Lock()
        self._server = LoopbackServer(_Handler, self)
        self.url = f"http://{self._server.host}/v1"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()

    def admit(self, body, headers):
        messages = body.get("messages")
        prompt = "\n".join(str(m["content"]) for m in messages) if messages else body["prompt"]
        with self._lock:
            cached = prompt in self._prompts
            call = Call(body, headers, prompt, len(self.calls), self.in_flight, cached)
            self.calls.append(call)
            self._prompts.add(prompt)
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
            size = self.gather(call)
            barrier = size and self._barriers.setdefault(size, threading.Barrier(size))
        if barrier:
            barrier.wait(PATIENCE)
        return call

    def release(self):
        with self._lock:
            self.in_flight -= 1

    def generate(self, call):
        """Each token of the answer, with the logprobs of the five candidates, best first."""
        if (fixed := self.answer(call)) is not None:
            return [(fixed, {fixed: 0.0})]
        body, key = call.body, self.noise(call)
        temperature = body.get("temperature", 1) or self.temperature
        seeded = self.honours_seed and "seed" in body and body.get("temperature", 1) > 0
        draws = random.Random(f"seed {body['seed']}" if seeded else f"{call.number} {call.prompt}")
        flips, noise = random.Random(f"flips {call.number}"), random.Random(f"{key} {call.prompt}")
        text, tokens = call.prompt, []
        for _ in range(body.get("max_tokens") or body.get("max_completion_tokens") or 16):
            names, logits = map(list, zip(*table(text, self.words), strict=True))
            if key is not None:
                logits = [x + noise.gauss(0, self.sigma / math.sqrt(2)) for x in logits]
            if flips.random() < self.flip_rate:
                names[:2] = names[1], names[0]
            total = math.log(sum(map(math.exp, logits)))
            ranked = sorted(zip(logits, names, strict=True), reverse=True)
            token = ranked[0][1]
            if temperature:
                weights = [math.exp((x - ranked[0][0]) / temperature) for x in logits]
                (token,) = draws.choices(names, weights)
            tokens.append((token, {name: x - total for x, name in ranked}))
            text += token
        return tokens

    def choice(self, call, tokens, finish_reason):
        body, text = call.body, "".join(token for token, _ in tokens)
        chat = "messages" in body
        choice = {"index": 0, "finish_reason": finish_reason, "logprobs": None}
        if chat:
            choice["delta" if body.get("stream") else "message"] = {
                "role": "assistant",
                "content": text,
            }
        else:
            choice["text"] = text
        if body.get("logprobs") and self.logprobs == "given":
            count = body.get("top_logprobs", 0) if chat else body["logprobs"]
            form = _chat_logprobs if chat or self.shape == "llama" else _plain_logprobs
            choice["logprobs"] = form(tokens, count)
        return choice

    def reply(self, call):
        """The content type and the body."""
        if (body := self.body(call)) is not None:
            return "text/event-stream" if call.body.get("stream") else "application/json", body
        tokens = self.generate(call)
        head = {"id": f"mock-{call.number}", "created": 0, "model": "mock"}
        head["system_fingerprint"] = self.fingerprint(call)
        head |= self.labels(call) or {}
        kind = "chat.completion" if "messages" in call.body else "text_completion"
        if call.body.get("stream"):
            head["object"] = kind.replace("chat.completion", "chat.completion.chunk")
            pieces = [self.choice(call, [token], None) for token in tokens]
            pieces.append(self.choice(call, [], "length"))
            events = [json.dumps({**head, "choices": [piece]}) for piece in pieces] + ["[DONE]"]
            return "text/event-stream", "".join(f"data: {event}\n\n" for event in events)
        size = len(call.prompt.split())
        usage = {"prompt_tokens": size, "completion_tokens": len(tokens)}
        usage["total_tokens"] = size + len(tokens)
        if self.reports_cache:
            usage["prompt_tokens_details"] = {"cached_tokens": size * call.cached}
        choices = [self.choice(call, tokens, "length")]
        whole = {**head, "object": kind, "choices": choices, "usage": usage}
        return "application/json", json.dumps(whole)


def _chat_logprobs(tokens, count):
    def entry(token, logprob):
        return {"token": token, "logprob": logprob, "bytes": list(token.encode())}

    def top(candidates):
        return [entry(*pair) for pair in list(candidates.items())[:count]]

    return {"content": [{**entry(t, c[t]), "top_logprobs": top(c)} for t, c in tokens]}


def _plain_logprobs(tokens, count):
    return {
        "tokens": [token for token, _ in tokens],
        "token_logprobs": [candidates[token] for token, candidates in tokens],
        "top_logprobs": [dict(sorted(list(c.items())[:count])) for _, c in tokens],
    }


class _Handler(QuietHandler):
    def send(self, status, content_type, text, headers=None):
        data = text.encode()
        self.send_response(status)
        fields = {"Content-Type": content_type, "Content-Length": len(data), **(headers or {})}
        for name, value in fields.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def fail(self, status, message, headers=None):
        self.send(status, "application/json", json.dumps({"error": {"message": message}}), headers)

    def is_let_in(self, paths):
        key = self.server.mock.key
        if key and self.headers["Authorization"] != f"Bearer {key}":
            return self.fail(401, "Incorrect API key provided")
        return self.path.split("?")[0] in paths or self.fail(404, "Not found")

    def do_GET(self):
        if self.is_let_in(["/v1/models"]):
            models = {"object": "list", "data": [{"id": "mock"}, {"id": "other"}]}
            self.send(200, "application/json", json.dumps(models))

    def do_POST(self):
        mock = self.server.mock
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.is_let_in(["/v1/completions"] + ["/v1/chat/completions"] * mock.has_chat):
            return
        if body.get("logprobs") and mock.logprobs == "refused":
            return self.fail(400, "logprobs is not supported with this model")
        call = mock.admit(body, dict(self.headers))
        try:
            refusal = mock.refuse(call)
            reply = None if refusal else mock.reply(call)
        finally:
            mock.release()  # before the reply, or the client's next request would have company
        return self.fail(*refusal) if refusal else self.send(200, *reply)
