"""The server as an HTTP peer: errors, limits, keys, and clients that stall or leave."""

import contextlib
import json
import os
import re
import socket
import time
from pathlib import Path

import pytest
from servers import (
    CHAT,
    COMPLETIONS,
    PATIENCE,
    Server,
    chat,
    encode_request,
    parse_events,
    read_reply,
    wait_until,
)
from tiny_models import write_model

pytestmark = pytest.mark.threaded

SHORT = chat("hello", max_tokens=4, ignore_eos=True)
ENDLESS = chat("go on", max_tokens=60000, ignore_eos=True)
# About 10 MB of events: more than the sockets between a server and a client hold.
BULKY = chat("hi", max_tokens=250, n=32, ignore_eos=True, logprobs=True, top_logprobs=20, seed=1)

needs_proc = pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="reads /proc")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("http") / "tiny", max_position_embeddings=65536)


def serve(model, *flags, **options):
    return Server(model, "--context", 65536, *flags, **options)


@pytest.fixture(scope="module")
def server(model):
    with serve(model) as running:
        yield running


def exchange(server, data):
    with server.connect() as connection:
        connection.sendall(data)
        return read_reply(connection)


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(1 << 20), b""))


def cpu_seconds_in_a_pause(server):
    def used():
        fields = Path(f"/proc/{server.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    before = used()
    time.sleep(1)
    return used() - before


def test_the_routes_that_compute_nothing(server):
    assert server.request("GET", "/health?probe=1").json() == {"status": "ok"}
    assert [each["id"] for each in server.request("GET", "/v1/models").json()["data"]] == ["tiny"]
    assert server.request("GET", "/v1/models/tiny").json()["id"] == "tiny"
    assert server.request("GET", "/tokenizer_info").json()["eos_token"] == "<|im_end|>"
    tokens = server.post("/tokenize", {"prompt": "the 雪<|im_end|>"})["tokens"]
    assert server.post("/detokenize", {"tokens": tokens})["prompt"] == "the 雪<|im_end|>"


def test_a_request_without_a_seed_draws_one_that_repeats_it(server):
    first, second = server.post(CHAT, SHORT), server.post(CHAT, SHORT)
    assert first["seed"] != second["seed"] and 0 <= first["seed"] < 2**53
    assert first["id"] != second["id"]
    assert server.post(CHAT, {**SHORT, "seed": first["seed"]})["choices"] == first["choices"]


def test_the_default_seed_serves_requests_without_one(model, server):
    with serve(model, "--default-seed", -5, "--served-model-name", "alias") as seeded:
        reply = seeded.post(CHAT, SHORT)
        assert (reply["seed"], reply["model"]) == (-5, "alias")
        assert reply["choices"] == server.post(CHAT, {**SHORT, "seed": -5})["choices"]
        assert seeded.post(CHAT, {**SHORT, "seed": 9})["seed"] == 9


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "said"),
    [
        ("GET", "/nothing", None, 404, "/nothing"),
        ("POST", "/chat/completions", SHORT, 404, "must end in /v1"),
        ("GET", CHAT, None, 405, "takes POST"),
        ("PATCH", CHAT, SHORT, 405, "not PATCH"),
        ("OPTIONS", "/v1/models", None, 405, "takes GET"),
        ("POST", "/health", None, 405, "takes GET"),
        ("BREW", CHAT, None, 405, "takes POST"),
        ("TRACE", CHAT, None, 405, "not TRACE"),
        ("POST", CHAT, "{", 400, "JSON"),
        ("POST", CHAT, "", 400, "JSON"),
        ("POST", CHAT, chat("x", temperature="hot", stream=True), 400, "temperature"),
        ("POST", COMPLETIONS, {"prompt": [1] * 70000}, 400, "65536"),
    ],
)
def test_errors_have_openais_shape(server, method, path, body, status, said):
    assert said in server.request(method, path, body).error(status)["message"]


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"nonsense\r\n\r\n", 400),
        (b"GET /health HTTP/1.1\r\nno colon\r\n\r\n", 400),
        (b"GET /health HTTP/1.1\r\nX: " + b"x" * 66000 + b"\r\n\r\n", 400),
        (b"POST /tokenize HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
        (b"POST /tokenize HTTP/1.1\r\nExpect: wonders\r\nContent-Length: 2\r\n\r\n", 417),
        (b"GET /\xff\x1b HTTP/1.1\r\n\r\n", 404),
    ],
    ids=["line", "header", "long header", "length", "expect", "path"],
)
def test_so_do_errors_in_http_itself(server, data, status):
    exchange(server, data).error(status)
    assert "\x1b" not in server.log()


def test_another_fingerprint_is_a_conflict_not_to_be_retried(server):
    reply = server.request("POST", CHAT, {**SHORT, "expect_fingerprint": "other"})
    reply.error(409)
    assert reply.headers["x-should-retry"] == "false"
    fingerprint = server.post(CHAT, SHORT)["system_fingerprint"]
    server.post(CHAT, {**SHORT, "expect_fingerprint": fingerprint})


