"""PyTorch with the engine's arithmetic: see docs/guide/python.md."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError(
        "samebits.torch needs PyTorch: pip install 'samebits[torch]'", name="torch"
    )

from samebits.torch._causal_lm import CausalLM, CausalLMOutput
from samebits.torch._layers import log_softmax
from samebits.torch._mode import NotCoveredError, NotCoveredWarning, batch_invariant

__all__ = [
    "CausalLM",
    "CausalLMOutput",
    "NotCoveredError",
    "NotCoveredWarning",
    "batch_invariant",
    "log_softmax",
]
