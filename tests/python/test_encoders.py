"""Embedders and rerankers against sentence-transformers, on small random models and real ones."""

import numpy as np
import pytest
from encoder_pass import ask, encode, results_of
from encoder_tokenizers import SCRIPTS
from locations import ENCODER_FILES, download_model
from tiny_models.encoders import (
    DECODERS,
    ENCODERS,
    HIDDEN,
    LOGIT_SCORE,
    NORMALIZE,
    YES,
    dense,
    edit_json,
    pooling,
    write_encoder,
)

# Past the limit, of one token, and with a padding token, which RoBERTa does not count.
TEXTS = [" ".join(SCRIPTS) * 3, "a", "The Sea <pad> is  wide. ", SCRIPTS[0], "we rest there " * 9]
PAIRS = [("where is it", text) for text in TEXTS] + [(TEXTS[0], TEXTS[4])]
PROMPTS = {"prompts": {"query": "find the Thing: ", "other": "é "}, "default_prompt_name": "other"}


def embedder(folder):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(folder), device="cpu", local_files_only=True)


def assert_embeds_alike(folder, texts=TEXTS, tolerance=1e-5, **options):
    expected = embedder(folder).encode(texts, batch_size=4, **options)
    ours = encode(folder, texts, truncate=True, **options)
    print("largest difference", np.abs(ours - expected).max())
    np.testing.assert_allclose(ours, expected, rtol=0, atol=tolerance)


def pairs_for(family):
    """In a template, the reference cuts the last pair's whole document, which is refused here."""
    return PAIRS[:-1] if family in DECODERS else PAIRS


def assert_ranks_alike(folder, pairs, tolerance=1e-5, **options):
    from sentence_transformers import CrossEncoder

    reference = CrossEncoder(str(folder), device="cpu", local_files_only=True)
    expected = reference.predict(pairs, batch_size=1, **options)
    assert np.ptp(expected) > 100 * tolerance
    ours = encode(folder, pairs, truncate=True, **options)[:, 0]
    print("largest difference", np.abs(ours - expected).max())
    np.testing.assert_allclose(ours, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("family", ENCODERS)
@pytest.mark.slow
def test_an_embedder_of_each_family(tmp_path, family):
    assert_embeds_alike(write_encoder(tmp_path, family))


@pytest.mark.parametrize("family", ENCODERS)
def test_a_cross_encoder_of_each_family(tmp_path, family):
    assert_ranks_alike(write_encoder(tmp_path, family, reranker=True), pairs_for(family))


MODERN_BIASES = dict.fromkeys(["attention_bias", "mlp_bias", "norm_bias", "classifier_bias"], True)
IDENTITY = "torch.nn.modules.linear.Identity"


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("modernbert", MODERN_BIASES | {"classifier_pooling": "cls"}),
        ("modernbert", {"classifier_activation": "silu", "hidden_activation": "silu"}),
        ("bert", {"sbert_ce_default_activation_function": IDENTITY}),
        ("bert", {"sentence_transformers": {"activation_fn": "torch.nn.modules.activation.Tanh"}}),
        ("qwen3", {"modules": [LOGIT_SCORE], "settings": {"activation_fn": IDENTITY}}),
        ("qwen3", {"modules": [LOGIT_SCORE], "tie_word_embeddings": True, "settings": PROMPTS}),
        ("qwen3", {"modules": [("LogitScore", {"true_token_id": YES})]}),
        (
            "modernbert",
            {
                "modules": [
                    pooling("cls"),
                    dense(HIDDEN, 21, "activation.GELU"),
                    ("LayerNorm", {"dimension": 21}),
                    dense(21, 1, bias=True, module_output_name="scores"),
                ],
                "settings": PROMPTS,
            },
        ),
    ],
)
def test_other_heads_of_rerankers(tmp_path, family, options):
    folder = write_encoder(tmp_path, family, reranker=True, **options)
    assert_ranks_alike(folder, pairs_for(family), tolerance=2e-5)


@pytest.mark.parametrize(
    "mode", ["cls", "lasttoken", "max", "mean", "mean_sqrt_len_tokens", "weightedmean"]
)
def test_each_pooling_without_the_prompt(tmp_path, mode):
    modules = [pooling(mode, include_prompt=False), dense(HIDDEN, 9, "activation.Tanh", bias=True)]
    folder = write_encoder(tmp_path, modules=modules, settings=PROMPTS, limit=40)
    assert_embeds_alike(folder, prompt_name="query")


def test_the_default_prompt_lower_case_and_old_pooling_keys(tmp_path):
    old = {"word_embedding_dimension": HIDDEN, "pooling_mode_cls_token": True}
    modules = [("Pooling", old | {"pooling_mode_mean_tokens": False}), NORMALIZE]
    folder = write_encoder(tmp_path, "xlm-roberta", modules=modules, settings=PROMPTS)
    edit_json(folder / "sentence_bert_config.json", do_lower_case=True)
    assert_embeds_alike(folder)


def test_a_bare_encoder_pools_by_the_mean_within_its_tokenizers_limit(tmp_path):
    folder = write_encoder(tmp_path)
    (folder / "modules.json").unlink()
    edit_json(folder / "tokenizer_config.json", model_max_length=50)
    assert_embeds_alike(folder)


@pytest.mark.parametrize("family", ["modernbert", "nomic_bert", "gemma3_text"])
def test_a_folder_that_the_reference_saved(tmp_path, family):
    original = write_encoder(tmp_path / "original", family, settings=PROMPTS)
    embedder(original).save(str(tmp_path / "saved"), create_model_card=False)
    assert ask(tmp_path / "saved", TEXTS, truncate=True) == ask(original, TEXTS, truncate=True)


@pytest.fixture(scope="module")
def passages(test_data):
    """Paragraphs of all lengths, the longest past every limit, and several scripts."""
    lines = (test_data / "wikitext-2-raw-test.txt").read_text("utf-8").splitlines()
    lines = [line for line in lines if line.strip()]
    return [*lines[::140], max(lines, key=len), *SCRIPTS]


@pytest.mark.real_model
@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        *(
            pytest.param(name, marks=pytest.mark.peer)
            for name in (
                "sentence-transformers/all-mpnet-base-v2",
                "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
                "intfloat/e5-small-v2",
            )
        ),
    ],
)
def test_a_real_embedder(name, passages):
    folder = download_model(name, ENCODER_FILES)
    reference, answers = embedder(folder), ask(folder, passages, truncate=True)
    ids = reference.tokenizer(passages, truncation=True)["input_ids"]
    assert [answer["tokens"] for answer in answers] == ids
    assert max(map(len, ids)) == reference.max_seq_length
    expected = reference.encode(passages, batch_size=1)
    print("largest difference", np.abs(results_of(answers) - expected).max())
    np.testing.assert_allclose(results_of(answers), expected, rtol=0, atol=1e-5)


@pytest.mark.real_model
@pytest.mark.peer
def test_a_real_reranker(passages):
    queries = ["Who was the poet Du Fu?", "Where did the storm make landfall?", SCRIPTS[1]]
    pairs = [(queries[i % len(queries)], text) for i, text in enumerate(passages)]
    folder = download_model("cross-encoder/ms-marco-MiniLM-L6-v2", ENCODER_FILES)
    assert_ranks_alike(folder, pairs, 1e-4)
