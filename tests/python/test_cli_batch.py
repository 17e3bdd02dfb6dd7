"""samebits batch: the same bytes under any load, and nothing lost to a bad line or a kill."""

import json
import random
import resource
import shutil
import subprocess
import time

import pytest
from cli_helpers import PROGRAM, chat, completion, first_choice, from_jsonl, to_jsonl
from tiny_models import write_model


def mixed_requests(count):
    dice = random.Random(1)
    lines = []
    for i in range(count):
        text = "A shared opening, long enough for the cache. " + "é word" * dice.randrange(12)
        parameters = {"max_tokens": dice.randint(1, 60), "temperature": dice.choice([0, 1])}
        if i % 2:
            lines.append(completion(f"line-{i}", text, logprobs=2, n=1 + i % 3, **parameters))
        else:
            lines.append(chat(f"line-{i}", [{"role": "user", "content": text}], **parameters))
    return lines


REQUESTS = mixed_requests(24)
ALONE = ["--max-batch=1", "--no-prefix-cache", "--threads=1", "--speculate=0"]


@pytest.fixture
def batch(samebits, tiny, tmp_path):
    """Runs lines, or a file's bytes, into `batch.output`."""

    def run(lines, *flags, model=tiny, threads=1, status=0):
        run.input.write_bytes(lines if isinstance(lines, bytes) else to_jsonl(lines).encode())
        arguments = ["-m", model, run.input, "-o", run.output, "--json", f"--threads={threads}"]
        result = samebits("batch", *arguments, *flags, status=status)
        run.summary, run.stderr = json.loads(result.stdout or "{}"), result.stderr
        return run.output.read_bytes() if run.output.exists() else None

    run.input, run.output = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    return run


@pytest.fixture(scope="module")
def expected(samebits, tiny):
    return samebits("batch", "-m", tiny, "-", *ALONE, stdin=to_jsonl(REQUESTS)).stdout.encode()


def test_results_come_in_input_order_with_nothing_from_the_clock(expected):
    results = from_jsonl(expected.decode())
    assert [result["custom_id"] for result in results] == [r["custom_id"] for r in REQUESTS]
    assert len({result["id"] for result in results}) == len(REQUESTS)
    for result in results:
        assert result["error"] is None and result["response"]["status_code"] == 200
        assert result["response"]["body"]["created"] == 0
    assert b"cached_tokens" not in expected


@pytest.mark.threaded
@pytest.mark.parametrize(
    ("flags", "must_happen"),
    [
        ([], "prefix_cache_hit_tokens"),
        (["--max-batch=5", "--prefill-chunk=7"], "prefix_cache_hit_tokens"),
        (["--kv-tokens=256", "--no-prefix-cache"], "preemptions"),
        (["--isa=scalar"], "prefix_cache_hit_tokens"),
    ],
)
def test_the_output_is_the_same_under_any_schedule(batch, expected, flags, must_happen):
    assert batch(REQUESTS, *flags, threads=3 if "--max-batch=5" in flags else 1) == expected
    assert batch.summary["batch_sequences_max"] > 1 and batch.summary[must_happen] > 0


def test_drafts_change_no_byte_under_a_schema_a_stop_string_or_sampling(batch):
    row = {"type": "array", "items": {"enum": ["aaaa", "aaab"]}, "minItems": 12, "maxItems": 12}
    form = {"type": "json_schema", "json_schema": {"name": "row", "strict": True, "schema": row}}
    letters = {"logit_bias": {"97": 100, "98": 97}, "max_tokens": 80, "temperature": 1}
    lines = [
        chat("schema", [{"role": "user", "content": "Hi"}], response_format=form, max_tokens=120),
        completion("stop", **letters, stop="a" * 20, logprobs=2),
        completion("choices", **letters, n=2, presence_penalty=0.5),
    ]
    rejected = 0
    for line in lines:
        plain = batch([line], "--overwrite", "--speculate=0")
        assert batch.summary["draft_accepted_tokens"] == batch.summary["draft_rejected_tokens"] == 0
        assert batch([line], "--overwrite") == plain
        assert batch.summary["draft_accepted_tokens"] > 0
        rejected += batch.summary["draft_rejected_tokens"]
    assert rejected > 0


