"""Small models with the keys and quirks of popular checkpoints, which must not be refused."""

import json

import numpy as np
import pytest
from cli_helpers import chat, completion, first_choice, from_jsonl, to_jsonl
from forward_pass import describe
from tiny_models import PLAIN_ADDED_TOKENS, TOKENIZER_SIZE, write_model
from tiny_models.gguf_files import write_gguf


@pytest.mark.parametrize(
    ("family", "keys"),
    [
        ("llama", {"vocab_size": 277, "rope.dimension_count": 18}),
        ("llama", {"expert_count": 0, "expert_used_count": 0}),
        ("llama", {"rope.scaling.type": "none", "rope.scaling.finetuned": False}),
        ("qwen2", {"use_parallel_residual": True}),
        ("qwen3_moe", {"expert_shared_feed_forward_length": 0}),
    ],
    ids=str,
)
def test_gguf_keys_without_effect_are_skipped(tmp_path, family, keys):
    folder = write_model(tmp_path / "model", family)
    assert describe(write_gguf(tmp_path / "model.gguf", folder, keys=keys)) == describe(folder)


def test_a_token_past_the_embeddings_fails_only_where_it_is_used(samebits, tmp_path):
    """The text-only Gemma 3 models have no row for the image token of their tokenizer."""
    write_model(tmp_path, "gemma3_text", vocab_size=TOKENIZER_SIZE - 1)
    schema = {"name": "answer", "schema": {"type": "boolean"}}
    requests = [
        completion("plain", logprobs=5),
        chat(
            "constrained",
            [{"role": "user", "content": "Yes?"}],
            response_format={"type": "json_schema", "json_schema": schema},
        ),
        completion("past", PLAIN_ADDED_TOKENS[-1]),
    ]
    output = samebits("batch", "-m", tmp_path, "-", stdin=to_jsonl(requests), status=None).stdout
    plain, constrained, past = from_jsonl(output)
    assert np.isfinite(first_choice(plain)["logprobs"]["token_logprobs"]).all()
    assert json.loads(first_choice(constrained)["message"]["content"]) in (True, False)
    assert past["response"]["status_code"] == 400
    assert str(TOKENIZER_SIZE - 1) in past["response"]["body"]["error"]["message"]
