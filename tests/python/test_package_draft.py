"""samebits.LLM(name, draft=other)."""

import gc

import pytest
from tiny_models import QUANTISABLE, make_config, make_weights, write_model

from samebits import LLM, errors


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("draft") / "model", **QUANTISABLE)


@pytest.mark.parametrize("tokenizer", [True, False])
def test_a_draft_changes_nothing_and_outlives_new_weights(model, tokenizer):
    plain = LLM(model, threads=1, tokenizer=tokenizer, speculate=0)
    drafting = LLM(model, threads=1, tokenizer=tokenizer, draft=model, draft_dtype="q8_0")
    for counter in "draft_model_tokens_accepted", "draft_model_tokens_rejected":
        (a,), (b,) = (
            llm.generate([[5, 6, 7]], max_tokens=40, frequency_penalty=1, ignore_eos=True)
            for llm in (plain, drafting)
        )
        assert (a.digest, plain.fingerprint) == (b.digest, drafting.fingerprint)
        assert drafting.counters()[counter] > 0
        for llm in plain, drafting:
            llm.load_weights(make_weights(make_config("llama", **QUANTISABLE), 1))
        gc.collect()


def test_a_draft_dtype_needs_a_draft(model):
    with pytest.raises(errors.ArgumentError, match="draft_dtype needs a draft"):
        LLM(model, draft_dtype="q8_0")
