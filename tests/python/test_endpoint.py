"""What the commands that measure an endpoint share: the client, prompt files and pages."""

import json
import re
import signal
import socket
import subprocess
from html.parser import HTMLParser

import pytest
from cli_helpers import PROGRAM, Terminal
from mock_endpoint import MockEndpoint

SHORT = ["--max-tokens", 2]
ONE_TRIAL = [*SHORT, "--max-requests", 14]


def test_the_key_headers_model_and_extra_members_are_sent(samebits):
    with MockEndpoint(key="sk-1") as mock:
        samebits("ties", mock.url, *SHORT, "--api-key-env", "KEY", env={"KEY": "sk-1"})
        flags = ["--header", "Authorization: Bearer sk-1", "--header", "X-Team: a", "-m", "mine"]
        flags += ["--extra", '{"top_k": 1, "temperature": null}']
        samebits("ties", mock.url, *SHORT, *flags, env={"OPENAI_API_KEY": "stale"})
    first, second = mock.calls
    assert (first.body["model"], first.body["temperature"]) == ("mock", 0)
    assert (second.body["model"], second.headers["X-Team"]) == ("mine", "a")
    assert second.body["top_k"] == 1 and "temperature" not in second.body


@pytest.mark.parametrize(
    ("command", "number"),
    [
        (["agree", "--grader", "none", "--concurrency", 1, "-o"], signal.SIGINT),
        (["fliprate", "--concurrency", 1, "--save"], signal.SIGTERM),
    ],
)
def test_an_interrupt_keeps_what_was_answered(tmp_path, command, number):
    """It comes during a long Retry-After, which must not be sat out."""
    (tmp_path / "prompts").write_text('{"prompt": "one"}')
    kept, answered = tmp_path / "kept", 3
    limit = (429, "slow down", {"Retry-After": 290})
    with MockEndpoint(refuse=lambda call: call.number >= answered and limit) as mock:
        line = [PROGRAM, *command, kept, mock.url, "--prompts", tmp_path / "prompts", *SHORT]
        with subprocess.Popen(
            list(map(str, line)),
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            assert any(b"trying again" in note for note in process.stderr)
            process.send_signal(number)
            assert process.wait(120) == -number
    assert len(mock.calls) == answered + 1
    if command[0] == "agree":
        assert sum(map(bool, json.loads(kept.read_text())["cases"][0]["runs"])) == answered
    else:
        assert len(kept.read_text().splitlines()) == answered - 1


@pytest.mark.parametrize("ending", ["", "/", "/v1/", "/v1/chat/completions", "/v1?key=secret"])
def test_a_url_may_be_pasted_in_any_usual_form(samebits, ending):
    with MockEndpoint() as mock:
        url = mock.url.removesuffix("/v1").replace("//", "//me:secret@") + ending
        result = samebits("ties", url, *SHORT, "--json")
    assert json.loads(result.stdout)["url"] == mock.url
    assert "secret" not in result.stdout + result.stderr


def test_a_bad_url_says_what_is_wrong(samebits):
    assert "is not a base URL" in samebits("probe", "localhost:8000", status=2).stderr
    with MockEndpoint() as mock:
        for flags in ([], ["--model", "mock"]):
            assert "ends in /v1" in samebits("probe", mock.url + "x", *flags, status=2).stderr
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        assert f"no reply from {url}" in samebits("probe", url, status=3).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--header", "token"], "NAME: VALUE"),
        (["--extra", "[1]"], "a JSON object"),
        (["--html", "no/such/folder.html"], "No such file"),
        (["--prompts", "missing.txt"], "No such file"),
        (["Hi", "--prompts", "-"], "not both"),
        (["--dtype", "bf16"], "for a local model"),
    ],
)
def test_bad_usage_costs_no_request(samebits, flags, words):
    with MockEndpoint() as mock:
        assert words in samebits("ties", mock.url, *flags, status=2).stderr
    assert not mock.calls


