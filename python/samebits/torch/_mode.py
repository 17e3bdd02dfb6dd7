"""batch_invariant(): sees each ATen operator below autograd, and decides who computes it."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from samebits.errors import UnsupportedError
from samebits.torch._attention import FusedAttention
from samebits.torch._convolution import CONVOLUTIONS
from samebits.torch._exact import EXACT, EXACT_IF_REAL, EXACT_WITHOUT
from samebits.torch._formulas import DECOMPOSED, FORMULAS
from samebits.torch._kernels import ELEMENTS, kernels
from samebits.torch._operators import OPERATORS, Declined
from samebits.torch._padding import KEEP_WEIGHTS, PaddingWatch

Arguments = tuple[Any, ...]
Options = dict[str, Any]

_KERNELS: dict[str, Callable[..., Any]] = {**OPERATORS, **CONVOLUTIONS}

_DRAWS = "a row's random numbers depend on its place in the batch"
_REASONS = {
    "bernoulli": _DRAWS,
    "native_dropout": _DRAWS,
    "multinomial": _DRAWS,
    "_safe_softmax": "this attention cannot be fused, as with dropout",
}


class NotCoveredWarning(RuntimeWarning):
    """Under `strict=False`, a result was computed although it may depend on the batch."""


class NotCoveredError(UnsupportedError):
    """A result could depend on the batch. `strict=False` makes this a NotCoveredWarning."""


@cache
def _plain_name(operator: OpOverload) -> str:
    """Variants that work in place or take `out=` go by the name of the plain one."""
    name = operator.overloadpacket.__name__.removesuffix("_")
    return name if operator.namespace == "aten" else f"{operator.namespace}.{name}"


@cache
def _needs_no_look(operator: OpOverload) -> bool:
    """Half of a model's operators are views, which can neither round nor hide padding."""
    return operator.is_view and _plain_name(operator) not in KEEP_WEIGHTS


def _is_exact(operator: OpOverload, args: Arguments, kwargs: Options) -> bool:
    name = _plain_name(operator)
    if name in EXACT_IF_REAL and any(x.is_complex() for x in _tensors(args)):
        return False
    if name not in EXACT_WITHOUT:
        return name in EXACT or operator.is_view or torch.Tag.view_copy in operator.tags
    for place, argument in enumerate(operator._schema.arguments):
        if argument.name == EXACT_WITHOUT[name]:
            default = argument.default_value
            given = args[place] if place < len(args) else kwargs.get(argument.name, default)
            return bool(given == default)
    return True


