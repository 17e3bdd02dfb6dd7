"""/v1/embeddings and /v1/rerank: their shapes, refusals, invariance, records and probe."""

import base64
import copy
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import xxhash
from cli_helpers import edit_json, from_jsonl, to_jsonl
from exchanges import CHAT, COMPLETIONS, HELLO, RESPONSES, Api
from golden.encoders import EMBEDDINGS, LIMIT, LONG, RERANK, TOKENS, WIDTH, write_model
from servers import Server, wait_until

TEXTS = [LONG[start : start + 4 + 9 * start] for start in range(12)]


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("models"), "embedder")


@pytest.fixture(scope="module")
def reranker(embedder):
    return write_model(embedder.parent, "reranker")


@pytest.fixture(scope="module")
def apis(embedder, reranker):
    with Api(embedder) as first, Api(reranker) as second:
        yield {EMBEDDINGS: first, RERANK: second}


@pytest.fixture(scope="module")
def server(embedder):
    with Server(embedder) as running:
        yield running


def vectors_of(reply):
    return np.array([item["embedding"] for item in reply["data"]], np.float32)


def embed(apis, texts, **body):
    return vectors_of(apis[EMBEDDINGS].ask(EMBEDDINGS, {"input": texts, **body}))


def test_a_reply_has_each_vector_with_the_hash_of_its_bytes(apis):
    reply = apis[EMBEDDINGS].ask(EMBEDDINGS, {"input": ["a cat", "the dog sat"], "model": "any"})
    assert reply["usage"] == {"prompt_tokens": 9, "total_tokens": 9}
    assert reply["object"] == "list" and reply["system_fingerprint"].startswith("sb-1-")
    vectors = vectors_of(reply)
    assert vectors.shape == (2, WIDTH)
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    for index, item in enumerate(reply["data"]):
        assert (item["object"], item["index"]) == ("embedding", index)
        assert item["digest"] == xxhash.xxh3_128_hexdigest(vectors[index].tobytes())


@pytest.mark.parametrize("dimensions", [1, 2, 3, WIDTH])
def test_dimensions_are_cut_and_then_normalised_in_either_format(apis, dimensions):
    [whole], [short] = embed(apis, "a cat"), embed(apis, "a cat", dimensions=dimensions)
    assert np.allclose(short, whole[:dimensions] / np.linalg.norm(whole[:dimensions]), atol=1e-6)
    body = {"input": "a cat", "dimensions": dimensions, "encoding_format": "base64"}
    [item] = apis[EMBEDDINGS].ask(EMBEDDINGS, body)["data"]
    assert item["embedding"] == base64.b64encode(short.tobytes()).decode()


def test_a_prompt_ids_and_a_cut_equal_the_text_that_they_stand_for(apis):
    assert (embed(apis, "a cat", prompt_name="query") == embed(apis, "query: a cat")).all()
    ids = [TOKENS.index(token) for token in ("[CLS]", "a", "cat", "[SEP]")]
    for given in ids, [ids, ids]:
        assert (embed(apis, given, token_ids=True) == embed(apis, "a cat")).all()
    assert (embed(apis, "cat " * 99, truncate=True) == embed(apis, "cat " * (LIMIT - 2))).all()


def test_documents_come_best_first_with_ties_in_their_order(apis):
    documents = [*TEXTS[:5], {"text": TEXTS[1]}]
    body = {"query": "a cat?", "documents": documents}
    results = apis[RERANK].ask(RERANK, body)["results"]
    keys = [(-item["relevance_score"], item["index"]) for item in results]
    assert keys == sorted(keys) and len({score for score, _ in keys}) == 5 == len(keys) - 1
    best = apis[RERANK].ask("/rerank", body | {"top_n": 2, "return_documents": True})["results"]
    texts = [*TEXTS[:5], TEXTS[1]]
    assert best == [item | {"document": {"text": texts[item["index"]]}} for item in results[:2]]
    assert apis[RERANK].ask(RERANK, body | {"top_n": 99})["results"] == results


PAIR = {"query": "a", "documents": ["a"]}