def test_limits_refuse_what_is_just_over_them(model):
    with serve(model, "--max-body-bytes", 1000, "--max-depth", 6, "--max-prompts", 3) as small:
        body = json.dumps(SHORT)
        small.post(CHAT, body.ljust(1000))
        for large in [body.ljust(1001), body.ljust(5 << 20), iter([body.ljust(1001).encode()])]:
            assert "1000 bytes" in small.request("POST", CHAT, large).error(413)["message"]
        assert small.metrics()['http_responses_total{status="413"}'] == 3

        small.post(CHAT, {**SHORT, "chat_template_kwargs": {"a": [[[[]]]]}})
        small.request("POST", CHAT, {**SHORT, "chat_template_kwargs": {"a": [[[[[]]]]]}}).error(400)
        small.post(COMPLETIONS, {"prompt": ["a"] * 3})
        small.request("POST", COMPLETIONS, {"prompt": ["a"] * 4}).error(400)


def test_the_default_limits_take_large_requests(server):
    server.post(CHAT, json.dumps(SHORT).ljust(20 << 20))
    reply = server.post(COMPLETIONS, {"prompt": ["a"] * 2048, "max_tokens": 1})
    assert [choice["index"] for choice in reply["choices"]] == list(range(2048))


def test_a_full_queue_asks_for_a_retry(model):
    with serve(model, "--max-queue", 2) as busy:
        with busy.send(CHAT, ENDLESS), busy.send(CHAT, ENDLESS):
            busy.wait_for(requests_in_progress=2)
            reply = busy.request("POST", CHAT, SHORT)
            reply.error(429)
            assert int(reply.headers["Retry-After"]) >= 1
            assert busy.request("GET", "/v1/models").status == 200
        busy.wait_for(requests_in_progress=0)
        busy.post(CHAT, SHORT)


@pytest.mark.parametrize("source", ["flag", "environment"])
def test_a_key_guards_all_but_health(model, source):
    flags = ["--api-key", "sesame"] if source == "flag" else []
    environment = {"SAMEBITS_API_KEY": "unused" if flags else "sesame"}
    with serve(model, *flags, env=environment) as locked:
        for wrong in ["", "Bearer", "Bearer sesam", "Bearer sesame2", "Bearer unused", "sesame"]:
            reply = locked.request("POST", CHAT, SHORT, {"Authorization": wrong})
            assert reply.error(401)["code"] == "invalid_api_key"
        for path in ["/metrics", "/v1/models", "/tokenizer_info", "/nothing"]:
            locked.request("GET", path).error(401)
        assert locked.request("GET", "/health").status == 200
        assert locked.request("POST", CHAT, SHORT, {"Authorization": "bearer sesame"}).status == 200
        assert "sesam" not in locked.log()


def test_one_connection_carries_requests_of_every_kind(server):
    with server.connect() as connection:
        for body, status in [(SHORT, 200), ({**SHORT, "stream": True}, 200), ({}, 400)] * 2:
            connection.sendall(encode_request(CHAT, body))
            assert read_reply(connection).status == status


def test_pipelined_requests_are_answered_in_order(server):
    with server.connect() as connection:
        connection.sendall(encode_request(CHAT, {**ENDLESS, "max_tokens": 500, "seed": 1}))
        time.sleep(0.01)
        connection.sendall(b"HEAD /health HTTP/1.1\r\n\r\n")
        connection.sendall(
            encode_request(CHAT, {**SHORT, "seed": 2}, headers="Connection: close\r\n")
        )
        replies = read_to_end(connection)
    assert replies.count(b"HTTP/1.1 200") == 3
    assert re.findall(rb'"seed":(\d)', replies) == [b"1", b"2"]
    assert b'"ok"' not in replies


def test_expect_100_continue(server):
    head, body = encode_request(CHAT, SHORT, headers="Expect: 100-continue\r\n").split(b"\r\n\r\n")
    with server.connect() as connection:
        connection.sendall(head + b"\r\n\r\n")
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        assert read_reply(connection).status == 200


def test_a_stream_reaches_an_http_10_client(server):
    data = encode_request(CHAT, {**SHORT, "stream": True}, "1.0", "Connection: keep-alive\r\n")
    assert exchange(server, data).events()[-1] == "[DONE]"


@pytest.mark.parametrize("stream", [False, True])
def test_a_disconnect_frees_its_request_queued_or_running(model, stream):
    with serve(model, "--max-batch", 1) as single:
        with single.send(CHAT, {**ENDLESS, "stream": stream}):
            single.wait_for(requests_running=1)
            with single.send(CHAT, {**ENDLESS, "stream": stream}):
                single.wait_for(requests_running=1, requests_waiting=1)
            single.wait_for(requests_in_progress=1, requests_running=1, requests_waiting=0)
        single.wait_for(requests_in_progress=0, requests_running=0, kv_tokens_in_use=0)
        assert single.metrics()["generated_tokens_total"] < ENDLESS["max_tokens"]
        assert single.log().count(" 499 ") == 2


