"""Small SVG plots with no background, in colours that read on a light page and on a dark one."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

GREY, BLUE, ORANGE, GREEN = "#78818b", "#3a83d8", "#cf6a1d", "#2a9461"
WIDTH, HEIGHT = 400, 280
LEFT, RIGHT, TOP, BOTTOM = 54, WIDTH - 20, 30, HEIGHT - 42

Points = Iterable[tuple[float, float]]


@dataclass
class Axis:
    """It runs from its first tick to its last."""

    title: str
    ticks: Sequence[float]
    log: bool = False
    percent: bool = False

    def share(self, value: float) -> float:
        scale = math.log if self.log else float
        low, high = scale(self.ticks[0]), scale(self.ticks[-1])
        return (scale(value) - low) / (high - low)

    def label(self, value: float) -> str:
        return f"{100 * value:g}%" if self.percent else f"{value:g}"


class Plot:
    def __init__(self, description: str, x: Axis, y: Axis) -> None:
        self.x, self.y = x, y
        self.parts = [f"<title>{escape(description)}</title>"]
        for tick in y.ticks:
            height = self._place(x.ticks[0], tick)[1]
            self.parts.append(f'<path d="M{LEFT} {height}H{RIGHT}" stroke="{GREY}" opacity=".25"/>')
            self._text(LEFT - 6, height + 4, y.label(tick), "end")
        for tick in x.ticks:
            self._text(self._place(tick, y.ticks[0])[0], BOTTOM + 17, x.label(tick), "middle")
        self._text((LEFT + RIGHT) / 2, HEIGHT - 6, x.title, "middle")
        self._text(4, 14, y.title, "start")

    def _place(self, x: float, y: float) -> tuple[float, float]:
        return (
            round(LEFT + (RIGHT - LEFT) * self.x.share(x), 1),
            round(BOTTOM + (TOP - BOTTOM) * self.y.share(y), 1),
        )

    def _text(self, x: float, y: float, text: str, anchor: str, colour: str = GREY) -> None:
        place = f'x="{x:g}" y="{y:g}" text-anchor="{anchor}"'
        self.parts.append(f'<text {place} fill="{colour}">{escape(text)}</text>')

    def label(self, x: float, y: float, text: str, colour: str, anchor: str = "start") -> None:
        self._text(*self._place(x, y), text, anchor, colour)

    def line(self, points: Points, colour: str, dashed: bool = False) -> None:
        path = " ".join("{:g},{:g}".format(*self._place(x, y)) for x, y in points)
        style = f'fill="none" stroke="{colour}" stroke-width="2"'
        dashes = ' stroke-dasharray="5 4"' if dashed else ""
        self.parts.append(f'<polyline points="{path}" {style}{dashes}/>')

    def dots(self, points: Points, colour: str) -> None:
        for point in points:
            x, y = self._place(*point)
            self.parts.append(f'<circle cx="{x:g}" cy="{y:g}" r="3.5" fill="{colour}"/>')

    def bar(self, start: float, end: float, value: float, colour: str) -> None:
        (left, top), (right, _) = self._place(start, value), self._place(end, value)
        outline = f"M{left:g} {BOTTOM}V{top:g}H{right - 1:g}V{BOTTOM}z"
        self.parts.append(f'<path d="{outline}" fill="{colour}"/>')

    def write(self, path: Path) -> None:
        head = (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
            f'width="{WIDTH}" role="img" font-family="sans-serif" font-size="12">'
        )
        path.write_text("\n".join([head, *self.parts, "</svg>\n"]), encoding="utf-8")
