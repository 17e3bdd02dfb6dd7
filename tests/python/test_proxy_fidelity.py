"""A replay is the recording: the same request gets all that it got, and another is a miss."""

import gzip
import hashlib
import json
import sys
import threading
import zlib

import pytest
from locations import is_sanitized
from proxies import Proxy, Upstream, cassettes, chunked, delta, record, replayed, send, whole
from servers import CHAT, PATIENCE, chat, read_reply, wait_until

DONE = b"data: [DONE]\n\n"
GZIP = {"Content-Encoding": "gzip"}
BETA = {"Anthropic-Beta": "long-context"}


def in_turn(replies):
    return Upstream(lambda received: replies[received.number - 1])


def seen(reply):
    left_out = ("date", "x-samebits-cassette")
    headers = {k.lower(): v for k, v in reply.headers.items() if k.lower() not in left_out}
    return reply.status, headers, reply.body


def write_old_cassettes(folder, *members):
    """As 0.1.0 wrote them, without "exact". The replies are numbered from 1."""
    for number, each in enumerate(members, 1):
        cassette = {"version": 1, "method": "POST", "url": CHAT, **each, "status": 200}
        text = json.dumps(cassette | {"response": {"number": number}})
        (folder / f"old.{number}.json").write_text(text)


def test_numbers_and_half_emoji_keep_their_spelling(tmp_path):
    numbers = b"18446744073709551617,-9223372036854775809,1.50,1E3,-0,1e999,0.10000000000000000001"
    body = b'{"n":[%s],"cut \\udc00":"a\\ud83d"}' % numbers
    replies = [whole(body), chunked([b"data: %s\n\n" % body, DONE])]
    asked = [("POST", path, body) for path in ("/v1/whole", "/v1/stream")]
    with in_turn(replies) as upstream, Proxy(tmp_path, upstream.url) as proxy:
        live = [send(proxy, request).body for request in asked]
    with Proxy(tmp_path) as proxy:
        assert [send(proxy, request).body for request in asked] == live
    assert live == [b"".join(pieces) for _, _, pieces in replies]
    assert [received.body for received in upstream.received] == [body, body]
    for path in tmp_path.iterdir():
        cassette = json.loads(path.read_text(), parse_int=str, parse_float=str)
        assert cassette["request"]["n"] == numbers.decode().split(",")


def test_a_value_that_differs_in_any_digit_is_a_miss(tmp_path):
    spellings = {  # what is recorded: the same, and then the nearest that are not
        "70000000000000000001": ("7.0000000000000000001e19", "70000000000000000002"),
        "80000000000000000000": ("8e+19", "80000000000000000001"),
        "9007199254740993.0": ("9007199254740993", "9007199254740992.0"),
        "0.1": ("1.00E-1", "0.10000000000000000001"),
        "-1e-400": ("-0.01e-398", "-2e-400"),
        '"\\ud83d"': ('"\\uD83D"', '"\\ufffd"'),
        "2.5": ("25e-1", '"2.5"'),
    }
    record(tmp_path, [f'{{"a": {text}}}' for text in spellings])
    same, other = ([f'{{"a": {pair[i]}}}' for pair in spellings.values()] for i in (0, 1))
    assert replayed(tmp_path, same + other) == [*range(1, len(same) + 1)] + [None] * len(other)
    with Proxy(tmp_path) as proxy:
        assert "but got 70000000000000000002" in send(proxy, other[0]).error(404)["message"]


