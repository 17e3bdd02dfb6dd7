"""Times torch.mm with and without batch_invariant(), and compares row 0 with that row alone.

    python -m bench.speed.torch_mm --dtype f32

Runs alternate, so that a busy machine slows both alike. Ours include packing the weights.
"""

import argparse
import contextlib
import statistics
import time

import torch
from torch import Tensor

from samebits.torch import batch_invariant

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def timed_product(a: Tensor, b: Tensor, name: str) -> tuple[float, Tensor]:
    with batch_invariant(strict=True) if name == "samebits" else contextlib.nullcontext():
        start = time.perf_counter()
        product = torch.mm(a, b)
        return time.perf_counter() - start, product


def compare(a: Tensor, b: Tensor, names: list[str], repeats: int) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in names}
    alone = {name: timed_product(a[:1], b, name)[1] for name in names}  # this also warms up
    gaps = {}
    for repeat in range(repeats):
        for name in reversed(names) if repeat % 2 else names:
            elapsed, product = timed_product(a, b, name)
            seconds[name].append(elapsed)
            gaps[name] = (product[:1].float() - alone[name].float()).abs()
    for name in names:
        print(
            f"  {name:8} {statistics.median(seconds[name]):8.4f} s; alone, row 0 differs in "
            f"{int(gaps[name].count_nonzero())} places, by up to {float(gaps[name].max()):.3g}"
        )
    if "pytorch" in names:
        pairs = zip(seconds["samebits"], seconds["pytorch"], strict=True)
        ratios = sorted(ours / theirs for ours, theirs in pairs)
        print(f"  ratio    {statistics.median(ratios):8.3f} ({ratios[0]:.3f} to {ratios[-1]:.3f})")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--dtype", choices=DTYPES, default="f32")
    parser.add_argument("--rows", type=int, default=2048)
    parser.add_argument("--size", type=int, default=4096, help="inputs, and outputs")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--no-pytorch", action="store_true", help="its bf16 can take minutes on older CPUs"
    )
    options = parser.parse_args()
    names = ["samebits"] if options.no_pytorch else ["samebits", "pytorch"]

    torch.manual_seed(0)
    a = torch.randn(options.rows, options.size).to(DTYPES[options.dtype])
    b = torch.randn(options.size, options.size).to(DTYPES[options.dtype])
    print(f"{list(a.shape)} by {list(b.shape)}, {options.dtype}, {torch.get_num_threads()} threads")
    for layout, weight in (("a @ b", b), ("a @ b.T, as in a linear layer", b.T)):
        print(layout)
        compare(a, weight, names, options.repeats)


if __name__ == "__main__":
    main()
