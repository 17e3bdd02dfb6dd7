"""ATen operators that the kernels compute. Each takes ATen's own arguments, after the kernels.

They run outside the mode, so beside the kernels they use only what _exact.py lists.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from samebits._c import lib
from samebits.torch._kernels import ELEMENTS, Kernels


class Declined(Exception):
    """These arguments are left to PyTorch, which may well refuse them in its own words."""


def require(condition: bool) -> None:
    if not condition:
        raise Declined


def _check_product(a: Tensor, b: Tensor, dimensions: int, out_dtype: torch.dtype | None) -> None:
    require(a.dim() == b.dim() == dimensions and out_dtype is None)
    require(a.shape[:-2] == b.shape[:-2] and a.shape[-1] == b.shape[-2])
    require(a.dtype == b.dtype and a.dtype in ELEMENTS)


def mm(kernels: Kernels, a: Tensor, b: Tensor, out_dtype: torch.dtype | None = None) -> Tensor:
    _check_product(a, b, 2, out_dtype)
    return kernels.linear(a, b.mT)


def bmm(kernels: Kernels, a: Tensor, b: Tensor, out_dtype: torch.dtype | None = None) -> Tensor:
    _check_product(a, b, 3, out_dtype)
    return kernels.stacked_linear(a, b.mT)


def grouped_mm(
    kernels: Kernels,
    a: Tensor,
    b: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """One product for each expert. `offs` has the groups' ends in whichever factor is 2D."""
    require(bias is None and out_dtype in (None, a.dtype))
    if offs is None:
        return bmm(kernels, a, b)
    require(offs.dim() == 1 and (a.dim(), b.dim()) in ((2, 2), (2, 3), (3, 2)))
    if a.dim() == 3:
        return grouped_mm(kernels, b.mT, a.mT, offs).mT
    groups = [slice(*ends) for ends in pairwise([0, *offs.tolist()])]
    if b.dim() == 2:  # the weights' gradient: the groups divide the sum
        y = a.new_zeros(len(groups), len(a), b.shape[1])
        products = [(y[i], a[:, group], b[group]) for i, group in enumerate(groups)]
    else:
        require(len(b) == len(groups))
        y = a.new_zeros(len(a), b.shape[2])
        products = [(y[group], a[group], b[i]) for i, group in enumerate(groups)]
    for result, left, right in products:
        if left.numel():
            result.copy_(mm(kernels, left, right))
    return y


def mv(kernels: Kernels, a: Tensor, b: Tensor) -> Tensor:
    require(a.dim() == 2)
    return mm(kernels, b[None], a.mT)[0]


def dot(kernels: Kernels, a: Tensor, b: Tensor) -> Tensor:
    return mv(kernels, a[None], b)[0]


def add_product(
    product: Callable[..., Tensor],
    kernels: Kernels,
    addend: Tensor,
    *factors: Any,
    beta: float = 1,
    alpha: float = 1,
) -> Tensor:
    """The product is rounded to its type first. Whether `linear` comes here, or goes to `mm` and
    then `add`, depends on the batch's layout, so both ways must round alike.
    """
    tensors = (addend, *factors)
    if alpha != 1 and all(isinstance(x, Tensor) and x.dtype == torch.float16 for x in tensors):
        widened = (x.float() for x in tensors)  # the product may fit f16 only once it is scaled
        return add_product(product, kernels, *widened, beta=beta, alpha=alpha).half()
    y = product(kernels, *factors)
    require(addend.dtype == y.dtype)
    if alpha != 1:
        y *= alpha
    if beta != 0:
        y += addend if beta == 1 else addend * beta
    return y


def _floating(x: Tensor) -> Tensor:
    x = x if x.is_floating_point() else x.to(torch.get_default_dtype())
    require(x.dtype in ELEMENTS)
    return x


def elementary(function: int, kernels: Kernels, x: Tensor) -> Tensor:
    return kernels.function(function, _floating(x))


def silu(kernels: Kernels, x: Tensor) -> Tensor:
    require(x.is_floating_point())
    return kernels.activate(lib.SB_ACTIVATION_SILU, x)


def gelu(kernels: Kernels, x: Tensor, *, approximate: str = "none") -> Tensor:
    forms = {"none": lib.SB_ACTIVATION_GELU_ERF, "tanh": lib.SB_ACTIVATION_GELU_TANH}
    require(x.is_floating_point() and approximate in forms)
    return kernels.activate(forms[approximate], x)


def power(kernels: Kernels, base: Tensor | float, exponent: Tensor | float) -> Tensor:
    dtype = torch.result_type(base, exponent)
    require(dtype in ELEMENTS)
    x = torch.as_tensor(base, dtype=torch.float32, device="cpu")
    if isinstance(exponent, Tensor) or abs(exponent) not in (0.5, 1, 2, 3):
        exponents = torch.as_tensor(exponent, dtype=torch.float32, device="cpu")
        return kernels.power(*torch.broadcast_tensors(x, exponents)).to(dtype)
    if abs(exponent) == 0.5:
        y = kernels.function(lib.SB_FUNCTION_SQRT, x)
    else:
        y = x.clone() if abs(exponent) == 1 else x * x if abs(exponent) == 2 else x * x * x
    return (y if exponent > 0 else 1 / y).to(dtype)


