"""ATen operators written in terms of others. They run inside the mode, which checks each step."""

import math
from collections.abc import Callable, Sequence
from functools import reduce, wraps
from typing import Any

import torch
from torch import Tensor

from samebits.torch._attention_gradient import attention_backward
from samebits.torch._kernels import ELEMENTS
from samebits.torch._operators import require

Dimensions = Sequence[int] | None


def _in_f32(formula: Callable[..., Any], promotes_integers: bool) -> Callable[..., Any]:
    """Rounds once, at the end, to the type that the tensors promote to."""

    @wraps(formula)
    def widened(*arguments: Any, **options: Any) -> Any:
        tensors = [x for x in arguments if isinstance(x, Tensor)]
        deciding = [x for x in tensors if x.dim()] or tensors
        dtype = reduce(torch.promote_types, (x.dtype for x in deciding))
        if not dtype.is_floating_point:
            require(promotes_integers)
            dtype = torch.get_default_dtype()
        require(dtype != torch.float64)
        y = formula(*(x.float() if isinstance(x, Tensor) else x for x in arguments), **options)
        return tuple(part.to(dtype) for part in y) if isinstance(y, tuple) else y.to(dtype)

    return widened


def _scaled(x: Tensor | float, factor: float) -> Any:
    return x if factor == 1 else x * factor


def _add_scaled(a: Tensor | float, b: Tensor | float, alpha: float) -> Tensor:
    dtype = torch.result_type(a, b)
    require(dtype in ELEMENTS)
    first, second = (torch.as_tensor(x, dtype=torch.float32, device="cpu") for x in (a, b))
    return (first + second * alpha).to(dtype)


def _log2(x: Tensor) -> Tensor:
    """Exact at powers of two, which code that picks a scale or a bucket relies on."""
    fraction, exponent = x.frexp()
    is_low = fraction < math.sqrt(0.5)
    near_one = torch.where(is_low, fraction * 2, fraction)
    return near_one.log() / math.log(2) + (exponent - is_low.int())


def _softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    return torch.where(x * beta > threshold, x, (x * beta).exp().log1p() / beta)


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return torch.where(x > 0, x * scale, (x * input_scale).expm1() * (alpha * scale))


def _glu(x: Tensor, dim: int = -1) -> Tensor:
    require(x.shape[dim] % 2 == 0)
    value, gate = x.chunk(2, dim)
    return value * gate.sigmoid()


def _log_sigmoid(x: Tensor) -> tuple[Tensor, Tensor]:
    kept_for_backward = (-x.abs()).exp()
    return x.clamp(max=0) - kept_for_backward.log1p(), kept_for_backward


def _lerp(start: Tensor, end: Tensor, weight: Tensor | float) -> Tensor:
    """From the nearer end, so that both are met exactly."""
    if isinstance(weight, Tensor):
        gap = end - start
        return torch.where(weight.abs() < 0.5, start + gap * weight, end - gap * (1 - weight))
    if abs(weight) < 0.5:
        return start + (end - start) * weight
    return end - (end - start) * (1 - weight)


def _log_sum_exp(x: Tensor, dim: Sequence[int], keepdim: bool = False) -> Tensor:
    top = x.amax(dim, keepdim=True)
    top = top.masked_fill(top.isinf(), 0)
    y = (x - top).exp().sum(tuple(dim), keepdim).log()
    return y + top.view(y.shape)


