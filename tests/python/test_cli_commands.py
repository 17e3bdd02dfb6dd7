"""run, chat, tokenize, info, selftest and bench, as a user runs them."""

import errno
import json
import os
import re
import select
import shutil
import signal
import subprocess
import termios
import time

import pytest
from cli_helpers import PROGRAM, Terminal, always_says, chat, first_choice, from_jsonl, to_jsonl
from tiny_models import IM_START, QUANTISABLE, write_model

ESCAPE = 0x1B


def run_json(samebits, model, *arguments, **options):
    result = samebits("run", "-m", model, "--json", "--max-tokens=12", *arguments, **options)
    return json.loads(result.stdout)


def digest(samebits, model, *arguments, **options):
    return run_json(samebits, model, *arguments, **options)["choices"][0]["digest"]


def test_run_streams_the_text_of_the_apis_response(samebits, demo_model):
    arguments = ["What is the capital of France?", "--threads=1"]
    result = samebits("run", "-m", demo_model, "--max-tokens=12", *arguments)
    reply = run_json(samebits, demo_model, *arguments)
    assert "Paris" in result.stdout
    assert result.stdout == reply["choices"][0]["message"]["content"] + "\n"
    assert result.stderr == ""
    assert reply["model"] == "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_run_applies_the_template_unless_raw(samebits, tiny):
    rendered = "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n"
    rendered += "<|im_start|>assistant\n"
    expected = digest(samebits, tiny, "U", "--system", "S")
    assert digest(samebits, tiny, "--raw", "-", stdin=rendered) == expected
    assert digest(samebits, tiny, "--raw", "U") != expected


def test_run_takes_a_template_from_a_file(samebits, tiny, tmp_path):
    template = tmp_path / "chat.jinja"
    template.write_text("Q: {{ messages[0].content }} A:", encoding="utf-8-sig")
    replaced = digest(samebits, tiny, "U", "--chat-template", template)
    assert replaced == digest(samebits, tiny, "--raw", "Q: U A:")


def test_a_model_without_a_template_says_so(samebits, tmp_path):
    base = write_model(tmp_path / "base", "gpt2", template=None)
    result = samebits("run", "-m", base, "--max-tokens=9", "U")
    assert "no chat template" in result.stderr
    assert result.stdout == samebits("run", "-m", base, "--max-tokens=9", "U", "--raw").stdout
    assert "no chat template" in samebits("run", "-m", base, "U", "--system=S", status=2).stderr
    assert "no chat template" in samebits("chat", "-m", base, status=2).stderr


def test_sampling_follows_the_seed_and_the_filters(samebits, tiny):
    greedy = digest(samebits, tiny, "U")
    sampled = [digest(samebits, tiny, "U", "--temperature=1", f"--seed={s}") for s in (-1, -1, 2)]
    assert sampled[0] == sampled[1]
    assert len({greedy, *sampled}) == 3
    for narrowest in ("--top-k=1", "--top-p=0.0001", "--min-p=1"):
        assert digest(samebits, tiny, "U", "--temperature=1", narrowest) == greedy


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    folder = tmp_path_factory.mktemp("endless")
    return write_model(folder, edit=always_says(ord("z")), max_position_embeddings=8192)


def test_a_raw_answer_fills_the_context_and_says_so(samebits, endless):
    result = samebits("run", "-m", endless, "--raw", "abc", "--context=40")
    assert result.stdout == "z" * 37 + "\n"
    assert "context is full" in result.stderr
    assert samebits("run", "-m", endless, "--raw", "abc", "--stop=zz").stdout == "\n"


def test_every_stop_string_counts(samebits, endless):
    arguments = ["run", "-m", endless, "--raw", "abc", "--max-tokens=5"]
    assert samebits(*arguments, "--stop=y", "--stop=x").stdout == "zzzzz\n"
    assert samebits(*arguments, "--stop=zz", "--stop=x").stdout == "\n"
    assert samebits(*arguments, "--stop=x", "--stop=zz").stdout == "\n"
    assert "at most 16 times" in samebits(*arguments, *["--stop=x"] * 17, status=2).stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_an_answer_that_cannot_be_written_names_the_cause(endless):
    with open("/dev/full", "w") as full:
        arguments = [PROGRAM, "run", "-m", endless, "abc"]
        result = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 3
    assert os.strerror(errno.ENOSPC) in result.stderr