@pytest.mark.threaded
def test_rate_limits_are_waited_out_and_are_no_drift(samebits):
    def refuse(call):
        return call.number in (0, 5, 12, 13) and (429, "slow down", {"Retry-After": "0.03"})

    with MockEndpoint(refuse=refuse) as mock:
        result = samebits("probe", mock.url, *ONE_TRIAL, "--json")
    report = json.loads(result.stdout)
    assert (report["requests"], report["retries"], len(mock.calls)) == (14, 4, 18)
    assert "HTTP status 429; trying again in 0.03 s" in result.stderr


def test_a_rate_limit_that_never_lifts_is_a_failure(samebits):
    with MockEndpoint(refuse=lambda call: (429, "out of quota", {"Retry-After": 0})) as mock:
        assert "out of quota" in samebits("probe", mock.url, status=3).stderr
    assert len(mock.calls) == 7


def test_it_adapts_once_to_a_server_that_refuses_the_usual_form(samebits):
    def refuse(call):
        if call.body["stream"]:
            return 400, "You must be verified to stream this model."
        return "max_tokens" in call.body and (400, "Use 'max_completion_tokens' instead.")

    with MockEndpoint(logprobs="refused", has_chat=False, refuse=refuse) as mock:
        result = samebits("probe", mock.url, *ONE_TRIAL)
    assert "refuses to give logprobs" in result.stderr and "has no chat" in result.stderr
    assert "rests on the text alone" in result.stdout and len(mock.calls) == 16


MESSAGES = {"messages": [{"role": "user", "content": "twö"}]}


@pytest.mark.parametrize(
    "content",
    [
        "one\n\ntwö".encode(),
        "one\r\ntwö\r\n".encode("utf-16"),
        f'{{"prompt": "one", "id": 1}}\n{json.dumps({"body": MESSAGES})}\n'.encode("utf-8-sig"),
        json.dumps(["one", MESSAGES]).encode(),
        json.dumps(["one", "twö"], indent=2).encode(),
        json.dumps([{"prompt": "one"}, MESSAGES], indent=2).encode(),
    ],
)
def test_prompt_files_in_every_form_read_alike(samebits, tmp_path, content):
    (tmp_path / "prompts").write_bytes(content)
    with MockEndpoint() as mock:
        samebits("ties", mock.url, "--prompts", tmp_path / "prompts", *SHORT)
    assert [call.prompt for call in mock.calls] == ["one", "twö"]


@pytest.mark.parametrize(
    ("content", "words"),
    [('{"prompt": "a"}\n{"text": "b"}', "line 2: a prompt is"), ("{oops", "line 1"), ("", "no pr")],
)
def test_a_bad_prompt_file_names_the_line(samebits, content, words):
    with MockEndpoint() as mock:
        result = samebits("probe", mock.url, "--prompts", "-", stdin=content, status=2)
    assert words in result.stderr and not mock.calls


HOSTILE = ("</script>", "<!--<script>", "<img src=x>", "\x1b[2J", "\x9b2J", "@@\u2028")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)


def hostile_mock():
    return MockEndpoint(words=HOSTILE, flip_rate=0.3, fingerprint=lambda call: "</script>\x1b[2J")


COMMANDS = [["probe", "--max-requests", 14], ["ties", "--threshold", 9]]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_page_is_self_contained_and_holds_model_text_only_as_data(samebits, tmp_path, command):
    with hostile_mock() as mock:
        flags = ["--max-tokens", 30, "--json", "--html", tmp_path / "page"]
        result = samebits(*command, mock.url, *flags, status=None)
    page = (tmp_path / "page").read_text()
    code, data = re.search(r'(.*) id="report">(.*?)</script>', page, re.DOTALL).groups()
    assert json.loads(data) == json.loads(result.stdout)
    assert "</script>" in result.stdout and "<" not in data
    assert Page(page).tags[-4:] == ["noscript", "script", "script", "script"]
    assert "default-src 'none'" in code and not re.search("innerHTML|insertAdjacentHTML", code)


@pytest.mark.parametrize("command", COMMANDS)
def test_model_text_cannot_drive_the_terminal(command):
    with hostile_mock() as mock, Terminal(*command, mock.url, "--max-tokens", 30) as terminal:
        shown = terminal.read().decode()
    assert "[2J" in shown and "\x1b[2J" not in shown and "\x9b" not in shown
