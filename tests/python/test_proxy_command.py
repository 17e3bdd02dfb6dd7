"""`samebits proxy -- COMMAND`, and verifying what it recorded from `samebits serve`."""

import json
import socket
import sys

import pytest
from exchanges import TEMPLATES, TOOLS, write_scripted_model
from proxies import Proxy, Upstream, cassettes, whole
from servers import CHAT, COMPLETIONS, RESPONSES, Server, chat

SUITE = """
import datetime, json, os, pathlib, uuid
import openai

client = openai.OpenAI()

def ask(text, **parameters):
    messages = [{"role": "user", "content": text}]
    return client.chat.completions.create(model="m", messages=messages, max_tokens=8, **parameters)

def test_everything():
    samples = [ask("Pick a word.").choices[0].digest for _ in range(3)]
    assert len(set(samples)) == 3
    dated = ask(f"It is {datetime.datetime.now().isoformat()}.", user=str(uuid.uuid4()))
    chunks = [chunk.to_dict() for chunk in ask("Count.", stream=True)]
    assert chunks[-1]["choices"][0]["finish_reason"]
    with ask("Stop early.", stream=True) as stream:
        first = next(stream).id
    with client.responses.stream(model="any", input="Hi", max_output_tokens=4) as events:
        kinds = [event.type for event in events]
    seen = [samples, dated.to_dict(), chunks, first, kinds, client.models.list().data[0].id]
    pathlib.Path(os.environ["SEEN"]).write_text(json.dumps(seen))
"""

# Sends each word as a prompt, and swallows every error. A number ends it with that status.
CLIENT = r"""
import os, signal, socket, sys
port = int(os.environ["OPENAI_BASE_URL"].split(":")[2].split("/")[0])
for word in sys.argv[1:]:
    if word.isdigit():
        sys.exit(int(word))
    if word == "interrupt":
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        os.kill(os.getppid(), signal.SIGTERM)
        signal.sigwait([signal.SIGTERM])
        break
    body = b'{"prompt": "%s"}' % word.encode()
    with socket.socket() as link:
        link.connect((b"127.0.0.1", port))
        link.sendall(b"POST /v1/x HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        link.recv(1)
"""


@pytest.fixture
def run(samebits, tmp_path):
    def run_client(words, *flags, status=0):
        command = [sys.executable, "-S", "-c", CLIENT, *words.split()]
        return samebits("proxy", "--cassettes", tmp_path, *flags, "--", *command, status=status)

    return run_client


def prompts(folder):
    return sorted(cassette["request"]["prompt"] for cassette in cassettes(folder).values())


