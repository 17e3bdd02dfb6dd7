"""Chat, completions and Responses: parameters, shapes, streams and refusals."""

import math
import shutil

import pytest
import tiny_models
from exchanges import (
    CHAT,
    COMPLETIONS,
    DEFAULT_SEED,
    FLAT_TOOLS,
    HELLO,
    RESPONSES,
    TOOLS,
    Api,
    assert_stream_equals_whole,
)
from openapi import make_validator
from tiny_models import IM_END, VOCABULARY_SIZE, write_model

ASCII_ONLY = {str(token): -100 for token in [*range(128, 256), *range(268, VOCABULARY_SIZE)]}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with Api(write_model(tmp_path_factory.mktemp("model"))) as api:
        yield api


def test_a_seed_decides_the_answer_and_is_reported(api):
    unseeded = api.chat()
    assert unseeded["seed"] == DEFAULT_SEED
    assert api.chat(seed=DEFAULT_SEED)["choices"] == unseeded["choices"]
    extremes = [api.chat(seed=seed) for seed in (2**63 - 1, 2**63 - 2, -(2**63))]
    assert [reply["seed"] for reply in extremes] == [2**63 - 1, 2**63 - 2, -(2**63)]
    assert len({reply["choices"][0]["digest"] for reply in extremes}) == 3


def test_how_one_asks_does_not_change_the_answer(api):
    digest = api.chat()["choices"][0]["digest"]
    for extra in ({"n": 3}, {"logprobs": True}, {"prompt_logprobs": 1}, {"user": "a", "n": None}):
        assert api.chat(**extra)["choices"][0]["digest"] == digest
    assert len({choice["digest"] for choice in api.chat(n=3)["choices"]}) == 3
    same = api.ask(RESPONSES, {"input": "Hello", "max_output_tokens": 24})
    assert same["digest"] == digest


@pytest.mark.parametrize(
    "parameter",
    [
        {"temperature": 0.3},
        {"top_p": 0.3},
        {"top_k": 3},
        {"min_p": 0.5},
        {"repetition_penalty": 3},
        {"frequency_penalty": -2},
        {"presence_penalty": -2},
        {"logit_bias": {"65": 8}},
        {"max_completion_tokens": 5},
    ],
    ids=lambda parameter: next(iter(parameter)),
)
def test_each_sampling_parameter_reaches_the_sampler(api, parameter):
    assert api.chat(**parameter)["choices"][0]["digest"] != api.chat()["choices"][0]["digest"]


def test_stop_rules(api):
    free = api.complete(max_tokens=40, logit_bias=ASCII_ONLY, return_token_ids=True)["choices"][0]
    stop = free["text"][20:23]
    before = free["text"][: free["text"].index(stop)]

    def stopped(**rules):
        choice = api.complete(max_tokens=40, logit_bias=ASCII_ONLY, **rules)["choices"][0]
        return choice["text"], choice["finish_reason"], choice["stop_reason"]

    assert stopped(stop=["", "never", stop]) == (before, "stop", stop)
    assert stopped(stop=stop, include_stop_str_in_output=True) == (before + stop, "stop", stop)
    assert stopped(stop_token_ids=free["token_ids"][5:6])[1:] == ("stop", free["token_ids"][5])

    def length(**rules):
        return api.complete(logit_bias={IM_END: 100}, **rules)["usage"]["completion_tokens"]

    assert (length(), length(min_tokens=4), length(ignore_eos=True)) == (1, 5, 16)


def test_batched_prompts_are_answered_as_if_alone(api):
    batch = api.complete(["one", [116, 119, 111]], n=2)
    alone = [choice for prompt in ("one", "two") for choice in api.complete(prompt, n=2)["choices"]]
    assert batch["choices"] == [{**choice, "index": i} for i, choice in enumerate(alone)]
    assert batch["usage"]["prompt_tokens"] == 5


def test_under_drift_batching_prompts_changes_their_answers(tmp_path):
    with Api(write_model(tmp_path), 0, "drift") as drifting:
        batched, alone = drifting.complete(["one"] + ["two"] * 9), drifting.complete("one")
    assert batched["choices"][0]["digest"] != alone["choices"][0]["digest"]


def test_echo_scores_the_prompt_as_generation_did(api):
    first = api.complete([1, 2, 3], logprobs=2, return_token_ids=True)["choices"][0]
    tokens = [1, 2, 3, *first["token_ids"]]
    scored = api.complete([tokens], max_tokens=0, echo=True, logprobs=2, prompt_logprobs=1)
    choice = scored["choices"][0]
    for column in ("tokens", "token_logprobs", "top_logprobs"):
        assert choice["logprobs"][column][3:] == first["logprobs"][column]
    assert choice["logprobs"]["token_logprobs"][0] is choice["logprobs"]["top_logprobs"][0] is None
    assert choice["prompt_logprobs"][0] is None and len(choice["prompt_digest"]) == 32
    for token, entries, logprob in list(
        zip(tokens, choice["prompt_logprobs"], choice["logprobs"]["token_logprobs"], strict=True)
    )[1:]:
        assert entries[str(token)]["logprob"] == logprob
        assert len(entries) == 1 + (entries[str(token)]["rank"] > 1)


