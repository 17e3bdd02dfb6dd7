"""Experts, convolutions and recurrent layers of transformers under batch_invariant()."""

import copy

import pytest

torch = pytest.importorskip("torch")

from samebits.torch import NotCoveredError, batch_invariant  # noqa: E402

SMALL = {
    "vocab_size": 90,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "hidden_size": 72,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
}
EXPERTS = {"num_local_experts": 6, "num_experts_per_tok": 3}
FAMILIES = {
    "qwen3_moe": {**EXPERTS, "moe_intermediate_size": 48},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "llama4_text": {**EXPERTS, "intermediate_size_mlp": 40},
    "mamba2": {"num_heads": 18, "n_groups": 1, "state_size": 8, "chunk_size": 8},
    "llama": {},
}


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    torch.set_num_threads(1)
    torch.manual_seed(0)


def build(family, **options):
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.for_model(family, **SMALL, **FAMILIES[family])
    return AutoModelForCausalLM.from_config(config, **options).eval()


def last_row(model, ids, own):
    """The logits of the last row's own tokens, and the gradient of their embeddings."""
    mask = torch.ones_like(ids)
    mask[-1] = 0
    mask[-1, own] = 1
    embeddings = model.get_input_embeddings()(ids).detach().requires_grad_()
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    output = model(inputs_embeds=embeddings, attention_mask=mask, position_ids=positions)
    logits = output.logits[-1, own]
    logits.square().sum().backward()
    return torch.cat([logits, embeddings.grad[-1, own]], dim=1)


def is_same_alone(model, length, own):
    ids = torch.randint(3, 90, (3, length))
    return torch.equal(last_row(model, ids, own), last_row(model, ids[-1:, own], slice(None)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["f32", "bf16"])
@pytest.mark.parametrize("family", ["qwen3_moe", "lfm2", "llama4_text"])
def test_logits_and_gradients_are_the_same_alone_and_in_a_batch(family, dtype, monkeypatch):
    if dtype == torch.bfloat16:  # see "Padding" in docs/reference/python.md
        monkeypatch.setenv("TRANSFORMERS_SDPA_FORCE_GQA", "1")
    model = build(family, dtype=dtype)
    with batch_invariant():
        assert is_same_alone(model, 4, slice(None))
        assert is_same_alone(model, 20, slice(13))
        assert is_same_alone(model, 280, slice(13, None))


@pytest.mark.parametrize("family", ["qwen3_moe", "lfm2", "mamba2"])
def test_weights_get_their_usual_gradients(family):
    stock, ids = build(family), torch.randint(3, 90, (2, 11))
    ours = copy.deepcopy(stock)
    stock(ids, labels=ids).loss.backward()
    with batch_invariant():
        ours(ids, labels=ids).loss.backward()
    for (name, wanted), got in zip(stock.named_parameters(), ours.parameters(), strict=True):
        assert (got.grad - wanted.grad).norm() <= 1e-4 * wanted.grad.norm(), name


def test_experts_generate_the_same_alone_and_in_a_batch():
    model, ids = build("qwen3_moe"), torch.randint(3, 90, (3, 9))
    ids[-1, :4] = 0

    def logits(ids):
        options = {"output_logits": True, "return_dict_in_generate": True, "min_new_tokens": 3}
        grown = model.generate(ids, attention_mask=(ids != 0).long(), max_new_tokens=3, **options)
        return torch.stack(grown.logits, 1)[-1]

    assert not torch.equal(logits(ids), logits(ids[-1:, 4:]))
    with batch_invariant():
        assert torch.equal(logits(ids), logits(ids[-1:, 4:]))


@pytest.mark.parametrize(("family", "cause"), [("llama", "its keys"), ("mamba2", "in chunks")])
def test_left_padding_that_would_change_the_bits_is_refused(family, cause):
    model = build(family, attn_implementation="eager")
    with batch_invariant():
        assert is_same_alone(model, 280, slice(267))
        with pytest.raises(NotCoveredError, match=cause):
            is_same_alone(model, 280, slice(13, None))


@pytest.mark.parametrize("options", [{"foreach": True}, {"fused": True}], ids=["foreach", "fused"])
def test_optimisers_take_their_usual_steps(options):
    stock = torch.nn.Linear(9, 5)
    ours, x = copy.deepcopy(stock), torch.randn(4, 9)

    def step(model):
        model(x).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)
        torch.optim.AdamW(model.parameters(), 0.1, **options).step()

    step(stock)
    batch_invariant(strict=True)(step)(ours)
    torch.testing.assert_close(ours.state_dict(), stock.state_dict())
