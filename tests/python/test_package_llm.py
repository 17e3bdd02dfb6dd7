"""LLM's answers: against the command line, against each other, and under load."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xxhash
from cli_helpers import always_says, chat, completion, first_choice, from_jsonl, to_jsonl
from tiny_models import IM_END, VOCABULARY_SIZE, write_model

from samebits import LLM, ArgumentError, FileError, LimitError, NumericError

SAMPLED = {"temperature": 0.8, "max_tokens": 12}
FILTERS = {"top_k": 40, "top_p": 0.9, "min_p": 0.01, "logit_bias": {65: 2.5, 7: -100}}
PENALTIES = {"repetition_penalty": 1.3, "frequency_penalty": 0.4, "presence_penalty": -0.2}
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Grüß 😀"}]


@pytest.fixture(scope="module")
def llm(tiny):
    with LLM(tiny, threads=1) as loaded:
        yield loaded


@pytest.fixture
def batch(samebits, tiny):
    def run(*lines):
        return from_jsonl(samebits("batch", "-m", tiny, "-", stdin=to_jsonl(lines)).stdout)

    return run


@pytest.mark.parametrize(
    "parameters",
    [
        {"temperature": 0, "max_tokens": 9},
        {**SAMPLED, **FILTERS, **PENALTIES, "n": 3, "min_tokens": 2},
        {**SAMPLED, "max_tokens": 200, "stop": ["e", "t"], "include_stop_str_in_output": True},
        {**SAMPLED, "max_tokens": 200, "stop_token_ids": list(range(40)), "ignore_eos": True},
    ],
)
@pytest.mark.parametrize("mode", ["raw", "processed"])
def test_generate_gives_the_answer_of_the_command_line(llm, batch, parameters, mode):
    parameters = {**parameters, "seed": -(2**62), "logprobs_mode": mode}
    (line,) = batch(
        completion("a", "Hello\0 wörld", logprobs=0, return_token_ids=True, **parameters)
    )
    body = line["response"]["body"]
    results = llm.generate("Hello\0 wörld", **parameters)
    for result, choice in zip(results, body["choices"], strict=True):
        for name in ("text", "digest", "token_ids", "prompt_token_ids", "finish_reason"):
            assert getattr(result, name) == choice[name]
        assert result.stop_reason == choice.get("stop_reason")
        assert result.logprobs == np.float32(choice["logprobs"]["token_logprobs"]).tolist()
        assert result.fingerprint == llm.fingerprint == body["system_fingerprint"]


def test_chat_gives_the_answer_of_the_command_line_and_of_generate(llm, batch):
    parameters = {**SAMPLED, **FILTERS, "seed": 5}
    expected = first_choice(batch(chat("a", MESSAGES, **parameters))[0])
    (result,) = llm.chat(MESSAGES, top_logprobs=3, **parameters)
    assert (result.text, result.digest) == (expected["message"]["content"], expected["digest"])
    assert [result] == llm.generate(llm.tokenize(MESSAGES), top_logprobs=3, **parameters)
    assert max(map(len, result.top_logprobs)) == 3


def test_chat_takes_many_conversations_schemas_and_tools(llm):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    schema["additionalProperties"] = False
    wanted = {"type": "json_schema", "json_schema": {"name": "r", "schema": schema}}
    results = llm.chat([MESSAGES, MESSAGES[1:]], response_format=wanted, n=2, temperature=1)
    assert [set(json.loads(result.text)) for result in results] == [{"ok"}] * 4
    assert results[0].prompt_token_ids == results[1].prompt_token_ids != results[2].prompt_token_ids

    tools = [{"type": "function", "function": {"name": "vote", "parameters": schema}}]
    (result,) = llm.chat(MESSAGES, tools=tools, tool_choice="required")
    assert result.finish_reason == "tool_calls"
    assert result.tool_calls[0]["function"]["name"] == "vote"


def test_request_gives_the_reply_of_the_command_line(llm, batch):
    line = completion("a", seed=3, return_token_ids=True)  # which a batch adds in any case
    reply = llm.request("/v1/completions", line["body"])
    assert {**reply, "id": ""} == {**batch(line)[0]["response"]["body"], "id": ""}
    with pytest.raises(ArgumentError, match="/v1/nothing"):
        llm.request("/v1/nothing", {})


def test_results_come_in_order_with_a_seed_for_each_prompt(llm):
    prompts, seeds = ["text", [1, 2, 3], np.array([9, 8]), "text"], np.arange(4)
    together = llm.generate(iter(prompts), n=2, seed=seeds, **SAMPLED)
    alone = [llm.generate(p, n=2, seed=s, **SAMPLED) for p, s in zip(prompts, seeds, strict=True)]
    assert together == sum(alone, [])
    assert len({result.digest for result in together}) == 8
    assert llm.generate("text", **SAMPLED) == together[:1]
    assert llm.generate([]) == []


def test_scoring_an_answer_gives_its_logprobs_digest_and_logits(llm):
    parameters = {"temperature": 0.8, "top_logprobs": 2, "logits": True, **FILTERS, **PENALTIES}
    answers = llm.generate(["one", "and another"], max_tokens=20, **parameters)
    texts = [answer.prompt_token_ids + answer.token_ids for answer in answers]
    starts = [len(answer.prompt_token_ids) for answer in answers]
    for answer, score in zip(answers, llm.score(texts, start=starts, **parameters), strict=True):
        for name in ("token_ids", "logprobs", "top_logprobs", "digest"):
            assert getattr(score, name) == getattr(answer, name)
        assert score.logits.tobytes() == answer.logits.tobytes()


def test_logits_are_the_rows_behind_the_logprobs_and_the_digest(llm):
    tokens = llm.tokenize("The logits are NumPy's")
    (score,) = llm.score(tokens, temperature=0.5, logits=True)
    assert score.token_ids == tokens[1:]
    assert (score.logits.shape, score.logits.dtype) == ((len(tokens) - 1, VOCABULARY_SIZE), "f4")
    scaled = score.logits.astype(float) / 0.5
    expected = scaled - np.log(np.exp(scaled).sum(axis=1, keepdims=True))
    assert np.allclose(score.logprobs, expected[range(len(scaled)), tokens[1:]], atol=1e-5)
    hashed = b"".join(
        token.to_bytes(4, "little") + xxhash.xxh3_128_digest(row.tobytes())[::-1]
        for token, row in zip(score.token_ids, score.logits, strict=True)
    )
    assert xxhash.xxh3_128_hexdigest(hashed) == score.digest
    assert llm.score([5], logits=True)[0].logits.shape == (0, VOCABULARY_SIZE)


@pytest.mark.parametrize("prompt", ["Once", [1, 2], MESSAGES])
def test_a_stream_adds_up_to_the_whole_answer(llm, prompt):
    parameters = {"temperature": 1, "max_tokens": 60, "seed": 2}
    (whole,) = (llm.chat if prompt is MESSAGES else llm.generate)(prompt, **parameters)
    chunks = list(llm.stream(prompt, **parameters))
    assert "".join(chunk.text for chunk in chunks) == whole.text != ""
    assert [chunk.completion for chunk in chunks] == [None] * (len(chunks) - 1) + [whole]


@pytest.mark.parametrize("numerics", [1, "drift"])
def test_threads_that_share_batches_get_what_they_get_alone(tiny, numerics):
    parameters = {"temperature": 0.9, "max_tokens": 60, "ignore_eos": True, "n": 4}
    prompts = [f"{'a shared start, ' * 4}{index}" for index in range(6)]
    with LLM(tiny, numerics=numerics, threads=1, max_batch=1, prefix_cache=False) as quiet:
        alone = [quiet.generate(prompt, **parameters) for prompt in prompts]
        assert quiet.counters()["batch_sequences_max"] == 1
    with LLM(tiny, numerics=numerics, threads=2, kv_tokens=256, prefill_chunk=7) as busy:
        with ThreadPoolExecutor(6) as pool:
            together = list(pool.map(lambda prompt: busy.generate(prompt, **parameters), prompts))
        counters = busy.counters()
    assert counters["batch_sequences_max"] > 1
    assert counters["prefix_cache_hit_tokens"] and counters["preemptions"]
    assert (together == alone) == (numerics == 1)


def test_more_prompts_than_fit_a_batch_all_come_back(tiny):
    with LLM(tiny, threads=1, max_batch=3, isa="scalar") as narrow:
        results = narrow.generate([[token] for token in range(200)], max_tokens=1)
        assert narrow.kernels == "scalar"
    assert [result.prompt_token_ids for result in results] == [[token] for token in range(200)]


def test_text_goes_to_tokens_and_back(llm):
    tokens = llm.tokenize("naïve 😀<|im_end|>")
    assert tokens[-1] == IM_END
    assert llm.detokenize(np.array(tokens)) == "naïve 😀<|im_end|>"
    assert llm.detokenize(tokens, skip_special_tokens=True) == "naïve 😀"
    assert llm.tokenize("") == []


def test_options_that_change_an_answer_are_applied(tiny, llm):
    initials = "{% for m in messages %}{{ m.content[0] }}{% endfor %}x"
    changed = LLM(tiny, threads=1, dtype="f32", context=16, chat_template=initials)
    assert (changed.dtype, changed.context, llm.dtype) == ("f32", 16, "bf16")
    (result,) = changed.chat(MESSAGES, ignore_eos=True)
    assert (result.prompt_token_ids, len(result.token_ids)) == (list(b"BGx"), 13)


def test_a_model_without_a_tokenizer_runs_on_token_ids(tmp_path):
    folder = write_model(tmp_path, edit=always_says(IM_END))
    (folder / "tokenizer.json").unlink()
    with pytest.raises(FileError, match="tokenizer.json"):
        LLM(folder)
    bare = LLM(folder, tokenizer=False, threads=1)
    assert bare.generate([1, 2], max_tokens=2)[0].token_ids == [IM_END] * 2
    with pytest.raises(ArgumentError, match="tokenizer=False"):
        bare.generate("text")


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda m: m.generate(["ok", ""]), ArgumentError, "prompt 1: the prompt is empty"),
        (lambda m: m.generate([1, 9999]), ArgumentError, "token id 9999 is out of range"),
        (lambda m: m.generate([2**32 + 1]), ArgumentError, "a token id is 4294967297"),
        (lambda m: m.generate([1.5]), TypeError, "must be an integer, not float"),
        (lambda m: m.generate(b"text"), TypeError, "not bytes"),
        (lambda m: m.generate([b"text"]), TypeError, "not bytes"),
        (lambda m: m.generate(None), TypeError, "not NoneType"),
        (lambda m: m.generate(MESSAGES), TypeError, "messages go to chat"),
        (lambda m: m.generate([1] * 3000), LimitError, "context holds 2048"),
        (lambda m: m.generate("a", max_tokens=-1), ArgumentError, "max_tokens is -1"),
        (lambda m: m.generate("a", temperature=-1), ArgumentError, "temperature must be"),
        (lambda m: m.generate("a", temperature="1"), TypeError, "temperature must be a number"),
        (lambda m: m.generate("a", stop=[5]), TypeError, "expected a str, not int"),
        (lambda m: m.generate("a", n=0), ArgumentError, "n is 0"),
        (lambda m: m.generate("a", seed=2**63), ArgumentError, "seed is"),
        (lambda m: m.generate("a", seed=[1, 2]), ArgumentError, "2 values for 1 prompts"),
        (lambda m: m.generate("a", max_new_tokens=3), TypeError, "max_new_tokens is not a param"),
        (lambda m: m.score("abc", start=4), ArgumentError, "past the prompt's 3 tokens"),
        (lambda m: m.stream("a", n=2), ArgumentError, "n must be 1"),
        (lambda m: m.stream(["a", "b"]), ArgumentError, "one prompt"),
        (lambda m: m.chat("Hello"), TypeError, "a list of messages"),
        (lambda m: m.chat([{"role": "nobody", "content": ""}]), ArgumentError, "role"),
        (lambda m: m.chat([{"role": "user", "content": "x" * 3000}]), LimitError, "context"),
    ],
)
def test_bad_arguments_raise_and_name_the_cause(llm, call, kind, message):
    with pytest.raises(kind, match=message):
        call(llm)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "f8"}, "one of auto, f32"),
        ({"threads": -1}, "threads is -1"),
        ({"context": 9999}, "longest is 2048"),
        ({"speculate": 65}, "from 0 to 64"),
    ],
)
def test_bad_options_raise(tiny, options, message):
    with pytest.raises(ArgumentError, match=message):
        LLM(tiny, **options)


def test_logits_that_overflow_raise_and_the_engine_goes_on(tmp_path):
    def edit(weights):
        weights["model.embed_tokens.weight"][7] = 0
        weights["model.embed_tokens.weight"][7, 0] = 1
        weights["model.embed_tokens.weight"][8, 0] = 0
        weights["model.layers.0.input_layernorm.weight"][0] = 3e38

    broken = LLM(write_model(tmp_path, edit=edit), threads=1)
    with pytest.raises(NumericError, match="not finite|NaN"):
        broken.generate([[8], [7]], max_tokens=1)
    assert len(broken.generate([8], max_tokens=1)[0].token_ids) == 1


def test_the_conversations_of_one_call_take_turns_with_other_calls_as_one(tiny):
    count, length = 64, 300
    with LLM(tiny, threads=1, max_batch=2, speculate=0) as llm, ThreadPoolExecutor(1) as pool:
        crowd = pool.submit(llm.chat, [MESSAGES] * count, max_tokens=length, ignore_eos=True)
        while llm.counters()["requests_waiting"] < count * 3 // 4 and not crowd.done():
            time.sleep(0.001)
        before = llm.counters()["generated_tokens"]
        llm.chat(MESSAGES, max_tokens=1)
        assert llm.counters()["generated_tokens"] - before < count * length // 2
        assert len(crowd.result()) == count
