"""What the measuring commands write: nothing costly is replaced unasked, or lost to a kill."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from cli_helpers import PROGRAM, to_jsonl
from mock_endpoint import PATIENCE, MockEndpoint

ROUND = 16  # answers, with --concurrency 1


def write_cases(folder, count):
    cases = folder / "cases.jsonl"
    cases.write_text(to_jsonl({"prompt": f"q{n}", "expected": n} for n in range(count)))
    return cases


def is_right(call):
    return call.prompt[1:]


@pytest.mark.parametrize("command", ["agree -k 1 -o", "fliprate --runs 2 --save"])
def test_earlier_results_are_replaced_only_with_overwrite(samebits, tmp_path, command):
    output, cases = tmp_path / "output", write_cases(tmp_path, 1)
    output.touch()
    with MockEndpoint() as mock:
        arguments = [*command.split(), output, mock.url, "--prompts", cases]
        samebits(*arguments, "--max-tokens", 2)
        earlier, asked = output.read_bytes(), len(mock.calls)
        assert "--overwrite" in samebits(*arguments, "--max-tokens", 3, status=2).stderr
        assert (output.read_bytes(), len(mock.calls)) == (earlier, asked)
        samebits(*arguments, "--max-tokens", 3, "--overwrite")
    assert output.read_bytes() != earlier and set(tmp_path.iterdir()) == {output, cases}


@pytest.mark.parametrize("command", ["fliprate --runs 2", "probe --max-requests 14", "ties"])
def test_a_page_is_replaced_without_overwrite(samebits, tmp_path, command):
    page, cases = tmp_path / "page", write_cases(tmp_path, 1)
    page.write_text("older")
    with MockEndpoint() as mock:
        samebits(*command.split(), mock.url, "--prompts", cases, "--max-tokens=2", "--html", page)
    assert "<script" in page.read_text()


@contextmanager
def held_at(number, cases, output, *flags):
    """An `agree` that waits for the answer to that call, and is killed at the end of the block."""
    arrived, released = threading.Event(), threading.Event()

    def answer(call):
        if call.number == number:
            arrived.set()
            released.wait(PATIENCE)
        return is_right(call)

    with MockEndpoint(answer=answer) as mock:
        line = [PROGRAM, "agree", mock.url, cases, "-k1", "--concurrency=1", "-o", output, *flags]
        with subprocess.Popen(line, stderr=subprocess.DEVNULL) as process:
            try:
                assert arrived.wait(PATIENCE)
                yield process
            finally:
                process.kill()
                process.wait()
                released.set()


def resume(samebits, cases, output, *flags, status=0):
    with MockEndpoint(answer=is_right) as mock:
        arguments = [mock.url, cases, "-k1", "-o", output, "--resume", *flags]
        return samebits("agree", *arguments, status=status), len(mock.calls)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
def test_writing_is_linear_in_the_number_of_cases(samebits, tmp_path):
    cases, output = write_cases(tmp_path, 20 * ROUND), tmp_path / "out"
    with held_at(20 * ROUND - 1, cases, output) as process:
        counts = Path(f"/proc/{process.pid}/io").read_text().split()
    resume(samebits, cases, output)
    assert int(counts[counts.index("wchar:") + 1]) < 3 * output.stat().st_size


def test_kills_lose_only_the_round_under_way(samebits, tmp_path):
    cases, output = write_cases(tmp_path, 7 * ROUND), tmp_path / "out"
    with held_at(3 * ROUND + 5, cases, output):
        assert "another agree is writing" in resume(samebits, cases, output, status=2)[0].stderr
    assert (
        "another max_tokens"
        in resume(samebits, cases, output, "--max-tokens=9", status=2)[0].stderr
    )
    with held_at(2 * ROUND, cases, output, "--resume"):
        assert not json.loads(output.read_text())["complete"]
    (journal,) = set(tmp_path.iterdir()) - {cases, output}
    journal.write_bytes(journal.read_bytes()[:-9] + bytes(100))  # as after a power cut

    assert resume(samebits, cases, output)[1] == 2 * ROUND + 1
    assert json.loads(output.read_text())["score"] == 1 and not journal.exists()


def test_the_journal_of_other_results_is_not_taken_up(samebits, tmp_path):
    cases, output = write_cases(tmp_path, 4 * ROUND), tmp_path / "out"
    with held_at(ROUND, cases, output):
        other = output.read_bytes()
    with held_at(3 * ROUND, cases, output, "--overwrite", "--temperature=1"):
        output.write_bytes(other)
    assert resume(samebits, cases, output)[1] == 3 * ROUND


def test_a_local_model_resumes_only_its_own_answers(samebits, tiny, tmp_path):
    output = tmp_path / "out"
    arguments = ["agree", "-m", tiny, write_cases(tmp_path, 2), "--max-tokens=2", "-o", output]
    samebits(*arguments, "-k1")
    arguments += ["-k2", "--resume", "--json"]
    assert "another context" in samebits(*arguments, "--context=64", status=2).stderr

    older = json.loads(output.read_text())  # as under text rules 1, with other end tokens
    del older["settings"]["context"]
    older["settings"]["fingerprint"] = "sb-1-older"
    output.write_text(json.dumps(older))
    assert json.loads(samebits(*arguments).stdout)["complete"]

    older["cases"][1]["runs"][0]["text"] = "another model's"
    output.write_text(json.dumps(older))
    assert "line 2 is not this model's" in samebits(*arguments, status=2).stderr
    assert json.loads(output.read_text()) == older
