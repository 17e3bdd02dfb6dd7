"""The package inside a process: imports, Ctrl-C, the GIL, forks, lifetimes and the command."""

import gc
import os
import re
import signal
import subprocess
import sys
import threading

import pytest
from locations import BUILD, ROOT
from mock_hub import MockHub
from servers import PATIENCE, wait_until
from tiny_models import write_model

from samebits import LLM, ArgumentError, FileError, __version__

ENDLESS = {"n": 64, "temperature": 1, "ignore_eos": True}  # 64 times the context


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        env={**os.environ, "PYTHONPATH": ROOT / "python", "SAMEBITS_BUILD": BUILD, **environment},
    )


def is_idle(llm):
    counters = llm.counters()
    return counters["requests_running"] == counters["requests_waiting"] == 0


def test_importing_needs_neither_pytorch_nor_ray_and_a_process_may_end_in_mid_stream(tiny):
    script = """if True:
        import sys
        sys.modules.update(torch=None, ray=None)  # importing either now fails
        import samebits
        stream = samebits.LLM(sys.argv[1], threads=2).stream("a", ignore_eos=True)
        next(stream)
    """
    result = python("-c", script, tiny)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_a_missing_library_is_an_import_error_that_says_what_to_do(tmp_path):
    result = python("-c", "import samebits", SAMEBITS_BUILD=tmp_path)
    assert "ImportError" in result.stderr and "run `make`" in result.stderr


def test_the_module_runs_the_command_with_its_exit_status():
    assert __version__ in python("-m", "samebits", "--version").stdout
    assert python("-m", "samebits", "no-such-command").returncode == 2


@pytest.mark.parametrize("method", ["generate", "chat"])
def test_ctrl_c_cancels_the_call_and_leaves_the_engine_usable(tiny, method):
    llm = LLM(tiny, threads=1)
    before = llm.generate("a", max_tokens=3)

    def interrupt():
        wait_until(lambda: llm.counters()["requests_running"] > 1)
        signal.raise_signal(signal.SIGINT)

    prompt = "a" if method == "generate" else [{"role": "user", "content": "a"}]
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt) as kept:  # its traceback holds the call's frames
        threading.Thread(target=interrupt).start()
        getattr(llm, method)([prompt] * 3, seed=range(3), **ENDLESS)
    signal.signal(signal.SIGINT, handler)
    wait_until(lambda: is_idle(llm))
    assert kept and llm.counters()["generated_tokens"] < 64 * 2000
    assert llm.generate("a", max_tokens=3) == before


def test_dropping_a_stream_cancels_it(tmp_path):
    llm = LLM(write_model(tmp_path, max_position_embeddings=1 << 16), threads=1, context=1 << 16)
    for chunk in llm.stream("a", temperature=1, ignore_eos=True):
        assert chunk.completion is None
        break
    wait_until(lambda: is_idle(llm))
    assert llm.counters()["generated_tokens"] < 60_000


def test_an_answer_is_computed_while_python_does_something_else(tiny):
    llm = LLM(tiny, threads=1)
    stream = llm.stream("a", max_tokens=20, ignore_eos=True)
    wait_until(lambda: llm.counters()["generated_tokens"] == 20)
    assert len(next(stream).completion.token_ids) == 20


def test_a_forked_child_gets_an_error_and_can_load_its_own(tiny):
    script = """if True:
        import os, sys, samebits
        llm = samebits.LLM(sys.argv[1], threads=2)
        expected = llm.generate("a", max_tokens=3)
        if os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
        try:
            llm.generate("a")
        except samebits.Error as error:
            print(error)
        llm = samebits.LLM(sys.argv[1], threads=2)
        assert llm.generate("a", max_tokens=3) == expected
    """
    result = python("-c", script, tiny)
    assert result.returncode == 0, result.stderr
    assert "does not survive a fork" in result.stdout


def test_closing_releases_the_threads_but_lets_a_stream_finish(tiny):
    def threads():
        return set(os.listdir("/proc/self/task"))

    gc.collect()
    before = threads()
    with LLM(tiny, threads=3) as llm:
        stream = llm.stream("a", max_tokens=5, ignore_eos=True)
    with pytest.raises(ArgumentError, match="closed"):
        llm.generate("a")
    assert len(threads() - before) >= 3
    assert len(list(stream)[-1].completion.token_ids) == 5
    wait_until(lambda: threads() <= before)


def test_a_progress_bar_shows_when_asked_for_and_never_unasked_in_a_pipe(tiny, capsys):
    llm = LLM(tiny, threads=1)
    llm.generate(["a", "b", "c"], max_tokens=2)
    assert capsys.readouterr() == ("", "")
    llm.generate(["a", "b", "c"], max_tokens=2, progress=True)
    assert "0/3" in capsys.readouterr().err


def test_a_missing_path_is_a_file_error(tmp_path):
    with pytest.raises(FileError, match="no such file or folder"):
        LLM(tmp_path / "nothing")


def test_a_hub_name_shares_the_cache_of_the_command_line(samebits, tiny, tmp_path, monkeypatch):
    hub = MockHub()
    hub.publish({path.name: path.read_bytes() for path in tiny.iterdir()})
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setattr(os, "isatty", lambda _: False)
    try:
        llm = LLM(hub.name, threads=1)
        requests = len(hub.requests)
        assert llm.fingerprint == LLM(hub.name, threads=1).fingerprint
        assert llm.fingerprint in samebits("info", "-m", hub.name, "--threads=1").stdout
        assert len(hub.requests) == requests > 0
        assert llm.request("/v1/models", {})["data"][0]["id"] == llm.name == hub.name
        with pytest.raises(ArgumentError, match="^acme/other: "):
            LLM("acme/other")
    finally:
        hub.stop()


@pytest.mark.parametrize("page", ["README.md", "docs/guide/python.md"])
def test_the_example_in_the_docs_runs(demo_model, page, capsys):
    exec((ROOT / page).read_text().split("```python\n")[1].split("```")[0], {})
    assert re.search(r"\w.* [0-9a-f]{32}\n", capsys.readouterr().out, re.DOTALL)
