"""Steers scaled_dot_product_attention to the one ATen operator that the kernels replace.

Left alone, PyTorch sends some shapes through plain products and a softmax, in which a key's place
in each sum depends on the padding before it.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from samebits.torch._attention_gradient import MaskGradient
from samebits.torch._kernels import ELEMENTS


def _as_heads(x: Tensor, batch: torch.Size, heads: int) -> Tensor:
    """Broadcasts to [batch, heads, rows, columns], with the batch's dimensions made one."""
    return x.expand(*batch, heads, *x.shape[-2:]).reshape(-1, heads, *x.shape[-2:])


def _heads_of(x: Tensor) -> int:
    return x.shape[-3] if x.dim() > 2 else 1


def _fused_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor | None:
    """None leaves the call to PyTorch, whose fallback the dispatch mode reports."""
    inputs = [query, key, value]
    if torch.is_autocast_enabled("cpu"):
        dtype = torch.get_autocast_dtype("cpu")
        inputs = [x.to(dtype) if x.dtype in ELEMENTS else x for x in inputs]
    if dropout_p or not all(
        x.is_cpu and x.dtype in ELEMENTS and not x.is_nested and x.dim() > 1 and x.numel()
        for x in inputs
    ):
        return None
    if attn_mask is not None and type(attn_mask) not in (Tensor, torch.nn.Parameter):
        return None
    kv_heads = max(_heads_of(key), _heads_of(value))
    heads = max(_heads_of(query), kv_heads)
    if query.shape[-1] != key.shape[-1] or not (enable_gqa or kv_heads in (1, heads)):
        return None
    if enable_gqa and _heads_of(key) != _heads_of(value):
        return None
    if heads % kv_heads or key.shape[-2] != value.shape[-2]:
        return None

    batch = torch.broadcast_shapes(*(x.shape[:-3] for x in inputs))
    size = max(query.shape[-1], value.shape[-1])  # the operator has one size for all three
    for i, x in enumerate(inputs):
        if x.shape[-1] < size:
            x = functional.pad(x, (0, size - x.shape[-1]))
        x = _as_heads(x, batch, kv_heads if i else heads)
        inputs[i] = x if x.stride(-1) == 1 else x.contiguous()
    if attn_mask is not None:
        if attn_mask.dtype == torch.bool:
            attn_mask = torch.where(attn_mask, 0.0, -math.inf).to(inputs[0].dtype)
        attn_mask = attn_mask.expand(*attn_mask.shape[:-2], query.shape[-2], key.shape[-2])
        attn_mask = _as_heads(attn_mask, batch, _heads_of(attn_mask))
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    y: Tensor = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
        *inputs,
        is_causal=is_causal,
        attn_mask=None if attn_mask is None else attn_mask.detach(),
        scale=scale,
    )[0]
    if attn_mask is not None and attn_mask.requires_grad:
        y = MaskGradient.apply(y, attn_mask, [x.detach() for x in inputs], is_causal, scale)
    dimensions = max(x.dim() for x in (query, key, value))
    shape = (*batch, heads, query.shape[-2], value.shape[-1])[-dimensions:]
    return y[..., : value.shape[-1]].reshape(shape)


class FusedAttention(TorchFunctionMode):
    """Any function mode also turns off the opaque fast paths of nn.MultiheadAttention and
    nn.TransformerEncoder.
    """

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if function is functional.scaled_dot_product_attention:
            y = _fused_attention(*args, **kwargs)
            if y is not None:
                return y
        return function(*args, **kwargs)
