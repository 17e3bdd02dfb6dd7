"""Reruns the four published experiments of docs/why.md, and prints ours beside theirs.

    python -m bench.experiments.published wikitext-2-raw-test.txt --figures docs/figures

Needs NumPy and a build. GPT-2 takes nearly all of the time: about seven CPU minutes. Without a text
that experiment is left out, and the rest take seconds.
"""

import argparse
import functools
import itertools
import math
import operator
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bench.experiments import gpt2_gaps
from bench.experiments.plot import BLUE, GREEN, GREY, ORANGE, Axis, Plot

Floats: TypeAlias = NDArray[np.float64]
Row = tuple[str, str, str]  # what, published, ours

NEAR_TIE = 0.25
GAP_DEVIATIONS = [0.003, 0.01, 0.03, 0.1, 0.3, 1.0]
FLIP_RATE, LOG_DEVIATION, LENGTH = 0.005, 1.0, 500


@dataclass
class Trial:
    """Gaussian noise that changes each gap with this standard deviation."""

    deviation: float
    density: float
    measured: float

    @property
    def gap_error(self) -> float:
        return self.deviation * math.sqrt(2 / math.pi)

    @property
    def predicted(self) -> float:
        return self.density * self.gap_error / 2


def worst_miss(trials: list[Trial], largest_deviation: float) -> str:
    small = [trial for trial in trials if trial.deviation <= largest_deviation]
    return f"within {max(abs(trial.predicted / trial.measured - 1) for trial in small):.1%}"


def summation_orders() -> list[Row]:
    values = [sign * size for size in (1e-10, 1e-5, 1e-2, 1.0) for sign in (1, -1)]
    # Not sum(), which compensates for rounding since Python 3.12.
    sums = {functools.reduce(operator.add, order) for order in itertools.permutations(values)}
    return [
        ("distinct sums of the 40,320 orders", "275", str(len(sums))),
        ("the furthest from 0", "within 2^-52", f"2^{math.log2(max(map(abs, sums))):.3g}"),
    ]


def exponential_gaps(random: np.random.Generator, count: int = 10_000_000) -> list[Trial]:
    gaps, noise = random.exponential(size=count), random.standard_normal(count)
    return [
        Trial(deviation, 1.0, float(np.mean(gaps + deviation * noise < 0)))
        for deviation in GAP_DEVIATIONS
    ]


def exponential_rows(trials: list[Trial]) -> list[Row]:
    loudest = f"{trials[-1].measured:.1%} against {trials[-1].predicted:.1%}"
    return [
        ("exponential gaps: the formula for σ ≤ 0.03", "within 4%", worst_miss(trials, 0.03)),
        ("measured against predicted at σ = 1", "24% against 40%", loudest),
    ]


def noisy_logits(random: np.random.Generator, top: Floats, draws: int = 50) -> list[Trial]:
    """Each logit gets noise of its own, so a gap gets sqrt(2) times as much."""
    density = float(np.mean(top[:, 0] - top[:, 1] < NEAR_TIE)) / NEAR_TIE
    trials = []
    for deviation in GAP_DEVIATIONS[1:]:
        noisy = (top + random.normal(0, deviation / math.sqrt(2), top.shape) for _ in range(draws))
        measured = np.mean([logits.argmax(axis=1) != 0 for logits in noisy])
        trials.append(Trial(deviation, density, float(measured)))
    return trials


def gpt2_rows(report: dict[str, Any], windows: list[Any], trials: list[Trial]) -> list[Row]:
    def figure(name: str, style: str) -> str:
        low, high = (f"{end:{style}}" if end else "?" for end in report[f"{name}_interval"])
        return f"{report[name]:{style}} ({low} to {high})"

    closest = np.mean([np.less(window["gaps"], 0.05) for window in windows]) / 0.05
    by_third = sum(w["gaps"][i] + w["changes"][i] > 0 for w in windows for i in w["flips"])
    rows = [
        ("GPT-2: f(0), from gaps under 0.25", "0.83", figure("gap_density", ".3f")),
        ("from gaps under 0.05", "", f"{closest:.3f}"),
        ("bf16 against f32: gap error", "", figure("gap_error", ".4f")),
        ("predicted flips a token", "", figure("predicted_rate", ".2%")),
        (
            f"measured, {report['flips']} of {report['tokens']:,}",
            "",
            figure("measured_rate", ".2%"),
        ),
        ("of those, flips that the runner-up would not have caused", "", str(by_third)),
    ]
    for trial in trials:
        ours = f"{trial.measured:.2%} against {trial.predicted:.2%}"
        rows.append(
            (f"top 20 logits, σ = {trial.deviation:g}: measured against predicted", "", ours)
        )
    return rows


def first_flips(random: np.random.Generator, count: int = 1_000_000) -> tuple[Floats, Floats]:
    """For a constant rate, and for one that is lognormal across prompts with the same mean."""
    spread = random.lognormal(-(LOG_DEVIATION**2) / 2, LOG_DEVIATION, count)
    constant = random.geometric(FLIP_RATE, count)
    mixed = random.geometric(np.minimum(FLIP_RATE * spread, 1), count)
    return constant.astype(float), mixed.astype(float)


