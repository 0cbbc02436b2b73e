"""Chart the best D and its speedup against concurrency."""

from itertools import groupby

from draftwise.advisor.text.speedup import format_speedup
from draftwise.schema.sweep import Series
from draftwise.web.charts.axes import Axis, build_linear_axis, build_log2_axis, build_speedup_axis
from draftwise.web.charts.label_layout import resolve_label_overlaps
from draftwise.web.charts.plot import Plot
from draftwise.web.formatting import format_method

LABEL_WIDTH_PERCENT = 26
SIZES_PX = ((245, 136), (330, 136), (420, 136))


def build_draft_length_chart(series: Series, concurrency: int) -> Plot:
    pairs = [(point.concurrency, point.best.draft_length) for point in series.points]
    y = build_linear_axis([0, 1 + max(length for _, length in pairs)], intervals=4, min_step=1)
    plot = Plot(
        "The best draft length against concurrency.",
        _build_concurrency_axis(series, concurrency),
        y,
    )
    plot.add_vertical_line(concurrency)
    plot.add_line(pairs, "curve lead")
    for point, pair in zip(series.points, pairs, strict=True):
        plot.add_dot(
            pair,
            "lead",
            f"Concurrency {pair[0]:,}: {format_method(point.best.method)}, D = {pair[1]}",
        )
    for length, run in groupby(pairs, key=lambda pair: pair[1]):
        plot.add_label(next(run), "lead strong middle", str(length), dx=5, dy=-12)
    _add_method_labels(plot, series)
    return resolve_label_overlaps(plot, SIZES_PX)


def build_load_speedup_chart(series: Series, concurrency: int) -> Plot:
    intervals = [(point.concurrency, point.best.speedup_interval) for point in series.points]
    y = build_speedup_axis((bound for _, pair in intervals for bound in pair), intervals=5)
    plot = Plot(
        "The best speedup against concurrency.", _build_concurrency_axis(series, concurrency), y
    )
    plot.add_horizontal_line(1)
    plot.add_vertical_line(concurrency)
    plot.add_label(
        (concurrency, y.high), f"note {plot.get_text_anchor(concurrency)}", "your load", dy=-9
    )
    plot.add_band(intervals, "lead")
    plot.add_line(
        [(point.concurrency, point.best.speedup) for point in series.points], "curve lead"
    )
    for point in series.points:
        pair = point.concurrency, point.best.speedup
        plot.add_dot(
            pair, "lead", f"Concurrency {point.concurrency:,}: {format_speedup(point.best.speedup)}"
        )
    return resolve_label_overlaps(plot, SIZES_PX)


def _build_concurrency_axis(series: Series, concurrency: int) -> Axis:
    return build_log2_axis(max(series.points[-1].concurrency, concurrency))


def _add_method_labels(plot: Plot, series: Series) -> None:
    """Label each method above `plot`, at the concurrency from which it is best.

    A label that would overlap moves up a row.
    """
    row_ends = [0.0, 0.0, 0.0]
    for method, points in groupby(series.points, key=lambda point: point.best.method):
        start = next(points).concurrency
        x = plot.x.to_percent(start)
        is_right_aligned = x > 100 - LABEL_WIDTH_PERCENT / 2
        left = x - LABEL_WIDTH_PERCENT if is_right_aligned else x
        row = next((row for row, edge in enumerate(row_ends) if edge <= left), None)
        if row is not None:
            row_ends[row] = left + LABEL_WIDTH_PERCENT
            text = (
                f"{format_method(method)} ▸" if is_right_aligned else f"▸ {format_method(method)}"
            )
            plot.add_label(
                (start, plot.y.high),
                "note end" if is_right_aligned else "note",
                text,
                dy=-12 - 14 * row,
            )
