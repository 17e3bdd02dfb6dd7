"""The audit log, and what `samebits verify` and /v1/verify make of it."""

import hashlib
import json
import shutil

import pytest
from servers import CHAT, COMPLETIONS, RESPONSES, Server, chat
from tiny_models import write_model

SHORT = chat("hello", max_tokens=4)
ASKED = [
    (CHAT, chat("first question", max_tokens=40, logprobs=True, ignore_eos=True, seed=1)),
    (CHAT, chat("second question", max_tokens=40, stream=True)),
    (COMPLETIONS, {"prompt": ["one", "two"], "n": 2, "temperature": 0}),
    (RESPONSES, {"input": "fourth question", "max_output_tokens": 20}),
]


def read_records(log):
    return [json.loads(line) for line in log.read_bytes().splitlines()]


def write_lines(path, values):
    path.write_text("".join(json.dumps(value) + "\n" for value in values))
    return path


def assert_chained(log):
    lines = log.read_bytes().splitlines()
    hashes = ["0" * 64] + [hashlib.sha256(line).hexdigest() for line in lines[:-1]]
    assert [record["previous"] for record in read_records(log)] == hashes


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("audit") / "tiny")


@pytest.fixture(scope="module")
def original(model):
    path = model.parent / "audit.jsonl"
    with Server(model, "--audit-log", path) as server:
        for url, body in ASKED:
            assert server.request("POST", url, body).status == 200
    return path


@pytest.fixture
def log(original, tmp_path):
    return shutil.copy(original, tmp_path / original.name)


@pytest.fixture
def verify(samebits):
    def run(*arguments, status=0, **options):
        result = samebits("verify", "--json", "--threads", 1, *arguments, status=status, **options)
        return json.loads(result.stdout)["records"]

    return run


def results(records):
    return [record["result"] for record in records]


@pytest.mark.threaded
def test_a_record_is_on_disk_when_its_reply_ends(model, tmp_path):
    log = tmp_path / "audit.jsonl"
    with Server(model, "--audit-log", log) as server:
        for count, (url, body) in enumerate(ASKED, 1):
            server.request("POST", url, body)
            records = read_records(log)
            assert (len(records), records[-1]["url"], records[-1]["request"]) == (count, url, body)
        server.post("/tokenize", {"prompt": "not an answer"})
        server.post("/v1/verify", records[0])
    assert len(read_records(log)) == len(ASKED)
    assert log.stat().st_mode & 0o077 == 0
    assert_chained(log)


def test_a_refused_request_is_recorded_and_verifies(model, tmp_path, verify):
    log = tmp_path / "audit.jsonl"
    with Server(model, "--audit-log", log, "--max-prompts", 2) as server:
        for body in [chat("x", temperature=-1), "{not json", {**SHORT, "n": 3}]:
            server.request("POST", CHAT, body).error(400)
    assert [record["status"] for record in read_records(log)] == [400] * 3
    assert set(results(verify(log, status=1))) <= {"match", "incomplete"}  # none has an answer


def test_a_record_with_logprobs_for_a_nul_can_be_read_back(model, tmp_path, verify):
    log = tmp_path / "audit.jsonl"
    for _ in range(2):
        with Server(model, "--audit-log", log) as server:
            reply = server.post(
                COMPLETIONS, {"prompt": "a", "logit_bias": {"0": 100}, "logprobs": 1}
            )
    assert "\0" in reply["choices"][0]["text"]
    assert results(verify(log)) == ["match"] * 2


@pytest.mark.threaded
@pytest.mark.parametrize("cut", [0, 1, 50])
def test_a_restart_continues_the_chain_even_after_a_torn_line(model, log, verify, cut):
    whole = log.read_bytes()
    log.write_bytes(whole[: len(whole) - cut])
    torn = cut > 1
    assert results(verify(log))[-1] == ("incomplete" if torn else "match")
    with Server(model, "--audit-log", log) as server:
        server.post(CHAT, SHORT)
        assert ("unfinished last line" in server.log()) == torn
    assert_chained(log)
    assert results(verify(log)) == ["match"] * (len(ASKED) + 1 - torn)
    if torn:
        kept = log.with_suffix(".jsonl.torn").read_bytes()
        assert kept == whole[:-cut].splitlines()[-1] + b"\n"


