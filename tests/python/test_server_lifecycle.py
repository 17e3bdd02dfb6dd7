"""How the server starts and stops, alone and around a command."""

import os
import signal
import socket
import subprocess
import sys
import time

import pytest
from locations import BUILD
from servers import CHAT, PATIENCE, Server, chat, encode_request, read_reply, wait_until
from tiny_models import write_model

pytestmark = pytest.mark.threaded

SHORT = chat("hello", max_tokens=4)
ENDLESS = chat("go on", max_tokens=60000, ignore_eos=True)

CLIENT = """
import json, os, urllib.request
request = urllib.request.Request(
    os.environ["OPENAI_BASE_URL"] + "/completions",
    b'{"prompt": "a"}',
    {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
)
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
print(json.load(opener.open(request))["seed"], os.environ["OPENAI_API_KEY"])
"""

# Prints whole replies, which it asks for twice over, and all at once if it has an argument.
SUITE = """
import concurrent.futures, json, os, sys, urllib.request
def ask(request):
    url, body = os.environ["OPENAI_BASE_URL"] + request[0], json.dumps(request[1]).encode()
    reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, body)
    return reply.headers["x-request-id"], reply.read()
text = "one and the same " * 9
messages = [{"role": "user", "content": text}]
requests = [
    ("/chat/completions", {"messages": messages, "max_tokens": 60, "logprobs": True}),
    ("/chat/completions", {"messages": messages, "max_tokens": 60, "n": 3}),
    ("/completions", {"prompt": [text, "b"], "max_tokens": 60, "n": 2}),
    ("/responses", {"input": text, "max_output_tokens": 60}),
]
usage = {"/responses": {}}.get
requests += [
    (url, body | {"stream": True, "stream_options": usage(url, {"include_usage": True})})
    for url, body in requests
]
with concurrent.futures.ThreadPoolExecutor(16 if sys.argv[1:] else 1) as pool:
    print(*pool.map(ask, requests * 2), sep="\\n")
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("life") / "tiny", max_position_embeddings=65536)


def is_closed(server):
    with socket.socket() as probe:
        return probe.connect_ex(server.address) != 0


def test_it_listens_on_loopback_and_warns_of_nothing(model):
    with Server(model) as server:
        assert server.address[0] == "127.0.0.1"
        assert "warning" not in server.log()


def test_it_says_when_samples_will_differ(model):
    for flags, differ in [([], True), (["--default-seed", 0], False)]:
        with Server(model, *flags) as server:
            assert ("samples without a seed will differ" in server.log()) == differ


@pytest.mark.parametrize(("env", "warns"), [({}, True), ({"SAMEBITS_API_KEY": "sesame"}, False)])
def test_it_warns_when_exposed_without_a_key(samebits, tmp_path, env, warns):
    # The folder holds no model, so the server ends before it accepts anyone.
    arguments = ["serve", "-m", tmp_path, "--host", "0.0.0.0", "--port", 0]
    result = samebits(*arguments, env=env, status=2)
    assert ("anyone who can reach" in result.stderr) == warns


def test_a_port_in_use_is_an_error(samebits, model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in samebits("serve", "-m", model, "--port", port, status=3).stderr


@pytest.mark.parametrize("flags", [["--api-key", ""], ["--api-key", "a b"], ["--port", 65536]])
def test_bad_flags_are_refused(samebits, model, flags):
    samebits("serve", "-m", model, *flags, "--", "true", status=2)


def test_sigterm_lets_answers_finish_and_refuses_new_requests(model):
    flags = ["--context", 65536, "--max-batch", 1, "--drain-timeout", PATIENCE]
    with Server(model, *flags) as server, server.connect() as kept, server.connect():
        with server.send(CHAT, ENDLESS):
            server.wait_for(requests_running=1)
            queued = server.send(CHAT, SHORT)
            server.wait_for(requests_waiting=1)
            server.process.terminate()
            wait_until(lambda: is_closed(server))
            kept.sendall(encode_request(CHAT, SHORT))
            assert read_reply(kept).error(503)["code"] == "shutting_down"
        with queued:
            reply = read_reply(queued)
        assert reply.json()["choices"][0]["digest"]
        assert reply.headers["Connection"] == "close"
        assert server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("cause", ["deadline", "second signal"])
def test_a_drain_cut_short_fails_answers_rather_than_shorten_them(model, cause):
    seconds = 0 if cause == "deadline" else PATIENCE
    with (
        Server(model, "--context", 65536, "--drain-timeout", seconds) as server,
        server.send(CHAT, ENDLESS) as whole,
        server.send(CHAT, {**ENDLESS, "stream": True}) as streamed,
    ):
        server.wait_for(requests_running=2, time_to_first_token_seconds_count=2)
        server.process.terminate()
        if cause == "second signal":
            wait_until(lambda: is_closed(server))
            server.process.send_signal(signal.SIGINT)
        assert read_reply(streamed).events()[-1]["error"]["code"] == "shutting_down"
        read_reply(whole).error(503)
        assert server.process.wait(PATIENCE) == 0


@pytest.mark.slow
def test_a_slow_audit_log_does_not_cost_a_client_that_error(model, tmp_path):
    pipe = tmp_path / "audit"
    os.mkfifo(pipe)
    with (
        open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as records,
        Server(model, "--context", 65536, "--drain-timeout", 0, "--audit-log", pipe) as server,
        server.send(CHAT, {**ENDLESS, "user": "more than a pipe holds" * 100_000}) as client,
    ):
        server.wait_for(requests_running=1)
        server.process.terminate()
        time.sleep(2.5)  # longer than a client that does not read is given
        os.set_blocking(records.fileno(), True)
        assert records.readline().endswith(b"}\n")
        read_reply(client).error(503)
        assert server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize(("flags", "key"), [([], "samebits"), (["--api-key", "sesame"], "sesame")])
def test_a_command_gets_a_working_url_and_key(samebits, model, flags, key):
    arguments = ["serve", "-m", model, "--default-seed", 7, *flags, "--", sys.executable, "-c"]
    result = samebits(*arguments, CLIENT, env={"OPENAI_API_KEY": ""})
    assert result.stdout == f"7 {key}\n"


@pytest.mark.slow
def test_around_a_command_whole_replies_and_streams_repeat(samebits, model, tmp_path):
    suite = ["--", sys.executable, "-c", SUITE]
    log = tmp_path / "audit.jsonl"
    first = samebits("serve", "-m", model, "--audit-log", log, *suite).stdout.splitlines()
    flags = ["--default-seed", 0, "--max-batch", 3, "--prefill-chunk", 7]
    second = samebits("serve", "-m", model, *flags, *suite, "at once").stdout.splitlines()
    assert first == second == first[:8] * 2
    assert len({line.split(",")[0] for line in first}) == 8
    assert "16 match" in samebits("verify", log).stdout


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["sh", "-c", "exit 42"], 42),
        (["sh", "-c", "kill -PIPE $$"], 128 + signal.SIGPIPE),
        (["sh", "-c", 'read word && [ "$word" = piped ]'], 0),
        (["no-such-program"], 127),
        (["/"], 126),
    ],
)
def test_the_exit_status_is_the_commands(samebits, model, command, status):
    samebits("serve", "-m", model, "--", *command, stdin="piped\n", status=status)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_goes_to_the_command_which_can_still_use_the_server(model, number):
    script = (
        f"import signal\nsignal.pthread_sigmask(signal.SIG_BLOCK, [{number:d}])\n"
        f"print(flush=True)\nsignal.sigwait([{number:d}])\n{CLIENT}\nraise SystemExit(5)"
    )
    command = [BUILD / "samebits", "serve", "-m", model, "--", sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(PATIENCE) == 5


@pytest.mark.skipif(sys.platform != "linux", reason="opening a terminal makes it the session's")
def test_ctrl_c_reaches_the_command_once(model):
    """A second one would break into pytest's own clean-up."""
    script = (
        "import signal\nsignal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])\n"
        "print(flush=True)\nsignal.sigwait([signal.SIGINT])\nprint(flush=True)\ninput()\n"
        f"{CLIENT}\nraise SystemExit(6 if signal.sigpending() else 5)"
    )
    keyboard, terminal = os.openpty()
    command = ["sh", "-c", f'exec "$@" <{os.ttyname(terminal)}', "sh", BUILD / "samebits", "serve"]
    command += ["-m", model, "--", sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        # The server is held, so that a signal from it could not merge with the terminal's.
        process.send_signal(signal.SIGSTOP)
        os.write(keyboard, b"\x03")
        process.stdout.readline()
        process.send_signal(signal.SIGCONT)
        os.write(keyboard, b"\n")
        assert process.wait(PATIENCE) == 5
    os.close(keyboard)
    os.close(terminal)