def test_a_model_cannot_send_control_sequences_to_a_terminal(samebits, tmp_path):
    model = write_model(tmp_path, edit=always_says(ESCAPE))
    arguments = ["run", "-m", model, "--max-tokens=3", "hi"]
    assert samebits(*arguments).stdout == "\x1b\x1b\x1b\n"
    with Terminal(*arguments) as terminal:
        assert terminal.read() == rb"\x1b\x1b\x1b" + b"\r\n"


@pytest.mark.threaded
def test_chat_from_a_pipe_keeps_the_conversation(samebits, tiny):
    script = "\ufeffone\r\n\ntwo\\\nlines\n/undo\ntwo\\\nlines\n/reset\none\n/quit\nunheard\n"
    result = samebits("chat", "-m", tiny, "--system=S", "--max-tokens=7", "--json", stdin=script)
    first, second, again, fresh = (reply["choices"][0] for reply in from_jsonl(result.stdout))
    assert (again, fresh) == (second, first)

    said = {"role": "assistant", "content": first["message"]["content"]}
    messages = [{"role": "system", "content": "S"}, {"role": "user", "content": "one"}, said]
    messages.append({"role": "user", "content": "two\nlines"})
    request = to_jsonl([chat("a", messages, temperature=0, max_tokens=7)])
    (expected,) = from_jsonl(samebits("batch", "-m", tiny, "-", stdin=request).stdout)
    assert second["digest"] == first_choice(expected)["digest"]


def test_chat_goes_on_after_a_message_that_does_not_fit(samebits, endless):
    flags = ["-m", endless, "--context=64", "--max-tokens=2"]
    result = samebits("chat", *flags, stdin="x" * 99 + "\nshort", status=2)
    assert "context" in result.stderr
    assert result.stdout == "zz\n"


@pytest.mark.threaded
def test_ctrl_c_stops_an_answer_and_not_the_chat(endless):
    with Terminal("chat", "-m", endless, "--threads=1") as terminal:
        terminal.read(until=b"> ")
        terminal.type("héllo\n")
        shown = terminal.read(until=b"zzz")
        terminal.process.send_signal(signal.SIGINT)
        shown += terminal.read(until=b"> ")
        assert "héllo".encode() in shown and b"context is full" not in shown
        terminal.type("/quit\n")
        terminal.read()
        assert terminal.process.wait() == 0


def test_the_chat_prompt_has_history_and_forgets_a_line_on_ctrl_c(tiny):
    with Terminal("chat", "-m", tiny, "--json", "--max-tokens=1", "--threads=1") as terminal:

        def press(keys):
            while termios.tcgetattr(terminal.descriptor)[3] & termios.ICANON:
                time.sleep(0.01)  # the prompt appears before libedit takes over the keys
            terminal.type(keys)

        def prompt_tokens(keys):
            press(keys)
            return int(re.search(rb'"prompt_tokens":(\d+)', terminal.read(until=b"\n> "))[1])

        terminal.read(until=b"> ")
        first = prompt_tokens("héllo\n")
        press("/reset\n")
        terminal.read(until=b"> ")
        press("forgotten")
        terminal.read(until=b"en")
        while not select.select([terminal.descriptor], [], [], 0.2)[0]:  # it may not be reading yet
            terminal.process.send_signal(signal.SIGINT)
        terminal.read(until=b"> ")
        assert prompt_tokens("\x1b[A\x1b[A!\n") == first + 1
        press("\x04")
        terminal.read()
        assert terminal.process.wait() == 0


def test_tokenize_needs_no_weights(samebits, tiny, tmp_path):
    model = shutil.copytree(tiny, tmp_path / "model", ignore=shutil.ignore_patterns("*tensors"))
    expected = [IM_START, *"é\n".encode()]
    assert json.loads(samebits("tokenize", "-m", model, "<|im_start|>é\n").stdout) == expected
    assert json.loads(samebits("tokenize", "-m", model, stdin="<|im_start|>é\n").stdout) == expected
    assert samebits("tokenize", "-m", model, "").stdout == "[]\n"
    assert samebits("tokenize", "-m", model, "--count", "xyz").stdout == "3\n"