def softmax(
    function: int, kernels: Kernels, x: Tensor, dim: int, half_to_float: bool = False
) -> Tensor:
    require(x.is_floating_point())
    rows = torch.atleast_1d(x).movedim(dim, -1)
    y = kernels.softmax(function, rows, torch.float32 if half_to_float else None)
    return y.movedim(-1, dim).contiguous().view(x.shape)


def reduce(
    average: bool,
    kernels: Kernels,
    x: Tensor,
    dim: Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """The reduced dimensions make one row, in the order of their indices, whatever the strides."""
    x = x.to(dtype or x.dtype)
    require(x.dtype in ELEMENTS)
    if x.dim() == 0:
        return x.clone()
    dims = list(dim or range(x.dim()))
    reduced = sorted({d % x.dim() for d in dims if -x.dim() <= d < x.dim()})
    require(len(reduced) == len(dims))
    kept = [d for d in range(x.dim()) if d not in reduced]
    rows = x.permute(*kept, *reduced).flatten(len(kept))
    y = kernels.sum(rows)
    if average:
        y /= rows.shape[-1]
    if keepdim:
        y = y.view([1 if d in reduced else size for d, size in enumerate(x.shape)])
    return y.to(x.dtype)


def layer_norm(
    kernels: Kernels,
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
) -> tuple[Tensor, Tensor, Tensor]:
    parameters = [p for p in (weight, bias) if p is not None]
    require(x.is_floating_point() and len(shape) > 0)
    require(all(list(p.shape) == list(shape) for p in parameters))
    require(list(x.shape[-len(shape) :]) == list(shape))
    rows = x.flatten(-len(shape))
    width = rows.shape[-1]
    gains = x.new_ones(width) if weight is None else weight.flatten()
    y = kernels.layer_norm(rows, gains, None if bias is None else bias.flatten(), epsilon)

    # The backward pass wants these two, in the type of the parameters.
    mean = kernels.sum(rows, keepdim=True).div_(width)
    centred = rows - mean
    variance = kernels.sum(centred.mul_(centred)).div_(width)
    scale = kernels.function(lib.SB_FUNCTION_SQRT, variance.add_(epsilon)).reciprocal_()
    kept, dtype = (*scale.shape, *[1] * len(shape)), (parameters or [x])[0].dtype
    return y.view(x.shape), mean.view(kept).to(dtype), scale.view(kept).to(dtype)


def attention(
    kernels: Kernels,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, Tensor]:
    require(q.dim() == k.dim() == 4 and k.shape == v.shape and dropout_p == 0)
    require(len(q) == len(k) and q.shape[3] == k.shape[3] and q.shape[1] % k.shape[1] == 0)
    require(q.dtype == k.dtype == v.dtype and q.is_floating_point())
    require(attn_mask is None or attn_mask.is_floating_point())
    scale = 1 / math.sqrt(q.shape[3]) if scale is None else scale
    return kernels.masked_attention(q, k, v, attn_mask, is_causal, scale)


OPERATORS: dict[str, Callable[..., Any]] = {
    "mm": mm,
    "bmm": bmm,
    "_grouped_mm": grouped_mm,
    "mv": mv,
    "dot": dot,
    "addmm": partial(add_product, mm),
    "baddbmm": partial(add_product, bmm),
    "addmv": partial(add_product, mv),
    "exp": partial(elementary, lib.SB_FUNCTION_EXP),
    "log": partial(elementary, lib.SB_FUNCTION_LOG),
    "sin": partial(elementary, lib.SB_FUNCTION_SIN),
    "cos": partial(elementary, lib.SB_FUNCTION_COS),
    "tanh": partial(elementary, lib.SB_FUNCTION_TANH),
    "erf": partial(elementary, lib.SB_FUNCTION_ERF),
    "sqrt": partial(elementary, lib.SB_FUNCTION_SQRT),
    "expm1": partial(elementary, lib.SB_FUNCTION_EXPM1),
    "log1p": partial(elementary, lib.SB_FUNCTION_LOG1P),
    "silu": silu,
    "gelu": gelu,
    "pow": power,
    "_softmax": partial(softmax, lib.SB_FUNCTION_SOFTMAX),
    "_log_softmax": partial(softmax, lib.SB_FUNCTION_LOG_SOFTMAX),
    "sum": partial(reduce, False),
    "mean": partial(reduce, True),
    "native_layer_norm": layer_norm,
    "_scaled_dot_product_flash_attention_for_cpu": attention,
}