@pytest.mark.parametrize(
    ("url", "body", "param", "words"),
    [
        (EMBEDDINGS, {"input": ["a", LONG]}, "input[1]", "65 tokens, but at most 48 fit; split"),
        (EMBEDDINGS, {"input": LONG}, "input", '"truncate": true'),
        (EMBEDDINGS, {"input": ["a", ""]}, "input[1]", "the text is empty"),
        (EMBEDDINGS, {"input": []}, "input", "is empty"),
        (EMBEDDINGS, {}, "input", "is required"),
        (EMBEDDINGS, {"input": ["a"] * 2049}, "input", "several requests"),
        (EMBEDDINGS, {"input": ["a", [1]]}, "input", "has an array"),
        (EMBEDDINGS, {"input": ["a", None]}, "input", "has null"),
        (EMBEDDINGS, {"input": [[9906, 1917]]}, "input", "check_embedding_ctx_length=False"),
        (EMBEDDINGS, {"input": [1, 2]}, "input", '"token_ids": true'),
        (EMBEDDINGS, {"input": [9906], "token_ids": True}, "input", "9906, out of the range"),
        (EMBEDDINGS, {"input": [[1], []], "token_ids": True}, "input[1]", "no token ids"),
        (EMBEDDINGS, {"input": [1] * 49, "token_ids": True, "truncate": True}, "input", "never"),
        (EMBEDDINGS, {"input": [1], "token_ids": True, "prompt_name": "query"}, "input", "whole"),
        (EMBEDDINGS, {"input": "a", "prompt_name": "x"}, None, "it has "),
        (EMBEDDINGS, {"input": "a", "dimensions": 33}, "dimensions", "from 1 to 32"),
        (EMBEDDINGS, {"input": "a", "encoding_format": "int8"}, "encoding_format", "base64"),
        (EMBEDDINGS, {"input": "a", "normalize": False}, "normalize", "except as true"),
        (EMBEDDINGS, {"input": "a", "temperature": 0}, "temperature", "not a supported"),
        (RERANK, PAIR | {"documents": ["a", LONG]}, "documents[1]", '"truncate": true'),
        (RERANK, PAIR | {"documents": [""]}, "documents[0]", "the document is empty"),
        (RERANK, PAIR | {"documents": []}, "documents", "is empty"),
        (RERANK, PAIR | {"documents": [7]}, "documents", "must hold strings"),
        (RERANK, PAIR | {"documents": [{"text": "a", "image": "b"}]}, "documents[0].image", "not"),
        (RERANK, PAIR | {"query": ""}, "query", "must not be empty"),
        (RERANK, {"query": "a" * 40000, "documents": ["a"] * 2000}, "query", "too many bytes"),
    ],
)
def test_a_refusal_names_its_cause_and_is_repeated_by_verify(apis, url, body, param, words):
    reply = apis[url].send(url, body)
    assert reply.status == 400
    assert reply.body["error"]["param"] == param and words in reply.body["error"]["message"]
    assert apis[url].verify(reply.record)["message"].startswith("refused then as now")


def test_a_request_for_another_kind_of_model_is_told_where_to_go(apis, samebits, embedder, tiny):
    bodies = {CHAT: {"messages": HELLO}, COMPLETIONS: {"prompt": "a"}, RESPONSES: {"input": "a"}}
    bodies |= {EMBEDDINGS: {"input": "a"}, RERANK: PAIR}
    with Api(tiny) as chat_model:
        for own, api in (apis | {CHAT: chat_model}).items():
            for url in (EMBEDDINGS, RERANK) if own == CHAT else bodies.keys() - {own}:
                reply = api.send(url, bodies[url])
                assert (
                    reply.status == 400 and f"use it with {own}" in reply.body["error"]["message"]
                )
    for command in ["run", "a"], ["chat"], ["bench"]:
        assert "samebits embed" in samebits(*command, "-m", embedder, status=2).stderr
    assert "has no logits" in samebits("score", "-m", embedder, "-", stdin=LONG, status=2).stderr
    assert "embeds" in samebits("run", "-m", tiny, "--draft", embedder, "a", status=2).stderr


def test_an_output_that_is_not_finite_is_an_error_for_that_request_alone(tmp_path):
    def overflow(weights):
        weights["embeddings.word_embeddings.weight"][TOKENS.index("dog")] = 3e38

    with Api(write_model(tmp_path, "embedder", overflow)) as api:
        reply = api.send(EMBEDDINGS, {"input": ["cat", "dog", "cat"]})
        assert reply.status == 500 and "not finite" in reply.body["error"]["message"]
        api.ask(EMBEDDINGS, {"input": "cat"})


