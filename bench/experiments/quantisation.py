"""KL divergence from f32 of each weight type, for samebits and for llama.cpp on the same files.

    convert_hf_to_gguf.py MODEL_FOLDER --outtype bf16 --outfile model.gguf
    python -m bench.experiments.quantisation model.gguf wikitext-2-test.txt --tools LLAMA_CPP_BIN

Needs llama-cpp-python, llama.cpp's llama-quantize, and a build with the tests' drivers. Both
engines read the same windows of tokens, and are compared with the same f32 logits at every
position, in about seven CPU minutes for a 135M model. Exits with 1 if samebits diverges over 1.05
times as much as llama.cpp on any file.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from bench.programs import SAMEBITS

Floats: TypeAlias = NDArray[np.float32]

RECIPES = ["F16", "Q8_0", "Q6_K", "Q5_K_M", "Q5_1", "Q5_0", "Q4_K_M", "Q4_1", "IQ4_NL", "Q4_0"]
COMPARED = ["Q8_0", "Q4_K_M", "Q4_0"]
TARGET_RATIO = 1.05


def log_softmax(logits: Floats) -> Floats:
    logprobs: Floats = logits - logits.max(axis=1, keepdims=True)
    logprobs -= np.log(np.exp(logprobs).sum(axis=1, keepdims=True))
    return logprobs


@dataclass
class Tally:
    """One engine on one file, window by window."""

    divergences: list[float] = field(default_factory=list)
    agreements: list[float] = field(default_factory=list)

    def add(self, logits: Floats, exact: Floats, exact_probabilities: Floats) -> None:
        terms = exact_probabilities * (exact - log_softmax(logits))
        self.divergences.append(float(terms.sum(dtype=np.float64)) / len(logits))
        self.agreements.append(float(np.mean(logits.argmax(axis=1) == exact.argmax(axis=1))))

    @property
    def mean(self) -> float:
        return float(np.mean(self.divergences))

    def __str__(self) -> str:
        error = np.std(self.divergences, ddof=1) / np.sqrt(len(self.divergences))
        return f"{self.mean:.3g} ± {error:.1g} | {np.mean(self.agreements):.1%}"


def run_samebits(
    options: argparse.Namespace, model: Path, dtype: str, tokens: list[int], work: Path
) -> Floats:
    np.asarray(tokens, np.int32).tofile(work / "tokens")
    command = [options.driver, model, dtype, options.threads, 128, work / "tokens", work / "logits"]
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return np.fromfile(work / "logits", np.float32).reshape(len(tokens), -1)


def run_llama_cpp(options: argparse.Namespace, model: Path, tokens: list[int]) -> Floats:
    peer = llama_cpp.Llama(
        str(model),
        n_ctx=len(tokens),
        n_threads=options.threads,
        n_threads_batch=options.threads,
        logits_all=True,
        verbose=False,
    )
    peer.eval(tokens)
    logits = np.array(peer.scores[: len(tokens)], np.float32)
    peer.close()
    return logits


def read_windows(options: argparse.Namespace) -> list[list[int]]:
    """Evenly spaced over the text, so that they come from different articles."""
    tokenizer = llama_cpp.Llama(str(options.model), vocab_only=True, verbose=False)
    tokens = tokenizer.tokenize(options.text.read_bytes(), add_bos=False)
    step = len(tokens) // options.windows
    if step < options.window:
        sys.exit(f"{options.text} has only {len(tokens)} tokens")
    return [tokens[i * step :][: options.window] for i in range(options.windows)]


def quantise(options: argparse.Namespace, recipe: str, work: Path) -> Path:
    path = work / f"{recipe}.gguf"
    command = [options.tools / "llama-quantize", options.model, path, recipe, str(options.threads)]
    subprocess.run(command, check=True, capture_output=True)
    return path


def measure(options: argparse.Namespace, work: Path) -> bool:
    files = {"BF16": options.model} | {name: quantise(options, name, work) for name in RECIPES}
    ours = {name: Tally() for name in files}
    theirs = {name: Tally() for name in COMPARED}
    for number, tokens in enumerate(read_windows(options), 1):
        print(f"window {number} of {options.windows}", file=sys.stderr)
        exact = log_softmax(run_samebits(options, options.model, "f32", tokens, work))
        probabilities = np.exp(exact)
        for name, tally in ours.items():
            tally.add(
                run_samebits(options, files[name], "auto", tokens, work), exact, probabilities
            )
        for name, tally in theirs.items():
            tally.add(run_llama_cpp(options, files[name], tokens), exact, probabilities)

    print("| File | MB | KL, samebits | Same top token | KL, llama.cpp | Same top token | Ratio |")
    print("|---|---|---|---|---|---|---|")
    ratios = {name: ours[name].mean / theirs[name].mean for name in COMPARED}
    for name, path in files.items():
        peer = f"{theirs[name]} | {ratios[name]:.3f}" if name in theirs else "| |"
        print(f"| {name} | {path.stat().st_size / 1e6:.0f} | {ours[name]} | {peer} |")
    return max(ratios.values()) <= TARGET_RATIO


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path, help="a BF16 GGUF file")
    parser.add_argument("text", type=Path)
    parser.add_argument("--tools", type=Path, default=os.environ.get("SAMEBITS_LLAMA_TOOLS"))
    parser.add_argument("--driver", type=Path, default=SAMEBITS.with_name("forward"))
    parser.add_argument("--window", type=int, default=512, help="tokens in a window")
    parser.add_argument("--windows", type=int, default=8)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    if options.tools is None:
        parser.error("--tools or SAMEBITS_LLAMA_TOOLS must name the folder with llama-quantize")
    if options.windows < 2:
        parser.error("a standard error needs at least two windows")
    with tempfile.TemporaryDirectory() as work:
        return 0 if measure(options, Path(work)) else 1


if __name__ == "__main__":
    sys.exit(main())
