"""The speed table as Markdown, and its ratios as an SVG chart."""

from html import escape
from statistics import median
from typing import Any

Report = dict[str, Any]
COLOURS = ("#2f6fde", "#e0852b", "#2e9e6b", "#a35bd6", "#d1495b", "#2aa7b8", "#b39b26", "#888")
GIGA, MEGA = 1e9, 1e6


def ratios(row: Report, peer: str) -> list[float]:
    rounds = row["peers"][peer]
    return [ours / theirs for ours, theirs in zip(rounds["ours"], rounds["theirs"], strict=True)]


def works_of(report: Report) -> list[str]:
    return list(next(iter(report["models"].values()))["rows"])


def peers_of(report: Report) -> list[str]:
    rows = (row for model in report["models"].values() for row in model["rows"].values())
    return list(dict.fromkeys(peer for row in rows for peer in row["peers"]))


def compare(row: Report, peer: str) -> str:
    if peer not in row["peers"]:
        return ""
    each = ratios(row, peer)
    spread = f" ({min(each):.2f}–{max(each):.2f})" if len(each) > 1 else ""
    return f"**{median(each):.2f}**{spread}"


def markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) + "\n"


def describe_speeds(report: Report, flops: float, bandwidth: float) -> str:
    lines, peers = [], peers_of(report)
    for work in works_of(report):
        for index, (title, model) in enumerate(report["models"].items()):
            row = model["rows"][work]
            ours = median(row["peers"][peers[0]]["ours"])
            share = (
                f"{ours * row['bytes'] / bandwidth:.0%} of bandwidth"
                if row["is_memory_bound"]
                else f"{ours * row['flops'] / flops:.0%} of FMA peak"
            )
            cells = [compare(row, peer) for peer in peers]
            lines.append(["" if index else work, title, f"{ours:.1f}", *cells, share])
    return markdown(["Work", "Model", "Tokens/s", *(f"÷ {p}" for p in peers), "We reach"], lines)


def describe_starts(models: dict[str, Report]) -> str:
    lines = [
        [title, f"{model['file_bytes'] / GIGA:.2f} GB"]
        + [f"{median(model['first_token_seconds'][side]):.2f} s" for side in ("ours", "theirs")]
        for title, model in models.items()
        if "first_token_seconds" in model
    ]
    return markdown(["To the first token", "File", "samebits", "llama.cpp"], lines) if lines else ""


def describe_memory(models: dict[str, Report]) -> str:
    keys = ("weight_bytes", "kv_bytes_in_use", "peak_resident_bytes")
    lines = [
        [title, *(f"{model['memory'][key] / MEGA:.0f}" for key in keys)]
        for title, model in models.items()
        if "memory" in model
    ]
    return markdown(["Our memory, MB", "Weights", "KV in use", "Peak"], lines) if lines else ""


def describe(report: Report) -> str:
    flops, bandwidths = (
        [each[key] for each in report["limits"]] for key in ("flops_per_s", "bytes_per_s")
    )

    def spread(values: list[float], unit: str) -> str:
        low, middle, high = (f"{pick(values) / GIGA:.1f}" for pick in (min, median, max))
        return f"{middle} {unit} ({low} to {high})"

    machine = (
        f"{report['cpu']}, {report['threads']} threads: FMA peak {spread(flops, 'GFLOPS')}, "
        f"memory bandwidth {spread(bandwidths, 'GB/s')}\n"
        f"llama-cpp-python {report['peer']}\n"
    )
    parts = (
        machine,
        describe_speeds(report, median(flops), median(bandwidths)),
        describe_starts(report["models"]),
        describe_memory(report["models"]),
    )
    return "\n".join(filter(None, parts))


def draw(report: Report) -> str:
    """Grey text and no background, so that it reads on a light page and on a dark one."""
    models, works = report["models"], works_of(report)
    medians = {
        (work, title): median(ratios(model["rows"][work], peers_of(report)[0]))
        for work in works
        for title, model in models.items()
    }
    width, height, left, top, bottom = 960, 338, 36, 82, 310
    most = int(max(medians.values(), default=1)) + 1
    group_width = (width - left) / max(len(works), 1)
    bar_width = group_width / (len(models) + 1)

    def y_of(ratio: float) -> float:
        return bottom - (bottom - top) * ratio / most

    def text(x: float, y: float, words: str, anchor: str = "middle", size: int = 13) -> str:
        place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}"'
        return f"<text {place}>{escape(words)}</text>"

    def box(x: float, y: float, wide: float, high: float, colour: str) -> str:
        place = f'x="{x:.1f}" y="{y:.1f}" width="{wide:.1f}" height="{high:.1f}"'
        return f'<rect {place} fill="{colour}"/>'

    heading = f"Speed of samebits ÷ llama.cpp ({report['cpu']}, {report['threads']} threads)"
    shapes = [text(left, 18, heading, "start", 15)]
    for tick in range(most + 1):
        shapes.append(box(left, y_of(tick), width - left, 0.4, "#888"))
        shapes.append(text(left - 8, y_of(tick) + 4, f"{tick}×", "end"))
    for column, title in enumerate(models):
        colour = COLOURS[column % len(COLOURS)]
        key_x, key_y = left + 180 * (column % 4), 32 + 19 * (column // 4)
        shapes.append(box(key_x, key_y, 12, 12, colour))
        shapes.append(text(key_x + 17, key_y + 11, title, "start"))
        for group, work in enumerate(works):
            x, ratio = left + group * group_width + (column + 0.5) * bar_width, medians[work, title]
            shapes.append(box(x + 1, y_of(ratio), bar_width - 2, bottom - y_of(ratio), colour))
            shapes.append(text(x + bar_width / 2, y_of(ratio) - 4, f"{ratio:.1f}", size=11))
    shapes.append(box(left, y_of(1), width - left, 1.5, "#888"))
    for group, work in enumerate(works):
        shapes.append(text(left + (group + 0.5) * group_width, bottom + 19, work))
    frame = f'viewBox="0 0 {width} {height}" font-family="sans-serif" fill="#7d8590"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *shapes, "</svg>\n"])