def test_a_client_sees_every_lasting_reply_again_with_its_headers(tmp_path):
    headers = {"X_Request_Id": "req_1", "OpenAI_Poll_After_Ms": 20, "Link": "</v1/a?page=2>"}
    replies = [
        whole({"error": {"code": "context_length_exceeded"}}, 400, **headers),
        whole(b"<h1>Not yet</h1>", 404, "text/html"),
        whole({"id": 1}, 201, "application/json; charset=utf-8", **headers),
        whole({"detail": []}, 422),
        whole(b"", 204),
    ]
    with in_turn(replies) as upstream, Proxy(tmp_path, upstream.url) as proxy:
        replies.append(whole(b"", 307, Location=f"{upstream.url}/b/?c=1"))
        live = [seen(proxy.request("GET", "/v1/job")) for _ in replies]
    assert [status for status, _, _ in live] == [status for status, _, _ in replies]
    assert live[0][1]["x-request-id"] == "req_1" and live[-1][1]["location"] == "/v1/b/?c=1"
    with Proxy(tmp_path) as proxy:
        assert [seen(proxy.request("GET", "/v1/job")) for _ in replies] == live


def test_a_failure_that_may_pass_is_never_recorded(tmp_path):
    failed = {"id": "r", "object": "response", "status": "failed", "error": None}
    replies = [
        *(whole({}, status) for status in (401, 402, 403, 408, 409, 429, 500, 529)),
        whole({"id": "c", "choices": [{"finish_reason": "stop"}, {"finish_reason": "error"}]}),
        whole({"id": "c", "choices": [{"error": {"code": 502}}]}),
        whole({"id": "c", "object": "chat.completion", "error": {"message": "Overloaded"}}),
        whole({"finish_reason": "ERROR"}),
        whole(failed),
        whole(gzip.compress(json.dumps(failed).encode()), Content_Encoding="gzip"),
        whole([{"candidates": []}, {"error": {"code": 503}}]),
        whole(b'{"done": false}\n{"error": "stopped"}\n', content_type="application/x-ndjson"),
        chunked([delta("Hel"), delta("", "error"), DONE]),
        chunked([b'data: {"type": "response.completed", "response": {"status": "failed"}}\n\n']),
    ]
    sound = whole({"error": {"code": None}, "data": [failed], "output": [{"status": "failed"}]})
    with in_turn([*replies, sound]) as upstream, Proxy(tmp_path, upstream.url) as proxy:
        for status, _, pieces in replies:
            reply = send(proxy, chat("Hi"))
            assert reply.status == status and b"upstream_failed" not in reply.body
            assert not cassettes(tmp_path), pieces
        send(proxy, chat("Hi"))
    assert [len(name) for name in cassettes(tmp_path)] == [64 + len(".json")]


@pytest.mark.threaded
def test_repeats_replay_in_the_order_in_which_they_were_asked(tmp_path):
    second_has_ended = threading.Event()

    def answer(received):
        assert received.number == 2 or second_has_ended.wait(PATIENCE)
        return whole({"number": received.number})

    with (
        Upstream(answer) as upstream,
        Proxy(tmp_path, upstream.url) as proxy,
        proxy.send(CHAT, chat("Hi")) as first,
    ):
        wait_until(lambda: upstream.received)
        assert proxy.post(CHAT, chat("Hi")) == {"number": 2}
        second_has_ended.set()
        assert read_reply(first).json() == {"number": 1}
    assert replayed(tmp_path, [chat("Hi")] * 2) == [1, 2]


def with_schema(*names, keywords=("type", "properties")):
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
    inner = {keyword: schema[keyword] for keyword in keywords}
    return chat("Hi", schema={"properties": {"properties": inner}})


@pytest.mark.parametrize("is_old", [False, True])
def test_the_order_of_a_schemas_properties_is_part_of_the_request(tmp_path, is_old):
    if is_old:
        write_old_cassettes(tmp_path, {"request": with_schema("why", "answer")})
    else:
        record(tmp_path, [with_schema("why", "answer")])
    with Proxy(tmp_path) as proxy:
        same = with_schema("why", "answer", keywords=("properties", "type"))
        assert proxy.post(CHAT, same) == {"number": 1}
        message = send(proxy, with_schema("answer", "why")).error(404)["message"]
    assert 'properties: recorded the order ["why","answer"], but got ["answer","why"]' in message