def test_a_second_writer_is_refused(samebits, model, log):
    with Server(model, "--audit-log", log):
        result = samebits("serve", "-m", model, "--audit-log", log, "--", "true", status=3)
    assert "another process" in result.stderr


@pytest.mark.parametrize("content", ["notes", "notes\n", '{"custom_id": "a"}\n{"cus'])
def test_a_file_that_is_no_audit_log_is_left_alone(samebits, model, tmp_path, content):
    other = tmp_path / "other"
    other.write_text(content)
    samebits("serve", "-m", model, "--audit-log", other, "--", "true", status=2)
    assert other.read_text() == content


@pytest.mark.threaded
def test_a_failed_write_fails_its_request_and_leaves_the_log_whole(model, tmp_path, verify):
    log = tmp_path / "audit.jsonl"
    too_large = {**SHORT, "user": "x" * 100_000}
    with Server(model, "--audit-log", log, limits="-f 64") as server:
        server.post(CHAT, SHORT)
        assert server.request("POST", CHAT, too_large).error(500)["code"] == "audit_log_failed"
        stream = server.request("POST", CHAT, {**too_large, "stream": True})
        assert stream.events()[-1]["error"]["code"] == "audit_log_failed"
        assert b"[DONE]" not in stream.body
        server.post(CHAT, SHORT)
        assert server.metrics()["audit_failures_total"] == 2
    assert results(verify(log)) == ["match"] * 2


def test_verify_sums_up_for_people(samebits, log):
    assert samebits("verify", log).stdout == "4 records: 4 match\n"
    log.write_bytes(log.read_bytes().replace(b"fourth question", b"Fourth question"))
    finding, summary = samebits("verify", log, status=1).stdout.splitlines()
    assert finding.startswith(f"{log}:4: differs: ")
    assert summary == "4 records: 3 match, 1 differs"


def change_token(record):
    record["response"]["choices"][0]["token_ids"][17] ^= 1


def change_text(record):
    message = record["response"]["choices"][0]["message"]
    message["content"] = chr(ord(message["content"][0]) ^ 1) + message["content"][1:]


def change_prompt(record):
    record["request"]["messages"][0]["content"] = "first questiom"


def change_logprob(record):
    record["response"]["choices"][0]["logprobs"]["content"][5]["logprob"] -= 1e-5


def change_digest(record):
    record["response"]["choices"][0]["digest"] = "0" * 32


@pytest.mark.parametrize(
    ("change", "field"),
    [
        (change_token, "token_ids"),
        (change_text, "content"),
        (change_prompt, "prompt"),
        (change_logprob, "logprob"),
        (change_digest, "digest"),
    ],
)
def test_one_change_is_caught_by_the_command_and_the_route(model, log, verify, change, field):
    record = read_records(log)[0]
    with Server(model) as server:
        assert server.post("/v1/verify", record)["result"] == "match"
        change(record)
        over_http = server.post("/v1/verify", record)
    [found] = verify(write_lines(log, [record]), status=1)
    assert over_http.items() <= found.items()
    assert found["result"] == "differs" and field in found["field"]
    if change is change_token:
        assert found["token"] == 17


def test_one_changed_weight_is_another_model(log, tmp_path, verify):
    def nudge(weights):
        weights["model.layers.1.mlp.up_proj.weight"].view("u4")[3, 5] ^= 1

    assert set(results(verify(log, "-m", write_model(tmp_path / "same")))) == {"match"}
    changed = write_model(tmp_path / "changed", edit=nudge)
    assert set(results(verify(log, "-m", changed, status=1))) == {"other_model"}
    shorter = write_model(tmp_path / "shorter", max_position_embeddings=512)
    assert set(results(verify(log, "-m", shorter, status=1))) == {"other_model"}


@pytest.mark.parametrize("removed", [1, 2])
def test_a_removed_line_breaks_the_chain(log, verify, removed):
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join(lines[:removed] + lines[removed + 1 :]))
    [broken] = [record for record in verify(log, status=1) if record["result"] != "match"]
    assert (broken["line"], broken["field"]) == (removed + 1, "previous")
    assert results(verify(log, "--no-chain")) == ["match"] * 3


