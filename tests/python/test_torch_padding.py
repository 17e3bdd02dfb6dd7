"""Under batch_invariant(), padding either changes no bit or is refused."""

import pytest

torch = pytest.importorskip("torch")
from torch.nn import functional as F  # noqa: E402

from samebits.torch import NotCoveredError, NotCoveredWarning, batch_invariant  # noqa: E402

F32, BF16 = torch.float32, torch.bfloat16


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    torch.set_num_threads(1)
    torch.manual_seed(0)


def written_out(q, k, v, visible):
    mask = torch.where(visible, 0, torch.finfo(q.dtype).min).to(q.dtype)
    return (q @ k.mT + mask).softmax(-1, dtype=F32).to(q.dtype) @ v


def causal(size, window=None):
    visible = torch.ones(size, size, dtype=torch.bool).tril()
    return visible.triu(1 - window) if window else visible


def row(*runs):
    """Lengths of padding and of tokens, in turn."""
    return torch.cat([torch.full((size,), i % 2 == 1) for i, size in enumerate(runs)])


def padded_and_alone(attend, present, dtype, window=None):
    q, k, v = torch.randn(3, 1, 2, len(present), 16).to(dtype)
    padded = attend(q, k, v, causal(len(present), window) & present)[:, :, present]
    return padded, attend(
        *(x[:, :, present] for x in (q, k, v)), causal(int(present.sum()), window)
    )


@pytest.mark.parametrize(
    ("runs", "dtype", "window"),
    [
        ((0, 300, 13), F32, None),
        ((0, 301, 13), BF16, 40),
        ((13, 243), F32, None),
        ((14, 100), BF16, None),
        ((256, 300), F32, None),
        ((270, 30), F32, None),
    ],
)
def test_written_out_attention_runs_where_padding_is_harmless(runs, dtype, window):
    with batch_invariant():
        assert torch.equal(*padded_and_alone(written_out, row(*runs), dtype, window))


@pytest.mark.parametrize(
    ("runs", "dtype", "window"),
    [
        ((13, 300), F32, None),
        ((240, 30), F32, None),
        ((13, 300), F32, 40),
        ((0, 40, 5, 40), F32, None),
    ],
)
def test_written_out_attention_is_refused_where_padding_changes_it(runs, dtype, window):
    with batch_invariant(), pytest.raises(NotCoveredError, match="padding moves its keys"):
        padded_and_alone(written_out, row(*runs), dtype, window)
    with batch_invariant(strict=False), pytest.warns(NotCoveredWarning):
        assert not torch.equal(*padded_and_alone(written_out, row(*runs), dtype, window))


def test_bf16_is_refused_under_odd_left_padding_of_any_length():
    with torch.inference_mode(), batch_invariant(), pytest.raises(NotCoveredError):
        padded_and_alone(written_out, row(3, 20), BF16)


def test_a_window_over_a_cache_is_told_from_left_padding():
    q, k, v = torch.randn(3, 1, 2, 301, 16)

    def decode(visible):
        with batch_invariant():
            written_out(q[:, :, :-1], k[:, :, :-1], v[:, :, :-1], visible[:-1, :-1])
            return written_out(q[:, :, -1:], k, v, visible[-1:])

    with batch_invariant():
        whole = written_out(q, k, v, causal(301, 100))
    assert torch.equal(decode(causal(301, 100)), whole[:, :, -1:])

    q, k, v = (x[:, :, :257] for x in (q, k, v))  # only the new token passes the first block
    with pytest.raises(NotCoveredError):
        decode(causal(257) & row(5, 252))


def test_a_masked_vocabulary_is_not_taken_for_attention():
    head, states = torch.nn.Linear(8, 600), torch.randn(2, 3, 8, requires_grad=True)
    with batch_invariant():
        odds = head(states).masked_fill(~row(7, 300, 9, 284), -torch.inf).softmax(-1)
        (odds @ head.weight).sum().backward()
    assert states.grad.any()


def test_fused_attention_is_refused_where_a_mild_mask_changes_it():
    def attend(q, k, v, visible):
        return F.scaled_dot_product_attention(q, k, v, torch.where(visible, 0.0, -10000.0))

    with batch_invariant():
        for runs in (0, 300, 13), (13, 200):
            assert torch.equal(*padded_and_alone(attend, row(*runs), F32))
        with pytest.raises(NotCoveredError, match="too mild"):
            padded_and_alone(attend, row(13, 300), F32)


def fused_with_gradients(inputs, visible, gradient):
    inputs = [x.clone().requires_grad_() for x in inputs]
    y = F.scaled_dot_product_attention(*inputs, visible, enable_gqa=True)
    return torch.autograd.grad(y, inputs, gradient)


@pytest.mark.parametrize("is_causal", [True, False])
@pytest.mark.parametrize("neighbour", ["padding", "another sequence"])
def test_fused_attention_has_the_same_gradients_wherever_a_sequence_lies(is_causal, neighbour):
    present = row(21, 80, 5, 227, 7) if neighbour == "padding" else row(33, 307)
    everything = causal(340) if is_causal else torch.ones(340, 340, dtype=torch.bool)
    visible = everything & (present if neighbour == "padding" else present == present[:, None])
    inputs = [torch.randn(1, heads, 340, 8) for heads in (4, 2, 2)]
    noise = torch.randn(1, 4, 340, 8)
    with batch_invariant():
        padded = fused_with_gradients(inputs, visible, noise * present[:, None])
        own = [x[:, :, present] for x in inputs]
        alone = fused_with_gradients(own, everything[:307, :307], noise[:, :, present])
        of_every_query = fused_with_gradients(inputs, visible, noise)
    assert all(torch.equal(a[:, :, present], b) for a, b in zip(padded, alone, strict=True))
    torch.testing.assert_close(of_every_query, fused_with_gradients(inputs, visible, noise))


def test_a_mask_that_needs_a_gradient_gets_it_and_changes_no_bit():
    inputs = [torch.randn(2, 2, 9, 8), *torch.randn(2, 2, 2, 11, 8), torch.randn(2, 1, 11)]
    inputs = [x.clone().requires_grad_() for x in inputs]
    noise = torch.randn(2, 2, 9, 8)
    with batch_invariant():
        y = F.scaled_dot_product_attention(*inputs)
        gradients = torch.autograd.grad(y, inputs, noise)
        with torch.no_grad():
            assert torch.equal(y, F.scaled_dot_product_attention(*inputs))
    wanted = torch.autograd.grad(F.scaled_dot_product_attention(*inputs), inputs, noise)
    torch.testing.assert_close(gradients, wanted)
