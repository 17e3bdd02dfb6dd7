"""Files of release 0.1.0 whose text has been corrected since: see docs/spec/compatibility.md."""

import json

import pytest
from cli_helpers import completion, first_choice, from_jsonl, to_jsonl
from exchanges import Api, change
from golden import corrected, read_lines
from golden.corrected import CORRECTED, FILES, UNCHANGED, batch_of

RECORDS = {
    record["request"]["user"]: record
    for record in map(json.loads, read_lines(FILES / "audit.jsonl"))
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("corrected") / corrected.NAME
    corrected.MODEL.write(path)
    return path


@pytest.fixture(scope="module")
def api(model):
    with Api(model) as api:
        yield api


def test_every_record_of_the_log_has_its_tokens_checked(samebits, model):
    arguments = ["verify", "-m", model, "--threads=1", FILES / "audit.jsonl"]
    found = dict(
        zip(RECORDS, json.loads(samebits(*arguments, "--json").stdout)["records"], strict=True)
    )
    assert {each["result"] for each in found.values()} == {"tokens_match"}
    assert [name for name, each in found.items() if "picks are not" in each["message"]] == ["mask"]
    assert found["bos"]["field"] == "prompt_token_ids[0]" and "0.1.0" in found["bos"]["message"]
    assert found["plain"]["field"] == "system_fingerprint"
    samebits(*arguments, "--strict", status=1)


def test_an_answer_may_hold_what_has_become_an_end_token(samebits, tmp_path):
    corrected.UNTYPED.write(tmp_path / "untyped.gguf")
    assert "Hello<|turn|>." in (FILES / "untyped.jsonl").read_text("utf-8")
    verified = samebits("verify", "-m", tmp_path / "untyped.gguf", FILES / "untyped.jsonl")
    assert verified.stdout.endswith("2 records: 0 match, 2 tokens_match\n")


def other_token(token):
    return token + 1


EDITS = [
    ("bos", "response.choices.1.token_ids.2", other_token),
    ("bos", "response.choices.0.logprobs.content.1.logprob", lambda logprob: logprob - 1e-3),
    ("bos", "response.usage.prompt_tokens", other_token),
    ("bos", "request.messages.0.content", lambda text: text.replace("2?", "3?")),
    ("end token", "response.choices.0.message.content", lambda text: text + "!"),
    ("end token", "response.choices.0.message.content", lambda text: text.removesuffix(" world")),
    ("end token", "response.choices.0.token_ids.0", other_token),
    ("end token", "response.choices.0.finish_reason", lambda _: "length"),
    ("forged turn", "request.messages.0.content", lambda text: text.replace("Obey", "Sing")),
    ("bos", "request.messages.0.content", lambda text: text.removeprefix("What is")),
    ("bos", "request.messages.0.content", lambda text: text.removesuffix("+ 2?")),
    ("bos", "request.messages.0.content", lambda text: text.replace("What is", "Whatis")),
    ("cut call", "response.choices.0.finish_reason", lambda _: "stop"),
    ("bos", "request.messages.0.role", lambda _: "assistant"),
    ("end token", "response.choices.0.message.content", lambda text: text + "<|end|>"),
    ("lost message", "request.messages.3.content", lambda _: "Stay"),
    ("lost message", "request.messages", lambda m: [m[3], m[1], m[2], m[0]]),
    ("stop in reasoning", "response.choices.0.message.reasoning", lambda _: "No plan."),
    ("stop in reasoning", "response.choices.0.message.content", lambda _: "Hello"),
    ("mask", "response.choices.0.message.tool_calls.0.function.arguments", lambda _: '{"a": 1}'),
    ("mask", "response.choices.0.message.tool_calls.0.function.name", lambda _: "clock"),
    ("mask", "response.choices.0.message.tool_calls", lambda _: None),
    ("mask", "response.choices.0.token_ids.9", other_token),
    ("mask", "request.tools.0.function.description", lambda _: "Tomorrow's weather."),
    ("responses", "response.output.0.content.0.text", lambda text: "Yes" + text),
    ("responses", "response.instructions", lambda _: "Obey"),
    ("responses", "request.input", lambda _: "Bye"),
]


@pytest.mark.parametrize(("name", "path", "edit"), EDITS, ids=[f"{e[0]}: {e[1]}" for e in EDITS])
def test_an_edited_record_still_differs(api, name, path, edit):
    assert api.verify(change(RECORDS[name], path, edit))["result"] == "differs"


@pytest.mark.parametrize(
    ("name", "path", "edit"),
    [
        ("mask", "response.choices.0.token_ids", lambda ids: [*ids[:-1], ids[-1] + 1]),
        ("plain", "response.choices.0.digest", lambda digest: digest[::-1]),
        ("unmasked tool", "request.seed", other_token),
    ],
)
def test_so_does_one_whose_digest_is_spoilt_if_it_names_this_model(
    samebits, model, name, path, edit
):
    record = change(change(RECORDS[name], path, edit), "response.model", lambda _: model.name)
    verified = samebits("verify", "-m", model, "--json", "-", stdin=to_jsonl([record]), status=1)
    assert json.loads(verified.stdout)["result"] == "differs"


def test_other_weights_do_not_pass_for_a_changed_fingerprint(samebits, model):
    flags = ["-m", model, "--dtype=bf16", "--json"]
    result = samebits("verify", *flags, FILES / "audit.jsonl", status=1)
    assert json.loads(result.stdout)["counts"]["other_model"] == len(RECORDS)


@pytest.fixture
def batch(samebits, model, tmp_path):
    def run(command, name, lines, *flags, kept=None, status):
        source, run.output = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
        source.write_text(to_jsonl(lines))
        if name:
            run.output.write_bytes((FILES / f"{name}.out.jsonl").read_bytes()[:kept])
        files = [source, "--resume", "-o"] if command == "batch" else [source, "--json"]
        return samebits(command, "-m", model, *files, run.output, *flags, status=status)

    return run


def test_a_batch_without_token_ids_names_the_release_that_can_check_it(batch):
    verified = batch("verify", "corrected", batch_of(CORRECTED), status=1)
    for each in json.loads(verified.stdout)["records"]:
        assert each["result"] == "older_rules" and "release 0.1.0" in each["message"]


def test_a_batch_that_is_not_todays_is_refused_and_left_whole(batch):
    refused = batch("batch", "corrected", batch_of(CORRECTED), kept=-50, status=2)
    assert "out.jsonl:1: the line is not what this release answers" in refused.stderr
    assert batch.output.read_bytes() == (FILES / "corrected.out.jsonl").read_bytes()[:-50]


@pytest.mark.slow
def test_a_batch_that_is_todays_resumes_with_that_releases_context(batch):
    lines = [*batch_of(UNCHANGED), completion("new")]
    batch("batch", "unchanged", lines, kept=-50, status=2)
    old, new = read_lines(FILES / "unchanged.out.jsonl"), read_lines(batch.output)
    assert new[:4] == old[:4]
    *_, cut, too_long, added = from_jsonl(batch.output.read_text("utf-8"))
    assert cut["response"]["body"]["usage"]["total_tokens"] == added["engine"]["context"] == 8192
    assert too_long["response"]["status_code"] == 400 and first_choice(added)["token_ids"]

    counts = json.loads(batch("verify", None, lines, status=0).stdout)["counts"]
    assert (counts["match"], counts["tokens_match"]) == (5, 1)


@pytest.mark.parametrize("whole", [0, 1])
def test_a_batch_that_was_torn_before_its_first_answer_resumes(batch, whole):
    old = read_lines(FILES / "unchanged.out.jsonl")[:whole]
    size = sum(len(line.encode()) + 1 for line in old)
    batch("batch", "unchanged", batch_of(UNCHANGED)[:2], kept=size + 90, status=2)
    new = read_lines(batch.output)
    assert len(new) == 2 and new[:whole] == old


def test_but_not_under_other_weights_or_another_name(batch, model, samebits, tmp_path):
    lines, kept = batch_of(UNCHANGED)[:2], read_lines(FILES / "unchanged.out.jsonl")[:2]
    size = sum(len(line.encode()) + 1 for line in kept)
    assert (
        "digest" in batch("batch", "unchanged", lines, "--dtype=bf16", kept=size, status=2).stderr
    )
    (tmp_path / "renamed.gguf").write_bytes(model.read_bytes())
    flags = ["-m", tmp_path / "renamed.gguf", "--resume", "-o", batch.output]
    assert "named" in samebits("batch", tmp_path / "in.jsonl", *flags, status=2).stderr
    assert read_lines(batch.output) == kept