def test_a_log_without_its_first_line_is_said_to_begin_after_it(samebits, log):
    first, rest = log.read_bytes().split(b"\n", 1)
    log.write_bytes(rest)
    assert hashlib.sha256(first).hexdigest() in samebits("verify", log).stderr


def test_a_log_stripped_of_its_chain_is_said_to_have_none(samebits, log):
    assert "no chain" not in samebits("verify", log).stderr
    write_lines(log, [{**record, "previous": None} for record in read_records(log)])
    assert "no chain" in samebits("verify", log).stderr


def test_an_excerpt_verifies_as_one_record_or_from_a_pipe(log, verify):
    assert results(verify("-", stdin=log.read_text().split("\n", 2)[2])) == ["match"] * 2
    log.write_text(json.dumps(read_records(log)[2], indent=2))
    assert results(verify(log)) == ["match"]


def test_each_record_is_recomputed_with_the_settings_that_it_names(model, log, verify):
    for flags in [["--dtype", "bf16"], ["--context", 40]]:
        with Server(model, "--audit-log", log, *flags) as server:
            server.post(CHAT, chat("hi", max_tokens=9 if "bf16" in flags else None))
    assert results(verify(log)) == results(verify(log, "-m", model)) == ["match"] * 6
    assert results(verify(log, "--dtype", "bf16", status=1)).count("match") == 1


def test_a_folder_of_records_without_token_ids(samebits, model, tmp_path, verify):
    (tmp_path / "deeper").mkdir()
    (tmp_path / "notes.txt").write_text("not a record")
    with Server(model) as server:
        for name in ["b.json", "deeper/a.json"]:
            response = server.post(CHAT, SHORT)
            record = {"version": 1, "url": CHAT, "request": SHORT, "status": 200}
            (tmp_path / name).write_text(json.dumps({**record, "response": response}, indent=1))
    assert results(verify(tmp_path, "-m", model)) == ["match"] * 2
    assert "names no model" in samebits("verify", tmp_path, status=2).stderr


def test_a_batch_verifies_from_its_two_files(samebits, model, tmp_path, verify):
    lines = [
        {"custom_id": f"line-{i}", "method": "POST", "url": url, "body": {**body, "stream": False}}
        for i, (url, body) in enumerate(ASKED)
    ]
    given, made = write_lines(tmp_path / "in.jsonl", [*lines, "bad"]), tmp_path / "out.jsonl"
    samebits("batch", "-m", model, given, "-o", made, status=2)
    expected = ["match"] * 4 + ["incomplete"]
    assert results(verify("-m", model, given, made)) == expected
    assert results(verify("-m", model, made, given)) == expected
    assert "two files" in samebits("verify", "-m", model, made, status=2).stderr

    answers = read_records(made)
    answers[2]["response"]["body"]["choices"][1]["text"] += "!"
    del answers[0]
    found = verify("-m", model, given, write_lines(made, answers), status=1)
    assert [each["id"] for each in found if each["result"] == "differs"] == ["line-2", "line-0"]


def test_a_batch_is_read_as_the_batch_command_reads_it(samebits, model, tmp_path, verify):
    lines = [{"custom_id": i, "body": SHORT} for i in [0, 1, 1]]
    given, made = write_lines(tmp_path / "in.jsonl", lines), tmp_path / "out.jsonl"
    samebits("batch", "-m", model, given, "-o", made, status=2)
    assert results(verify("-m", model, given, made)) == ["match", "match", "incomplete"]

    first, second, error = read_records(made)
    swapped = [{**second, "custom_id": 0}, {**first, "custom_id": 1}, error]
    found = verify("-m", model, given, write_lines(made, swapped), status=1)
    assert results(found) == ["differs", "differs", "incomplete"]
    found = verify("-m", model, given, write_lines(made, [first, error, error]), status=1)
    assert (found[-1]["id"], found[-1]["result"]) == ("1", "differs")


@pytest.mark.parametrize(
    "content", [b"", b"\xff\n", b"[1]\n", b'{"url": 3}\n', b'{"version": 1, "u']
)
def test_what_is_no_record_is_bad_input(samebits, model, tmp_path, content):
    path = tmp_path / "bad.jsonl"
    path.write_bytes(content)
    samebits("verify", "-m", model, path, status=2)
    samebits("verify", "-m", model, path, "--json", status=2)
