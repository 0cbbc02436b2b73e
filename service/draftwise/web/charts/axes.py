"""Map data values to coordinates, in percent of the plot size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, log2, log10


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[float]
    unit: str = ""
    logarithmic: bool = False

    def to_percent(self, value: float) -> float:
        scale = log2 if self.logarithmic else float
        return round(
            100 * (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low)), 2
        )

    def format_tick(self, value: float) -> str:
        if value >= 1000 and self.high >= 10_000:
            return f"{round(value / 1000, 1):,g}k"
        return f"{value:,g}{self.unit}"


def build_linear_axis(
    values: Iterable[float], unit: str = "", *, intervals: int = 5, min_step: float = 0.0
) -> Axis:
    """Build an axis over `values` with about `intervals` round steps of at least `min_step`."""
    values = list(values)
    step = _round_step(max((max(values) - min(values)) / intervals, min_step) or 1.0)
    first = floor(min(values) / step)
    last = max(ceil(max(values) / step), first + 1)
    return Axis(
        first * step,
        last * step,
        [round(index * step, 9) for index in range(first, last + 1)],
        unit,
    )


def build_speedup_axis(speedups: Iterable[float], intervals: int) -> Axis:
    """Build an axis that covers 1× and `speedups`, with at most 4% of padding below them."""
    values = [1, *speedups]
    axis = build_linear_axis(values, "×", intervals=intervals, min_step=0.05)
    low = max(axis.low, min(values) - (axis.high - axis.low) / 25)
    return replace(axis, low=low, ticks=[tick for tick in axis.ticks if tick >= low - 1e-9])


def build_draft_length_axis(max_draft_length: int, intervals: int) -> Axis:
    step = 2 ** max(0, ceil(log2(max_draft_length / intervals)))
    return Axis(0, max_draft_length, range(0, max_draft_length + 1, step))


def build_log2_axis(max_value: int, intervals: int = 6) -> Axis:
    """Build a log2 axis from 1 to `max_value`."""
    max_value = max(max_value, 2)
    powers = range(0, max_value.bit_length(), ceil(max_value.bit_length() / intervals))
    return Axis(1, max_value, [2**power for power in powers], logarithmic=True)


def spread_positions(positions: Sequence[float], gap: float) -> list[float]:
    """Shift ascending `positions` so that they are at least `gap` apart and at most 100."""
    shifted = list(positions)
    for index in range(1, len(shifted)):
        shifted[index] = max(shifted[index], shifted[index - 1] + gap)
    return [
        round(min(position, 100 - gap * (len(shifted) - 1 - index)), 2)
        for index, position in enumerate(shifted)
    ]


def _round_step(step: float) -> float:
    """Round `step` up to 1, 2 or 5 times a power of ten."""
    power = 10.0 ** floor(log10(step))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= step)
