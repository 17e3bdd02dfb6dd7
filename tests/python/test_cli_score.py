"""samebits score, against the logprobs that the API gives for the same tokens."""

import json
import math

import numpy as np
import pytest
from cli_helpers import completion, edit_json, first_choice, from_jsonl, to_jsonl
from tiny_models import END_OF_TEXT, VOCABULARY_SIZE, write_model

TEXT = "The quick brown fox jumps over the lazy dog, and then it naps in a café. " * 2


def score(samebits, model, *flags, text=TEXT):
    threads = [] if any(str(flag).startswith("--threads") for flag in flags) else ["--threads=1"]
    arguments = ["-m", model, "-", "--json", *threads, *flags]
    return json.loads(samebits("score", *arguments, stdin=text).stdout)


def api_logprobs(samebits, model, prompts):
    lines = [completion(i, p, max_tokens=0, echo=True, logprobs=0) for i, p in enumerate(prompts)]
    results = from_jsonl(samebits("batch", "-m", model, "-", stdin=to_jsonl(lines)).stdout)
    return [first_choice(result)["logprobs"]["token_logprobs"] for result in results]


@pytest.mark.parametrize(("window", "stride"), [(1024, 512), (32, 11), (32, 31), (32, 32), (2, 1)])
def test_each_token_is_scored_in_the_earliest_window_that_holds_it(samebits, tiny, window, stride):
    report = score(samebits, tiny, f"--window={window}", f"--stride={stride}")
    ids = report["token_ids"]
    assert ids == json.loads(samebits("tokenize", "-m", tiny, TEXT).stdout)
    starts = range(0, len(ids), stride)
    windows = api_logprobs(samebits, tiny, [ids[start : start + window] for start in starts])
    expected = []
    for start, logprobs in zip(starts, windows, strict=True):
        expected += logprobs[len(expected) - start :]
    assert report["logprobs"] == expected

    scored = [logprob for logprob in expected if logprob is not None]
    assert report["scored_tokens"] == len(scored)
    assert report["perplexity"] == pytest.approx(math.exp(-np.mean(scored)), rel=1e-6)
    low, high = report["perplexity_interval"]
    assert low < report["perplexity"] < high


def test_a_start_token_opens_every_window(samebits, tmp_path):
    model = write_model(tmp_path)
    start = {"id": "<|endoftext|>", "ids": [END_OF_TEXT], "tokens": ["<|endoftext|>"]}
    single = [{"SpecialToken": {"id": start["id"], "type_id": 0}}]
    single.append({"Sequence": {"id": "A", "type_id": 0}})
    step = {"type": "TemplateProcessing", "single": single, "special_tokens": {start["id"]: start}}
    edit_json(model / "tokenizer.json", post_processor=step)
    report = score(samebits, model, "--window=16", "--stride=8", "--max-tokens=24")
    assert report["token_ids"][0] == END_OF_TEXT and report["tokens"] == 24
    (second,) = api_logprobs(samebits, model, [[END_OF_TEXT, *report["token_ids"][9:]]])
    assert report["logprobs"][16:] == second[8:]


@pytest.mark.threaded
def test_the_report_is_the_same_under_any_schedule_but_not_under_drift(samebits, tiny):
    other = ["--prefill-chunk=5", "--threads=3", "--isa=scalar"]
    assert score(samebits, tiny, *other) == score(samebits, tiny)
    drifting = [score(samebits, tiny, "--numerics=drift", *flags) for flags in ([], other)]
    assert drifting[0]["digest"] != drifting[1]["digest"]


def whole_rows(samebits, model, ids):
    """The logprob of every token of the vocabulary, after each prefix of `ids`."""
    prompts = [[*ids[:end], t] for end in range(1, len(ids)) for t in range(VOCABULARY_SIZE)]
    last = [logprobs[-1] for logprobs in api_logprobs(samebits, model, prompts)]
    return np.reshape(last, (-1, VOCABULARY_SIZE))


@pytest.mark.slow
def test_divergence_and_agreement_match_the_whole_distributions(samebits, tiny, tmp_path):
    def disturb(weights):
        weights["model.layers.1.mlp.down_proj.weight"] *= 0.2

    other = write_model(tmp_path, edit=disturb)
    report = score(samebits, tiny, "--against", other, "--max-tokens=7", "--prefill-chunk=4")
    actual, reference = (whole_rows(samebits, m, report["token_ids"]) for m in (tiny, other))
    divergences = (np.exp(reference) * (reference - actual)).sum(axis=1)
    assert report["kl_divergence"] == pytest.approx(divergences.mean(), rel=1e-4)
    assert report["kl_max"] == pytest.approx(divergences.max(), rel=1e-4)
    agreement = np.mean(actual.argmax(axis=1) == reference.argmax(axis=1))
    assert 0 < agreement < 1 and report["top1_agreement"] == pytest.approx(agreement)
    alone = score(samebits, other, "--max-tokens=7")
    assert report["against"]["perplexity"] == alone["perplexity"]


def test_a_model_differs_from_itself_only_in_another_type(samebits, tiny):
    same = score(samebits, tiny, "--against", tiny)
    assert (same["kl_divergence"], same["top1_agreement"]) == (0, 1)
    wider = score(samebits, tiny, "--against-dtype=f32")
    low, high = wider["kl_divergence_interval"]
    assert 0 < low < wider["kl_divergence"] < high < 0.01
    assert wider["against"]["dtype"] == "f32"


def test_reports_for_people_hold_the_same_figures(samebits, tiny, tmp_path):
    file = tmp_path / "text.txt"
    file.write_text(TEXT, encoding="utf-16")
    report = score(samebits, tiny)
    summary = samebits("score", "-m", tiny, file, "--against-dtype=f32").stdout
    assert report["digest"] in summary and "KL divergence" in summary
    rows = samebits("score", "-m", tiny, file, "--per-token").stdout.splitlines()[1:]
    assert [np.float32(row.split("\t")[2]) for row in rows] == report["logprobs"][1:]


def test_what_cannot_be_scored_is_refused(samebits, tiny, tmp_path):
    other = write_model(tmp_path)
    edit_json(other / "tokenizer.json", normalizer={"type": "NFC"})
    for text, flags, words in [
        ("", [], "at least 2 tokens"),
        (TEXT, ["--window=4096"], "context of 2048"),
        (TEXT, ["--window=8", "--stride=9"], "longer than the window"),
        ("cafe\u0301", ["--against", other], "different tokens"),
    ]:
        assert words in samebits("score", "-m", tiny, "-", *flags, stdin=text, status=2).stderr