@pytest.mark.threaded
@pytest.mark.parametrize("numerics", ["1", "drift"])
@pytest.mark.parametrize("url", [EMBEDDINGS, RERANK])
def test_a_result_has_the_same_bits_among_any_neighbours(embedder, reranker, url, numerics):
    def digests(texts):
        body = {"input": texts} if url == EMBEDDINGS else {"query": "a cat", "documents": texts}
        reply = server.post(url, body)
        items = reply.get("data") or reply["results"]
        return {(texts[item["index"]], item["digest"]) for item in items}

    model = embedder if url == EMBEDDINGS else reranker
    with Server(model, "--numerics", numerics, "--threads=2") as server:
        alone = set().union(*(digests([text]) for text in TEXTS))
        assert server.metrics()["batch_sequences_max"] == 1
        groups = [(TEXTS[start:] + TEXTS * 6)[: 2 + 6 * start] for start in range(12)]
        with ThreadPoolExecutor(6) as clients:
            together = set().union(*clients.map(digests, groups))
        metrics = server.metrics()
    assert metrics["batch_sequences_max"] > len(TEXTS) and metrics["kv_tokens"] == 0
    assert metrics["embedded_inputs_total"] == len(TEXTS) + sum(map(len, groups))
    assert metrics["requests_running"] == metrics["requests_waiting"] == 0
    assert (together == alone) == (numerics == "1")


def test_selftest_passes_but_for_drift(samebits, embedder, reranker):
    for model in embedder, reranker:
        assert "batch: inputs in a step: 7" in samebits("selftest", "-m", model).stdout
        samebits("selftest", "-m", model, "--numerics=drift", status=1)


def test_how_a_text_is_cut_is_in_the_fingerprint(samebits, embedder, tmp_path):
    other = write_model(tmp_path, "embedder")
    edit_json(other / "tokenizer_config.json", truncation_side="left")
    first, second = (json.loads(samebits("info", "--json", x).stdout) for x in (embedder, other))
    assert (first["kind"], first["dimensions"], first["kv_bytes"]) == ("embedder", WIDTH, 0)
    assert first["fingerprint"] != second["fingerprint"]


@pytest.mark.threaded
def test_a_client_that_leaves_frees_the_engine_and_is_recorded(samebits, embedder, tmp_path):
    log, texts = tmp_path / "audit.jsonl", [TEXTS[-1]] * 40_000
    with Server(embedder, "--audit-log", log, "--max-prompts", len(texts)) as server:
        with server.send(EMBEDDINGS, {"input": texts}):
            wait_until(lambda: server.metrics()["embedded_inputs_total"])
            server.post(EMBEDDINGS, {"input": "a cat"})
        server.wait_for(requests_in_progress=0, requests_waiting=0, requests_running=0)
        assert server.metrics()["embedded_inputs_total"] < len(texts)
    assert [record["status"] for record in from_jsonl(log.read_text())] == [200, 503]
    counts = json.loads(samebits("verify", log, "--json").stdout)["counts"]
    assert counts["match"] == counts["incomplete"] == 1


@pytest.mark.threaded
def test_the_openai_client(server, apis):
    with openai.OpenAI(base_url=server.url, api_key="any", max_retries=0) as client:
        reply = client.embeddings.create(model="text-embedding-3-small", input=TEXTS)
        assert np.array_equal([item.embedding for item in reply.data], embed(apis, TEXTS))
        assert reply.data[0].digest and reply.system_fingerprint and reply.usage.total_tokens
        short = client.embeddings.create(model="any", input="a", dimensions=4, user="me")
        assert len(short.data[0].embedding) == 4
        with pytest.raises(openai.BadRequestError) as refused:
            client.embeddings.create(model="any", input=LONG)
        assert refused.value.code == "context_length_exceeded"
        client.embeddings.create(model="any", input=LONG, extra_body={"truncate": True})