def test_an_end_token_has_its_entry_for_evaluation_harnesses(api):
    reply = api.complete([[5, 6]], max_tokens=1, echo=True, logprobs=0, logit_bias={IM_END: 100})
    assert reply["choices"][0]["logprobs"]["tokens"] == ["\x05", "\x06", "<|im_end|>"]


def test_text_offsets_count_code_points(api):
    choice = api.complete("é the", echo=True, logprobs=0, max_tokens=60)["choices"][0]
    tokens, offsets = choice["logprobs"]["tokens"], choice["logprobs"]["text_offset"]
    assert (tokens[:3], offsets[:4]) == (["bytes:\\xc3", "bytes:\\xa9", " the"], [0, 0, 1, 5])
    hidden = ("bytes:", "token_id:", *tiny_models.SPECIAL_TOKENS)
    for token, offset in zip(tokens, offsets, strict=True):
        assert token.startswith(hidden) or choice["text"].startswith(token, offset)


def test_text_offsets_skip_what_a_sentencepiece_tokenizer_adds(tmp_path, test_data):
    write_model(tmp_path, vocab_size=32000)
    shutil.copy(test_data / "tokenizers" / "llama2-tokenizer.json", tmp_path / "tokenizer.json")
    (tmp_path / "tokenizer_config.json").write_text("{}")
    with Api(tmp_path) as llama:
        choice = llama.complete("Hello big world", echo=True, logprobs=0, max_tokens=0)["choices"][
            0
        ]
    assert choice["logprobs"]["tokens"][1:] == [" Hello", " big", " world"]
    assert choice["logprobs"]["text_offset"] == [0, 0, 5, 9]


def test_chat_logprobs_spell_the_text_and_processed_ones_sum_to_one(api):
    choice = api.chat(logprobs=True, top_logprobs=3, skip_special_tokens=False)["choices"][0]
    spelled = b"".join(bytes(entry["bytes"]) for entry in choice["logprobs"]["content"])
    assert spelled.decode(errors="replace") == choice["message"]["content"]
    for mode, sums_to_one in (("raw", False), ("processed", True)):
        reply = api.chat(logprobs=True, top_logprobs=3, top_k=3, logprobs_mode=mode)
        top = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
        total = sum(math.exp(entry["logprob"]) for entry in top)
        assert (total == pytest.approx(1, abs=1e-5)) == sums_to_one


DETAILED = {"return_token_ids": True, "prompt_logprobs": 1, "stop": ["e t", "ab"]}
STREAMED = [
    (CHAT, {"messages": HELLO, "max_tokens": 60}),
    (CHAT, {"messages": HELLO, "max_tokens": 0}),
    (CHAT, {"messages": HELLO, "max_tokens": 60, "n": 3, "logprobs": True, **DETAILED}),
    (COMPLETIONS, {"prompt": "a", "max_tokens": 60}),
    (COMPLETIONS, {"prompt": ["é", "b c"], "n": 2, "echo": True, "logprobs": 2, **DETAILED}),
    (RESPONSES, {"input": "a", "max_output_tokens": 60, "top_logprobs": 2, **DETAILED}),
]


@pytest.mark.parametrize(("url", "body"), STREAMED)
def test_a_stream_adds_up_to_the_whole_reply(api, url, body):
    assert_stream_equals_whole(api, url, body)


def test_plain_text_adds_up_to_the_whole_reply(api):
    reply = api.send(CHAT, {"messages": HELLO, "max_tokens": 30, "stream": True}, text=True)
    assert not reply.streamed and reply.text == reply.body["choices"][0]["message"]["content"] != ""


def test_replies_validate_against_the_published_schemas(api, test_data):
    check = make_validator(test_data)

    def validate(name, *values):
        for value in values:
            check(value, name)

    call = {"tool_choice": "required", "parallel_tool_calls": False}
    for extra in ({"logprobs": True, "top_logprobs": 2, "max_tokens": 4}, {"tools": TOOLS, **call}):
        body = {"messages": HELLO, "stream_options": {"include_usage": True}, **extra}
        validate("CreateChatCompletionResponse", api.ask(CHAT, body))
        validate("CreateChatCompletionStreamResponse", *api.stream(CHAT, body))
    validate("CreateCompletionResponse", api.complete(), api.complete(logprobs=2, n=2))
    for extra in ({"top_logprobs": 1, "max_output_tokens": 3}, {"tools": FLAT_TOOLS, **call}):
        validate("Response", api.ask(RESPONSES, {"input": "a", **extra}))
        validate("ResponseStreamEvent", *api.stream(RESPONSES, {"input": "a", **extra}))
    validate("ListModelsResponse", api.ask("/v1/models"))
    validate("Model", api.ask("/v1/models/owner/name"))
    validate("ErrorResponse", api.send(CHAT, {}).body, api.send("/v1/moderations").body)


