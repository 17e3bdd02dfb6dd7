"""`probe --embeddings` against servers that drift in known ways, or answer badly."""

import contextlib
import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@contextlib.contextmanager
def serving(reply_to):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps(reply_to(request["input"])).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("x-should-retry", "false")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield ["probe", f"http://127.0.0.1:{server.server_port}", "--embeddings", "-m", "any"]
        finally:
            server.shutdown()


def reply(texts, noise=0, **members):
    """Its items are in reverse, as their indices allow."""
    data = [{"index": i, "embedding": [len(x), 1 + noise / 1024]} for i, x in enumerate(texts)]
    return {"data": data[::-1], **members}


def padded(texts, _):
    return reply(texts, max(map(len, texts)))


def two_replicas(texts, number):
    return reply(texts, number % 3, system_fingerprint=str(number % 3))


@pytest.mark.parametrize(
    ("reply_to", "causes"),
    [
        (lambda texts, number: reply(texts, system_fingerprint=str(number)), []),
        (padded, ["batch"]),
        (reply, ["alone"]),
        (two_replicas, ["backend"]),
    ],
)
def test_the_cause_is_named(samebits, reply_to, causes):
    numbers = itertools.count()
    with serving(lambda texts: reply_to(texts, next(numbers))) as command:
        found = samebits(*command, "--rounds=1", "--load=2", "--json", status=int(bool(causes)))
    report = json.loads(found.stdout)
    assert report["causes"] == causes and report["requests"] == next(numbers) == 57


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"error": {"message": "busy"}}, "busy"),
        ({"data": [{"index": 1, "embedding": [1]}]}, "indices"),
        ({"data": [{"embedding": "AAAA"}]}, "not arrays"),
        ({"data": [{"embedding": [None]}]}, "other than numbers"),
    ],
)
def test_a_reply_without_vectors_is_a_failure_and_no_verdict(samebits, body, words):
    with serving(lambda _: body) as command:
        found = samebits(*command, status=3)
    assert words in found.stderr and not found.stdout