def test_responses_schemas_and_stream_requests_keep_their_bytes_too(batch):
    schema = {"name": "answer", "strict": True, "schema": {"enum": ["yes", "no"]}}
    form = {"type": "json_schema", "json_schema": schema}
    lines = [
        {
            "custom_id": "r",
            "url": "/v1/responses",
            "body": {"input": "Hi", "max_output_tokens": 20},
        },
        chat("schema", [{"role": "user", "content": "Hi"}], response_format=form, max_tokens=40),
        completion("stream", stream=True),
    ]
    output = batch(lines)
    assert batch(lines, "--overwrite", *ALONE) == output
    response, constrained, streamed = from_jsonl(output.decode())
    assert response["response"]["body"]["created_at"] == 0
    assert json.loads(first_choice(constrained)["message"]["content"]) in ("yes", "no")
    assert "digest" in first_choice(streamed)


@pytest.mark.slow
def test_under_drift_the_schedule_shows(batch):
    alone = batch(REQUESTS, "--numerics=drift", *ALONE)
    assert batch(REQUESTS, "--numerics=drift", "--overwrite", *ALONE) == alone
    assert batch(REQUESTS, "--numerics=drift", "--overwrite") != alone


def test_a_result_does_not_depend_on_its_place_in_the_file(batch, expected):
    assert batch(REQUESTS[::-3]).splitlines() == expected.splitlines()[::-3]


def test_the_seed_comes_from_the_custom_id_unless_given(batch):
    results = from_jsonl(batch([completion("a"), completion("b")]).decode())
    seeds = [result["response"]["body"]["seed"] for result in results]
    assert seeds[0] != seeds[1] and max(seeds) < 2**53
    (copy,) = from_jsonl(batch([completion(7, seed=seeds[0])], "--overwrite").decode())
    assert copy["custom_id"] == 7
    assert first_choice(copy) == first_choice(results[0]) != first_choice(results[1])


def test_a_slow_line_does_not_empty_the_engine(batch):
    slow = completion("slow", max_tokens=200, ignore_eos=True)
    batch([slow, *(completion(i, max_tokens=2) for i in range(150))], "--max-batch=4")
    assert batch.summary["steps"] < 220


@pytest.mark.parametrize(
    "encoded",
    [
        to_jsonl(REQUESTS[:3]).replace("\n", "\r\n\r\n").strip().encode("utf-8-sig"),
        json.dumps(REQUESTS[:3], indent=2, ensure_ascii=False).encode("utf-16"),
        to_jsonl({"body": r["body"], "custom_id": r["custom_id"]} for r in REQUESTS[:3]).encode(),
    ],
    ids=["windows", "array", "bare"],
)
def test_how_the_file_was_saved_does_not_matter(batch, expected, encoded):
    assert batch(encoded).splitlines() == expected.splitlines()[:3]


BAD_LINES = [
    ('{"custom_id": "cut", "body": {', "invalid_json_line", "invalid JSON"),
    ("[1, 2]", "invalid_json_line", "not an array"),
    ("[" * 100_000, "invalid_json_line", "2048 deep"),
    ({"body": {"prompt": "x"}}, "invalid_custom_id", "missing"),
    (completion(["x"]), "invalid_custom_id", "must be a string"),
    (REQUESTS[0], "duplicate_custom_id", "same custom_id"),
    ({**completion("get"), "method": "GET"}, "invalid_method", "POST"),
    ({**completion("url"), "url": "/v1/moderations"}, "invalid_url", "/v1/completions"),
    ({"custom_id": "bodiless"}, "invalid_body", "missing"),
    (completion("id", [1, 999999]), "invalid_request", "999999"),
    (completion("long", "x" * 3000), "invalid_request", "context"),
    (completion("hot", temperature="hot"), "invalid_request", "temperature"),
]


