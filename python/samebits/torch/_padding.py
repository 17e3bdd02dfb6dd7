"""Notices padding that moves a sequence's terms to other places in a sum.

The fused attention takes a hidden key as absent. A plain product cannot, since the matmul's blocks
start at its first input, padding or not: see docs/spec/numerics.md.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

_MATMUL_BLOCK, _SUM_BLOCK = 256, 4096

# A mask value that is no greater hides its key: see sb_masked_attention_options.
HIDING_VALUE = -65504.0

_MASKED_SCORE = -9000.0  # the mildest mask in common use adds -10,000

# What attention does to its weights between the softmax and the product, apart from views.
KEEP_WEIGHTS = frozenset(
    ["_to_copy", "clone", "mul", "masked_fill", "where", "nan_to_num"]
    + ["to", "contiguous", "reshape", "flatten"]  # which arrive whole under inference_mode
)

_MOVED_KEYS = (
    "this attention is written out with softmax and matmul, and padding moves its keys to other "
    'places in the sums. Use scaled_dot_product_attention (attn_implementation="sdpa"), or batch '
    "sequences of one length"
)
_MILD_MASK = (
    "the mask's values are too mild to hide its padding, which moves the keys to other places in "
    "the sums. Use a boolean mask or -inf"
)
_MOVED_CHUNKS = (
    "this recurrent layer works in chunks of positions, and left padding moves their boundaries. "
    "Pad on the right, or batch sequences of one length"
)


class Layout(NamedTuple):
    """Where sequences lie among the keys of attention."""

    seen: Tensor  # [..., keys]: some query sees it, so it is no padding
    starts: Tensor  # [..., keys]: a sequence starts here, for no query sees across it
    first: Tensor  # [..., queries]: the first key that it sees
    last: Tensor  # and the last; 0 for both if it sees none


def find_layout(visible: Tensor) -> Layout:
    """`visible` is [..., queries, keys]."""
    marks, keys = visible.view(torch.uint8), visible.shape[-1]
    first = marks.argmax(-1)
    last = (keys - 1 - marks.flip(-1).argmax(-1)) * visible.any(-1)
    changes = first.new_zeros(*first.shape[:-1], keys + 1)
    changes.scatter_add_(-1, first + 1, torch.ones_like(first))
    changes.scatter_add_(-1, last + 1, -torch.ones_like(last))
    seen = visible.any(-2)
    return Layout(seen, seen & (changes.cumsum(-1)[..., :keys] == 0), first, last)


def has_gap(present: Tensor) -> bool:
    """Whether something absent comes before something present, along the last dimension."""
    return bool((~present[..., :-1] & present[..., 1:]).any())


def _types_that_differ(layout: Layout) -> set[torch.dtype]:
    """The types in which attention would give some query other bits than it gets alone."""
    rank = layout.seen.cumsum(-1) - 1
    place_alone = rank - (rank * layout.starts).cummax(-1).values
    shifts = (torch.arange(rank.shape[-1], device="cpu") - place_alone) * layout.seen
    first, last = layout.first, layout.last
    shift = shifts.gather(-1, first)
    # Within one block, zeros before a chain change nothing, and a row sum's lanes only rotate.
    moved = shift != shifts.gather(-1, last)
    for block in (_MATMUL_BLOCK, _SUM_BLOCK):
        is_cut = first // block != last // block
        is_cut_alone = (first - shift) // block != (last - shift) // block
        moved |= (shift % block != 0) & (is_cut | is_cut_alone)
    if moved.any():
        return {torch.float32, torch.float16, torch.bfloat16}
    return {torch.bfloat16} if (shift % 2).any() else set()  # whose chain goes pair by pair


class PaddingWatch:
    """Sees each operator of a forward pass, and objects to a product that padding would change."""

    def __init__(self) -> None:
        # For the memory of each masked softmax's result, the types in which it is unfit to use.
        self._weights: WeakKeyDictionary[Any, set[torch.dtype]] = WeakKeyDictionary()
        # For attention's batch, heads and number of keys, whether it has ever been padded.
        self._was_padded: dict[tuple[int, ...], bool] = {}
        self._states_were_padded = False

    def objection(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
        if name == "_scaled_dot_product_flash_attention_for_cpu":
            return _MILD_MASK if _pads_mildly(kwargs.get("attn_mask")) else None
        if name not in ("bmm", "baddbmm") or _is_backward():
            return None
        factors = args[:2] if name == "bmm" else args[1:3]
        if (unfit := self._unfit_types(factors)) is not None:
            return _MOVED_KEYS if factors[0].dtype in unfit else None
        values = factors[1]
        if self._states_were_padded and values.shape[-1] > 1 and has_gap(values.any(-1)):
            return _MOVED_CHUNKS
        return None

    def observe(self, name: str, args: Sequence[Any], result: Any) -> None:
        if name == "_softmax" and _is_dense(result) and result.dim() > 2 and not _is_backward():
            scores = args[0].movedim(args[1], -1)
            self._weights[result.untyped_storage()] = self._judge(scores)
        elif name in KEEP_WEIGHTS and _is_dense(result):
            if (unfit := self._unfit_types(args)) is not None:
                self._weights[result.untyped_storage()] = unfit
            elif name == "mul" and _masks_states(*args):
                self._states_were_padded |= has_gap(args[1][..., 0] != 0)

    def _unfit_types(self, args: Sequence[Any]) -> set[torch.dtype] | None:
        """None unless one of these holds a softmax's result."""
        for x in filter(_is_dense, args if self._weights else ()):
            if (unfit := self._weights.get(x.untyped_storage())) is not None:
                return unfit
        return None

    def _judge(self, scores: Tensor) -> set[torch.dtype]:
        *stack, queries, keys = scores.shape
        shape = (*stack, keys)
        # Over a cache, a sliding window looks like left padding. The pass that filled it knew.
        extends_unpadded = self._was_padded.get((*stack, keys - queries)) is False
        if extends_unpadded or queries == keys:
            self._was_padded.setdefault(shape, False)
        if (extends_unpadded and not self._was_padded[shape]) or scores.amin() > _MASKED_SCORE:
            return set()
        visible = scores > _MASKED_SCORE
        # A padding query that sees no key seems to see all, once its maximum has been subtracted.
        visible[..., :-1, :] &= ~visible[..., :-1, :].all(-1, keepdim=True)
        layout = find_layout(visible)
        if not layout.seen.all() or layout.starts[..., 1:].any():
            self._was_padded[shape] = True
        return _types_that_differ(layout)


def _is_dense(x: Any) -> bool:
    if not isinstance(x, Tensor) or x.is_nested:
        return False
    return bool(x.is_cpu and x.layout == torch.strided and x.numel())


def _is_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def _pads_mildly(mask: Any) -> bool:
    """Whether keys that the fused attention counts, though with no weight, move the others."""
    if not _is_dense(mask):
        return False
    masked = mask <= _MASKED_SCORE
    if not (masked & (mask.float() > HIDING_VALUE)).any():
        return False
    return torch.float32 in _types_that_differ(find_layout(~masked))


def _masks_states(states: Any, mask: Any) -> bool:
    """Recurrent layers multiply [batch, positions, size] by a mask of integers."""
    if not (_is_dense(states) and _is_dense(mask)) or mask.is_floating_point():
        return False
    return bool(states.dim() == 3 and mask.shape == (*states.shape[:2], 1))