@pytest.mark.peer
def test_langchain(server, apis, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    from langchain_openai import OpenAIEmbeddings

    model = OpenAIEmbeddings(base_url=server.url, api_key="any", check_embedding_ctx_length=False)
    assert np.array_equal(model.embed_documents(TEXTS), embed(apis, TEXTS))
    assert np.array_equal([model.embed_query(TEXTS[3])], embed(apis, TEXTS[3]))


def next_float(value):
    return float(np.nextafter(np.float32(value), np.float32(9)))


@pytest.mark.parametrize(
    ("url", "path", "change", "field"),
    [
        (EMBEDDINGS, ["response", "data", 1, "embedding", 3], next_float, "data[1].embedding[3]"),
        (EMBEDDINGS, ["response", "data", 0, "embedding"], None, "data[0].embedding"),
        (EMBEDDINGS, ["response", "data", 0, "digest"], None, "data[0].digest"),
        (EMBEDDINGS, ["response", "data"], lambda data: data[:1], "data[1]"),
        (EMBEDDINGS, ["response", "data"], None, "data"),
        (EMBEDDINGS, ["request", "input", 0], lambda _: "dog", "data[0].digest"),
        (EMBEDDINGS, ["request", "input", 0], lambda _: "", "request"),
        (RERANK, ["response", "results", 0, "relevance_score"], next_float, "relevance_score"),
        (RERANK, ["response", "results", 1, "index"], None, "results[1].index"),
        (RERANK, ["response", "results"], lambda results: results[::-1], "results[0].index"),
    ],
)
def test_an_edited_record_differs(apis, url, path, change, field):
    texts = ["cat", "the mat"]
    body = {"input": texts} if url == EMBEDDINGS else {"query": "a", "documents": texts}
    record = apis[url].send(url, body).record
    assert apis[url].verify(record)["result"] == "match"
    holder = edited = copy.deepcopy(record)
    for key in path[:-1]:
        holder = holder[key]
    if change:
        holder[path[-1]] = change(holder[path[-1]])
    else:
        del holder[path[-1]]
    verdict = apis[url].verify(edited)
    assert verdict["result"] == "differs" and verdict["field"].endswith(field)


def test_an_audit_log_verifies_under_its_own_context(samebits, embedder, reranker, tmp_path):
    log = tmp_path / "audit.jsonl"
    with Server(embedder, "--audit-log", log, "--context", 20) as server:
        server.post(EMBEDDINGS, {"input": LONG, "truncate": True})
        server.request("POST", EMBEDDINGS, {"input": "cat " * 30}).error(400)
        record = from_jsonl(log.read_text())[0]
    assert json.loads(samebits("verify", log, "--json").stdout)["counts"]["match"] == 2
    assert "other_model" in samebits("verify", log, "-m", reranker, "--json", status=1).stdout
    with Server(embedder, "--context", 10) as server:
        assert "context of 20" in server.request("POST", "/v1/verify", record).error(400)["message"]


def test_a_record_may_hold_more_numbers_than_a_request(server, apis):
    record = apis[EMBEDDINGS].send(EMBEDDINGS, {"input": "a"}).record
    record["response"]["data"][0]["embedding"] *= 7000
    assert server.post("/v1/verify", record)["field"] == f"data[0].embedding[{WIDTH}]"


@pytest.mark.parametrize("url", [EMBEDDINGS, RERANK])
def test_a_batch_resumes_to_the_same_bytes_and_verifies(
    samebits, embedder, reranker, tmp_path, url
):
    source, output = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    model, texts = embedder if url == EMBEDDINGS else reranker, [*TEXTS, LONG]
    bodies = [
        {"input": x} if url == EMBEDDINGS else {"query": "a", "documents": [x]} for x in texts
    ]
    source.write_text(
        to_jsonl({"custom_id": i, "url": url, "body": x} for i, x in enumerate(bodies))
    )
    flags = ["batch", "-m", model, source]
    whole = samebits(*flags, status=2).stdout
    statuses = [line["response"]["status_code"] for line in from_jsonl(whole)]
    assert statuses == [200] * len(TEXTS) + [400]
    output.write_text(whole[: len(whole) // 2])
    samebits(*flags, "-o", output, "--resume", "--max-batch=1", status=2)
    assert output.read_text() == whole
    samebits("verify", "-m", model, "--strict", source, output)
    output.write_text(whole.replace('"index":0', '"index":1', 1))
    samebits("verify", "-m", model, source, output, status=1)


@pytest.mark.threaded
def test_probe_finds_no_drift_here_and_the_batch_under_drift(samebits, server, embedder, tmp_path):
    texts = tmp_path / "texts.txt"
    texts.write_text("\n".join(TEXTS))
    flags = ["--rounds=1", "--load=4", "--prompts", texts]
    found = samebits("probe", server.url, *flags)
    assert found.stdout.startswith("No drift in 43 requests") and "instead" in found.stderr
    with Server(embedder, "--numerics=drift") as drifting:
        found = samebits("probe", f"{drifting.url}/embeddings", "--json", *flags, status=1)
    report = json.loads(found.stdout)
    alone, batch, _ = report["conditions"]
    assert report["causes"][0] == "batch" and not report["deterministic"]
    assert alone["vectors_differ"] == 0 < batch["vectors_differ"]
    assert 0 < batch["largest_difference"] < 1e-4
