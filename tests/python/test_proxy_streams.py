"""Streams through the proxy, and all that can go wrong while it records."""

import http.client
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from proxies import CUT, JSON, Proxy, Upstream, cassettes, chunked, delta, until_close, whole
from servers import CHAT, PATIENCE, chat, parse_events, read_reply, wait_until

pytestmark = pytest.mark.threaded

DONE = b"data: [DONE]\n\n"
STREAM = [delta("Hel"), delta("lo"), delta("", "stop"), DONE]
ASK = chat("Hi", stream=True)


def pausing(pause):
    """An upstream that sends the rest of STREAM only once `pause` is set."""

    def pieces():
        yield STREAM[0]
        assert pause.wait(PATIENCE)
        yield from STREAM[1:]

    return Upstream(lambda _: chunked(pieces()))


def open_stream(proxy):
    with proxy.send(CHAT, ASK) as connection:
        response = http.client.HTTPResponse(connection)
        response.begin()
    assert b'"Hel"' in response.readline()
    return response


def test_events_pass_live_and_the_last_waits_for_the_disk(tmp_path):
    pause = threading.Event()
    with pausing(pause) as upstream, Proxy(tmp_path, upstream.url) as proxy:
        with open_stream(proxy) as response:
            assert not cassettes(tmp_path)
            pause.set()
            assert b"data: [DONE]\n" in iter(response.readline, b"")
            proxy.process.kill()
        assert proxy.process.wait() == -signal.SIGKILL
        proxy.process.returncode = 0
    (cassette,) = cassettes(tmp_path).values()
    assert [event["data"] for event in cassette["events"]] == parse_events(b"".join(STREAM))
    assert "response" not in cassette


def test_any_spelling_of_a_stream_is_replayed_as_it_was_first_passed_on(tmp_path):
    text = (
        '\ufeffevent: message_start\r\nid: 7\r\ndata: {"type": "message_start",\r\ndata: "é": 1.0}'
        "\r\n\r\ndata:two\rdata:  lines\r\rretry: 5\n\ndata\n\ndata: 1.50\n\n"
        'event: message_stop\ndata: {"type": "message_stop"}\n'
    )
    expected = (
        'event: message_start\nid: 7\ndata: {"type":"message_start","é":1.0}\n\n'
        "data: two\ndata:  lines\n\nretry: 5\n\ndata: \n\ndata: 1.50\n\n"
        'event: message_stop\ndata: {"type":"message_stop"}\n\n'
    )
    pieces = [bytes([byte]) for byte in text.encode()]
    with Upstream(lambda _: chunked(pieces)) as upstream, Proxy(tmp_path, upstream.url) as proxy:
        assert proxy.request("POST", "/v1/messages", ASK).body.decode() == expected
    with Proxy(tmp_path) as proxy:
        reply = proxy.request("POST", "/v1/messages", ASK)
    assert (reply.body.decode(), reply.headers["Content-Type"]) == (expected, "text/event-stream")


def test_a_reply_that_is_cut_short_is_an_error_and_is_not_recorded(tmp_path):
    created = b'event: response.created\ndata: {"type": "response.created"}\n\n'
    in_stream = [
        chunked([*STREAM[:3], CUT]),
        until_close(STREAM[:2]),
        until_close([*STREAM[:3], b'data: {"usa']),
        chunked([created]),
    ]
    before_any = [
        chunked([]),
        chunked([b'{"a": 1}', CUT], JSON),
        until_close([b'{"choices": ['], JSON),
        (200, {"Content-Length": 99}, [b"{}", CUT]),
    ]
    replies = [*in_stream, *before_any, until_close(STREAM[:3])]
    with (
        Upstream(lambda received: replies[received.number - 1]) as upstream,
        Proxy(tmp_path, upstream.url) as proxy,
    ):
        for _ in in_stream:
            last = proxy.request("POST", CHAT, ASK).events()[-1]
            assert last["error"]["code"] == "upstream_failed"
        for _ in before_any:
            assert upstream.url in proxy.request("POST", CHAT, ASK).error(502)["message"]
        assert not cassettes(tmp_path)
        assert len(proxy.request("POST", CHAT, ASK).events()) == 3  # whole, though without [DONE]
    assert [len(name) for name in cassettes(tmp_path)] == [len(".json") + 64]


