"""Convolutions of any rank, as products of patches with filters, in f32 and rounded once.

A patch is one row of the matmul: its channels in order, and within each its taps. Like the rest of
_operators.py, these run outside the mode.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from samebits.torch._kernels import Kernels
from samebits.torch._operators import reduce, require

_PATCH_ELEMENTS = 1 << 24  # a batch is taken in parts whose patches have about this many


@dataclass(frozen=True)
class _Window:
    """How a filter moves over an image. Each list has an entry for each spatial dimension."""

    taps: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    groups: int

    @property
    def spans(self) -> list[int]:
        return [(taps - 1) * gap + 1 for taps, gap in zip(self.taps, self.dilation, strict=True)]

    def pad(self, image: Tensor, sign: int = 1) -> Tensor:
        return functional.pad(image, [sign * p for p in reversed(self.padding) for _ in range(2)])

    def view(self, padded: Tensor) -> Tensor:
        """[batch, channels, *places, *taps], in the image's own memory."""
        for axis, span in enumerate(self.spans):
            padded = padded.unfold(2 + axis, span, self.stride[axis])[..., :: self.dilation[axis]]
        return padded

    def rows(self, x: Tensor) -> Tensor:
        """From [batch, channels, *places, ...] to [groups, batch × places, channels × ...]."""
        rank = len(self.taps)
        grouped = x.unflatten(1, (self.groups, -1)).movedim(2, 2 + rank).transpose(0, 1)
        return grouped.flatten(2 + rank).flatten(1, 1 + rank)

    def images(self, rows: Tensor, places: Sequence[int], taps: Sequence[int] = ()) -> Tensor:
        """The reverse of rows()."""
        grouped = rows.unflatten(2, (-1, *taps)).unflatten(1, (-1, *places))
        return grouped.transpose(0, 1).movedim(2 + len(places), 2).flatten(1, 2)

    def filters(self, weight: Tensor) -> Tensor:
        return weight.float().flatten(1).unflatten(0, (self.groups, -1))


def _window(weight: Tensor, *settings: Sequence[int], groups: int) -> _Window:
    taps = weight.shape[2:]
    require(all(len(values) in (1, len(taps)) for values in settings))
    stride, padding, dilation = (list(values) * (len(taps) // len(values)) for values in settings)
    require(min(*stride, *dilation, groups) > 0 and min(padding) >= 0)
    require(len(weight) % groups == 0)
    return _Window(taps, stride, padding, dilation, groups)


def _parts(batch: Tensor, elements_each: int) -> Sequence[Tensor]:
    return list(batch.split(max(1, _PATCH_ELEMENTS // elements_each)))


def _gather(kernels: Kernels, window: _Window, x: Tensor, weight: Tensor) -> Tensor:
    """Each place gets its patch's product with each filter."""
    padded = window.pad(x.float())
    require(x.shape[1] == weight.shape[1] * window.groups)
    require(all(size >= span for size, span in zip(padded.shape[2:], window.spans, strict=True)))
    patches, filters = window.view(padded), window.filters(weight)
    products = (
        kernels.stacked_linear(window.rows(part), filters)
        for part in _parts(patches, patches[0].numel())
    )
    return torch.cat([window.images(y, patches.shape[2 : x.dim()]) for y in products])


def _spread(
    kernels: Kernels, window: _Window, y: Tensor, weight: Tensor, sizes: Sequence[int]
) -> Tensor:
    """The transpose of _gather(), to an image of `sizes`. Overlaps add up in the taps' order."""
    require(y.shape[1] == len(weight) and min(sizes) > 0)
    places, channels = y.shape[2:], weight.shape[1] * window.groups
    filters, results = window.filters(weight).mT, []
    for part in _parts(y.float(), channels * math.prod([*places, *window.taps])):
        rows = kernels.stacked_linear(window.rows(part), filters)
        patches = window.images(rows, places, window.taps)
        padded = window.pad(part.new_zeros(len(part), channels, *sizes))
        targets = window.view(padded)[(..., *map(slice, places), *[slice(None)] * len(places))]
        for tap in itertools.product(*map(range, window.taps)):
            targets[(..., *tap)] += patches[(..., *tap)]
        results.append(window.pad(padded, sign=-1))
    return torch.cat(results)


def _weight_gradient(kernels: Kernels, window: _Window, x: Tensor, y: Tensor) -> Tensor:
    """For _gather() from `x` to `y`."""
    patches = window.view(window.pad(x.float()))
    patches = patches[(..., *map(slice, y.shape[2:]), *[slice(None)] * len(window.taps))]
    parts = (_parts(batch, patches[0].numel()) for batch in (y.float(), patches))
    first, *others = (
        kernels.stacked_linear(window.rows(outputs).mT, window.rows(inputs).mT)
        for outputs, inputs in zip(*parts, strict=True)
    )
    return sum(others, first)


def convolution(
    kernels: Kernels,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Tensor:
    require(x.dim() == weight.dim() > 2 and x.dtype == weight.dtype and x.is_floating_point())
    window = _window(weight, stride, padding, dilation, groups=groups)
    if transposed:
        extras = list(output_padding) * (len(window.taps) // len(output_padding))
        sizes = []
        for axis, span in enumerate(window.spans):
            require(0 <= extras[axis] < max(window.stride[axis], window.dilation[axis]))
            reach = (x.shape[2 + axis] - 1) * window.stride[axis] + span
            sizes.append(reach - 2 * window.padding[axis] + extras[axis])
        y = _spread(kernels, window, x, weight, sizes)
    else:
        y = _gather(kernels, window, x, weight)
    if bias is not None:
        require(bias.shape == y.shape[1:2] and bias.dtype == x.dtype)
        y += bias.view(-1, *[1] * len(window.taps))
    return y.to(x.dtype).contiguous()


def convolution_backward(
    kernels: Kernels,
    gradient: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_sizes: Sequence[int] | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    window = _window(weight, stride, padding, dilation, groups=groups)
    of_x = of_weight = of_bias = None
    if wanted[0] and transposed:
        of_x = _gather(kernels, window, gradient, weight)[(..., *map(slice, x.shape[2:]))]
    elif wanted[0]:
        of_x = _spread(kernels, window, gradient, weight, x.shape[2:])
    if wanted[1]:
        images = (gradient, x) if transposed else (x, gradient)
        of_weight = _weight_gradient(kernels, window, *images).view(weight.shape)
    if wanted[2]:
        of_bias = reduce(False, kernels, gradient, [0, *range(2, gradient.dim())])
    return tuple(y if y is None else y.to(x.dtype) for y in (of_x, of_weight, of_bias))


CONVOLUTIONS: dict[str, Callable[..., Any]] = {
    "convolution": convolution,
    "convolution_backward": convolution_backward,
}
