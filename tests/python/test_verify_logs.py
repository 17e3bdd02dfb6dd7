"""`samebits verify` on whole logs: rotated files, cut tails, and what must not pass."""

import gzip
import hashlib
import json
import subprocess
import sys

import pytest
from cli_helpers import PROGRAM
from locations import is_sanitized
from servers import CHAT, COMPLETIONS, Server, chat
from tiny_models import CHATML, write_model


@pytest.fixture(scope="module")
def lines(tiny, tmp_path_factory):
    """Six records of one chain."""
    log = tmp_path_factory.mktemp("log") / "audit.jsonl"
    with Server(tiny, "--audit-log", log) as server:
        for number in range(6):
            server.post(CHAT, chat(f"question {number}", max_tokens=5))
    return log.read_bytes().splitlines(keepends=True)


@pytest.fixture
def verify(samebits, tmp_path):
    """Takes flags, and for each file its name and lines."""

    def run(files, *flags, status=0):
        for name, lines in files.items():
            content = b"".join(lines)
            (tmp_path / name).write_bytes(gzip.compress(content) if ".gz" in name else content)
        paths = [tmp_path / name for name in files]
        result = samebits("verify", "--json", "--threads=1", *paths, *flags, status=status)
        summary = json.loads(result.stdout or "{}")
        findings = [each for each in summary.get("records", []) if each["result"] != "match"]
        return {**summary, "findings": findings, "stderr": result.stderr}

    return run


def hash_of(line):
    return hashlib.sha256(line.rstrip(b"\n")).hexdigest()


def test_rotated_files_verify_as_one_chain_compressed_or_not(verify, lines):
    files = {"a.jsonl.3.gz": lines[:2], "a.jsonl.2": [], "a.jsonl.1": lines[2:5]}
    found = verify(files | {"a.jsonl": lines[5:]}, "--strict")
    assert (found["counts"]["match"], found["last_hash"]) == (6, hash_of(lines[5]))
    assert "begin" not in found["stderr"]


def test_a_later_file_verifies_alone_and_says_where_it_begins(verify, lines):
    assert hash_of(lines[2]) in verify({"a.jsonl": lines[3:]})["stderr"]


@pytest.mark.parametrize("end_of_copy", [0, 40], ids=["whole", "torn"])
def test_a_gap_between_files_is_named(verify, lines, end_of_copy):
    copy = [*lines[:2], lines[2][:end_of_copy]]
    gap = verify({"a.jsonl.1": copy, "a.jsonl": lines[3:]}, status=1)["findings"][-1]
    assert (gap["result"], gap["line"]) == ("differs", 1) and gap["file"].endswith("a.jsonl")
    assert "gap" in gap["message"]


def test_files_in_the_wrong_order_fail(verify, lines):
    [found] = verify({"a.jsonl": lines[3:], "a.jsonl.1": lines[:3]}, status=1)["findings"]
    assert "oldest first" in found["message"]


def test_only_a_rotation_may_repeat_or_tear_a_line(verify, lines):
    assert verify({"a.jsonl.1": lines[:3], "a.jsonl": lines[2:]})["counts"]["match"] == 6
    torn = verify({"a.jsonl.1": [*lines[:3], lines[3][:40]], "a.jsonl": lines[3:]})
    assert [each["result"] for each in torn["findings"]] == ["incomplete"]
    [found] = verify({"a.jsonl": lines[:3] + lines[2:]}, status=1)["findings"]
    assert (found["field"], found["line"]) == ("previous", 4)


def test_a_folder_has_its_rotated_files_checked_too(samebits, verify, lines, tmp_path):
    verify({"a.jsonl-20260131.gz": lines[:2], "a.jsonl.1": lines[2:4], "a.jsonl": lines[4:]})
    (tmp_path / "a.jsonl.torn").write_bytes(lines[0][:9])
    assert samebits("verify", tmp_path).stdout == "6 records: 6 match\n"
    (tmp_path / "a.jsonl.1").unlink()
    assert "gap" in samebits("verify", tmp_path, status=1).stdout


