"""Which key the measuring commands send. tests/unit/test_api_key.c has OpenAI's own origin."""

import json

import pytest
from mock_endpoint import MockEndpoint

OPENAI, OTHER = "sk-meant-for-openai-alone", "key-of-another-provider"
COMMANDS = {
    "probe": ["--max-requests", 14],
    "ties": [],
    "fliprate": ["--max-requests", 2],
    "agree": ["-", "-k", 1],
}


@pytest.fixture
def run(samebits):
    def run(command, url, *flags, base="", status=0):
        env = {"OPENAI_API_KEY": OPENAI, "OTHER_KEY": OTHER, "OPENAI_BASE_URL": base}
        arguments = [command, url, "--max-tokens", 2, *COMMANDS[command], *flags]
        return samebits(*arguments, env=env, stdin='{"prompt": "a", "expected": 1}', status=status)

    return run


def keys_sent(mock):
    return {call.headers.get("Authorization") for call in mock.calls}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_key_goes_only_where_it_is_meant_to(run, command):
    with MockEndpoint() as stranger, MockEndpoint() as base, MockEndpoint() as named:
        run(command, stranger.url, base=base.url)
        run(command, base.url, base=base.url + "/other/path")
        run(command, named.url, "--api-key-env", "OTHER_KEY", base=named.url)
    assert keys_sent(stranger) == {None}
    assert keys_sent(base) == {f"Bearer {OPENAI}"}
    assert keys_sent(named) == {f"Bearer {OTHER}"}


@pytest.mark.parametrize(
    ("query", "header", "is_sent"),
    [
        ("", f"x-api-key: {OTHER}", False),
        ("", f"Api-Key: {OTHER}", False),
        ("", f"X-Auth-Token: {OTHER}", False),
        (f"?version=1&key={OTHER}", "X-Team: a", False),
        ("?api-version=1", "OpenAI-Organization: org-a", True),
    ],
)
def test_openais_key_never_goes_beside_another(run, query, header, is_sent):
    with MockEndpoint() as mock:
        run("ties", mock.url + query, "--header", header, base=mock.url)
    assert keys_sent(mock) == {f"Bearer {OPENAI}" if is_sent else None}


@pytest.mark.parametrize("flags", [[], ["--model", "mock"]])
def test_a_401_says_which_key_was_sent(run, flags):
    with MockEndpoint(key="the-right-one") as mock:
        withheld = run("probe", mock.url, *flags, status=2).stderr
        wrong = run("probe", mock.url, *flags, "--api-key-env", "OTHER_KEY", status=2).stderr
    assert "401" in withheld and "OPENAI_API_KEY was not sent" in withheld
    assert "--api-key-env" in withheld and "check the key in OTHER_KEY" in wrong
    assert OPENAI not in withheld + wrong and OTHER not in withheld + wrong


def test_a_key_that_cannot_be_meant_costs_no_request(run):
    with MockEndpoint() as mock:
        assert "empty or not set" in run("ties", mock.url, "--api-key-env=UNSET", status=2).stderr
        both = ["--api-key-env", "OTHER_KEY", "--header", "Authorization: Bearer a"]
        assert "not both" in run("ties", mock.url, *both, status=2).stderr
    assert not mock.calls


@pytest.mark.parametrize("status", [200, 400])
def test_no_key_reaches_a_report_or_a_saved_file(samebits, tmp_path, status):
    secrets = ["bearer-secret", "header-secret", "query-secret", "member-secret"]
    quoted = f"none of {', '.join(secrets)} may ask that"

    def refuse(call):
        return status == 400 and call.prompt == "b" and (400, quoted)

    def body(call):
        failure = json.dumps({"error": {"code": 400, "message": quoted}})
        return failure if call.prompt == "b" else None

    output, cases = tmp_path / "out", "".join(f'{{"prompt": "{p}", "answer": 1}}\n' for p in "ab")
    with MockEndpoint(refuse=refuse, body=body) as mock:
        flags = ["--header", f"Authorization: Bearer {secrets[0]}", "-k", 1, "-o", output]
        flags += ["--header", f"X-Team: {secrets[1]}", "--resume", "--json"]
        flags += ["--extra", json.dumps({"top_p": 1, "route": {"api_key": secrets[3]}})]
        for _ in range(2):
            result = samebits("agree", f"{mock.url}?key={secrets[2]}", "-", *flags, stdin=cases)
            assert "secret" not in result.stdout + result.stderr + output.read_text()
    assert [call.body["route"] for call in mock.calls] == [{"api_key": secrets[3]}] * 2
    assert json.loads(result.stdout)["refused"] == 1 and "may ask that" in result.stdout


def test_a_password_in_what_is_no_url_is_not_shown(samebits):
    assert "secret" not in samebits("probe", "me:secret@localhost:8000", status=2).stderr