@pytest.mark.slow
def test_a_slow_reader_stalls_no_one_and_loses_nothing(server):
    with server.send(CHAT, {**BULKY, "stream": True}) as slow:
        slow.recv(1, socket.MSG_PEEK)
        server.wait_for(requests_running=0, requests_waiting=0)
        server.post(CHAT, SHORT)
        events = read_reply(slow).events()
    assert events.pop() == "[DONE]"
    logprobs = [event["choices"][0]["logprobs"] for event in events]
    assert sum(len(each["content"]) for each in logprobs if each) == 32 * 250


@pytest.mark.slow
def test_a_long_prompt_stalls_no_one(server):
    with server.send(COMPLETIONS, {"prompt": "x" * 65000, "max_tokens": 1}) as long:
        server.wait_for(requests_running=1)
        server.post(CHAT, SHORT)
        long.setblocking(False)
        with pytest.raises(BlockingIOError):
            long.recv(1)
    server.wait_for(requests_running=0)


def test_idle_clients_are_dropped_but_not_those_that_wait_for_an_answer(model):
    with serve(model, "--idle-timeout", 1, "--max-batch", 1) as strict:
        with strict.send(CHAT, ENDLESS):
            strict.wait_for(requests_running=1)
            waiting = [strict.send(CHAT, {**SHORT, "stream": stream}) for stream in (False, True)]
            for sent in [b"", encode_request(CHAT, SHORT)[:-5]]:
                with strict.connect() as silent:
                    silent.sendall(sent)
                    assert silent.recv(1) == b""
        for connection in waiting:
            with connection:
                assert b"digest" in read_reply(connection).body


@pytest.mark.slow
def test_a_reader_that_has_stopped_cannot_hold_up_a_shutdown(model):
    with (
        serve(model, "--drain-timeout", 0, "--idle-timeout", 100_000) as stopping,
        stopping.send(CHAT, BULKY) as stopped,
    ):
        stopped.recv(1, socket.MSG_PEEK)
        stopping.process.terminate()
        assert stopping.process.wait(PATIENCE) == 0


@needs_proc
def test_a_reader_that_has_stopped_is_dropped(model):
    with serve(model, "--idle-timeout", 1) as strict:
        descriptors = Path(f"/proc/{strict.process.pid}/fd")
        idle = len(list(descriptors.iterdir()))
        with strict.send(CHAT, {**BULKY, "stream": True}) as stopped:
            stopped.recv(1, socket.MSG_PEEK)
            wait_until(lambda: len(list(descriptors.iterdir())) == idle)
            assert b"[DONE]" not in read_to_end(stopped)
        strict.wait_for(requests_in_progress=0)


@pytest.mark.slow
@needs_proc
def test_an_idle_server_uses_no_cpu(model):
    with serve(model, "--threads", 2) as idle, idle.connect():
        idle.post(CHAT, SHORT)
        assert cpu_seconds_in_a_pause(idle) < 0.05


@pytest.mark.slow
@needs_proc
def test_running_out_of_descriptors_neither_spins_nor_lasts(model):
    with serve(model, limits="-n 32") as cramped:
        cramped.post(CHAT, SHORT)
        with contextlib.ExitStack() as crowd:
            for _ in range(60):
                crowd.enter_context(cramped.connect())
            assert cpu_seconds_in_a_pause(cramped) < 0.05
        cramped.post(CHAT, SHORT)


def test_hundreds_of_connections_at_once(server):
    with contextlib.ExitStack() as crowd:
        connections = [crowd.enter_context(server.send(CHAT, SHORT)) for _ in range(900)]
        assert all(read_reply(connection).status == 200 for connection in connections)


def test_each_request_has_one_log_line_without_its_text(model):
    with serve(model) as logged:
        reply = logged.request("POST", CHAT + "?private", chat("private", max_tokens=3, seed=0))
        logged.request("POST", CHAT, chat("x", temperature="private"))
        answered, refused = logged.log().splitlines()[1:]
    assert "private" not in answered + refused
    assert re.fullmatch(
        rf"\S+Z 127\.0\.0\.1 POST {CHAT} 200 [\d.]+s id={reply.headers['x-request-id']} "
        rf"prompt={reply.json()['usage']['prompt_tokens']} cached=0 generated=3 finish=length",
        answered,
    )
    assert reply.json()["id"].endswith(reply.headers["x-request-id"])
    assert f"POST {CHAT} 400" in refused
    with serve(model, "--quiet") as quiet:
        quiet.post(CHAT, SHORT)
        assert CHAT not in quiet.log()


def test_metrics_count_what_happened(model):
    with serve(model) as counted:
        counted.post(CHAT, SHORT)
        stream = counted.request("POST", CHAT, {**SHORT, "stream": True})
        assert parse_events(stream.body)[-1] == "[DONE]"
        counted.request("POST", CHAT, {})
        metrics = counted.metrics()
    assert metrics["generated_tokens_total"] == 8
    assert metrics["verified_tokens_total"] == metrics["preemptions_total"] == 0
    assert metrics['http_responses_total{status="200"}'] == 2
    for name in ["request_duration", "time_to_first_token", "time_per_output_token"]:
        buckets = [v for key, v in metrics.items() if key.startswith(f"{name}_seconds_bucket")]
        assert buckets == sorted(buckets)
        assert buckets[-1] == metrics[f"{name}_seconds_count"] == 2