def test_the_fingerprint_follows_what_changes_an_answer(samebits, tiny, tmp_path):
    def fingerprint(*flags, model=tiny):
        return json.loads(samebits("info", "-m", model, "--json", *flags).stdout)["fingerprint"]

    plain = fingerprint()
    assert plain == run_json(samebits, tiny, "hi")["system_fingerprint"]
    assert plain in samebits("info", tiny).stdout
    assert plain == fingerprint("--isa=scalar", "--threads=3", "--max-batch=2")
    assert plain == fingerprint(model=shutil.copytree(tiny, tmp_path / "elsewhere"))
    assert len({plain, fingerprint("--dtype=f32"), fingerprint("--numerics=drift")}) == 3


def test_info_works_without_a_model(samebits):
    report = json.loads(samebits("info", "--json", "--isa=scalar").stdout)
    assert report["kernels"] == "scalar" and report["kernel_tables"]["scalar"]
    assert "fingerprint" not in report
    assert "scalar" in samebits("info").stdout


@pytest.mark.slow
def test_selftest_reports_what_cannot_run_as_skipped(samebits):
    report = json.loads(samebits("selftest", "--json", "--threads=1").stdout)
    results = [case["result"] for case in report["cases"]]
    assert report["ok"] and report["passed"] == results.count("passed") > 0
    tables = json.loads(samebits("info", "--json").stdout)["kernel_tables"]
    checks = {c["kernels"]: c["result"] for c in report["cases"] if c["group"] == "kernels"}
    for table, runs_here in tables.items():
        if table != "scalar":
            assert checks[table] == ("passed" if runs_here else "skipped")


@pytest.mark.slow
def test_selftest_of_a_model_passes_and_under_drift_fails(samebits, tiny):
    assert " 0 failed" in samebits("selftest", "-m", tiny, "--threads=1").stdout
    drifting = samebits("selftest", "-m", tiny, "--threads=1", "--numerics=drift", status=1)
    assert "FAILED" in drifting.stdout


def bench(samebits, model, **sizes):
    flags = [f"--{name}={value}" for name, value in sizes.items()]
    return json.loads(samebits("bench", "-m", model, "--json", "--threads=1", *flags).stdout)


@pytest.mark.slow
@pytest.mark.parametrize("depth", [0, 21])
def test_bench_computes_every_prompt_token_that_it_times(samebits, tiny, depth):
    report = bench(samebits, tiny, prompt=30, generate=5, parallel=20, depth=depth, repeat=4)
    assert report["prefill_cached_tokens"] == 20 * depth
    assert len(report["prefill_runs"]) == len(report["decode_runs"]) == 4
    assert min(report["decode_runs"]) <= report["decode_tokens_per_s"] <= max(report["decode_runs"])
    assert report["prefill_tokens_per_s"] > 0
    assert report["peak_resident_bytes"] > report["weight_bytes"] > 0
    per_token = json.loads(samebits("info", tiny, "--json").stdout)["kv_bytes_per_token"]
    assert report["kv_bytes_in_use"] >= 20 * (depth + 30) * per_token


def test_a_paced_bench_makes_one_run_for_each_line_of_stdin(samebits, tiny):
    flags = ["--prompt=0", "--depth=40", "--generate=5", "--parallel=16", "--threads=1"]
    flags += ["--temperature=0.8", "--top-p=0.9", "--paced"]
    lines = samebits("bench", "-m", tiny, *flags, stdin="\ngo\n").stdout.splitlines()
    ready, *reports = map(json.loads, lines)
    assert ready == {"ready": True}
    assert [len(report["decode_runs"]) for report in reports] == [1, 1]
    assert all(report["decode_tokens_per_s"] > 0 for report in reports)
    assert (reports[0]["top_p"], reports[0]["speculate"]) == (0.9, 0)


def test_bench_needs_no_tokenizer_and_can_time_one_phase(samebits, tmp_path):
    model = write_model(tmp_path, **QUANTISABLE)
    (model / "tokenizer.json").unlink()
    assert bench(samebits, model, prompt=0, generate=3)["prefill_tokens_per_s"] is None
    assert bench(samebits, model, prompt=9, generate=0, dtype="q8_0")["decode_tokens_per_s"] is None
    assert "decode" in samebits("bench", "-m", model, "--prompt=8", "--generate=2").stdout
    assert "limit is 2048" in samebits("bench", "-m", model, "--prompt=2048", status=2).stderr
