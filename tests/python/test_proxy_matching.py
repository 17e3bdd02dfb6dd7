"""Which requests the proxy takes for the same, and what its cassettes hold."""

import gzip
import hashlib
import json
import os

import pytest
from proxies import Proxy, Upstream, cassettes, record, replayed, send, whole
from servers import CHAT, chat


def test_a_cassette_is_an_exchange_record_named_by_its_documented_key(tmp_path):
    body = {"model": "m", "temperature": 1.0, "top_p": 0.5, "messages": [{"content": "Zürich\n"}]}
    (reply,) = record(tmp_path, [("POST", CHAT + "?b=2&a=x+y", body)])
    canonical = {
        "method": "POST",
        "path": CHAT,
        "query": {"a": "x y", "b": "2"},
        "request": {**body, "temperature": 1},
    }
    text = json.dumps(canonical, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    expected = {"version": 1, "exact": True, "method": "POST", "url": CHAT + "?a=x%20y&b=2"}
    expected |= {"request": body, "status": 200, "headers": {"server": reply.headers["Server"]}}
    expected |= {"response": {"number": 1}}
    (path,) = tmp_path.iterdir()
    assert path.name == hashlib.sha256(text.encode()).hexdigest() + ".json"
    assert path.read_text() == json.dumps(expected, indent=2, ensure_ascii=False) + "\n"


def test_spelling_does_not_matter_and_meaning_does(tmp_path):
    big = 2**62
    record(
        tmp_path,
        [f'{{"a": 1.0, "b": ["é", 2], "seed": {big}}}'.encode(), ("GET", "/v1/x?p=1&q=a%20b")],
    )
    same = [b'{"seed":%d,"b":["\\u00e9",2e0],"a":1}' % big, ("GET", "/v1/x?q=a+b&p=1&")]
    other = [
        {"a": 1, "b": ["é", 2], "seed": big + 1},
        {"a": 1.5, "b": ["é", 2], "seed": big},
        {"a": "1", "b": ["é", 2], "seed": big},
        {"a": 1, "b": [2, "é"], "seed": big},
        {"a": 1, "b": ["é", 2], "seed": big, "c": None},
        ("GET", "/v1/x?p=2&q=a+b"),
        ("GET", "/v1/x?p=1&p=1&q=a+b"),
        ("DELETE", "/v1/x?p=1&q=a+b"),
        ("GET", "/v1/y?p=1&q=a+b"),
    ]
    assert replayed(tmp_path, same + other) == [1, 2] + [None] * len(other)


def test_ignored_fields_also_apply_to_what_was_recorded_before(tmp_path):
    def request(noise, text="Hi", kept=0):
        messages = [{"name": noise, "content": text}, {"name": noise, "content": noise}]
        body = {"user": noise, "metadata": {"run": noise, "kept": kept}, "messages": messages}
        return "POST", f"{CHAT}?nonce={noise}", body

    record(tmp_path, [request("a")])
    fields = ["user", "metadata.run", "messages[].name", "messages[1].content", "nonce"]
    flags = [f"--ignore={field}" for field in fields]
    asked = [request("b"), request("b", text="Ho"), request("b", kept=1)]
    assert replayed(tmp_path, asked, *flags) == [1, None, None]
    assert replayed(tmp_path, asked[:1], *flags[1:]) == [None]
    dotted = ["user", "metadata.run", "messages.name", "messages.1.*", "nonce"]
    assert replayed(tmp_path, asked[:1], *(f"--ignore={field}" for field in dotted)) == [1]


def test_scrubbed_text_is_neither_matched_nor_kept(tmp_path):
    def request(day, code, text="é"):
        return "POST", f"/v1/threads/{code}?on={day}", chat(f"{text} {day}, {code}.")

    flags = ["--scrub", r"\d{4}-\d\d-\d\d", "--scrub", r"\b[0-9a-f]{8}\b", "--scrub", "b+|x*"]
    first = request("2031-05-06", "0badf00d")
    with Upstream() as upstream, Proxy(tmp_path / "new", upstream.url, *flags) as proxy:
        send(proxy, first)
    assert upstream.received[0].path == first[1]
    assert json.loads(upstream.received[0].body) == first[2]
    (cassette,) = cassettes(tmp_path / "new").values()
    assert cassette["url"] == "/v1/threads/<scrubbed>?on=<scrubbed>" and cassette["scrubbed"]
    assert cassette["request"] == chat("é <scrubbed>, <scrubbed>.")

    record(tmp_path / "old", [first])
    asked = [request("2032-11-30", "deadbeef"), request("2032-11-30", "deadbeef", "è")]
    reordered = flags[4:] + flags[2:4] + flags[:2]
    assert replayed(tmp_path / "new", asked, *reordered) == [1, None]
    assert replayed(tmp_path / "old", asked, *flags) == [1, None]


@pytest.mark.parametrize(
    ("base", "expected"),
    [("", "/v1/models"), ("/v1/", "/v1/models"), ("/beta/openai", "/beta/openai/models")],
)
def test_v1_stands_for_the_upstreams_base_path(tmp_path, base, expected):
    with Upstream() as upstream, Proxy(tmp_path, f"http://{upstream.host}{base}") as proxy:
        for path in ["/v1/models", "/health", "/v1beta"]:
            proxy.request("GET", path)
    assert [received.path for received in upstream.received] == [expected, "/health", "/v1beta"]
    assert upstream.received[0].headers["Host"] == upstream.host


def upload(boundary, audio, model="ears"):
    parts = [
        b'name="model"\r\n\r\n' + model.encode(),
        b'name="file"; filename="a.wav"\r\nContent-Type: audio/wav\r\n\r\n' + audio,
    ]
    start = b"--%s\r\nContent-Disposition: form-data; " % boundary.encode()
    body = b"".join(start + part + b"\r\n" for part in parts) + b"--%s--\r\n" % boundary.encode()
    return "POST", "/v1/audio", body, {"Content-Type": f"multipart/form-data; boundary={boundary}"}


def test_bodies_that_are_not_json_are_matched_by_content(tmp_path):
    audio, form = (
        bytes(range(256)) + b"\r\n--",
        {"Content-Type": "application/x-www-form-urlencoded"},
    )
    plain = [
        ("POST", "/raw", audio),
        ("POST", "/raw", "text"),
        ("POST", "/raw", '"text"'),
        ("POST", "/raw", ""),
    ]
    record(tmp_path, [upload("one", audio), ("POST", "/raw", "a=1&client_secret=s", form), *plain])
    same = [upload("another", audio), ("POST", "/raw", "client_secret=t&a=1", form), *plain]
    other = [upload("one", audio[1:]), upload("one", audio, "eyes"), ("POST", "/raw", audio[1:])]
    assert replayed(tmp_path, same + other) == [1, 2, 3, 4, 5, 6, None, None, None]
    digest = {"bytes": len(audio), "sha256": hashlib.sha256(audio).hexdigest()}
    stored = [cassette["request"] for cassette in cassettes(tmp_path).values()]
    assert {"model": "ears", "file": {**digest, "filename": "a.wav"}} in stored
    assert digest in stored and {"a": "1"} in stored


def test_replies_that_are_not_json_come_back_byte_for_byte(tmp_path):
    bodies = [
        *((b"\xff" + os.urandom(size), "audio/mpeg") for size in (0, 1, 2, 767, 5000)),
        (b'{"a": 1}\r\n{"b": "\0"}\n', "application/x-ndjson"),
        (b'{ "a":  1.50 }', "text/plain; charset=utf-8"),
        (b'{"half": "\\ud83d", "n": NaN}', "application/json"),
        (b"", "application/json"),
    ]

    def answer(received):
        body, content_type = bodies[received.number - 1]
        return whole(body, content_type=content_type)

    requests = [("GET", f"/v1/files/{n}") for n in range(len(bodies))]
    first = record(tmp_path, requests, answer=answer)
    with Proxy(tmp_path) as proxy:
        again = [send(proxy, request) for request in requests]
    for replies in (first, again):
        assert [(reply.body, reply.headers["Content-Type"]) for reply in replies] == bodies


def test_a_miss_stays_here_and_shows_how_the_nearest_request_differs(tmp_path):
    essay = "Summarise this. " * 20
    recorded = [chat("Hello"), chat(essay + "Today is Monday."), chat("Translate " + essay)]
    record(tmp_path, recorded)
    with Upstream() as upstream, Proxy(tmp_path, upstream.url, "--mode", "replay") as proxy:
        error = send(proxy, chat(essay + "Today is Friday.", seed=3)).error(404)
        assert error["message"] in proxy.log()
    (name,) = (n for n, c in cassettes(tmp_path).items() if c["request"] == recorded[1])
    assert not upstream.received and error["code"] == "cassette_miss"
    assert error["message"].split("\n") == [
        f"no cassette for POST {CHAT}: the nearest is {tmp_path / name}",
        '  messages[0].content: recorded ..."ummarise this. Today is Monday.", '
        'but got ..."ummarise this. Today is Friday."',
        "  seed: recorded nothing, but got 3",
    ]


def test_repeats_are_replayed_in_order_and_then_from_the_start(tmp_path):
    record(tmp_path, [chat("A")] * 11 + [chat("B"), chat("A")])
    order = [*range(1, 12), 13]
    assert replayed(tmp_path, [chat("B")] + [chat("A")] * 24) == [12, *order, *order]


def test_record_mode_asks_again_and_auto_mode_does_not(tmp_path):
    record(tmp_path, [chat("A"), chat("A")])
    with Upstream(lambda received: whole({"number": 10 * received.number})) as upstream:
        with Proxy(tmp_path, upstream.url) as proxy:
            assert [proxy.post(CHAT, chat(text))["number"] for text in "ABAA"] == [1, 10, 2, 1]
        with Proxy(tmp_path, upstream.url, "--mode", "record") as proxy:
            assert [proxy.post(CHAT, chat("A"))["number"] for _ in range(3)] == [20, 30, 40]
    assert replayed(tmp_path, [chat(text) for text in "AAAB"]) == [20, 30, 40, 10]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_cassette_may_be_renamed_edited_and_saved_on_windows(tmp_path, encoding):
    record(tmp_path, [chat("A")])
    (path,) = tmp_path.iterdir()
    text = path.read_text().replace('"A"', '"é"').replace('"number": 1', '"number": 7')
    path.write_text(text, encoding, newline="\r\n")
    written = {"version": 1, "url": CHAT, "request": chat("busy"), "status": 429}
    written |= {"headers": {"Retry-After": "2"}, "response": {"error": {}}}
    (tmp_path / "rate limit.json").write_text(json.dumps(written))
    (tmp_path / "package.json").write_text('{"version": "1.0.0"}')
    record(tmp_path, [chat("A")])  # its name is taken by the edited one
    with Proxy(tmp_path) as proxy:
        assert [proxy.post(CHAT, chat(text))["number"] for text in "éA"] == [7, 1]
        busy = send(proxy, chat("busy"))
    assert (busy.status, busy.headers["Retry-After"]) == (429, "2")


def test_a_damaged_cassette_stops_the_start_and_names_the_cause(samebits, tmp_path):
    good = {"version": 1, "url": CHAT, "request": {}, "status": 200, "response": {}}
    damaged = {
        "the file is empty": "",
        "invalid JSON at line 3": json.dumps(good, indent=2)[:30],
        "merge conflict": "{\n<<<<<<< HEAD\n=======\n>>>>>>> topic\n}",
        "git lfs pull": "version https://git-lfs.github.com/spec/v1\n",
        'no "url"': "{}",
        "newer release": good | {"version": 2},
        '"url" must be a path': good | {"url": 3},
        '"status" must be': good | {"status": "200"},
        '"headers" must be': good | {"headers": {"a": "b\r\nc: d"}},
        'either "response" or "events"': good | {"events": []},
        'each of "events"': good | {"response": None, "events": [{"choices": []}]},
        "not base64": good | {"response_encoding": "base64", "response": "abc"},
    }
    path = tmp_path / f"{'a' * 64}.json"
    for cause, content in damaged.items():
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        message = samebits("proxy", "--cassettes", tmp_path, "--", "true", status=2).stderr
        assert str(path) in message and cause in message


@pytest.mark.slow
def test_a_body_with_too_many_values_is_refused_unread(tmp_path):
    many = b'{"password":"open sesame","a":[%s{}]}' % (b"{}," * 500_000)
    parts = b'--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n\r\n' * 500_001 + b"--b--"
    refused = [
        (b"\xef\xbb\xbf\n" + many, {}),
        (gzip.compress(many), {"Content-Encoding": "gzip"}),
        (b'{"prompt":[%s1]}' % (b"1," * 2**22), {}),
        (b"a=1&" * 500_001, {"Content-Type": "application/x-www-form-urlencoded"}),
        (parts, {"Content-Type": "multipart/form-data; boundary=b"}),
    ]
    texts = [b"{}\n" * 500_001, b"a word " * 500_001, {"input": "{}," * 500_001}]
    with Upstream() as upstream, Proxy(tmp_path, upstream.url) as proxy:
        for body, headers in refused:
            error = proxy.request("POST", CHAT, body, headers).error(413)
            assert error["code"] == "request_too_large" and "the limit is" in error["message"]
        assert not upstream.received and not cassettes(tmp_path)
        assert [send(proxy, text).status for text in texts] == [200] * len(texts)