def _variance_and_mean(
    x: Tensor, dim: Dimensions = None, *, correction: float | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    dims = tuple(dim or ())
    mean = x.mean(dims, keepdim=True)
    squares = (x - mean).square().sum(dims, keepdim)
    freedom = x.numel() // mean.numel() - (1 if correction is None else correction)
    return squares / max(freedom, 0), mean.view(squares.shape)


def _vector_norm(
    x: Tensor,
    order: float = 2,
    dim: Dimensions = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    require(x.is_floating_point())
    sizes, dims = x.float().abs(), tuple(dim or ())
    if math.isinf(order):
        y = sizes.amax(dims, keepdim) if order > 0 else sizes.amin(dims, keepdim)
    elif order == 0:
        y = (sizes != 0).sum(dims, keepdim)
    else:
        y = (sizes**order).sum(dims, keepdim)
        y = y.sqrt() if order == 2 else y ** (1 / order)
    return y.to(dtype or x.dtype)


def _accumulate(x: Tensor, indices: Sequence[Tensor | None], values: Tensor, *_: bool) -> Tensor:
    """index_put with `accumulate`, whose own additions race when indices repeat."""
    every_place = torch.arange(x.numel(), device="cpu").view(x.shape)
    places = torch.ops.aten.index(every_place, indices)
    addends = values.expand(places.shape).flatten()
    return x.flatten().index_add(0, places.flatten(), addends).view(x.shape)


def _complex_product(a: Tensor | complex, b: Tensor | complex) -> Tensor:
    """Some models rotate their queries and keys with this."""
    x, y = (torch.as_tensor(z, dtype=torch.complex64).resolve_conj() for z in (a, b))
    return torch.complex(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)


def _solve_triangular(
    a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """By substitution, one unknown after another."""
    require(a.dim() > 1 and b.dim() > 1)
    if not left:
        return _solve_triangular(a.mT, b.mT, upper=not upper, unitriangular=unitriangular).mT
    size = b.shape[-2]
    require(a.shape[-2:] == (size, size))
    x = b.expand(*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]).clone()
    for i in reversed(range(size)) if upper else range(size):
        known, rest = slice(i, i + 1), slice(i) if upper else slice(i + 1, size)
        if not unitriangular:
            x[..., known, :] /= a[..., known, known]
        x[..., rest, :] -= a[..., rest, known] * x[..., known, :]
    return x


_ROUNDED_ONCE: dict[str, Callable[..., Any]] = {
    "rsqrt": lambda x: 1 / x.sqrt(),
    "sigmoid": lambda x: 1 / (1 + (-x).exp()),
    "exp2": lambda x: 2**x,
    "log2": _log2,
    "log10": lambda x: x.log() / math.log(10),
    "softplus": _softplus,
    "mish": lambda x: x * _softplus(x).tanh(),
    "elu": _elu,
    "glu": _glu,
    "log_sigmoid_forward": _log_sigmoid,
    "lerp": _lerp,
    "addcmul": lambda x, a, b, *, value=1: x + _scaled(a, value) * b,
    "addcdiv": lambda x, a, b, *, value=1: x + _scaled(a, value) / b,
    "logaddexp": lambda a, b: torch.stack(torch.broadcast_tensors(a, b)).logsumexp(0),
    "linalg_solve_triangular": _solve_triangular,
    "logsumexp": _log_sum_exp,
    "var_mean": _variance_and_mean,
    "var": lambda *arguments, **options: _variance_and_mean(*arguments, **options)[0],
    "std": lambda *arguments, **options: _variance_and_mean(*arguments, **options)[0].sqrt(),
}
_PROMOTE_INTEGERS = ("rsqrt", "sigmoid", "exp2", "log2", "log10", "logsumexp")

FORMULAS: dict[str, Callable[..., Any]] = {
    **{name: _in_f32(body, name in _PROMOTE_INTEGERS) for name, body in _ROUNDED_ONCE.items()},
    # These come here only with `out=`.
    "softmax": torch.softmax,
    "log_softmax": torch.log_softmax,
    # These come here only with a factor, which PyTorch fuses in some places and not in others.
    "add": _add_scaled,
    "sub": lambda a, b, alpha: _add_scaled(a, b, -alpha),
    "rsub": lambda a, b, alpha: _add_scaled(b, a, -alpha),
    "index_add": lambda x, dim, index, source, *, alpha: x.index_add(dim, index, source * alpha),
    # This comes here only with complex numbers.
    "mul": _complex_product,
    "polar": lambda size, angle: torch.complex(size * angle.cos(), size * angle.sin()),
    "index_put": _accumulate,
    "_index_put_impl": _accumulate,
    "linalg_vector_norm": _vector_norm,
    "norm": lambda x, order=2, *rest, **options: _vector_norm(
        x, 2 if order is None else order, *rest, **options
    ),
    "_foreach_norm": lambda tensors, order=2, dtype=None: [
        torch.linalg.vector_norm(x, order, dtype=dtype) for x in tensors
    ],
    "_scaled_dot_product_flash_attention_for_cpu_backward": attention_backward,
}

# For losses, norms, resampling and gradients, PyTorch's own decompositions serve.
DECOMPOSED = frozenset(
    """
    nll_loss_forward nll_loss2d_forward mse_loss binary_cross_entropy_with_logits xlogy
    nll_loss_backward nll_loss2d_backward mse_loss_backward
    _softmax_backward_data _log_softmax_backward_data native_layer_norm_backward
    tanh_backward sigmoid_backward silu_backward gelu_backward softplus_backward mish_backward
    elu_backward glu_backward log_sigmoid_backward
    smooth_l1_loss huber_loss binary_cross_entropy
    smooth_l1_loss_backward huber_loss_backward binary_cross_entropy_backward
    hardswish hardsigmoid _prelu_kernel hardswish_backward hardsigmoid_backward
    _prelu_kernel_backward
    native_group_norm native_batch_norm _native_batch_norm_legit_no_training
    native_group_norm_backward native_batch_norm_backward
    upsample_linear1d upsample_bilinear2d upsample_bicubic2d
    """.split()  # noqa: SIM905
)