def test_the_upstreams_errors_are_passed_on_and_not_recorded(tmp_path):
    replies = [
        whole(b'{"error":  "slow down"}', 429, Retry_After="7"),
        whole(b"<h1>Down</h1>", 503, "text/html"),
        whole(b"", 401, WWW_Authenticate="Bearer"),
        whole(b'{"error": {"message": "no credit"}}'),
        chunked([delta("Hel"), b'data: {"error": {"message": "overloaded"}}\n\n', DONE]),
    ]
    with (
        Upstream(lambda received: replies[received.number - 1]) as upstream,
        Proxy(tmp_path, upstream.url) as proxy,
    ):
        got = [proxy.request("POST", CHAT, ASK) for _ in replies]
    for reply, (status, headers, pieces) in zip(got[:4], replies, strict=False):
        assert (reply.status, reply.body) == (status, pieces[0])
        assert all(
            reply.headers.get_all(k.replace("_", "-")) == [str(v)] for k, v in headers.items()
        )
    assert got[4].events()[1:] == [{"error": {"message": "overloaded"}}, "[DONE]"]
    assert len(upstream.received) == len(replies) and not cassettes(tmp_path)


def test_a_stream_is_recorded_whole_though_its_client_leaves(tmp_path):
    pause = threading.Event()
    with pausing(pause) as upstream, Proxy(tmp_path, upstream.url) as proxy:
        open_stream(proxy).close()
        proxy.request("TRACE", "/")  # by its reply, the proxy has seen the first client leave
        pause.set()
    (cassette,) = cassettes(tmp_path).values()
    assert len(cassette["events"]) == len(STREAM)


def test_a_stop_does_not_wait_for_a_silent_upstream_or_record_its_half(tmp_path):
    pause = threading.Event()
    with pausing(pause) as upstream:
        with Proxy(tmp_path, upstream.url, "--drain-timeout", 0) as proxy:
            response = open_stream(proxy)
        pause.set()
    assert "cancelled" in parse_events(response.read())[-1]["error"]["message"]
    assert not cassettes(tmp_path)


def test_a_full_disk_fails_the_request_and_keeps_the_old_cassette(tmp_path):
    large = [whole({"text": "x" * 9000}), chunked([delta("x" * 9000, "stop"), DONE])]
    with Upstream(lambda received: ([whole({})] + large)[received.number - 1]) as upstream:
        with Proxy(tmp_path, upstream.url) as proxy:
            proxy.post(CHAT, ASK)
        before = cassettes(tmp_path)
        (tmp_path / "renamed.json.3.samebits-draft").write_text("{")  # as a kill would leave it
        with Proxy(tmp_path, upstream.url, "--mode", "record", limits="-f 8") as proxy:
            assert "cannot write" in proxy.request("POST", CHAT, ASK).error(500)["message"]
            events = proxy.request("POST", CHAT, ASK).events()
            assert events[-1]["error"]["code"] == "cassette_failed" and "[DONE]" not in events
            proxy.process.terminate()
            assert proxy.process.wait(PATIENCE) == 3
            proxy.process.returncode = 0
    assert cassettes(tmp_path) == before


def test_concurrent_repeats_through_two_proxies_all_get_a_cassette(tmp_path):
    together = threading.Barrier(16)

    def answer(received):
        together.wait(PATIENCE)
        return whole({"number": received.number})

    with (
        Upstream(answer) as upstream,
        Proxy(tmp_path, upstream.url) as first,
        Proxy(tmp_path, upstream.url) as second,
        ThreadPoolExecutor(16) as pool,
    ):
        list(pool.map(lambda proxy: proxy.post(CHAT, ASK), [first, second] * 8))
    with Proxy(tmp_path) as proxy, ThreadPoolExecutor(16) as pool:
        numbers = pool.map(lambda _: proxy.post(CHAT, ASK)["number"], range(16))
        assert sorted(numbers) == list(range(1, 17))


def test_a_replay_does_not_wait_behind_the_upstream(tmp_path):
    with Upstream() as upstream, Proxy(tmp_path, upstream.url) as proxy:
        proxy.post(CHAT, chat("known"))
    pause = threading.Event()
    with (
        pausing(pause) as upstream,
        Proxy(tmp_path, upstream.url, "--connections", 1) as proxy,
        proxy.send(CHAT, ASK) as waiting,
    ):
        wait_until(lambda: upstream.received)
        assert proxy.post(CHAT, chat("known")) == {"number": 1}
        pause.set()
        assert read_reply(waiting).events()[-1] == "[DONE]"


def test_without_the_upstream_auto_mode_still_has_what_it_just_recorded(tmp_path):
    upstream = Upstream(lambda received: whole({"number": received.number}, Connection="close"))
    with Proxy(tmp_path, upstream.url) as proxy:
        with upstream:
            proxy.post(CHAT, chat("A"))
        assert proxy.post(CHAT, chat("A")) == {"number": 1}
        assert proxy.request("POST", CHAT, chat("B")).error(502)["code"] == "upstream_failed"


def test_a_request_that_comes_back_to_the_proxy_is_refused(tmp_path):
    def bounce(received):
        reply = proxy.request("GET", received.path, headers={"Via": received.headers["Via"]})
        return whole(reply.body, reply.status)

    with Upstream(bounce) as upstream, Proxy(tmp_path, upstream.url) as proxy:
        assert proxy.request("GET", "/v1/models").error(508)["code"] == "proxy_loop"
