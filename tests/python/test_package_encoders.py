"""samebits.Embedder and samebits.Reranker, against the server's routes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from exchanges import Api
from golden.encoders import EMBEDDINGS, LIMIT, LONG, PROMPTS, RERANK, WIDTH, write_model

from samebits import LLM, ArgumentError, Embedder, LimitError, Reranker

TEXTS = [f"{LONG[i % 7 : 9 + i % 90]}?" for i in range(450)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def embedder(folder):
    with Embedder(write_model(folder, "embedder"), threads=1) as model:
        yield model


def test_vectors_are_the_servers_from_any_thread(embedder, folder):
    with Api(folder / "embedder") as api:
        reply = api.ask(EMBEDDINGS, {"input": TEXTS})
        options = {"prompt_name": "query", "dimensions": 4, "truncate": True}
        [short] = api.ask(EMBEDDINGS, {"input": LONG, **options})["data"]
    expected, digests = np.array([item["embedding"] for item in reply["data"]], np.float32), []
    vectors = embedder.encode(np.array(TEXTS), digests=digests)
    assert vectors.dtype == np.float32 and np.array_equal(vectors, expected)
    assert digests == [item["digest"] for item in reply["data"]]
    assert embedder.fingerprint == reply["system_fingerprint"]
    assert (embedder.dimensions, embedder.context, embedder.prompts) == (WIDTH, LIMIT, PROMPTS)
    assert np.array_equal(embedder.encode(LONG, **options), np.float32(short["embedding"]))
    assert np.array_equal(embedder.encode("cat", prompt="a "), embedder.encode("a cat"))
    assert embedder.encode([]).shape == (0, WIDTH)
    with ThreadPoolExecutor(3) as threads:
        for start, rows in enumerate(threads.map(lambda i: embedder.encode(TEXTS[i::3]), range(3))):
            assert np.array_equal(rows, expected[start::3])


def test_scores_are_the_servers(folder):
    path = write_model(folder, "reranker")
    with Api(path) as api:
        results = api.ask(RERANK, {"query": "a cat", "documents": TEXTS[:20]})["results"]
    expected = [item["relevance_score"] for item in sorted(results, key=lambda x: x["index"])]
    with Reranker(path, threads=1) as model:
        assert np.array_equal(model.predict(("a cat", x) for x in TEXTS[:20]), np.float32(expected))
        with pytest.raises(TypeError, match="input 1: expected a pair"):
            model.predict([("a", "b"), "ab", ("a", "b")])
        with pytest.raises(ArgumentError, match="the query is empty"):
            model.predict([("", "b")])
    with pytest.raises(ArgumentError, match="closed"):
        model.predict([("a", "b")])


@pytest.mark.parametrize(
    ("bad", "error", "words"),
    [(LONG, LimitError, "truncate=True"), ("", ArgumentError, "empty"), (None, TypeError, "a str")],
)
def test_a_bad_text_is_named(embedder, bad, error, words):
    with pytest.raises(error, match=f"input 450: .*{words}"):
        embedder.encode([*TEXTS, bad])
    with pytest.raises(ArgumentError, match=r"^the model has no prompt named"):
        embedder.encode(TEXTS, prompt_name="x")


def test_the_wrong_class_names_the_right_one(folder, tiny):
    for wrong, path, right in [
        (Embedder, tiny, "LLM"),
        (LLM, write_model(folder, "embedder"), "Embedder"),
        (Embedder, write_model(folder, "reranker"), "Reranker"),
    ]:
        with pytest.raises(ArgumentError, match=f"samebits.{right}"):
            wrong(path)