def survival_rows(constant: Floats, mixed: Floats) -> list[Row]:
    def ours(flips: Floats) -> str:
        return f"{np.median(flips):.0f}, {np.mean(flips > LENGTH):.1%}"

    return [
        ("p = 0.005: median first flip, survival at 500", "139, 8%", ours(constant)),
        ("the same with p lognormal across prompts", "210, 28%", ours(mixed)),
    ]


def draw_survival(constant: Floats, mixed: Floats) -> Plot:
    plot = Plot(
        "The share of reruns that still agree, by token",
        Axis("tokens", range(0, 1001, 200)),
        Axis("reruns that still agree", [0, 0.25, 0.5, 0.75, 1], percent=True),
    )
    for flips, colour in ((constant, BLUE), (mixed, ORANGE)):
        plot.line(((t, float(np.mean(flips > t))) for t in range(0, 1001, 20)), colour)
    plot.label(30, 0.07, "p = 0.5% for all", BLUE)
    plot.label(400, 0.39, "p differs by prompt, mean 0.5%", ORANGE)
    return plot


def draw_gaps(report: dict[str, Any]) -> Plot:
    plot = Plot(
        "The density of the gap between GPT-2's two likeliest tokens",
        Axis("gap between the top two logits", range(7)),
        Axis("density, GPT-2 on WikiText-2", [0, 0.25, 0.5, 0.75, 1]),
    )
    width = report["gap_histogram"]["width"]
    for i, bar in enumerate(report["gap_histogram"]["bins"]):
        density = bar["tokens"] / report["tokens"] / width
        plot.bar(i * width, (i + 1) * width, density, BLUE if i else ORANGE)
    plot.label(0.35, report["gap_density"] - 0.03, f"f(0) = {report['gap_density']:.2f}", ORANGE)
    return plot


def draw_formula(report: dict[str, Any], exponential: list[Trial], gpt2: list[Trial]) -> Plot:
    rates = [0.001, 0.01, 0.1, 1]
    plot = Plot(
        "Measured flip rates against the formula's",
        Axis("predicted: f(0)·E|Δ|/2", rates, log=True, percent=True),
        Axis("measured flips a token", rates, log=True, percent=True),
    )
    plot.line([(rates[0], rates[0]), (1, 1)], GREY, dashed=True)
    series = [
        ("exponential gaps", BLUE, [(trial.predicted, trial.measured) for trial in exponential]),
        ("GPT-2, added noise", GREEN, [(trial.predicted, trial.measured) for trial in gpt2]),
        ("GPT-2, bf16 against f32", ORANGE, [(report["predicted_rate"], report["measured_rate"])]),
    ]
    for i, (name, colour, points) in enumerate(series):
        plot.dots(points, colour)
        plot.label(0.0012, 0.55 / 1.8**i, f"● {name}", colour)
    return plot


def run(options: argparse.Namespace, work: Path) -> tuple[list[Row], dict[str, Plot]]:
    """Each experiment has its own seed, so that leaving one out changes no other."""
    exponential = exponential_gaps(np.random.default_rng(0))
    flips = first_flips(np.random.default_rng(1))
    rows = summation_orders() + exponential_rows(exponential)
    plots = {"survival": draw_survival(*flips)}
    if options.text:
        report, windows = gpt2_gaps.bf16_against_f32(
            options.model, options.text, options.windows, work
        )
        top = gpt2_gaps.top_logprobs(options.model, options.text, options.noise_windows, work)
        noisy = noisy_logits(np.random.default_rng(2), top)
        rows += gpt2_rows(report, windows, noisy)
        plots |= {"gaps": draw_gaps(report), "formula": draw_formula(report, exponential, noisy)}
    return rows + survival_rows(*flips), plots


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("text", type=Path, nargs="?", help="the test split of WikiText-2 raw")
    parser.add_argument("--figures", type=Path, metavar="FOLDER", help="draw the figures there")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep GPT-2's runs, and reuse")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--windows", type=int, default=256, help="for bf16 against f32")
    parser.add_argument("--noise-windows", type=int, default=64, help="for the added noise")
    options = parser.parse_args()
    if options.text and not options.text.is_file():
        parser.error(f"{options.text} is not a file")
    for folder in filter(None, (options.figures, options.keep)):
        folder.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as temporary:
        try:
            rows, plots = run(options, options.keep or Path(temporary))
        except (OSError, subprocess.CalledProcessError) as failure:
            sys.exit(f"samebits could not be run, or failed: {failure}")
    print("| Experiment | Published | Ours |\n|---|---|---|")
    for row in rows:
        print(f"| {' | '.join(row)} |")
    if options.figures:
        for name, plot in plots.items():
            plot.write(options.figures / f"{name}.svg")


if __name__ == "__main__":
    main()