@pytest.mark.slow
def test_a_pytest_suite_records_then_passes_with_the_upstream_stopped(samebits, tiny, tmp_path):
    (tmp_path / "test_suite.py").write_text(SUITE)

    def run_suite(name, *flags):
        rules = ["--ignore", "user", "--scrub", r"\d{4}-\d\d-\d\dT[\d:.]*\d", "--json"]
        suite = [sys.executable, "-m", "pytest", "-q", "-c", "/dev/null", "--rootdir", tmp_path]
        environment = {"SEEN": str(tmp_path / name), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        result = samebits(
            *("proxy", "--cassettes", tmp_path / "cassettes", *rules, *flags, "--", *suite),
            tmp_path / "test_suite.py",
            env=environment | {"OPENAI_API_KEY": "secret" if name == "live" else ""},
        )
        assert "1 passed" in result.stdout
        return json.loads(result.stdout.splitlines()[-1]), (tmp_path / name).read_text()

    with Server(tiny, "--api-key", "secret") as server:
        recording, live = run_suite(
            "live", "--upstream", server.url, "--api-key-env=OPENAI_API_KEY"
        )
    replaying, replayed = run_suite("replayed", "--mode", "replay", "--upstream", server.url)
    assert replayed == live
    assert (recording["recorded"], replaying["replayed"], replaying["unused"]) == (8, 8, 0)


def test_a_miss_fails_the_run_even_if_the_command_swallows_it(run):
    with Upstream() as upstream:
        assert "0 replayed, 2 recorded, 0 missed" in run("a b", "--upstream", upstream.url).stderr
    assert "1 replayed, 0 recorded, 0 missed, 1 unused" in run("a").stderr
    assert 'prompt: recorded "b", but got "c"' in run("a c", status=1).stderr
    assert "already replayed the 1 recording" in run("a a", status=1).stderr
    with socket.socket() as deaf:  # it holds the port, which the proxy could otherwise be given
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        assert "no whole reply" in run("a c", "--upstream", url, status=1).stderr
    run("a c 7", status=7)


def test_auto_mode_records_a_further_repeat_and_forgives_a_failure_that_was_retried(run, tmp_path):
    def answer(received):
        return (
            (200, {"Connection": "close", "Content-Length": 9}, [])
            if received.number == 2
            else whole({})
        )

    with Upstream(answer) as upstream:
        run("a", "--upstream", upstream.url)
        summary = run("a a a", "--upstream", upstream.url).stderr
    assert "1 replayed, 1 recorded, 0 missed, 1 not recorded" in summary
    assert prompts(tmp_path) == ["a", "a"]


def test_prune_deletes_only_after_a_whole_successful_run(run, tmp_path):
    def answer(received):
        return whole({}, 429 if b"limited" in received.body else 200)

    with Upstream(answer) as upstream:
        run("a a a b c", "--upstream", upstream.url)
        refused = run("a limited", "--prune", "--upstream", upstream.url)
    assert "nothing was pruned, because the upstream refused" in refused.stderr
    assert "because the run failed" in run("a 5", "--prune", status=5).stderr
    assert "because the run failed" in run("a unknown", "--prune", status=1).stderr
    assert "because the run was interrupted" in run("a interrupt", "--prune").stderr
    assert "because no request came" in run("", "--prune").stderr
    assert prompts(tmp_path) == list("aaabc")

    (tmp_path / "notes.json").write_text('{"not": "a cassette"}')
    assert "2 pruned" in run("a c a", "--prune").stderr
    (tmp_path / "notes.json").unlink()
    assert prompts(tmp_path) == list("aac")
    assert "3 replayed" in run("a a c").stderr


def test_bad_usage_names_the_cause(samebits, tmp_path):
    (tmp_path / "file").touch()
    upstream = ["--upstream", "http://127.0.0.1/v1"]
    for cause, flags in {
        "--mode record needs --upstream": ["--mode", "record"],
        "--prune needs a COMMAND": ["--prune"],
        "must be a base URL": ["--upstream", "user:hunter2@localhost/v1"],
        "missing closing parenthesis": ["--scrub", "(a"],
        "'messages[x]' is not a field": ["--ignore", "messages[x]"],
        "cannot open the cassette folder": ["--cassettes", tmp_path / "typo"],
        "cannot create the folder": ["--cassettes", tmp_path / "file" / "below", *upstream],
    }.items():
        folder = [] if "--cassettes" in flags else ["--cassettes", tmp_path]
        message = samebits("proxy", *folder, *flags, status=2).stderr
        assert cause in message and "hunter2" not in message
    assert (
        "cannot run"
        in samebits("proxy", "--cassettes", tmp_path, "--", "/no/such", status=127).stderr
    )


def record_from_serve(model, folder, requests, *flags):
    with Server(model) as server, Proxy(folder, server.url, *flags) as proxy:
        for path, body in requests:
            for form in [{}, {"stream": True}]:
                assert proxy.request("POST", path, body | form).status == 200
        proxy.request("GET", "/v1/models")


def verify(samebits, model, folder, status=0):
    report = json.loads(samebits("verify", "-m", model, folder, "--json", status=status).stdout)
    return {name: count for name, count in report["counts"].items() if count}, report["records"]


def test_cassettes_from_serve_verify_and_a_changed_stream_does_not(samebits, tiny, tmp_path):
    rich = {"max_tokens": 6, "n": 2, "return_token_ids": True, "prompt_logprobs": 1}
    usage = {"stream": True, "stream_options": {"include_usage": True}}
    requests = [
        (CHAT + "?api-version=1", chat("Hi", max_tokens=6)),
        (CHAT, chat("Ho", logprobs=True, top_logprobs=2, **rich)),
        (CHAT, chat("Hu", max_tokens=3, **usage)),
        (COMPLETIONS, {"prompt": ["a b", "c"], "logprobs": 2, "echo": True, **rich}),
        (RESPONSES, {"input": "Hi", "max_output_tokens": 6}),
        (CHAT, chat("My code is 1234.", max_tokens=2)),
    ]
    record_from_serve(tiny, tmp_path, requests, "--scrub", "1234")
    assert verify(samebits, tiny, tmp_path)[0] == {"match": 10, "incomplete": 3}

    for name, cassette in cassettes(tmp_path).items():
        if "events" in cassette and "?" in cassette["url"]:
            cassette["events"][1]["data"]["choices"][0]["delta"]["content"] = "forged"
            (tmp_path / name).write_text(json.dumps(cassette))
    counts, records = verify(samebits, tiny, tmp_path, status=1)
    assert counts == {"match": 9, "incomplete": 3, "differs": 1}
    assert [r["field"] for r in records if "field" in r] == ["choices[0].message.content"]


def test_streamed_reasoning_and_tool_calls_verify(samebits, tmp_path):
    pieces = ["<think>", "\nHm.\n", "</think>", "<tool_call>"]
    pieces += ['\n{"name": "weather", "arguments": {"ci', 'ty": "Oslo"}}\n', "</tool_call>"]
    pieces += ['\n<tool_call>\n{"name": "clock", "arguments": {}}\n</tool_call>']
    model = write_scripted_model(tmp_path / "model", TEMPLATES["hermes"], pieces)
    folder = tmp_path / "cassettes"
    record_from_serve(model, folder, [(CHAT, chat("Hi", tools=TOOLS, temperature=0))])
    assert json.dumps(cassettes(folder)).count('"finish_reason": "tool_calls"') == 2
    assert verify(samebits, model, folder)[0] == {"match": 2, "incomplete": 1}