def test_a_bad_line_gets_an_error_and_the_rest_still_run(batch, expected):
    lines = [REQUESTS[0], *(line for line, _, _ in BAD_LINES), REQUESTS[1]]
    output = batch(lines, status=2)
    first, *errors, last = output.splitlines()
    assert [first, last] == expected.splitlines()[:2]
    for number, (error, (_, code, words)) in enumerate(zip(errors, BAD_LINES, strict=True), 2):
        assert json.loads(error)["error"]["code"] == code
        assert words in json.loads(error)["error"]["message"]
        assert f"in.jsonl:{number}: " in batch.stderr
    assert batch(lines, "--resume", status=2) == output
    assert batch.summary["failed"] == len(BAD_LINES) and batch.summary["steps"] == 0


def test_an_empty_input_gives_an_empty_output(batch):
    assert batch(b"\n") == b""
    assert "no requests" in batch.stderr


@pytest.mark.threaded
def test_a_kill_then_resume_equals_one_run(batch, tiny, expected):
    """The input is a pipe that stays open, so the kill is sure to come before the end."""
    command = [PROGRAM, "batch", "-m", tiny, "-", "-o", batch.output, "--max-batch=2"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        process.stdin.write(to_jsonl(REQUESTS[:20]).encode())
        process.stdin.flush()
        while not batch.output.exists() or batch.output.read_bytes().count(b"\n") < 3:
            assert process.poll() is None
            time.sleep(0.002)
        batch(REQUESTS, "--resume", status=2)
        assert "another batch is writing" in batch.stderr
        process.kill()
    assert batch(REQUESTS, "--resume") == expected
    assert 3 <= batch.summary["resumed"] <= 20


@pytest.mark.threaded
def test_a_slow_producer_gets_each_answer_before_its_next_line(tiny):
    command = [PROGRAM, "batch", "-m", tiny, "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for name in "ab":
            process.stdin.write(to_jsonl([completion(name)]).encode())
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["custom_id"] == name
    assert process.returncode == 0


@pytest.mark.parametrize(("cut", "tail"), [(-1, b""), (-2, b"\n"), (5, b""), (70, b"\0" * 9)])
def test_resume_never_takes_a_torn_line_for_a_whole_one(batch, expected, cut, tail):
    lines = expected.splitlines(keepends=True)[:4]
    batch.output.write_bytes(b"".join(lines[:2]) + lines[2][:cut] + tail)
    assert batch(REQUESTS[:4], "--resume") == b"".join(lines)
    assert batch.summary["resumed"] == 2


def test_resume_keeps_a_line_with_any_token_in_it(batch):
    ids = [65, 0, *b'"\\{}']
    lines = [completion("odd", ids, echo=True, logprobs=1)]
    output = batch(lines)
    assert rb"\u0000" in output
    assert batch(lines, "--resume") == output and batch.summary["resumed"] == 1


def test_a_line_that_fails_while_running_makes_the_status_3(batch, tmp_path):
    def overflow(weights):
        weights["lm_head.weight"][5] = 3e38

    model = write_model(tmp_path / "overflowing", edit=overflow)
    output = batch([completion("a"), "bad"], model=model, status=3)
    assert json.loads(output.splitlines()[0])["error"]["code"] == "server_error"
    assert batch([completion("a"), "bad"], "--resume", model=model, status=3) == output


def test_resume_changes_nothing_in_a_file_that_does_not_belong(batch, expected):
    edited = {**REQUESTS[1], "body": {**REQUESTS[1]["body"], "prompt": "other"}}
    first, rest = expected.split(b"\n", 1)
    for content, lines, flags, words in [
        (expected, [REQUESTS[0], edited], [], "out.jsonl:2 is not the result"),
        (expected, REQUESTS, ["--dtype=f32"], "out.jsonl:1 is not the result"),
        (expected, REQUESTS[:5], [], "more lines"),
        (first[:99] + b"\n" + rest, REQUESTS, [], "out.jsonl:1 is damaged"),
        (expected.replace(b"\n", b""), REQUESTS, [], "no line can be added"),
        (expected.replace(b"\n", b"", 1).split(b"\n")[0] + b"\n", REQUESTS, [], "no line can be"),
        (b"my notes, with no newline", REQUESTS, [], "no line can be added"),
    ]:
        batch.output.write_bytes(content)
        assert batch(lines, "--resume", *flags, status=2) == content
        assert words in batch.stderr


def test_resume_refuses_another_context_or_model_name(batch, tiny, tmp_path):
    lines = [completion("refused", temperature=9), completion("a"), completion("b")]
    whole = batch(lines, "--context=64", status=2)
    renamed = shutil.copytree(tiny, tmp_path / "renamed")
    for kept in 1, 2:
        begun = b"".join(whole.splitlines(keepends=True)[:kept])
        batch.output.write_bytes(begun)
        for flags, model, words in [
            (["--context=65"], tiny, "context is 64 in"),
            ([], tiny, "context is 64 in"),
            (["--context=64"], renamed, '"renamed" in this run'),
        ]:
            assert batch(lines, "--resume", *flags, model=model, status=2) == begun
            assert words in batch.stderr
        assert batch(lines, "--resume", "--context=64", status=2) == whole


def test_the_output_holds_what_its_check_needs(samebits, batch, tiny):
    [result] = from_jsonl(batch([completion("a", max_tokens=None)], "--context=9").decode())
    body, choice = result["response"]["body"], first_choice(result)
    assert len(choice["prompt_token_ids"] + choice["token_ids"]) == 9
    assert body["text_rules"] == result["engine"]["text_rules"]
    samebits("verify", "--strict", "-m", tiny, batch.input, batch.output)


def test_neither_a_result_nor_the_input_is_destroyed(batch):
    lines = [completion("a")]
    assert batch(lines, model="/no/such/model", status=2) is None
    batch.output.write_bytes(b"precious")
    assert batch(lines, status=2) == b"precious"
    assert "--overwrite" in batch.stderr
    assert batch(lines, "--overwrite", "-m", "/no/such/model", status=2) == b"precious"
    assert batch(b"\x1f\x8b\x08\x08", "--overwrite", status=2) == b"precious"
    batch.output.unlink()
    batch.output.symlink_to(batch.input)
    assert batch(lines, "--overwrite", status=2) == to_jsonl(lines).encode()
    assert "is the input" in batch.stderr


def test_a_write_that_fails_is_an_error_and_can_be_resumed(batch, tiny, expected):
    batch.input.write_text(to_jsonl(REQUESTS))
    result = subprocess.run(
        [PROGRAM, "batch", "-m", tiny, batch.input, "-o", batch.output],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 3 and "cannot write" in result.stderr
    assert batch(REQUESTS, "--resume") == expected


def test_the_summary_does_not_need_the_results_to_be_kept(samebits, tiny):
    arguments = ["-m", tiny, "-", "-o", "/dev/null", "--json"]
    result = samebits("batch", *arguments, stdin=to_jsonl(REQUESTS[:2]))
    assert json.loads(result.stdout)["lines"] == 2


def test_messages_for_a_closed_stream_do_not_land_in_the_output(batch, tiny):
    expected = batch(["not json"], status=2)
    arguments = [PROGRAM, "batch", "-m", tiny, batch.input, "-o", batch.output, "--overwrite"]
    assert subprocess.run(["sh", "-c", '"$@" <&- 2>&-', "sh", *arguments]).returncode == 2
    assert batch.output.read_bytes() == expected


def test_check_needs_no_model_and_prints_a_run_s_errors_and_seeds(samebits, batch):
    lines = [{"custom_id": 7, "body": {"prompt": "é", "max_tokens": 1}}, "{", completion("7")]
    results = from_jsonl(batch(lines, status=2).decode())
    checked = samebits("batch", "--check", batch.input, status=2)
    seed = results[0]["response"]["body"]["seed"]
    understood = {**lines[0], "url": "/v1/completions", "default_seed": seed}
    assert from_jsonl(checked.stdout) == [understood, *results[1:]]
    assert "2 of 3 lines are bad" in checked.stderr
    summarised = samebits("batch", "--check", "--json", batch.input, status=2).stdout
    assert summarised == checked.stdout + '{"lines":3,"failed":2}\n'
    samebits("batch", "--check", "-", stdin=to_jsonl(lines[:1]))
    assert "writes no results" in samebits("batch", "--check", "-", "-o", "x", status=2).stderr
