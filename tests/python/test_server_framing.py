"""The ways in which HTTP clients send a body."""

import gzip
import json
import socket

import pytest
from servers import CHAT, Server, chat, read_reply

pytestmark = pytest.mark.threaded

HEAD = b"POST /tokenize HTTP/1.1\r\nHost: localhost\r\ntransfer-encoding: Chunked\r\n\r\n"
# Pieces of it look like the framing around them.
TEXT = "5;a=b\tc"
PIECES = [b'{"prompt":\r\n"', json.dumps(TEXT)[1:].encode(), b"\r\n\r\n}"]


@pytest.fixture(scope="module")
def server(tiny):
    with Server(tiny, "--max-body-bytes", 1 << 20) as running:
        yield running


def chunked(extension=b"", trailers=b"", pieces=PIECES):
    chunks = [b"%04X%s\r\n%s\r\n" % (len(piece), extension, piece) for piece in pieces]
    return HEAD + b"".join(chunks) + b"0%s\r\n%s\r\n" % (extension, trailers)


@pytest.mark.parametrize("extension", [b";a", b";a=1;b=2", b' ; a="x;y"', b"\t;a=" + b"f" * 9000])
@pytest.mark.parametrize("trailers", [b"", b"Digest: a;b\r\nContent-Length: 7\r\n"])
def test_extensions_and_trailers_are_ignored_in_every_request(server, extension, trailers):
    expected = server.post("/tokenize", {"prompt": TEXT})
    body = b"".join(PIECES)
    plain = b"POST /tokenize HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
    padded = chunked(extension, trailers, [*PIECES, b" " * 100_000])
    with server.connect() as connection:
        for request in [chunked(extension, trailers), plain, padded, plain]:
            connection.sendall(request)
            assert read_reply(connection).json() == expected


def test_they_are_also_when_sent_bytewise_or_pipelined(server):
    expected = server.request("POST", "/tokenize", {"prompt": TEXT}).body
    with server.connect() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in chunked(b";a=1"):
            connection.sendall(bytes([byte]))
            server.request("GET", "/health")
        connection.sendall(chunked(b";b") * 2 + b"GET /health HTTP/1.0\r\n\r\n")
        assert b"".join(iter(lambda: connection.recv(1 << 16), b"")).count(expected) == 3


def test_a_connection_does_not_inherit_half_a_request(server):
    for _ in range(3):
        with server.connect() as connection:
            connection.sendall(HEAD + b"ffff\r\n")
            connection.shutdown(socket.SHUT_WR)
            assert connection.recv(1) == b""
        with server.connect() as connection:
            connection.sendall(chunked(b";a"))
            assert read_reply(connection).status == 200


@pytest.mark.parametrize(("size", "status"), [(b"zz", 400), (b"200000;a", 413)])
def test_a_bad_chunk_is_not_called_too_large(server, size, status):
    with server.connect() as connection:
        connection.sendall(HEAD + size + b"\r\n")
        read_reply(connection).error(status)


def test_a_chunk_whose_first_line_never_ends_is_dropped(server):
    with server.connect() as connection, pytest.raises(ConnectionError):
        connection.sendall(HEAD + b"1;")
        for _ in range(1000):
            connection.sendall(b"a" * 100_000)


def test_an_offer_of_http_2_is_passed_over(server):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    assert server.request("POST", CHAT, chat("hi", max_tokens=1), offer).status == 200


def test_a_compressed_body_is_refused_by_name(server):
    reply = server.request("POST", CHAT, gzip.compress(b"{}"), {"Content-Encoding": "gzip"})
    assert "gzip" in reply.error(415)["message"]
