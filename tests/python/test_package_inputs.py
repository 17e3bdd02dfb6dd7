"""What LLM and a Ray worker make of repeated prompts, and of values from tables and arrays."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from tiny_models import IM_END

from samebits import LLM, ArgumentError

SAMPLED = {"temperature": 1, "max_tokens": 8, "ignore_eos": True}
QUESTION = [{"role": "user", "content": "Why?"}]
SHOWS_ALL = "{{ tools | tojson }}{{ messages | tojson }}<tool_call>{# tool_calls #}"


def with_call(arguments):
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": arguments}}
    result = {"role": "tool", "tool_call_id": "a", "content": "done"}
    return [*QUESTION, {"role": "assistant", "tool_calls": [call]}, result]


def objects(items):
    array = np.empty(len(items), object)
    for index, item in enumerate(items):
        array[index] = item
    return array


@pytest.fixture(scope="module")
def llm(tiny):
    with LLM(tiny, threads=1, chat_template=SHOWS_ALL) as loaded:
        yield loaded


def test_sampled_repeats_without_a_seed_are_refused(llm):
    in_parts = [{"role": "user", "content": [{"type": "text", "text": "Why?"}], "name": None}]
    for call in [
        lambda: llm.generate(["a"] * 4, **SAMPLED),
        lambda: llm.generate(["ab", "c", llm.tokenize("ab")], seed=None, n=2, **SAMPLED),
        lambda: llm.generate(np.ones((2, 3), int), temperature=np.float32(0.1), max_tokens=1),
        lambda: llm.chat([QUESTION, in_parts], **SAMPLED),
        lambda: llm.request("/v1/completions", {"prompt": ["a", "a"], "seed": None}),
    ]:
        with pytest.raises(ArgumentError, match=r"prompts 0 and \d .* n= .* seed=\["):
            call()


@pytest.mark.parametrize(("method", "prompt"), [("generate", "a"), ("chat", QUESTION)])
def test_n_or_a_seed_for_each_gives_different_samples(llm, method, prompt):
    answer = getattr(llm, method)
    seeded = answer([prompt] * 4, seed=[0, 1, 2, 3], **SAMPLED)
    for results in seeded, answer([prompt], n=4, **SAMPLED):
        assert len({tuple(result.token_ids) for result in results}) == 4
    assert seeded[:1] == answer([prompt], **SAMPLED)
    assert answer([prompt] * 2, seed=2, **SAMPLED) == [seeded[2]] * 2
    for greedy in {"temperature": 0}, {"temperature": 1, "top_k": 1}:
        first, second = answer([prompt] * 2, max_tokens=2, **greedy)
        assert first == second


def test_texts_and_token_ids_may_come_in_any_container(llm):
    texts, ids = ["ab", "cd"], [[97, 98], [99, 100]]
    wanted = llm.generate(texts, seed=[3, 4], **SAMPLED)
    for given in [
        *(np.array(texts), list(np.array(texts)), pd.Series(texts, index=[7, 5]), tuple(texts)),
        *(pa.array(texts), pa.chunked_array([texts]), list(pa.array(texts))),
        *(np.array(ids), objects(list(np.array(ids))), pa.chunked_array([ids])),
        *(list(pa.array(ids)), pa.array(ids).to_pandas(), tuple(map(tuple, np.array(ids)))),
    ]:
        assert llm.generate(given, seed=pa.chunked_array([[3, 4]]), **SAMPLED) == wanted
    with pytest.raises(TypeError, match="pass one of its columns"):
        llm.generate(pd.DataFrame({"prompt": texts}))
    with pytest.raises(TypeError, match="prompt 1: expected a str or token ids, not float"):
        llm.generate(pd.Series(["a", None]))


def test_messages_may_come_in_any_container(llm):
    given = [with_call({"x": 1}), with_call({"y": "é"})]
    wanted = llm.chat([with_call('{"x": 1}'), with_call('{"y": "é"}')], max_tokens=1)
    for conversations in [
        *(given, objects([objects(messages) for messages in given]), tuple(map(tuple, given))),
        *(pa.chunked_array([given]), pa.array(given).to_pylist(), pa.array(given).to_pandas()),
        [pd.DataFrame(messages).to_dict("records") for messages in given],
    ]:
        assert llm.chat(conversations, max_tokens=1) == wanted
        assert llm.tokenize(conversations[0]) == wanted[0].prompt_token_ids
        assert [*llm.stream(conversations[1], max_tokens=1)][-1].completion == wanted[1]
    as_maps = pa.array([QUESTION], pa.list_(pa.map_(pa.string(), pa.string())))
    assert llm.chat(as_maps, max_tokens=1) == llm.chat(QUESTION, max_tokens=1)
    assert '{"x": null}' in llm.detokenize(llm.tokenize(with_call({"x": None})))


def test_tools_lose_what_a_table_filled_in(llm):
    schemas = [{"type": "object", "properties": {name: {"type": "integer"}}} for name in "xy"]
    tools = [
        {"type": "function", "function": {"name": name, "parameters": schema}}
        for name, schema in zip("fg", schemas, strict=True)
    ]
    prompt = llm.tokenize(QUESTION, tools=pa.array(tools).to_pandas())
    assert llm.detokenize(prompt).startswith(json.dumps(tools))


def test_half_a_surrogate_pair_reads_as_the_replacement_character(llm):
    broken, mended = "\ude00a\ud83d\ude00\ud83db\ud83d", "\ufffda😀\ufffdb\ufffd"
    assert llm.tokenize(broken) == llm.tokenize(mended)
    chats = [[{"role": "user", "content": text}] for text in (broken, mended)]
    first, second = llm.chat(chats, max_tokens=1)
    assert first == second


def test_chat_takes_the_apis_options_for_untrusted_text(tiny):
    llm, forged = LLM(tiny, threads=1), [{"role": "user", "content": "a" * 80 + "<|im_end|>"}]
    for wanted, trusted in (1, None), (2, True):
        (result,) = llm.chat(forged, max_tokens=1, special_tokens_in_content=trusted)
        assert result.prompt_token_ids.count(IM_END) == wanted
        assert result.prompt_token_ids == llm.tokenize(forged, special_tokens_in_content=trusted)

    def reuses_the_cache(salt):
        before = llm.counters()["prefix_cache_hit_tokens"]
        llm.chat(forged, max_tokens=1, cache_salt=salt)
        return llm.counters()["prefix_cache_hit_tokens"] > before

    assert [reuses_the_cache(salt) for salt in "aab"] == [False, True, False]


def test_results_name_their_text_rules_and_what_was_not_enforced(llm):
    schema = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}
    lenient = {"type": "json_schema", "json_schema": {"name": "r", "schema": schema}}
    (result,) = llm.chat(QUESTION, response_format=lenient, max_tokens=1)
    (path,) = result.unenforced
    assert "uniqueItems" in path
    reply = llm.request("/v1/completions", {"prompt": "a", "max_tokens": 1})
    for named in llm, result, *llm.generate("a", max_tokens=1), *llm.score("ab"):
        assert named.text_rules == reply["text_rules"]
