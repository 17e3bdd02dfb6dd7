"""The steps of the engine's forward pass, with gradients.

Values come from the kernels, or from single IEEE operations, which PyTorch rounds as the engine
does. Gradients come from PyTorch, in f32, and pass straight through every rounding.
"""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from samebits._c import lib
from samebits._repeats import GREEDY_BELOW
from samebits.errors import ArgumentError
from samebits.torch._kernels import kernels

_BF16_FLOOR = 2.0**-56
_ACTIVATIONS: dict[int, Callable[[Tensor], Tensor]] = {
    lib.SB_ACTIVATION_SILU: functional.silu,
    lib.SB_ACTIVATION_GELU_TANH: partial(functional.gelu, approximate="tanh"),
    lib.SB_ACTIVATION_GELU_ERF: functional.gelu,
    lib.SB_ACTIVATION_GELU_ERF_F32: functional.gelu,
    lib.SB_ACTIVATION_RELU: functional.relu,
}


class _Twinned(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, kernel: Callable[..., Tensor], twin: Callable[..., Tensor], *inputs: Tensor
    ) -> Tensor:
        context.twin = twin
        context.save_for_backward(*inputs)
        return kernel(*inputs)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs = [x.detach().requires_grad_() for x in context.saved_tensors]
        with torch.enable_grad():
            y = context.twin(*inputs)
        return None, None, *torch.autograd.grad(y, inputs, gradient)


def _twinned(kernel: Callable[..., Tensor], twin: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """The value of `kernel`, with the gradient of `twin`, which is its formula in PyTorch."""
    y: Tensor = _Twinned.apply(kernel, twin, *inputs)
    return y


class _Product(torch.autograd.Function):
    """A twin would multiply once more for nothing."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, dtype: torch.dtype) -> Tensor:
        context.save_for_backward(x, weight)
        return kernels().linear(x, weight.to(dtype))

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = context.saved_tensors
        of_x = gradient @ weight.float() if context.needs_input_grad[0] else None
        of_weight = gradient.mT @ x if context.needs_input_grad[1] else None
        return of_x, of_weight, None


class Matrix(nn.Module):
    """Weights of [outputs, inputs], which project or embed. Activations are always f32."""

    def __init__(self, outputs: int, inputs: int, bias: bool = False) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs))
        self.bias = nn.Parameter(torch.empty(outputs)) if bias else None
        self.rounded_to: torch.dtype | None = None  # set where `weight` is a master copy

    @property
    def dtype(self) -> torch.dtype:
        """The type that picks the arithmetic."""
        return self.rounded_to or self.weight.dtype

    def extra_repr(self) -> str:
        return f"{list(self.weight.shape)}, bias={self.bias is not None}, dtype={self.dtype}"

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = _Product.apply(x, self.weight, self.dtype)
        return y if self.bias is None else y + self.bias

    def embed(self, token_ids: Tensor) -> Tensor:
        def as_loaded(rows: Tensor) -> Tensor:
            rows = rows.to(self.dtype).to(torch.float32, copy=True)
            if self.dtype != torch.bfloat16:
                return rows
            return torch.where(rows.abs() < _BF16_FLOOR, rows * 0, rows)

        return _twinned(as_loaded, Tensor.float, functional.embedding(token_ids, self.weight))


class RMSNorm(nn.Module):
    def __init__(self, size: int, epsilon: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(size))
        self.epsilon = epsilon

    def forward(self, x: Tensor) -> Tensor:
        return _twinned(
            partial(kernels().rms_norm, epsilon=self.epsilon),
            lambda x, weight: functional.rms_norm(x, weight.shape, weight, self.epsilon),
            x,
            self.weight.float(),
        )


def activate(activation: int, x: Tensor) -> Tensor:
    return _twinned(partial(kernels().activate, activation), _ACTIVATIONS[activation], x)


class Rotation:
    """RoPE at some positions."""

    def __init__(self, rope: SimpleNamespace, positions: Tensor) -> None:
        frequencies = torch.tensor(rope.frequencies, dtype=torch.float32)
        angles = positions.float()[:, None, None] * frequencies
        self.cosines = kernels().function(lib.SB_FUNCTION_COS, angles) * rope.magnitude
        self.sines = kernels().function(lib.SB_FUNCTION_SIN, angles) * rope.magnitude

    def __call__(self, heads: Tensor) -> Tensor:
        a, b = heads.chunk(2, dim=-1)
        return torch.cat([a * self.cosines - b * self.sines, b * self.cosines + a * self.sines], -1)


def attend(q: Tensor, k: Tensor, v: Tensor, lengths: Sequence[int], options: Any) -> Tensor:
    """Causal attention over sequences that lie end to end. A row holds one position's heads."""

    def twin(*rows: Tensor) -> Tensor:
        query, key, value = (x.view(1, len(x), -1, options.head_size).transpose(1, 2) for x in rows)
        seen = torch.ones(len(rows[0]), len(rows[0]), dtype=torch.bool).tril()
        y = functional.scaled_dot_product_attention(
            query,
            key,
            value,
            attn_mask=seen.triu(1 - options.window) if options.window else seen,
            scale=options.scale,
            enable_gqa=True,
        )
        return y[0].transpose(0, 1).flatten(1)

    kernel = partial(kernels().attention, options=options)
    sequences = zip(*(torch.split(x, list(lengths)) for x in (q, k, v)), strict=True)
    return torch.cat([_twinned(kernel, twin, *rows) for rows in sequences if len(rows[0])])


def log_softmax(logits: Tensor, temperature: float = 1.0) -> Tensor:
    """The sampler's logprobs of rows of logits, in f32, with gradients.

    At temperature 1 they are its `raw` logprobs, and otherwise its `processed` ones.
    """
    if not 0 <= temperature < float("inf"):
        raise ArgumentError(f"temperature is {temperature}, but it must be finite and at least 0")
    scaled = logits.float()
    if scaled.numel() == 0:
        return scaled
    divisor = torch.tensor(temperature, dtype=torch.float32)
    if divisor >= GREEDY_BELOW and divisor != 1:
        scaled = (scaled - scaled.detach().amax(-1, keepdim=True)) / divisor
    kernel = partial(kernels().softmax, lib.SB_FUNCTION_LOG_SOFTMAX)
    return _twinned(kernel, lambda x: x.log_softmax(-1), scaled)