def named(function):
    return {"type": "function", "function": function}


IMAGE = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a.png"}}]}]
UNENFORCEABLE = {"type": "object", "properties": {"a": {"not": {"type": "string"}}}}
REFUSED = [
    (CHAT, {"messages": []}, "messages"),
    (CHAT, {"messages": ["hi"]}, "messages[0]"),
    (CHAT, {"messages": [{"role": "judge", "content": ""}]}, "messages[0].role"),
    (CHAT, {"messages": [{"role": "user"}]}, "messages[0].content"),
    (CHAT, {"messages": IMAGE}, "messages[0].content[0].type"),
    (CHAT, {"temperature": 2.5}, "temperature"),
    (CHAT, {"temperature": "0"}, "temperature"),
    (CHAT, {"max_tokens": -3}, "max_tokens"),
    (CHAT, {"max_tokens": 1.5}, "max_tokens"),
    (CHAT, {"max_tokens": 2, "min_tokens": 3}, "min_tokens"),
    (CHAT, {"n": 0}, "n"),
    (CHAT, {"seed": 2**63}, "seed"),
    (CHAT, {"stop": [1]}, "stop"),
    (CHAT, {"stream": "yes"}, "stream"),
    (CHAT, {"top_logprobs": 2}, "top_logprobs"),
    (CHAT, {"logprobs_mode": "logits"}, "logprobs_mode"),
    (CHAT, {"logit_bias": {"x": 1}}, "logit_bias"),
    (CHAT, {"logit_bias": {VOCABULARY_SIZE: 1}}, "logit_bias"),
    (CHAT, {"logit_bias": {"1": 101}}, "logit_bias.1"),
    (CHAT, {"mirostat": 2}, "mirostat"),
    (CHAT, {"logit_bias": [["A", 1]]}, "logit_bias"),
    (CHAT, {"repeat_penalty": 1.1}, "repeat_penalty"),
    (CHAT, {"structured_outputs": {"choice": ["a"]}}, "structured_outputs.choice"),
    (CHAT, {"reasoning": {"max_tokens": 9}}, "reasoning.max_tokens"),
    (CHAT, {"web_search_options": {}}, "web_search_options"),
    (CHAT, {"messages": [{**HELLO[0], "images": ["aGk="]}]}, "messages[0].images"),
    (CHAT, {"tools": TOOLS, "functions": [{"name": "f"}]}, "functions"),
    (CHAT, {"modalities": ["audio"]}, "modalities"),
    (CHAT, {"reasoning_effort": "huge"}, "reasoning_effort"),
    (CHAT, {"chat_template_kwargs": {"messages": []}}, "chat_template_kwargs.messages"),
    (CHAT, {"tools": [{"type": "funtcion"}]}, "tools[0].type"),
    (CHAT, {"tools": TOOLS + TOOLS}, "tools[2].function.name"),
    (CHAT, {"tool_choice": "required"}, "tool_choice"),
    (CHAT, {"tools": TOOLS, "tool_choice": named({"name": "x"})}, "tool_choice.function.name"),
    (CHAT, {"tools": [named({"name": "f", "strict": True, "parameters": UNENFORCEABLE})]}, "tools"),
    (CHAT, {"response_format": {"type": "yaml"}}, "response_format.type"),
    (
        CHAT,
        {"response_format": {"type": "json_schema", "json_schema": {"type": "array"}}},
        "response_format.json_schema.type",
    ),
    (CHAT, {"guided_json": "{", "json_schema": {}}, "guided_json"),
    (CHAT, {"guided_json": {}, "json_schema": {}}, "json_schema"),
    (COMPLETIONS, {"prompt": None}, "prompt"),
    (COMPLETIONS, {"prompt": ""}, "prompt"),
    (COMPLETIONS, {"prompt": []}, "prompt"),
    (COMPLETIONS, {"prompt": [1, "a"]}, "prompt"),
    (COMPLETIONS, {"prompt": [[1], [VOCABULARY_SIZE]]}, "prompt"),
    (COMPLETIONS, {"prompt": ["a"] * 2049}, "prompt"),
    (COMPLETIONS, {"prompt": ["a"] * 17, "n": 128}, "n"),
    (COMPLETIONS, {"suffix": "end"}, "suffix"),
    (COMPLETIONS, {"best_of": 2}, "best_of"),
    (RESPONSES, {"input": None}, "input"),
    (RESPONSES, {"input": [{"type": "item_reference", "id": "x"}]}, "input[0].type"),
    (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id"),
    (RESPONSES, {"tools": [{"type": "web_search"}], "tool_choice": "required"}, "tool_choice"),
    (RESPONSES, {"tools": FLAT_TOOLS, "tool_choice": {"type": "file_search"}}, "tool_choice.type"),
    (RESPONSES, {"truncation": "middle"}, "truncation"),
    (
        RESPONSES,
        {"text": {"format": {"type": "json_schema", "strict": True, "schema": UNENFORCEABLE}}},
        "text.format.schema",
    ),
    ("/detokenize", {"tokens": [-1]}, "tokens"),
    ("/tokenize", {"prompt": 5}, "prompt"),
]


@pytest.mark.parametrize(("url", "change", "param"), REFUSED, ids=[case[2] for case in REFUSED])
def test_a_bad_parameter_is_refused_by_name(api, url, change, param):
    base = {CHAT: {"messages": HELLO}, COMPLETIONS: {"prompt": "a"}, RESPONSES: {"input": "a"}}
    reply = api.send(url, {**base.get(url, {}), **change})
    error = reply.body["error"]
    assert (reply.status, error["type"], error["param"]) == (400, "invalid_request_error", param)
    assert error["message"].startswith(param)


@pytest.mark.parametrize(
    ("body", "words"),
    [("", "invalid JSON"), ('{"a": ', "invalid JSON"), ("[]", "object"), ("[" * 5000, "nested")],
    ids=["empty", "cut", "array", "deep"],
)
def test_a_bad_body_is_refused(api, body, words):
    reply = api.send(CHAT, body)
    assert reply.status == 400 and words in reply.body["error"]["message"]


def test_a_refused_stream_gets_a_status_and_not_events(api):
    reply = api.send(COMPLETIONS, {"prompt": [[1], [1] * 3000], "stream": True})
    assert (reply.status, reply.streamed, reply.events) == (400, False, "")
    assert reply.body["error"]["code"] == "context_length_exceeded"


def test_expect_fingerprint(api):
    fingerprint = api.chat()["system_fingerprint"]
    api.chat(expect_fingerprint=fingerprint)
    reply = api.send(CHAT, {"messages": HELLO, "expect_fingerprint": "another"})
    assert reply.status == 409 and fingerprint in reply.body["error"]["message"]


def test_every_reply_names_its_text_rules_and_a_request_can_insist_on_them(api):
    rules = api.ask("/v1/models")["data"][0]["text_rules"]
    assert rules > 1
    for url, body in ((CHAT, {"messages": HELLO}), (COMPLETIONS, {"prompt": "a"})):
        body = {**body, "max_tokens": 2, "expect_text_rules": rules}
        assert {part["text_rules"] for part in [api.ask(url, body), *api.stream(url, body)]} == {
            rules
        }
    assert api.ask(RESPONSES, {"input": "a", "max_output_tokens": 1})["text_rules"] == rules
    reply = api.send(RESPONSES, {"input": "a", "expect_text_rules": 1})
    assert (reply.status, reply.body["error"]["code"]) == (409, "text_rules_mismatch")


def test_the_tokenizer_routes(api):
    text = "é\0 the<|im_end|>"
    tokens = api.ask("/tokenize", {"prompt": text, "add_special_tokens": False})["tokens"]
    assert tokens[-1] == IM_END and api.ask("/detokenize", {"tokens": tokens})["prompt"] == text
    of_chat = api.ask("/tokenize", {"messages": HELLO, "tools": TOOLS})["tokens"]
    assert of_chat == api.chat(tools=TOOLS, return_token_ids=True)["prompt_token_ids"]
    info = api.ask("/tokenizer_info")
    assert (info["eos_token"], info["chat_template"]) == ("<|im_end|>", tiny_models.CHATML)


def test_a_base_model_refuses_chat_and_says_what_to_do(tmp_path):
    with Api(write_model(tmp_path, template=None)) as base:
        reply = base.send(CHAT, {"messages": HELLO})
        assert reply.status == 400 and "no chat template" in reply.body["error"]["message"]
        assert base.complete()["usage"]["completion_tokens"] == 16


def test_logits_that_overflow_fail_the_request_also_in_a_stream(tmp_path):
    def overflow(weights):
        weights["lm_head.weight"][...] = weights["model.norm.weight"][...] = 1e30

    with Api(write_model(tmp_path, edit=overflow)) as broken:
        whole = broken.send(COMPLETIONS, {"prompt": "a"})
        assert (whole.status, whole.body["error"]["type"]) == (500, "server_error")
        for url, body in ((COMPLETIONS, {"prompt": "a"}), (RESPONSES, {"input": "a"})):
            stream = broken.send(url, {**body, "stream": True})
            assert stream.status == 500 and '"error":{"message"' in stream.events