def _tensors(values: Iterable[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _rounds(tensor: Tensor) -> bool:
    return (tensor.is_floating_point() or tensor.is_complex()) and not tensor.is_meta


def _obstacle(name: str, args: Arguments, kwargs: Options) -> str | None:
    """Why the kernels cannot take these arguments."""
    if name == "native_batch_norm" and args[5] and len(args[0]) > 1:  # instance norm has one row
        return "in training it takes its statistics from the batch"
    dtype, types = kwargs.get("dtype"), {*ELEMENTS, *([torch.complex64] if name == "mul" else [])}
    for tensor in _tensors((*args, *kwargs.values())):
        if not tensor.is_cpu:
            return f"a tensor is on {tensor.device}"
        if tensor.layout != torch.strided or tensor.is_nested:
            return "a tensor is sparse or nested"
        if _rounds(tensor) and tensor.dtype not in types:
            return f"a tensor is {tensor.dtype}"
    return None if dtype is None or dtype in ELEMENTS else f"the result is {dtype}"


def _level_of_callers_code() -> int:
    """The `stacklevel` at which our caller's warning points outside PyTorch and this package."""
    level, frame = 0, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in ("torch", "samebits"):
        level, frame = level + 1, frame.f_back
    return level


class _Dispatcher(TorchDispatchMode):
    def __init__(self, strict: bool, numerics: str | int, isa: str) -> None:
        super().__init__()
        self._strict, self._numerics, self._isa = strict, numerics, isa
        self._padding = PaddingWatch()

    def __torch_dispatch__(
        self, operator: OpOverload, types: Any, args: Arguments = (), kwargs: Options | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if any(kind.__torch_dispatch__ is not Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented  # a subclass goes first, and we see what it calls
        if _needs_no_look(operator):
            return operator(*args, **kwargs)
        name = _plain_name(operator)
        if reason := self._padding.objection(name, args, kwargs):
            self._report(operator, reason)
        result = self._run(operator, args, kwargs)
        self._padding.observe(name, args, result)
        return result

    def _run(self, operator: OpOverload, args: Arguments, kwargs: Options) -> Any:
        if _is_exact(operator, args, kwargs):
            return operator(*args, **kwargs)

        name = _plain_name(operator)
        if name.startswith("_foreach_") and name not in FORMULAS:
            with self:  # PyTorch's own loop over the tensors, in which we see each step
                return operator._op_dk(DispatchKey.CompositeExplicitAutograd, *args, **kwargs)
        if name not in _KERNELS and name not in DECOMPOSED:
            # Under inference_mode composite operators arrive whole, some with a formula's name
            # and other arguments.
            with self:
                result = operator.decompose(*args, **kwargs)
            if result is not NotImplemented:
                return result

        if name in _KERNELS or name in FORMULAS or name in DECOMPOSED:
            if any(isinstance(x, Tensor) and x.numel() == 0 for x in args[:3]):
                return operator(*args, **kwargs)  # there is nothing to round
            reason = _obstacle(name, args, kwargs)
            if reason is None:
                with suppress(Declined):
                    return self._compute_variant(operator, args, kwargs)
                reason = "samebits does not take these arguments"
        else:
            reason = _REASONS.get(name, "samebits has no kernel for it")

        # PyTorch runs first, to refuse bad arguments in its own words, unless it would write.
        if operator._schema.is_mutable and any(map(_rounds, _tensors((*args, *kwargs.values())))):
            self._report(operator, reason)
            return operator(*args, **kwargs)
        result = operator(*args, **kwargs)
        if name in _REASONS or any(map(_rounds, _tensors([result]))):
            self._report(operator, reason)
        return result

    def _compute_variant(self, operator: OpOverload, args: Arguments, kwargs: Options) -> Any:
        if not operator._schema.is_mutable or _plain_name(operator) in DECOMPOSED:
            return self._compute(operator, args, kwargs)
        options = dict(kwargs)
        in_place = operator.overloadpacket.__name__.endswith("_")
        target = args[0] if in_place else options.pop("out", None)
        if target is None:
            raise Declined
        if _plain_name(operator) in ("sum", "mean"):  # these work in the type of their `out`
            options["dtype"] = options.get("dtype") or target.dtype
        result = self._compute(operator, args, options)
        if not torch.can_cast(result.dtype, target.dtype):
            raise Declined
        if result.shape != target.shape:
            if in_place:
                raise Declined
            target.resize_(result.shape)
        return target.copy_(result)

    def _compute(self, operator: OpOverload, args: Arguments, kwargs: Options) -> Any:
        name = _plain_name(operator)
        if name in _KERNELS:
            return _KERNELS[name](kernels(self._numerics, self._isa), *args, **kwargs)
        formula = FORMULAS.get(name) or decomposition_table.get(operator)
        if formula is None:
            raise Declined
        with self:
            return formula(*args, **kwargs)

    def _report(self, operator: OpOverload, reason: str) -> None:
        message = f"{operator} is not covered by batch_invariant(): {reason}"
        if self._strict:
            raise NotCoveredError(f"{message}. strict=False lets it through")
        warnings.warn(message, NotCoveredWarning, stacklevel=_level_of_callers_code())


@contextmanager
def batch_invariant(
    *, strict: bool = True, numerics: str | int = "1", isa: str = "auto"
) -> Iterator[None]:
    """Within it, this thread's PyTorch code gives each row the same bits in any batch.

    It is also a decorator. What could depend on the batch raises `NotCoveredError`, or with
    `strict=False` runs with a `NotCoveredWarning`. `numerics` and `isa` are those of
    `samebits.LLM`, and the number of threads is `torch.get_num_threads()`.
    """
    kernels(numerics, isa)  # so that a bad option fails here
    with FusedAttention(), _Dispatcher(strict, numerics, isa):
        yield
