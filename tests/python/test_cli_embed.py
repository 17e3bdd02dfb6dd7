"""`samebits embed`."""

import contextlib
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli_helpers import PROGRAM, from_jsonl
from exchanges import Api
from golden.encoders import EMBEDDINGS, LONG, WIDTH, write_model
from locations import is_sanitized
from servers import wait_until

TEXTS = [f"{LONG[i % 7 : 9 + i % 90]}?" for i in range(500)]  # more than the jobs that run at once
LINES = "".join(f"{text}\n" for text in TEXTS)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("models"), "embedder")


def vectors_of(items):
    return np.array([item["embedding"] for item in items], np.float32)


def test_lines_operands_and_an_array_hold_the_servers_vectors(samebits, model, tmp_path):
    with Api(model) as api:
        expected = api.ask(EMBEDDINGS, {"input": TEXTS})["data"]
        options = {"dimensions": 3, "prompt_name": "query", "truncate": True}
        short = api.ask(EMBEDDINGS, {"input": [LONG, "a\nb"], **options})["data"]
    saved = "\ufeff" + LINES.replace("\n", "\r\n").rstrip()
    lines = from_jsonl(samebits("embed", "-m", model, stdin=saved).stdout)
    for key in ("index", "digest", "embedding"):
        assert [line[key] for line in lines] == [item[key] for item in expected]

    flags = ["embed", "-m", model, "-o", tmp_path / "v.npy"]
    assert samebits(*flags, stdin=LINES).stdout == ""
    assert np.load(tmp_path / "v.npy").tobytes() == vectors_of(expected).tobytes()
    assert "--overwrite" in samebits(*flags, "a", status=2).stderr
    options = ["--overwrite", "--dimensions=3", "--prompt-name=query", "--truncate"]
    samebits(*flags, *options, LONG, "a\nb")
    assert np.array_equal(np.load(tmp_path / "v.npy"), vectors_of(short))
    samebits(*flags, "--overwrite")
    assert np.load(tmp_path / "v.npy").shape == (0, WIDTH)
    assert [path.name for path in tmp_path.iterdir()] == ["v.npy"]


@pytest.mark.parametrize(
    ("bad", "words"), [("", "is empty"), (LONG, "(--truncate)"), ("a\rb", "carriage return")]
)
def test_a_bad_line_is_named_and_those_before_it_are_kept(samebits, model, tmp_path, bad, words):
    stdin, output = f"{LINES}{bad}\na\n", tmp_path / "v.npy"
    result = samebits("embed", "-m", model, stdin=stdin, status=2)
    assert "stdin:501: " in result.stderr and words in result.stderr
    kept = samebits("embed", "-m", model, "-o", output, stdin=stdin, status=2)
    assert "first 500 vectors" in kept.stderr and not output.exists()
    assert np.array_equal(np.load(f"{output}.partial"), vectors_of(from_jsonl(result.stdout)))


def test_a_later_run_does_not_destroy_what_was_kept(samebits, model, tmp_path):
    flags, partial = ["embed", "-o", tmp_path / "v.npy", "-m"], tmp_path / "v.npy.partial"
    samebits(*flags, model, "a", "cat", "", status=2)
    kept = partial.read_bytes()
    assert "v.npy.partial holds" in samebits(*flags, model, "dog", status=2).stderr
    samebits(*flags, tmp_path / "missing", "dog", "--overwrite", status=2)
    assert partial.read_bytes() == kept
    samebits(*flags, model, "dog", "--overwrite")
    assert (tmp_path / "v.npy").stat().st_size == len(kept) - 4 * WIDTH and not partial.exists()


@pytest.mark.threaded
def test_a_killed_run_leaves_an_array(samebits, model, tmp_path):
    def rows():
        with contextlib.suppress(OSError, ValueError, EOFError):
            return np.load(tmp_path / "v.npy.partial").tolist()

    [line] = from_jsonl(samebits("embed", "-m", model, "--dimensions=1", "a cat").stdout)
    with converse(model, "-o", tmp_path / "v.npy") as process:
        print("a cat", file=process.stdin, flush=True)
        wait_until(rows)
        process.kill()
    assert rows() == [line["embedding"]] and not (tmp_path / "v.npy").exists()


def test_other_refusals(samebits, model, tiny, tmp_path):
    for flags, words in [
        (["-m", tiny, "a"], "name an embedder"),
        (["-m", write_model(model.parent, "reranker"), "a"], "/v1/rerank"),
        (["-m", model, "a", "\udcff"], "text 2: "),
        (["-m", model, "a", "--prompt-name=x", "-o", tmp_path / "v.npy"], "no prompt named"),
        (["-m", model, "a", "--prompt=\udcff"], "the prompt is not UTF-8"),
        (["-m", model, "a", "--dimensions=33"], "have 32"),
        (["-m", model, "a", "-o", tmp_path / "v.txt"], ".npy"),
        (["-m", model, "a", "-o", tmp_path / "missing/v.npy"], "missing/v.npy"),
    ]:
        assert words in samebits("embed", *flags, status=2).stderr
    assert not list(tmp_path.iterdir())


def converse(model, *flags):
    command = [PROGRAM, "embed", "-m", model, "--threads=1", "--dimensions=1", *flags]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def ask(process, count):
    process.stdin.write("a cat\n" * count)
    process.stdin.flush()
    return json.loads([process.stdout.readline() for _ in range(count)][-1])


@pytest.mark.threaded
def test_a_line_is_answered_before_the_next_is_written(model):
    with converse(model) as process:
        assert [ask(process, 1)["index"] for _ in range(3)] == [0, 1, 2]
    assert process.returncode == 0


@pytest.mark.slow
@pytest.mark.skipif(is_sanitized(), reason="a sanitizer holds on to what was freed")
def test_memory_is_flat_over_200_000_lines(model):
    def peak_after(lines):
        for _ in range(lines // 2000):
            ask(process, 2000)
        return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])

    with converse(model) as process:
        early = peak_after(20_000)
        assert peak_after(180_000) - early < 1024  # KiB: under 6 bytes a line
