"""The operations of samebits/ops.h on CPU tensors. Nothing here knows about autograd."""

import os
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits._arguments import compute_options
from samebits._c import Handle, ffi, lib, struct
from samebits.errors import UnsupportedError

ELEMENTS = {
    torch.float32: lib.SB_ELEMENT_F32,
    torch.float16: lib.SB_ELEMENT_F16,
    torch.bfloat16: lib.SB_ELEMENT_BF16,
}

# Threads share out rows, so elementwise work is cut into rows of this length.
_FLAT_ROW = 1024


def _view(tensor: Tensor) -> Any:
    """Of the last two dimensions; a vector is one row. The caller keeps the tensor alive."""
    if not tensor.is_cpu or tensor.dtype not in ELEMENTS:
        raise UnsupportedError(
            f"samebits computes on f32, f16 and bf16 tensors on the CPU, but this one is "
            f"{tensor.dtype} on {tensor.device}"
        )
    shape, strides = (1, *tensor.shape), (0, *tensor.stride())
    data = ffi.cast("void *", tensor.data_ptr())
    return ffi.new("sb_view *", (data, ELEMENTS[tensor.dtype], *shape[-2:], *strides[-2:]))


def _optional_view(tensor: Tensor | None) -> Any:
    return ffi.NULL if tensor is None else _view(tensor)


def _stack(tensor: Tensor) -> Any:
    return ffi.new("sb_stack *", (_view(tensor)[0], tensor.shape[0], tensor.stride(0)))


def _rows(x: Tensor) -> Tensor:
    return x.reshape(-1, x.shape[-1]).contiguous()


def _flat_pieces(dense: Tensor) -> tuple[Tensor, Tensor]:
    """The memory of a tensor without gaps, as some whole rows and the rest."""
    flat = dense.as_strided((dense.numel(),), (1,))
    whole = len(flat) - len(flat) % _FLAT_ROW
    return flat[:whole].view(-1, _FLAT_ROW), flat[whole:]


def _elementwise(call: Callable[..., None], *inputs: Tensor) -> Tensor:
    """Calls `call(y, *inputs)` on views. The result keeps the first input's layout."""
    y = torch.empty_like(inputs[0])
    alike = [x if x.stride() == y.stride() else torch.empty_like(y).copy_(x) for x in inputs]
    for pieces in zip(*map(_flat_pieces, (y, *alike)), strict=True):
        if pieces[0].numel():
            call(*map(_view, pieces))
    return y


class Kernels:
    """An sb_device, for one thread. Results have the first input's type unless one is given."""

    def __init__(self, numerics: str | int, isa: str, threads: int) -> None:
        options = ffi.new("sb_compute_options *", compute_options(numerics, isa, threads))
        self._handle = Handle(lib.sb_device_create, lib.sb_device_free, options)
        self._device = self._handle.pointer

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        y = x.new_empty(len(x), len(weight))
        lib.sb_ops_matmul(self._device, _view(y), _view(x), _view(weight), _optional_view(bias))
        return y

    def stacked_linear(self, x: Tensor, weight: Tensor) -> Tensor:
        y = x.new_empty(*x.shape[:2], weight.shape[1])
        lib.sb_ops_matmul_stacks(self._device, _stack(y), _stack(x), _stack(weight))
        return y

    def function(self, function: int, x: Tensor) -> Tensor:
        return _elementwise(lambda y, x: lib.sb_ops_apply(self._device, y, x, function), x)

    def activate(self, activation: int, x: Tensor) -> Tensor:
        return _elementwise(
            lambda y, x: lib.sb_ops_activate(self._device, y, x, activation, ffi.NULL), x
        )

    def power(self, x: Tensor, exponent: Tensor) -> Tensor:
        return _elementwise(lambda *views: lib.sb_ops_power(self._device, *views), x, exponent)

    def softmax(self, function: int, x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """Or log-softmax, over the last dimension."""
        rows = _rows(x)
        y = torch.empty_like(rows, dtype=dtype)
        lib.sb_ops_apply(self._device, _view(y), _view(rows), function)
        return y.view(x.shape)

    def sum(self, x: Tensor) -> Tensor:
        """Over the last dimension, in f32."""
        rows = _rows(x)
        y = rows.new_empty(len(rows), 1, dtype=torch.float32)
        lib.sb_ops_apply(self._device, _view(y), _view(rows), lib.SB_FUNCTION_SUM)
        return y.view(x.shape[:-1])

    def rms_norm(self, x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        rows = _rows(x)
        y = torch.empty_like(rows)
        lib.sb_ops_rms_norm(self._device, _view(y), _view(rows), _view(weight), epsilon)
        return y.view(x.shape)

    def layer_norm(self, x: Tensor, weight: Tensor, bias: Tensor | None, epsilon: float) -> Tensor:
        rows = _rows(x)
        y = torch.empty_like(rows)
        views = _view(y), _view(rows), _view(weight), _optional_view(bias)
        lib.sb_ops_layer_norm(self._device, *views, epsilon)
        return y.view(x.shape)

    def attention(self, q: Tensor, k: Tensor, v: Tensor, options: Any) -> Tensor:
        """The engine's, over one sequence. A row holds the heads of one position."""
        y = torch.empty_like(q)
        lib.sb_ops_attention(self._device, *map(_view, (y, q, k, v)), options)
        return y

    def masked_attention(
        self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float
    ) -> tuple[Tensor, Tensor]:
        """On [batch, heads, positions, size]. Also returns each query's log Σ exp(score)."""
        batch, heads, queries, _ = q.shape
        y = torch.empty_like(q)
        # PyTorch's own backward pass expects this layout.
        log_sums = q.new_empty(batch, queries, heads, dtype=torch.float32).transpose(1, 2)
        masks = None if mask is None else mask.expand(*log_sums.shape, k.shape[2])
        for i in range(batch):
            options = struct(
                "sb_masked_attention_options",
                scale=scale,
                causal=causal,
                mask=None if masks is None else _stack(masks[i]),
                log_sums=_stack(log_sums[i, :, :, None]),
            )
            stacks = (_stack(x[i]) for x in (y, q, k, v))
            lib.sb_ops_masked_attention(self._device, *stacks, options)
        return y, log_sums


class _Latest(threading.local):
    key: tuple[object, ...] = ()
    kernels: Kernels


_latest = _Latest()


def kernels(numerics: str | int = "1", isa: str = "auto") -> Kernels:
    """This thread's kernels, with as many threads as PyTorch is set to use."""
    threads = torch.get_num_threads()
    key = (numerics, isa, threads, os.getpid())
    if _latest.key != key:
        _latest.kernels = Kernels(numerics, isa, threads)
        _latest.key = key
    return _latest.kernels