def test_a_folders_logs_are_each_put_in_order(samebits, verify, lines, tmp_path):
    for log in "a.jsonl", "a.jsonl2.jsonl":
        verify({f"{log}.10.gz": lines[:2], f"{log}.9": lines[2:3], log: lines[3:]})
    assert samebits("verify", tmp_path).stdout == "12 records: 12 match\n"


def test_an_archive_that_is_cut_is_an_error(samebits, lines, tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"".join(lines))[:-9])
    assert "a.gz" in samebits("verify", tmp_path / "a.gz", status=2).stderr


@pytest.mark.parametrize("kept", [0, 5])
def test_the_last_hash_shows_a_cut_tail(verify, lines, kept):
    flags = ["--last-hash", hash_of(lines[5]).upper()]
    verify({"a.jsonl": lines}, *flags)
    [found] = verify({"a.jsonl": lines[:kept]}, *flags, status=1)["findings"]
    assert (found["result"], found["field"]) == ("differs", "last_hash")


def test_a_log_may_have_grown_since_its_hash_was_taken(verify, lines):
    assert "last 2 " in verify({"a.jsonl": lines}, "--last-hash", hash_of(lines[3]))["stderr"]
    assert "64 hex" in verify({"a.jsonl": lines}, "--last-hash", "abc", status=2)["stderr"]


def replace_answers(lines, count, **changes):
    """Forges the first records, and rebuilds the chain as a forger would."""
    forged, previous = [], "0" * 64
    for number, line in enumerate(lines):
        record = json.loads(line) | {"previous": previous}
        if number < count:
            record |= {"response": {"error": {"message": "no"}}, **changes}
        forged.append(json.dumps(record).encode() + b"\n")
        previous = hash_of(forged[-1])
    return forged


@pytest.mark.parametrize("changes", [{"status": 500}, {"status": 400, "request": {}}])
def test_a_log_of_nothing_but_errors_does_not_pass(verify, lines, changes):
    found = verify({"a.jsonl": replace_answers(lines, 6, **changes)}, status=1)
    assert found["result"] == "incomplete" and "nothing was recomputed" in found["stderr"]


def test_strict_fails_on_all_but_a_match(verify, lines):
    forged = {"a.jsonl": replace_answers(lines, 1, status=500)}
    assert verify(forged)["counts"]["incomplete"] == 1
    verify(forged, "--strict", status=1)


def test_a_log_holds_the_template_that_replaced_the_models(samebits, tiny, tmp_path):
    log, template = tmp_path / "audit.jsonl", tmp_path / "template.jinja"
    for source in ["Briefly: " + CHATML, None, "Slowly: " + CHATML]:
        template.write_text(source or "")
        flags = ["--chat-template", template] if source else []
        with Server(tiny, "--audit-log", log, *flags) as server:
            server.post(CHAT, chat("Hi", max_tokens=4))
            server.post(COMPLETIONS, {"prompt": "Hi"})
    template.unlink()
    assert samebits("verify", log).stdout == "6 records: 6 match\n"
    assert samebits("verify", "-m", tiny, log).stdout == "6 records: 6 match\n"


def peak_memory(*arguments):
    """From a small process, since a child's peak starts at that of the one that forked it."""
    measure = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", measure, PROGRAM, *arguments])) << 10


@pytest.mark.skipif(is_sanitized(), reason="measures memory")
def test_a_record_full_of_logprobs_verifies_in_memory_near_its_size(tmp_path):
    model, log = write_model(tmp_path / "model"), tmp_path / "audit.jsonl"
    body = chat("Hi", n=64, logprobs=True, top_logprobs=20, max_tokens=200, ignore_eos=True)
    with Server(model, "--audit-log", log) as server:
        assert server.request("POST", CHAT, body).status == 200
    size = log.stat().st_size
    assert size > 12 << 20
    assert peak_memory("verify", "--threads=1", log) < 3 * size + (50 << 20)
