"""Predicted against measured speedup, as SVG."""

from collections.abc import Iterable
from math import log

from draftwise.core.values import Method
from tools.accuracy.runs import ScoredRun

SIZE, MARGIN = 520, 50
MIN_SPEEDUP, MAX_SPEEDUP = 0.6, 6.5
TICKS = (0.75, 1, 1.5, 2, 3, 4, 6)
COLORS: dict[Method, str] = {
    "eagle3": "#0072b2",
    "external": "#e69f00",
    "dflash": "#009e73",
    "mtp": "#cc79a7",
    "dspark": "#56b4e9",
    "ngram": "#d55e00",
    "suffix": "#555555",
}


def render_scatter_svg(predictions: Iterable[ScoredRun]) -> str:
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {SIZE} {SIZE}" width="{SIZE}" '
        'font-family="sans-serif" font-size="12" text-anchor="middle">',
        f'<rect width="{SIZE}" height="{SIZE}" fill="white"/>',
    ]
    for tick in TICKS:
        parts += [
            _draw_line(tick, MIN_SPEEDUP, tick, MAX_SPEEDUP, "#e4e4e4"),
            _draw_line(MIN_SPEEDUP, tick, MAX_SPEEDUP, tick, "#e4e4e4"),
        ]
        parts += [
            _draw_text(_scale_x(tick), SIZE - MARGIN + 16, f"{tick}×"),
            _draw_text(MARGIN - 18, _scale_y(tick) + 4, f"{tick}×"),
        ]
    parts.append(_draw_line(MIN_SPEEDUP, MIN_SPEEDUP, MAX_SPEEDUP, MAX_SPEEDUP, "#333"))
    for scored in predictions:
        color = (
            COLORS.get(scored.run.speculation.method, "#000") if scored.run.speculation else "#000"
        )
        parts.append(_draw_dot(_scale_x(scored.measured), _scale_y(scored.predicted), color))
    for row, (method, color) in enumerate(COLORS.items()):
        parts += [
            _draw_dot(MARGIN + 14, MARGIN + 12 + 16 * row, color),
            _draw_text(MARGIN + 46, MARGIN + 16 + 16 * row, method),
        ]
    parts += [
        _draw_text(SIZE / 2, SIZE - 12, "Measured speedup"),
        f'<text transform="translate(11 {SIZE / 2}) rotate(-90)">Predicted speedup</text>',
        _draw_text(SIZE / 2, 28, "Given the measured AL, with each author left out of the fit"),
    ]
    return "\n".join([*parts, "</svg>\n"])


def _scale_x(speedup: float) -> float:
    return MARGIN + (SIZE - 2 * MARGIN) * log(speedup / MIN_SPEEDUP) / log(
        MAX_SPEEDUP / MIN_SPEEDUP
    )


def _scale_y(speedup: float) -> float:
    return SIZE - _scale_x(speedup)


def _draw_line(x1: float, y1: float, x2: float, y2: float, color: str) -> str:
    start, end = (f"{_scale_x(x):.1f} {_scale_y(y):.1f}" for x, y in ((x1, y1), (x2, y2)))
    return f'<path d="M{start}L{end}" stroke="{color}"/>'


def _draw_dot(x: float, y: float, color: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.5" fill="{color}" opacity=".6"/>'


def _draw_text(x: float, y: float, text: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}">{text}</text>'
