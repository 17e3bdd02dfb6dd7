"""Nothing that stalls, be it stderr, the audit log, a command or a download, holds the server."""

import contextlib
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from locations import BUILD, is_sanitized
from openai import OpenAI
from servers import CHAT, PATIENCE, RESPONSES, Server, chat, read_reply, wait_until
from tiny_models import write_model

pytestmark = pytest.mark.threaded

SHORT = chat("hello", max_tokens=2)
SOON = 60  # seconds, for what would otherwise never happen

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's processes")


@contextlib.contextmanager
def running(*arguments, wrapper=(), **options):
    command = [*wrapper, BUILD / "samebits", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def fill_the_log(process, requests):
    url = urlsplit(process.stdout.readline().decode().strip())
    with socket.create_connection((url.hostname, url.port), SOON) as connection:
        for _ in range(requests // 100):
            connection.sendall(f"HEAD /{'x' * 100} HTTP/1.1\r\n\r\n".encode() * 100)
            replies = b""
            while replies.count(b"\r\n\r\n") < 100:
                replies += connection.recv(1 << 16)


def test_a_server_whose_stderr_is_not_read_answers_and_stops(tiny):
    with running("serve", "-m", tiny, "--port", 0, stderr=subprocess.PIPE) as process:
        fill_the_log(process, 1000)
        process.terminate()
        assert process.wait(SOON) == 0


def test_each_log_line_is_written_or_counted_as_dropped(tiny):
    with running("serve", "-m", tiny, "--port", 0, stderr=subprocess.PIPE) as process:
        fill_the_log(process, 9000)
        process.terminate()
        log = process.stderr.read().decode()
    dropped = sum(map(int, re.findall(r"(\d+) lines were dropped", log)))
    assert dropped > 0 and log.count(" 404 ") + dropped == 9000


@pytest.mark.slow
def test_a_stalled_audit_pipe_holds_its_replies_but_not_the_server(tiny, tmp_path):
    pipe = tmp_path / "audit"
    os.mkfifo(pipe)
    with (
        open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb"),
        contextlib.closing(Server(tiny, "--audit-log", pipe, "--drain-timeout", 999)) as server,
        server.send(CHAT, {**SHORT, "user": "more than a pipe holds" * 10_000}) as client,
    ):
        wait_until(lambda: server.request("GET", "/health").status == 503)
        server.post("/tokenize", {"prompt": "still here"})
        server.process.send_signal(signal.SIGINT)
        server.process.terminate()
        assert server.process.wait(SOON) in (-signal.SIGINT, -signal.SIGTERM)
        assert client.recv(1) == b""


@linux_only
def test_clients_that_stall_give_way_when_descriptors_or_the_queue_run_out(tiny):
    bulky = chat("hi", max_tokens=250, n=32, ignore_eos=True, logprobs=True, top_logprobs=20)
    with (
        Server(tiny, "--max-queue", 1, "--idle-timeout", 9999) as full,
        Server(tiny, "--idle-timeout", 9999, limits="-n 32") as cramped,
        full.send(CHAT, {**bulky, "stream": True}) as never_reads,
        contextlib.ExitStack() as crowd,
    ):
        never_reads.recv(1, socket.MSG_PEEK)
        for start in [b"", b"POST /tokenize HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"] * 30:
            crowd.enter_context(cramped.connect()).sendall(start)
        with cramped.send(CHAT, SHORT) as newcomer:
            newcomer.settimeout(SOON)
            assert read_reply(newcomer).status == 200
        wait_until(lambda: full.request("POST", CHAT, SHORT).status == 200, SOON)


@pytest.mark.slow
def test_the_second_signal_ends_a_command_that_ignores_it(tiny):
    script = "trap echo TERM; echo; while :; do sleep 0.01; done"
    with running("serve", "-m", tiny, "--", "sh", "-c", script) as process:
        for _ in range(2):
            process.stdout.readline()
            process.terminate()
        assert process.wait(SOON) == -signal.SIGTERM
        assert process.stdout.read() == b"\n"  # The pipe ends, so the command has too.


@contextlib.contextmanager
def downloading(tmp_path, wrapper=()):
    """A server whose hub has taken its request, and says nothing."""
    with socket.create_server(("127.0.0.1", 0)) as hub:
        hub.settimeout(SOON)
        env = {"HF_ENDPOINT": "http://{}:{}".format(*hub.getsockname()), "HF_HOME": str(tmp_path)}
        arguments = ["serve", "-m", "owner/name", "--port", 0, "--audit-log", tmp_path / "log"]
        with running(*arguments, wrapper=wrapper, env=env) as process, hub.accept()[0]:
            yield process


def test_during_a_download_sighup_is_outlived_and_sigterm_is_not(tmp_path):
    with downloading(tmp_path) as process:
        process.send_signal(signal.SIGHUP)
        process.terminate()
        assert process.wait(SOON) == -signal.SIGTERM


@linux_only
@pytest.mark.skipif(is_sanitized(), reason="a sanitizer needs the /proc of its own namespace")
def test_the_first_process_of_a_container_ends_at_the_first_signal_too(tmp_path):
    wrapper = ["/usr/bin/unshare", "--map-root-user", "--pid", "--kill-child"]
    if subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot make a PID namespace")
    with downloading(tmp_path, wrapper) as process:
        [child] = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        os.kill(int(child), signal.SIGTERM)
        assert process.wait(SOON) == 128 + signal.SIGTERM


@linux_only
def test_a_server_still_stops_when_its_terminal_closes(tiny):
    keyboard, terminal = os.openpty()
    wrapper = ["sh", "-c", f'exec "$@" <{os.ttyname(terminal)}', "sh"]
    arguments = ["serve", "-m", tiny, "--port", 0]
    with running(*arguments, wrapper=wrapper, start_new_session=True) as process:
        process.stdout.readline()
        os.close(terminal)
        os.close(keyboard)
        assert process.wait(SOON) == 0


@pytest.mark.filterwarnings("ignore::DeprecationWarning:openai")
def test_a_stream_that_waits_gets_comments_which_clients_ignore(tmp_path):
    model = write_model(tmp_path / "tiny", max_position_embeddings=65536)
    flags = ["--context", 65536, "--max-batch", 1, "--stream-keepalive", 0.001]
    with Server(model, *flags) as server, OpenAI(base_url=server.url, api_key="unused") as client:
        body = {"prompt": "x" * 65000, "max_tokens": 1, "stream": True}
        with server.send("/v1/completions", body) as in_prefill:
            server.wait_for(requests_running=1)
            queued = client.chat.completions.create(**SHORT, seed=1, stream=True)
            with server.send(RESPONSES, {"input": "x" * 65000, "stream": True}) as behind:
                for connection in (in_prefill, behind):
                    received = b""
                    while received.count(b"\r\n: keep-alive\n\n\r\n") < 3:
                        assert select.select([connection], [], [], PATIENCE)[0]
                        received += connection.recv(1 << 16)
                    assert b"digest" not in received
        text = "".join(chunk.choices[0].delta.content or "" for chunk in queued)
        assert text == server.post(CHAT, {**SHORT, "seed": 1})["choices"][0]["message"]["content"]


@linux_only
@pytest.mark.skipif(is_sanitized(), reason="measures memory")
def test_the_memory_that_large_bodies_took_goes_back(tiny):
    many_values = {**SHORT, "metadata": {"a": [{"b": "c" * 100}] * 50_000}}
    bodies = [json.dumps(many_values), json.dumps({**SHORT, "user": "x" * 20_000_000})]
    with Server(tiny) as server:
        server.post(CHAT, SHORT)
        before = server.memory("VmRSS")
        for body in bodies * 3:
            with server.connect() as connection:
                head = f"POST {CHAT} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
                connection.sendall((head + body).encode())
                read_reply(connection)
        assert server.memory("VmHWM") > before + (40 << 20)
        wait_until(lambda: server.memory("VmRSS") < before + (12 << 20), SOON)
