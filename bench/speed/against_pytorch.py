"""Times PyTorch code with and without batch_invariant(): products, functions and a real model.

    python -m bench.speed.against_pytorch mm --rows 1 8 2048
    python -m bench.speed.against_pytorch functions
    python -m bench.speed.against_pytorch model openai-community/gpt2

Runs alternate, so that a busy machine slows both alike. Nothing is kept from one call to the next.
"""

import argparse
import contextlib
import copy
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from samebits.torch import batch_invariant

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}

Work = Callable[[], object]


def seconds_of(work: Work, invariant: bool) -> float:
    with batch_invariant() if invariant else contextlib.nullcontext():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start


def compare(label: str, prepare: Callable[[], Work], seconds: float) -> None:
    """Takes turns for about `seconds`, and at least three times after a turn to warm up."""
    times: dict[bool, list[float]] = {True: [], False: []}
    deadline = time.perf_counter() + seconds
    while len(times[True]) < 4 or time.perf_counter() < deadline:
        for invariant in (True, False) if len(times[True]) % 2 else (False, True):
            times[invariant].append(seconds_of(prepare(), invariant))
    ours, theirs = times[True][1:], times[False][1:]
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    low, middle, high = statistics.quantiles(ratios, method="inclusive")
    print(
        f"{label:36} {1e3 * statistics.median(ours):9.2f} ms against "
        f"{1e3 * statistics.median(theirs):9.2f}: {middle:.2f} (quartiles {low:.2f} and {high:.2f})"
    )


def always(function: Callable[..., object], *arguments: object) -> Callable[[], Work]:
    return lambda: partial(function, *arguments)


def changes_in_first_row(a: Tensor, b: Tensor) -> int:
    return int(((a @ b)[:1] != a[:1] @ b).sum())


def time_products(options: argparse.Namespace) -> None:
    b = torch.randn(options.size, options.size).to(DTYPES[options.dtype])
    for rows in options.rows:
        a = torch.randn(rows, options.size).to(b.dtype)
        for layout, weight in (("a @ b", b), ("a @ b.T", b.T)):
            compare(f"{rows} rows, {layout}", always(torch.mm, a, weight), options.seconds)
    with batch_invariant():
        ours = changes_in_first_row(a, b)
    print(f"alone, row 0 of a @ b differs in {ours} places, against {changes_in_first_row(a, b)}")


def time_functions(options: argparse.Namespace) -> None:
    x = torch.randn(256, 4096).to(DTYPES[options.dtype])
    for function in (torch.exp, torch.expm1, torch.sin, torch.cos, torch.tanh, torch.erf):
        compare(function.__name__, always(function, x), options.seconds)
    compare("gelu", always(functional.gelu, x), options.seconds)
    for function in (torch.log, torch.log1p, torch.sqrt):
        compare(function.__name__, always(function, x.abs()), options.seconds)
    compare("pow", always(torch.pow, x.abs(), x), options.seconds)


def time_model(options: argparse.Namespace) -> None:
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(options.name, dtype=DTYPES[options.dtype])
    for length in options.tokens:
        tokens = torch.randint(model.config.vocab_size, (1, length))
        compare(f"a pass over {length} tokens", always(model, tokens), options.seconds)
    cache = model(tokens).past_key_values

    def prepare_step() -> Work:
        return partial(model, tokens[:, -1:], cache=copy.deepcopy(cache))

    compare("one more token, from the cache", prepare_step, options.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--dtype", choices=DTYPES, default="f32")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--seconds", type=float, default=1, help="for each comparison")
    commands = parser.add_subparsers(required=True)
    products = commands.add_parser("mm")
    products.add_argument("--rows", type=int, nargs="+", default=[1, 8, 2048])
    products.add_argument("--size", type=int, default=4096, help="inputs, and outputs")
    products.set_defaults(run=time_products)
    commands.add_parser("functions").set_defaults(run=time_functions)
    model = commands.add_parser("model")
    model.add_argument("name", help="a causal language model of transformers")
    model.add_argument("--tokens", type=int, nargs="+", default=[260])
    model.set_defaults(run=time_model)
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    print(f"{options.dtype}, {options.threads} threads: our time against PyTorch's")
    with torch.no_grad():
        options.run(options)


if __name__ == "__main__":
    main()
