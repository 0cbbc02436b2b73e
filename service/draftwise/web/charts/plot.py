"""Chart primitives. A `style` is a space-separated list of CSS classes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from draftwise.web.charts.axes import Axis

Pair = tuple[float, float]


class Shape(NamedTuple):
    points: str
    style: str


class Mark(NamedTuple):
    """A dot or a label. A dot's text is its tooltip."""

    x: float
    y: float
    style: str
    text: str
    dx: int = 0
    """In pixels, as is `dy`."""
    dy: int = 0


@dataclass
class Plot:
    description: str
    x: Axis
    y: Axis
    shapes: list[Shape] = field(default_factory=list)
    dots: list[Mark] = field(default_factory=list)
    labels: list[Mark] = field(default_factory=list)
    badges: list[Mark] = field(default_factory=list)

    def to_percent(self, x: float, y: float) -> Pair:
        """Return data point (`x`, `y`) in percent from the left and from the top."""
        return self.x.to_percent(x), round(100 - self.y.to_percent(y), 2)

    def add_line(self, pairs: Iterable[Pair], style: str) -> None:
        self.shapes.append(
            Shape(" ".join("{},{}".format(*self.to_percent(*pair)) for pair in pairs), style)
        )

    def add_band(self, intervals: Sequence[tuple[float, Pair]], style: str) -> None:
        highs, lows = (
            [(x, high) for x, (_, high) in intervals],
            [(x, low) for x, (low, _) in intervals],
        )
        self.add_line(
            [*highs, *reversed(lows)],
            f"band {style}" if len(intervals) > 1 else f"band whisker {style}",
        )

    def add_horizontal_line(self, y: float) -> None:
        self.add_line([(self.x.low, y), (self.x.high, y)], "hline")

    def add_vertical_line(self, x: float) -> None:
        self.add_line([(x, self.y.low), (x, self.y.high)], "vline")

    def add_dot(self, pair: Pair, style: str, tooltip: str) -> None:
        self.dots.append(Mark(*self.to_percent(*pair), style, tooltip))

    def add_label(self, pair: Pair, style: str, text: str, dx: int = 0, dy: int = 0) -> None:
        self.labels.append(Mark(*self.to_percent(*pair), style, text, dx, dy))

    def has_style(self, style: str) -> bool:
        styles = [*(shape.style for shape in self.shapes), *(label.style for label in self.labels)]
        return any(style in classes.split() for classes in styles)

    def get_text_anchor(self, x: float) -> str:
        """Return the text anchor that keeps a label at `x` inside the plot."""
        percent = self.x.to_percent(x)
        return "start" if percent < 15 else "end" if percent > 85 else "middle"
