"""The backward pass of the fused attention. It runs inside the mode, like the other formulas."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from samebits.torch._padding import HIDING_VALUE, find_layout, has_gap


def _hidden(q: Tensor, k: Tensor, mask: Tensor | None, is_causal: bool) -> Tensor:
    hidden = q.new_zeros(q.shape[-2], k.shape[-2], dtype=torch.bool)
    if is_causal:
        hidden = (~hidden).triu(1)
    return hidden if mask is None else hidden | (mask.float() <= HIDING_VALUE)


def _weights_and_score_gradient(
    gradient: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    y: Tensor,
    mask: Tensor | None,
    hidden: Tensor,
    scale: float,
) -> tuple[Tensor, Tensor]:
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], dim=1) for x in (k, v))
    scores = q @ k.mT * scale
    if mask is not None:
        scores += mask
    weights = scores.masked_fill(hidden, -math.inf).softmax(-1).masked_fill(hidden, 0)
    return weights, weights * (gradient @ v.mT - (gradient * y).sum(-1, keepdim=True))


def _gradients(
    tensors: list[Tensor], mask: Tensor | None, hidden: Tensor, scale: float
) -> list[Tensor]:
    gradient, q, k, v, y = tensors
    group = q.shape[1] // k.shape[1]
    weights, of_scores = _weights_and_score_gradient(gradient, q, k, v, y, mask, hidden, scale)
    of_scores = of_scores * scale
    shared = of_scores.mT @ q, weights.mT @ gradient
    of_q = of_scores @ k.repeat_interleave(group, dim=1)
    return [of_q, *(x.unflatten(1, (-1, group)).sum(2) for x in shared)]


def _sequences(visible: Tensor, gradient: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """The queries and keys of each sequence in one row of a batch, without the padding."""
    layout = find_layout(visible)
    numbers = layout.starts.cumsum(0) * layout.seen
    counts = visible.any(1)
    if len(counts) == len(layout.seen):  # padding may see keys, but nothing depends on its result
        counts &= layout.seen | gradient.any((0, 2))
    for number in range(1, int(numbers.max()) + 1):
        queries = counts & (numbers[layout.first] == number)
        if queries.any():
            yield queries.nonzero()[:, 0], (numbers == number).nonzero()[:, 0]


def _gradients_by_sequence(
    tensors: list[Tensor], mask: Tensor, hidden: Tensor, scale: float
) -> list[Tensor]:
    """Sums run over each sequence as if it were alone, wherever in its row it lies."""
    gradient, q, k, v, y = tensors
    results = [torch.zeros_like(x) for x in (q, k, v)]
    for row in range(len(q)):
        for queries, keys in _sequences(~hidden[row].all(0), gradient[row]):
            places = queries, queries, keys, keys, queries
            own = [x[row, None][:, :, at] for x, at in zip(tensors, places, strict=True)]
            own_mask, own_hidden = (x[row][:, queries[:, None], keys] for x in (mask, hidden))
            parts = _gradients(own, own_mask, own_hidden, scale)
            for result, at, part in zip(results, places[1:], parts, strict=False):
                result[row].index_copy_(1, at, part[0])
    return results


def attention_backward(
    gradient: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    y: Tensor,
    log_sums: Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    scale = 1 / math.sqrt(q.shape[-1]) if scale is None else scale
    tensors = [x.float() for x in (gradient, q, k, v, y)]
    hidden = _hidden(q, k, attn_mask, is_causal)
    if attn_mask is not None:
        shape = (len(q), *(1, *hidden.shape)[-3:])
        attn_mask, hidden = attn_mask.expand(shape), hidden.expand(shape)
        layout = find_layout(~hidden.all(1))
        if has_gap(layout.seen) or layout.starts[:, 1:].any():
            results = _gradients_by_sequence(tensors, attn_mask, hidden, scale)
            return tuple(x.to(gradient.dtype) for x in results)
    return tuple(x.to(gradient.dtype) for x in _gradients(tensors, attn_mask, hidden, scale))


class MaskGradient(torch.autograd.Function):
    """Passes attention's result on, and gives the mask the gradient that the operator does not."""

    @staticmethod
    def forward(
        context: Any, y: Tensor, mask: Tensor, inputs: list[Tensor], is_causal: bool, scale: float
    ) -> Tensor:
        context.save_for_backward(*inputs, y, mask)
        context.options = is_causal, scale
        return y.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, y, mask = (x.float() for x in context.saved_tensors)
        is_causal, scale = context.options
        hidden = _hidden(q, k, mask, is_causal)
        _, of_scores = _weights_and_score_gradient(
            gradient.float(), q, k, v, y, mask, hidden, scale
        )
        return gradient, of_scores.sum_to_size(mask.shape), None, None, None