def test_a_header_that_changes_the_answer_is_part_of_the_request(tmp_path):
    def ask(headers):
        return "POST", CHAT, chat("Hi"), headers

    flag = "--match-header=X-Region"
    record(tmp_path, [ask({}), ask(BETA), ask({"X-Region": "eu"})], flag)
    asked = [ask({"x-region": "eu"}), ask(BETA), ask({"X-Stainless-Package-Version": "2"})]
    other = [ask({"Anthropic-Beta": "other"}), ask({"OpenAI-Beta": "a"}), ask({"X-Region": "us"})]
    assert replayed(tmp_path, asked + other, flag) == [3, 2, 1, None, None, None]
    assert replayed(tmp_path, other[:1], "--ignore=anthropic-beta") in ([1], [2])


def test_the_rules_apply_to_a_compressed_body_and_beside_half_an_emoji(tmp_path):
    def body(noise, text="Hi"):
        return json.dumps(chat(f"{text} {noise} \ud83d {noise}", user=noise)).encode()

    flags = ["--ignore=user", r"--scrub=run-\d+"]
    packed = gzip.compress(body("run-1"))
    with Upstream() as upstream, Proxy(tmp_path, upstream.url, *flags) as proxy:
        send(proxy, ("POST", CHAT, packed, GZIP))
        send(proxy, ("POST", CHAT, packed[:-9], GZIP))  # for the upstream to refuse
    assert [received.body for received in upstream.received] == [packed, packed[:-9]]
    assert "run-1" not in json.dumps(cassettes(tmp_path))
    two_members = gzip.compress(body("run-2")[:9]) + gzip.compress(body("run-2")[9:])
    asked = [
        ("POST", CHAT, two_members, GZIP),
        ("POST", CHAT, zlib.compress(body("run-3")), {"Content-Encoding": "deflate"}),
        ("POST", CHAT, body("run-4")),
        ("POST", CHAT, packed[:-9], GZIP),
        ("POST", CHAT, gzip.compress(body("run-1", "Ho")), GZIP),
    ]
    assert replayed(tmp_path, asked, *flags) == [1, 1, 1, 2, None]


def test_an_old_cassette_replays_without_what_it_never_held_until_it_is_recorded_again(tmp_path):
    packed, half = gzip.compress(b"{}"), '{"a": "\\ud83d"}'
    digest = {"bytes": len(packed), "sha256": hashlib.sha256(packed).hexdigest()}
    write_old_cassettes(
        tmp_path,
        {"request": {"a": 7e19, "b": 0.7}},
        {"request": {"a": 7e19, "b": 0.7}},
        {"request_encoding": "digest", "request": digest},
        {"request_encoding": "text", "request": half},
        {"request": chat("Hi")},
    )
    big, bigger = (f'{{"a": 7000000000000000000{n}, "b": 0.69999999999999996}}' for n in (1, 2))
    asked = [big, bigger, ("POST", CHAT, packed, GZIP), half, ("POST", CHAT, chat("Hi"), BETA)]
    assert replayed(tmp_path, asked) == [1, 2, 3, 4, 5]

    record(tmp_path, asked[::-1], "--mode=record")
    assert len(cassettes(tmp_path)) == len(asked)
    assert replayed(tmp_path, [*asked, chat("Hi")]) == [5, 4, 3, 2, 1, None]


@pytest.mark.skipif(sys.platform != "linux" or is_sanitized(), reason="measures memory")
def test_the_memory_that_large_bodies_took_goes_back(tmp_path):
    many_values = json.dumps({"a": [{"b": "c" * 100}] * 50_000})
    with Upstream() as upstream, Proxy(tmp_path, upstream.url) as proxy:
        proxy.post(CHAT, {})
        before = proxy.memory("VmRSS")
        for request in [
            ("POST", CHAT, many_values),
            ("POST", CHAT, {"user": "x" * 20_000_000}),
            ("POST", CHAT, gzip.compress(many_values.encode()), GZIP),
        ]:
            assert send(proxy, request).status == 200
            wait_until(lambda: proxy.memory("VmRSS") < before + (12 << 20), 10)
        assert proxy.memory("VmHWM") > before + (40 << 20)
