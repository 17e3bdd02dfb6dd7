"""Starts `samebits proxy`, and an upstream on loopback whose replies a test writes byte by byte."""

import json
import threading
from dataclasses import dataclass
from http.client import HTTPMessage

from loopback import LoopbackServer, QuietHandler
from servers import CHAT, Server

JSON, EVENTS = "application/json", "text/event-stream"
CUT = object()  # among a reply's pieces: the connection breaks here


class Proxy(Server):
    """Without an upstream, it replays."""

    def __init__(self, folder, upstream=None, *flags, env=None, limits=None):
        source = ["--upstream", upstream] if upstream else []
        arguments = ["proxy", "--cassettes", folder, "--port", 0, *source, *flags]
        self.start(arguments, {"OPENAI_API_KEY": "", **(env or {})}, limits)


@dataclass
class Received:
    method: str
    path: str
    headers: HTTPMessage
    body: bytes
    number: int  # from 1


def whole(body, status=200, content_type=JSON, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return status, {"Content-Type": content_type, "Content-Length": len(data), **headers}, [data]


def chunked(pieces, content_type=EVENTS):
    return 200, {"Content-Type": content_type, "Transfer-Encoding": "chunked"}, pieces


def until_close(pieces, content_type=EVENTS):
    """Nothing but the end of the connection marks the end of this reply."""
    return 200, {"Content-Type": content_type, "Connection": "close"}, pieces


def delta(text, finish_reason=None):
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish_reason}
    return b"data: " + json.dumps({"choices": [choice]}).encode() + b"\n\n"


class Upstream:
    """`answer(received)` returns one of the replies above. By default each is numbered."""

    def __init__(self, answer=lambda received: whole({"number": received.number})):
        self.answer, self.received, self.lock = answer, [], threading.Lock()
        self._server = LoopbackServer(_Handler, self, clients_hang_up=True)  # after [DONE]
        self.host = self._server.host
        self.url = f"http://{self.host}/v1"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()


class _Handler(QuietHandler):
    def answer(self):
        upstream = self.server.mock
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        with upstream.lock:
            number = len(upstream.received) + 1
            received = Received(self.command, self.path, self.headers, body, number)
            upstream.received.append(received)
        status, headers, pieces = upstream.answer(received)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        in_chunks = "Transfer-Encoding" in headers
        for piece in pieces:
            if piece is CUT:
                self.close_connection = True
                return
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece) if in_chunks else piece)
        self.wfile.write(b"0\r\n\r\n" * in_chunks)

    do_GET = do_POST = do_DELETE = answer


def cassettes(folder):
    return {path.name: json.loads(path.read_text()) for path in sorted(folder.iterdir())}


def record(folder, requests, *flags, answer=None):
    """Each request is a body for CHAT, or the arguments of Server.request."""
    with (
        Upstream(*filter(None, [answer])) as upstream,
        Proxy(folder, upstream.url, *flags) as proxy,
    ):
        replies = [send(proxy, request) for request in requests]
    assert [reply.status for reply in replies] == [200] * len(requests)
    return replies


def send(proxy, request):
    return proxy.request(*request if isinstance(request, tuple) else ("POST", CHAT, request))


def replayed(folder, requests, *flags):
    """The number of each reply, or None for a miss."""
    with Proxy(folder, None, *flags) as proxy:
        return [send(proxy, request).json().get("number") for request in requests]
