"""Chart the frontiers of many designs."""

from collections.abc import Sequence
from typing import NamedTuple

from draftwise.advisor.text.codesign import format_design, get_output
from draftwise.schema.codesign import Design, FrontierPoint
from draftwise.web.charts.axes import build_linear_axis
from draftwise.web.charts.plot import Pair, Plot
from draftwise.web.formatting import format_method, format_number

MAX_COLORED, MAX_GRAY = 5, 60


class FrontierChart(NamedTuple):
    plot: Plot
    legend: dict[str, str]
    """Labels by style."""


def build_frontier_chart(
    designs: Sequence[Design], tpot_limit_ms: float | None
) -> FrontierChart | None:
    """Draw Pareto-optimal `designs` in color, over an evenly spaced sample of the others."""
    ranked = sorted((design for design in designs if design.frontier), key=get_output, reverse=True)
    if not ranked:
        return None
    colored = _sample_evenly([design for design in ranked if design.is_pareto_optimal], MAX_COLORED)
    others = [design for design in ranked if all(design is not item for item in colored)]
    pairs = [pair for design in ranked for pair in _list_coordinates(design, tpot_limit_ms)]
    x, y = (build_linear_axis(values, intervals=6) for values in zip(*pairs, (0, 0), strict=True))
    plot = Plot("Tokens per second per GPU against tokens per second per user, by design.", x, y)
    gray, legend = _sample_evenly(others, MAX_GRAY), {}
    for design in gray:
        plot.add_line(_list_coordinates(design, tpot_limit_ms), "curve other faint")
    for index, design in enumerate(colored):
        style = f"series-{index}"
        legend[style] = format_design(design)
        plot.add_line(_list_coordinates(design, tpot_limit_ms), f"curve {style}")
        for point in design.frontier:
            plot.add_dot(_get_coordinates(point), style, _describe_point(point))
    if gray:
        legend["other"] = "Other designs" + (
            f", {len(gray)} of {len(others):,}" if gray is not others else ""
        )
    if tpot_limit_ms:
        plot.add_vertical_line(1e3 / tpot_limit_ms)
    return FrontierChart(plot, legend)


def _sample_evenly(designs: Sequence[Design], count: int) -> Sequence[Design]:
    """Return up to `count` of `designs`, the first and the last included."""
    if len(designs) <= count:
        return designs
    return [designs[index * (len(designs) - 1) // (count - 1)] for index in range(count)]


def _list_coordinates(design: Design, tpot_limit_ms: float | None) -> list[Pair]:
    """Return the frontier of `design`, extended to its score at `tpot_limit_ms`."""
    pairs = list(map(_get_coordinates, design.frontier))
    return [*pairs, (1e3 / tpot_limit_ms, get_output(design))] if tpot_limit_ms else pairs


def _get_coordinates(point: FrontierPoint) -> Pair:
    return point.tokens_per_s_per_user, point.tokens_per_s_per_gpu


def _describe_point(point: FrontierPoint) -> str:
    per_user, per_gpu = map(format_number, _get_coordinates(point))
    setting = "no speculation"
    if point.method != "none":
        setting = f"{format_method(point.method)} at D = {point.draft_length}"
    return f"Concurrency {point.concurrency:,}, {setting}: {per_user} per user, {per_gpu} per GPU"
